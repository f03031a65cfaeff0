"""The result of a batch of QPs."""

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from karush._solution import Dual, Solution

T = TypeVar("T")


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
    """The proofs of failure. `None` if `on_failure` is `"raise"`."""


def start_of(warm: Any) -> list[Any]:
    """What a warm start takes from a previous solution."""
    if warm is None:
        return [None]
    if not isinstance(warm, QPSolution):
        raise TypeError(f"warm must be the result of an earlier solve, not {type(warm).__name__}")
    return [warm.contact]
