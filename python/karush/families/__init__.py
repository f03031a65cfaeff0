"""Built-in families, and instances of them."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from karush._family import Family
from karush._options import integer
from karush._read.matpower import Case, read_case
from karush.families._dispatch import Dispatch, Loads, read_loads
from karush.families._papers import dc3, switch
from karush.families._power import Source, acopf, dcopf

__all__ = [
    "FROM_CASES",
    "NAMES",
    "Case",
    "Dispatch",
    "Loads",
    "acopf",
    "builtin",
    "dcopf",
    "read_case",
    "read_loads",
    "sample",
]

_BUILDERS = {
    "switch-qp": partial(switch, np.positive, np.positive),
    "switch-sin": partial(switch, np.sin, np.positive),
    "switch-sin-constraints": partial(switch, np.sin, np.sin),
    "dc3-qp": partial(dc3, np.positive),
    "dc3-nonconvex": partial(dc3, np.sin),
}
NAMES = tuple(_BUILDERS)
FROM_CASES: dict[str, Callable[[Source], Family]] = {"acopf": acopf, "dcopf": dcopf}
"""By name, the families that are built from a MATPOWER case."""


def builtin(name: str, seed: int = 0) -> Family:
    """The built-in family of this name. `seed` draws the data that its instances share."""
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, not {type(name).__name__}")
    if name in FROM_CASES:
        raise ValueError(
            f"{name} needs a MATPOWER case: call families.{name}(path), or name it case.m:{name}"
        )
    if name not in NAMES:
        raise ValueError(f"there is no built-in family {name!r}: choose from {', '.join(NAMES)}")
    return _BUILDERS[name](name, integer("seed", seed))


def sample(
    family: Family, count: int, seed: "int | np.random.Generator" = 0
) -> dict[str, NDArray[np.float64]]:
    """`count` random instances of a built-in family.

    Each entry of `x` is uniform on [-1, 1]. A power flow's `load` is one level on [0.8, 1], times a factor
    on [0.95, 1.05] for each bus.
    """
    if not isinstance(family, Family):
        raise TypeError(f"family must be a karush.Family, not {type(family).__name__}")
    count, rng = (
        integer("count", count, most=2**32),
        seed if isinstance(seed, np.random.Generator) else np.random.default_rng(integer("seed", seed)),
    )
    if family.name in FROM_CASES and "load" in family.parameters:
        level = rng.uniform(0.8, 1.0, (count, 1))
        return {"load": level * rng.uniform(0.95, 1.05, (count, *family.parameters["load"]))}
    if family.name not in NAMES:
        raise ValueError(f"only the built-in families can be sampled: {', '.join([*NAMES, *FROM_CASES])}")
    return {name: rng.uniform(-1, 1, (count, *shape)) for name, shape in family.parameters.items()}
