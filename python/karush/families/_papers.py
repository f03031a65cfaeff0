"""The random families of the learning-to-optimize papers. Only the right-hand side `x` varies."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from karush._family import Family

Bend: TypeAlias = Callable[[Any], Any]


def switch(in_objective: Bend, in_constraints: Bend, name: str, seed: int) -> Family:
    """Problems (8) to (10) of Liu and Cherian's Switch-L2O paper."""
    rng = np.random.default_rng(seed)
    Q, p, A = rng.uniform(size=100), rng.uniform(size=100), rng.normal(size=(50, 100))
    return Family(
        variables=100,
        parameters={"x": (50,)},
        objective=lambda y, x: 0.5 * y @ (Q * y) + p @ in_objective(y),
        inequalities=lambda y, x: A @ in_constraints(y) - x,
        name=name,
    )


def dc3(in_objective: Bend, name: str, seed: int) -> Family:
    """The two families of Donti, Rolnick and Kolter's DC3 paper. `h` keeps every instance feasible."""
    rng = np.random.default_rng(seed)
    (Q, p), A, G = rng.uniform(size=(2, 100)), rng.normal(size=(50, 100)), rng.normal(size=(50, 100))
    h = np.abs(G @ np.linalg.pinv(A)).sum(1)
    return Family(
        variables=100,
        parameters={"x": (50,)},
        objective=lambda y, x: 0.5 * y @ (Q * y) + p @ in_objective(y),
        inequalities=lambda y, x: G @ y - h,
        equalities=lambda y, x: A @ y - x,
        name=name,
    )
