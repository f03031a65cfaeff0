"""The QP layer for JAX."""

from functools import partial
from typing import Any

import jax

from karush._qp.framework import solve_in
from karush._qp.operation import INPUTS, make_operation
from karush._qp.solution import QPSolution
from karush._sparse import Sparse
from karush._status import OnFailure
from karush.jax import _adapter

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
    return solve_in(_adapter, given, warm, operation)
