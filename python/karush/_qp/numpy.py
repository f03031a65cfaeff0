"""`karush.solve_qp` and `karush.QP`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from karush._arrays import Array
from karush._program.numpy import Prepared, solve_once
from karush._qp.operation import INPUTS, QP_KIND, make_operation, solution_of
from karush._qp.solution import QPSolution
from karush._record import Record, Recorded
from karush._solution import Dual, dual_weights
from karush._status import OnFailure


class QPTangent(NamedTuple):
    """The derivatives of a solution's fields along one direction, in their shapes."""

    x: Array
    value: Array
    dual: Dual[Array]
    violation: Array


@dataclass(slots=True, eq=False)
class NumpyQPSolution(QPSolution[Array], Recorded):
    """The solutions of a batch of QPs, which can be differentiated without a framework."""

    _record: Record = field(repr=False)
    _arrange = staticmethod(solution_of)

    def vjp(
        self,
        x: ArrayLike | None = None,
        *,
        value: ArrayLike | None = None,
        dual: Dual[Any] | Mapping[str, ArrayLike] | None = None,
        violation: ArrayLike | None = None,
        wrt: Iterable[str] | None = None,
    ) -> dict[str, Any]:
        """The gradient of `sum(x * sol.x) + sum(value * sol.value) + ...` for each input, by name.

        Each weight broadcasts to its output's shape; `dual` maps `"eq"`, `"ineq"`, `"lb"` or `"ub"` to
        one. Each gradient has its input's shape, so a shared input gets the sum over the batch.
        `wrt` limits the work to some inputs.
        """
        return self._record.vjp({"x": x, "value": value, **dual_weights(dual), "violation": violation}, wrt)

    def jvp(self, **tangents: ArrayLike) -> QPTangent:
        """The derivative along a change of some inputs, by name: `sol.jvp(q=dq).x`.

        Each change has its input's shape, or none of its batch axes. For a sparse matrix it is a change of
        the values, `(..., nnz)`.
        """
        x, value, *dual, violation = self._record.jvp(tangents)
        return QPTangent(x, value, Dual(*dual), violation)


def solve_qp(
    Q: Any,
    q: ArrayLike,
    G: Any = None,
    h: ArrayLike | None = None,
    A: Any = None,
    b: ArrayLike | None = None,
    lb: ArrayLike | None = None,
    ub: ArrayLike | None = None,
    *,
    soft: ArrayLike | None = None,
    smooth: float = 0.0,
    warm: QPSolution[Any] | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    on_failure: OnFailure = "raise",
) -> NumpyQPSolution:
    """Minimize `1/2 x'Qx + q'x` subject to `Gx <= h`, `Ax = b` and `lb <= x <= ub`.

    Leading axes, written `...`, are batch axes and broadcast. An input without them is shared.
    `Q`, `G` and `A` may be SciPy sparse matrices or `karush.Sparse`.

    Args:
        Q: `(..., n, n)`, positive semidefinite. Only its symmetric part counts. `None` is an LP.
        q: `(..., n)`.
        G: `(..., m, n)`.
        h: `(..., m)`. An infinite entry switches its row off.
        A: `(..., p, n)`.
        b: `(..., p)`.
        lb: `(..., n)` or a scalar.
        ub: `(..., n)` or a scalar.
        soft: `(..., m)` or a scalar: the price per unit of violating each row of `G`. Infinite is hard.
        smooth: The weight of a logarithmic barrier, which makes `x` a smooth function of the inputs.
        warm: The solution of a nearby problem, to start from.
        tol: The relative error in the optimality conditions that counts as solved: 1e-8 by
            default, and 1e-6 for float32 inputs.
        max_iter: The most steps for one instance.
        on_failure: `"raise"` a `SolveError`, or fill a failed instance's outputs with `"nan"` or `"zero"`.
    """
    given = dict(zip(INPUTS, (Q, q, G, h, A, b, lb, ub, soft), strict=True))
    operation = partial(make_operation, smooth=smooth, tol=tol, max_iter=max_iter, on_failure=on_failure)
    return NumpyQPSolution.of(solve_once(QP_KIND, given, warm, operation))


class QP(Prepared[NumpyQPSolution]):
    """A QP whose constant inputs are copied and prepared once.

    It takes any inputs and options of `karush.solve_qp` by name; `solve` takes the rest.
    """

    _kind, _solution = QP_KIND, NumpyQPSolution

    def __init__(self, **constants: Any) -> None:
        super().__init__(make_operation, constants)
