"""The result of a CVXPY layer."""

from dataclasses import dataclass
from typing import Any, TypeVar

from karush._solution import Outcome

T = TypeVar("T")


@dataclass(slots=True, eq=False)
class ConvexSolution(Outcome[T]):
    """The solutions of a batch of CVXPY problems. Every array leads with the batch's axes, written `...`."""

    variables: tuple[T, ...]
    """What calling the layer returns."""
    value: T
    """The optimal value, `(...)`."""
    dual: tuple[Any, ...]
    """The `dual_value` of each of `problem.constraints`: an array, or a tuple for a cone of several parts."""
    status: T
    """The values of `karush.Status`, `(...)`."""
    residual: T
    """The largest relative error in the optimality conditions, `(...)`."""
    iterations: T
    """The steps taken, `(...)`."""
    method_code: T
    """What `method` reads."""
    start: tuple[T, ...]
    """What a warm start reads."""
