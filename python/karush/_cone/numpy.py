"""`karush.solve_cone`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from karush._arrays import Array
from karush._cone.cones import Cones
from karush._cone.operation import CONE_KIND, make_operation, solution_of
from karush._cone.solution import ConeSolution
from karush._program.numpy import Prepared, solve_once
from karush._record import Record, Recorded
from karush._status import OnFailure


class ConeTangent(NamedTuple):
    """The derivatives of a solution's fields along one direction, in their shapes."""

    x: Array
    value: Array
    slack: Array
    dual: Array


@dataclass(slots=True, eq=False)
class NumpyConeSolution(ConeSolution[Array], Recorded):
    """The solutions of a batch of cone programs, which can be differentiated without a framework."""

    _record: Record = field(repr=False)
    _arrange = staticmethod(solution_of)

    def vjp(
        self,
        x: ArrayLike | None = None,
        *,
        value: ArrayLike | None = None,
        slack: ArrayLike | None = None,
        dual: ArrayLike | None = None,
        wrt: Iterable[str] | None = None,
    ) -> dict[str, Any]:
        """The gradient of a weighted sum of the outputs for each input, or for those in `wrt`, by name.

        A weight broadcasts to its output. A gradient has the shape of its input.
        """
        return self._record.vjp({"x": x, "value": value, "slack": slack, "dual": dual}, wrt)

    def jvp(self, **tangents: ArrayLike) -> ConeTangent:
        """The derivative along a change of some inputs, by name. A sparse matrix changes by `(..., nnz)`."""
        return ConeTangent(*self._record.jvp(tangents))


def solve_cone(
    Q: Any,
    q: ArrayLike,
    A: Any,
    b: ArrayLike,
    cones: Cones,
    *,
    warm: ConeSolution[Any] | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    on_failure: OnFailure = "raise",
) -> NumpyConeSolution:
    """Minimize `1/2 x'Qx + q'x` subject to `Ax + s = b`, with the slack `s` in the cones.

    Batches, sparse matrices and the options are as for `karush.solve_qp`.

    Args:
        Q: `(..., n, n)`, positive semidefinite. Only its symmetric part counts. `None` is a linear cost.
        q: `(..., n)`.
        A: `(..., m, n)`, with its rows in the order of the cones.
        b: `(..., m)`. An infinite entry switches a row of the nonnegative cone off.
        cones: The cones, which the whole batch shares.
        warm: The solution of a nearby problem, from which Newton's method starts.
        tol: The relative error that counts as solved.
        max_iter: The most steps for one instance.
        on_failure: `"raise"`, `"nan"` or `"zero"`.
    """
    operation = partial(make_operation, cones, tol=tol, max_iter=max_iter, on_failure=on_failure)
    return NumpyConeSolution.of(solve_once(CONE_KIND, {"Q": Q, "q": q, "A": A, "b": b}, warm, operation))


class ConeProgram(Prepared[NumpyConeSolution]):
    """A cone program whose constant inputs are copied and prepared once.

    It takes the cones, and any inputs and options of `karush.solve_cone` by name; `solve` takes the rest.
    """

    _kind, _solution = CONE_KIND, NumpyConeSolution

    def __init__(self, cones: Cones, **constants: Any) -> None:
        super().__init__(partial(make_operation, cones), constants)
