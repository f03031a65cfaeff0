"""The SATNet layer for JAX."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp

from karush._satnet.layer import OPTIONS, Layer
from karush._satnet.operation import Monitor
from karush.jax import _adapter

_MONITORS: defaultdict[tuple[int, ...], Monitor] = defaultdict(Monitor)


@jax.tree_util.register_pytree_node_class
class SATNet(Layer[jax.Array]):
    """A MAXSAT relaxation with learned clauses: a pytree whose one leaf is `S`."""

    _adapter = _adapter
    __call__ = Layer.forward

    @property
    def convergence(self) -> Monitor:  # type: ignore[override]
        """Layers of one shape share it, as they share the code that `jax.jit` compiles for them."""
        return _MONITORS[self.n, self.m, self.aux]

    def _initial(self, shape: tuple[int, int], deviation: float) -> jax.Array:
        return jnp.asarray(self._drawn(shape, deviation), float)

    def tree_flatten(self) -> tuple[Sequence[Any], tuple[Any, ...]]:
        return [self.S], tuple(getattr(self, name) for name in OPTIONS)

    @classmethod
    def tree_unflatten(cls, static: tuple[Any, ...], leaves: Sequence[Any]) -> Self:
        layer = cls.__new__(cls)
        vars(layer).update(zip(("S", *OPTIONS), (*leaves, *static), strict=True))
        return layer
