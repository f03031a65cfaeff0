"""The result of a batch of cone programs."""

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from karush._solution import Outcome

T = TypeVar("T")


class ConeCertificate(NamedTuple, Generic[T]):
    """Why instances have no solution. Entries are zero for the other instances."""

    x: T
    """For an unbounded instance, a direction with `Qx = 0`, `q'x < 0` and `-Ax` in the cones."""
    dual: T
    """For an infeasible instance, a point of the dual cones with `A'dual = 0` and `b'dual < 0`."""


@dataclass(slots=True, eq=False)
class ConeSolution(Outcome[T]):
    """The solutions of a batch of cone programs. Every array leads with the batch's axes, written `...`."""

    x: T
    """The minimizers, `(..., variables)`."""
    value: T
    """The objective at `x`, `(...)`."""
    slack: T
    """`b - Ax`, which is in the cones, `(..., rows)`."""
    dual: T
    """The multipliers, `(..., rows)`: in the dual cones, with `slack'dual = 0` and `Qx + q + A'dual = 0`."""
    status: T
    """The values of `karush.Status`."""
    residual: T
    """The largest relative error in the optimality conditions."""
    iterations: T
    """The steps taken."""
    method_code: T
    """What `method` reads."""
    certificate: ConeCertificate[T] | None
    """The proofs of failure. `None` if `on_failure` is `"raise"`."""


def start_of(warm: Any) -> list[Any]:
    """What a warm start takes from a previous solution."""
    if warm is None:
        return [None] * 3
    if not isinstance(warm, ConeSolution):
        raise TypeError(f"warm must be the result of an earlier solve_cone, not {type(warm).__name__}")
    return [warm.x, warm.slack, warm.dual]
