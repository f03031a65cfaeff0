"""`karush.solve_cone`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from karush._arrays import Array, as_array
from karush._cone.cones import Cones
from karush._cone.operation import KEYWORDS, WARM, ConeOperation, check_given, make_operation
from karush._cone.solution import ConeSolution, warm_point
from karush._prepared import Prepared
from karush._record import Record
from karush._status import OnFailure


class ConeTangent(NamedTuple):
    """The derivatives of a solution's fields along one direction, in their shapes."""

    x: Array
    value: Array
    slack: Array
    dual: Array


@dataclass(slots=True, eq=False)
class NumpyConeSolution(ConeSolution[Array]):
    """The solutions of a batch of cone programs, which can be differentiated without a framework."""

    _record: Record = field(repr=False)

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
        return ConeTangent(*self._record.jvp(tangents, self.x.dtype))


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
    program = ConeProgram(cones, tol=tol, max_iter=max_iter, on_failure=on_failure)
    return program.solve(Q=Q, q=q, A=A, b=b, warm=warm)


class ConeProgram(Prepared[NumpyConeSolution]):
    """A cone program whose constant inputs are copied and prepared once.

    It takes the cones, and any inputs and options of `karush.solve_cone` by name; `solve` takes the rest.
    """

    _keywords, _solution = KEYWORDS, NumpyConeSolution

    def __init__(self, cones: Cones, **constants: Any) -> None:
        super().__init__(**constants)
        self._cones = cones

    def _make(self, *setup: Any, **options: Any) -> ConeOperation:
        return make_operation(self._cones, *setup, **options)

    def _run(self, operation: Any, inputs: list[Array | None], warm: Any) -> tuple[Any, Sequence[Array]]:
        check_given(inputs)
        start = [None] * len(WARM) if warm is None else [as_array("warm", part) for part in warm_point(warm)]
        fields = operation.fields([*inputs, *start])
        return fields, fields[:5]
