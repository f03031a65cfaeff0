"""The cone layer for JAX."""

from functools import partial
from typing import Any

import jax

from karush._cone.cones import Cones
from karush._cone.framework import solve_in
from karush._cone.operation import make_operation
from karush._cone.solution import ConeSolution
from karush._status import OnFailure
from karush.jax import _adapter

jax.tree_util.register_dataclass(ConeSolution)
jax.tree_util.register_static(Cones)


def solve_cone(
    Q: Any,
    q: Any,
    A: Any,
    b: Any,
    cones: Cones,
    *,
    warm: ConeSolution[Any] | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    on_failure: OnFailure = "raise",
) -> ConeSolution[jax.Array]:
    """`karush.solve_cone` on JAX arrays, with first derivatives. Under `jit` the options are static."""
    given = {"Q": Q, "q": q, "A": A, "b": b}
    operation = partial(make_operation, cones, tol=tol, max_iter=max_iter, on_failure=on_failure)
    return solve_in(_adapter, given, warm, operation)
