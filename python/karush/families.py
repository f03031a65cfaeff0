"""Built-in families, and instances of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from karush._family import Family

__all__ = ["NAMES", "builtin", "sample"]


def _switch(
    in_objective: Callable[[Any], Any], in_constraints: Callable[[Any], Any], name: str, seed: int
) -> Family:
    """Problems (8) to (10) of Liu and Cherian's Switch-L2O paper. Only the right-hand side `x` varies."""
    rng = np.random.default_rng(seed)
    Q, p, A = rng.uniform(size=100), rng.uniform(size=100), rng.normal(size=(50, 100))
    return Family(
        variables=100,
        parameters={"x": (50,)},
        objective=lambda y, x: 0.5 * y @ (Q * y) + p @ in_objective(y),
        inequalities=lambda y, x: A @ in_constraints(y) - x,
        name=name,
    )


_BUILDERS = {
    "switch-qp": partial(_switch, np.positive, np.positive),
    "switch-sin": partial(_switch, np.sin, np.positive),
    "switch-sin-constraints": partial(_switch, np.sin, np.sin),
}
NAMES = tuple(_BUILDERS)


def builtin(name: str, seed: int = 0) -> Family:
    """The built-in family of this name. `seed` draws the data that its instances share."""
    if name not in NAMES:
        raise ValueError(f"there is no built-in family {name!r}: choose from {', '.join(NAMES)}")
    return _BUILDERS[name](name, seed)


def sample(family: Family, count: int, seed: int | np.random.Generator = 0) -> dict[str, NDArray[np.float64]]:
    """`count` random instances of a built-in family: each entry of `x` is uniform on [-1, 1]."""
    if family.name not in NAMES:
        raise ValueError(f"only the built-in families can be sampled: {', '.join(NAMES)}")
    rng = np.random.default_rng(seed)
    return {name: rng.uniform(-1, 1, (count, *shape)) for name, shape in family.parameters.items()}
