"""The QP layer on plain arrays. NumPy and each framework supply only their own kind of array."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from karush import _native
from karush._arrays import FLOAT32, Array, as_float64
from karush._solution import Dual, Solution
from karush._sparse import Pattern

T = TypeVar("T")

INPUTS = ("Q", "q", "G", "h", "A", "b", "lb", "ub", "soft")
MATRICES = (0, 2, 4)
"""Where `Q`, `G` and `A` are among the inputs."""
OPTIONS = ("smooth", "tol", "max_iter", "on_failure")
MOST_ITERATIONS = 2**31 - 1


class Certificate(NamedTuple, Generic[T]):
    """Why instances have no solution. Entries are zero for the other instances."""

    x: T
    """For an unbounded instance, a direction along which the objective falls without limit."""
    dual: Dual[T]
    """For an infeasible instance, multipliers that add the constraints up to `0 <= a negative number`."""


@dataclass(slots=True, eq=False)
class QPSolution(Solution[T]):
    """The solutions of a batch of QPs."""

    violation: T
    """By how much each row of `G` is violated, `(..., inequalities)`. Zero on hard rows."""
    contact: T
    """Each row of `G`, then each given bound: 0 if slack, 1 if active, 2 if violated, 3 if smoothed."""
    certificate: Certificate[T] | None
    """The proofs, if any instance is infeasible or unbounded."""


class Setup(NamedTuple):
    """Everything about a call but its differentiable inputs."""

    patterns: Sequence[Pattern | None]
    tol: float
    max_iter: int | None
    smooth: float
    on_failure: str
    cache: _native.Cache | None


def make_setup(
    patterns: Sequence[Pattern | None],
    dtype: np.dtype[Any],
    cache: _native.Cache | None,
    smooth: float = 0.0,
    tol: float | None = None,
    max_iter: int | None = None,
    on_failure: str = "raise",
) -> Setup:
    """Checks the options' types. Rust checks their values."""
    if tol is None:
        tol = 1e-6 if dtype is FLOAT32 else 1e-8  # float32 data is itself only that consistent
    for name, number in (("tol", tol), ("smooth", smooth)):
        if type(number) is not float and not isinstance(number, Real):
            raise TypeError(f"{name} must be a number, not {type(number).__name__}")
    if max_iter is not None:
        if not hasattr(max_iter, "__index__"):
            raise TypeError(f"max_iter must be an integer, not {type(max_iter).__name__}")
        if not 0 <= operator.index(max_iter) <= MOST_ITERATIONS:
            raise ValueError(f"max_iter must be from 0 to {MOST_ITERATIONS}, not {max_iter}")
    return Setup(patterns, tol, max_iter, smooth, str(on_failure), cache)


def warm_contact(warm: Any) -> Any:
    """What a warm start takes from a previous solution."""
    if warm is not None and not isinstance(warm, QPSolution):
        raise TypeError(f"warm must be the result of an earlier solve, not {type(warm).__name__}")
    return None if warm is None else warm.contact


def check_names(given: dict[str, Any], constants: Any = ()) -> None:
    """Refuses a keyword that is unknown, or an input that is already a constant."""
    for name in given:
        if name in constants:
            raise TypeError(f"{name} was given when the problem was built, and cannot be given again")
        if name not in INPUTS and name not in OPTIONS:
            raise TypeError(f"unknown input or option {name!r}; the names are {', '.join(INPUTS + OPTIONS)}")


def solve(setup: Setup, inputs: Sequence[Array | None], warm: Array | None) -> QPSolution[Array]:
    """Solves in float64."""
    fields, violation, contact, proof = _native.qp_solve(setup, [as_float64(a) for a in inputs], warm)
    x, value, dual, status, residual, iterations, method = fields
    certificate = proof and Certificate(proof[0], Dual(*proof[1]))
    return QPSolution(
        x, value, Dual(*dual), status, residual, iterations, method, violation, contact, certificate
    )


def differentiable(solution: QPSolution[T]) -> tuple[T, ...]:
    """The outputs that have derivatives, in the order that cotangents follow."""
    return (solution.x, solution.value, *solution.dual, solution.violation)


def vjp(
    setup: Setup,
    inputs: Sequence[Array | None],
    outputs: Sequence[Array],
    status: Array,
    contact: Array,
    cotangents: Sequence[Array | None],
    wanted: Sequence[bool],
) -> list[Array | None]:
    """The float64 gradient of each wanted input."""
    inputs, point, cotangents = ([as_float64(a) for a in arrays] for arrays in (inputs, outputs, cotangents))
    return _native.qp_vjp(setup, inputs, (point, status, contact), cotangents, wanted)
