"""The QP layer for JAX."""

from functools import partial
from typing import Any

import jax

from karush._program.framework import solve_in
from karush._qp.operation import INPUTS, QP_KIND, make_operation
from karush._qp.solution import QPSolution
from karush._sparse import Sparse
from karush._status import OnFailure
from karush.jax import _adapter
from karush.jax._prepared import PreparedLayer

jax.tree_util.register_dataclass(QPSolution)
jax.tree_util.register_pytree_node(
    Sparse, lambda matrix: ([matrix.values], matrix.pattern), lambda pattern, values: Sparse(pattern, *values)
)


def solve_qp(
    Q: Any,
    q: Any,
    G: Any = None,
    h: Any = None,
    A: Any = None,
    b: Any = None,
    lb: Any = None,
    ub: Any = None,
    *,
    soft: Any = None,
    smooth: float = 0.0,
    warm: QPSolution[Any] | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    on_failure: OnFailure = "raise",
) -> QPSolution[jax.Array]:
    """`karush.solve_qp` on JAX arrays, with first and second derivatives.

    The shapes are `Q (..., n, n)`, `q (..., n)`, `G (..., m, n)`, `h (..., m)`, `A (..., p, n)` and
    `b (..., p)`. `lb`, `ub` `(..., n)` and `soft (..., m)` may be scalars. The result is a pytree.
    Under `jit` the options are static, and a failure is a `JaxRuntimeError` with `SolveError`'s message.
    """
    given = dict(zip(INPUTS, (Q, q, G, h, A, b, lb, ub, soft), strict=True))
    operation = partial(make_operation, smooth=smooth, tol=tol, max_iter=max_iter, on_failure=on_failure)
    return solve_in(_adapter, QP_KIND, given, warm, operation)  # type: ignore[no-any-return]


class QPLayer(PreparedLayer):
    """A QP whose constant inputs are prepared once.

    It takes any inputs and options of `solve_qp` by name, and is called with the rest.
    """

    _kind = QP_KIND

    def __init__(self, **constants: Any) -> None:
        super().__init__(make_operation, constants)

    def __call__(self, *, warm: QPSolution[Any] | None = None, **given: Any) -> QPSolution[jax.Array]:
        """Solves with the remaining inputs. An option given here overrides the one given before."""
        return self._solve(given, warm)  # type: ignore[no-any-return]
