"""`karush.solve_qp` and `karush.QP`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from karush._arrays import Array
from karush._prepared import Prepared
from karush._qp.operation import INPUTS, KEYWORDS, QPOperation, make_operation
from karush._qp.solution import QPSolution, warm_contact
from karush._record import Record
from karush._solution import Dual
from karush._status import OnFailure


class QPTangent(NamedTuple):
    """The derivatives of a solution's fields along one direction, in their shapes."""

    x: Array
    value: Array
    dual: Dual[Array]
    violation: Array


@dataclass(slots=True, eq=False)
class NumpyQPSolution(QPSolution[Array]):
    """The solutions of a batch of QPs, which can be differentiated without a framework."""

    _record: Record = field(repr=False)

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
        duals = dual._asdict() if isinstance(dual, Dual) else dict(dual or {})
        if unknown := set(duals) - set(Dual._fields):
            raise ValueError(f"{unknown.pop()!r} is not a kind of multiplier")
        weights = {"x": x, "value": value, **{k: duals.get(k) for k in Dual._fields}, "violation": violation}
        return self._record.vjp(weights, wrt)

    def jvp(self, **tangents: ArrayLike) -> QPTangent:
        """The derivative along a change of some inputs, by name: `sol.jvp(q=dq).x`.

        Each change has its input's shape, or none of its batch axes. For a sparse matrix it is a change of
        the values, `(..., nnz)`.
        """
        x, value, *dual, violation = self._record.jvp(tangents, self.x.dtype)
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
    return QP(smooth=smooth, tol=tol, max_iter=max_iter, on_failure=on_failure).solve(warm=warm, **given)


class QP(Prepared[NumpyQPSolution]):
    """A QP whose constant inputs are copied and prepared once.

    It takes any inputs and options of `karush.solve_qp` by name; `solve` takes the rest.
    """

    _keywords, _solution = KEYWORDS, NumpyQPSolution

    def _make(self, *setup: Any, **options: Any) -> QPOperation:
        return make_operation(*setup, **options)

    def _run(self, operation: Any, inputs: list[Array | None], warm: Any) -> tuple[Any, Sequence[Array]]:
        fields = operation.fields(inputs, None if warm is None else np.asarray(warm_contact(warm)))
        x, value, dual, status, _, _, _, violation, contact, _ = fields
        return fields, (x, value, *dual, violation, status, contact)
