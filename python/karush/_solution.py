"""The result of a batch of constrained problems, in NumPy or in a framework's arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from karush._native import METHODS

T = TypeVar("T")


class Dual(NamedTuple, Generic[T]):
    """Multipliers of the Lagrangian `f + eq'(Ax - b) + ineq'(Gx - h) + lb'(lb - x) + ub'(x - ub)`.

    All but `eq` are non-negative. Those of an absent bound are zero.
    """

    eq: T
    """Shape `(..., equalities)`."""
    ineq: T
    """Shape `(..., inequalities)`."""
    lb: T
    """Shape `(..., variables)`."""
    ub: T
    """Shape `(..., variables)`."""


class Outcome(Generic[T]):
    """What every solver's result says of its statuses and its method."""

    __slots__ = ()
    status: T
    method_code: T

    @property
    def method(self) -> str:
        """The method that ran."""
        codes: Any = self.method_code
        last = METHODS[int(codes.max()) if all(codes.shape) else 0]
        mixed = last == "interior_point" and (codes == METHODS.index("active_set")).any()
        return "active_set+interior_point" if mixed else last

    @property
    def ok(self) -> T:
        """Whether each instance was solved, `(...)`."""
        solved: Any = self.status == 0
        return solved  # type: ignore[no-any-return]


@dataclass(slots=True, eq=False)
class Solution(Outcome[T]):
    """Solutions and statuses. Every array leads with the batch's axes, written `...`."""

    x: T
    """The minimizers, `(..., variables)`."""
    value: T
    """The objective at `x`, `(...)`."""
    dual: Dual[T]
    """The multipliers."""
    status: T
    """The values of `karush.Status`, `(...)`."""
    residual: T
    """The largest relative error in the optimality conditions, `(...)`."""
    iterations: T
    """The steps taken, `(...)`."""
    method_code: T
    """What `method` reads, since a framework's results must be arrays, `(...)`."""


def solution_of(outputs: Sequence[T]) -> Solution[T]:
    """The solution whose arrays are these, in the order of its fields."""
    x, value, eq, ineq, lb, ub, status, residual, iterations, method = outputs
    return Solution(x, value, Dual(eq, ineq, lb, ub), status, residual, iterations, method)


_NO_WEIGHTS: Mapping[str, Any] = dict.fromkeys(Dual._fields)


def dual_weights(dual: Any) -> Mapping[str, Any]:
    """The weight on each kind of multiplier, from a `Dual` or a mapping with some of them."""
    if dual is None:
        return _NO_WEIGHTS
    if not isinstance(dual, Dual | Mapping):
        raise TypeError(f"dual must map kinds of multiplier to weights, not be a {type(dual).__name__}")
    weights = {**_NO_WEIGHTS, **(dual._asdict() if isinstance(dual, Dual) else dual)}
    if len(weights) > len(Dual._fields):
        raise ValueError(f"{list(weights)[-1]!r} is not a kind of multiplier")
    return weights
