"""The cone layer for JAX."""

from functools import partial
from typing import Any

import jax

from karush._cone.cones import Cones
from karush._cone.operation import CONE_KIND, make_operation
from karush._cone.solution import ConeSolution
from karush._program.framework import solve_in
from karush._status import OnFailure
from karush.jax import _adapter
from karush.jax._prepared import PreparedLayer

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
    return solve_in(_adapter, CONE_KIND, given, warm, operation)  # type: ignore[no-any-return]


class ConeLayer(PreparedLayer):
    """A cone program whose constant inputs are prepared once.

    It takes the cones, and any inputs and options of `solve_cone` by name, and is called with the rest.
    """

    _kind = CONE_KIND

    def __init__(self, cones: Cones, **constants: Any) -> None:
        super().__init__(partial(make_operation, cones), constants)

    def __call__(self, *, warm: ConeSolution[Any] | None = None, **given: Any) -> ConeSolution[jax.Array]:
        """Solves with the remaining inputs. An option given here overrides the one given before."""
        return self._solve(given, warm)  # type: ignore[no-any-return]
