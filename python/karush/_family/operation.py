"""The layer of a family on plain arrays, under NumPy and every framework."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np

from karush import _native
from karush._arrays import FLOAT32, Array
from karush._operation import Arrays, Operation
from karush._options import MOST_ITERATIONS, integer, number
from karush._solution import Dual, Solution

T = TypeVar("T")
Warm: TypeAlias = Solution[Any] | tuple[Any, Dual[Any]]

GUESSES = ("start", *(f"warm.dual.{name}" for name in Dual._fields))
"""The inputs that follow the parameters."""


@dataclass(frozen=True)
class FamilyOperation(Operation):
    """Its inputs are the family's parameters, then `GUESSES`. Its outputs are those of `solution_of`."""

    family: _native.Family
    tol: float | None
    max_iter: int | None
    on_failure: str
    precision: str = "float64"
    """In float32 one more output holds what rounding takes from `x`, which a derivative may need."""

    differentiable = 6

    def __post_init__(self) -> None:
        if self.tol is not None:
            number("tol", self.tol)
        if self.max_iter is not None:
            integer("max_iter", self.max_iter, most=MOST_ITERATIONS)
        if not isinstance(self.on_failure, str):
            raise TypeError(f"on_failure must be a string, not {type(self.on_failure).__name__}")

    @cached_property
    def ranks(self) -> dict[str, int]:
        """The number of axes of each parameter, in the order of the inputs."""
        return {name: len(shape) for name, shape in self.family.parameters()}

    @property
    def input_ranks(self) -> Mapping[str, int]:
        # The brackets set these apart from a parameter of the same name.
        return self.ranks | {f"<{name}>": 1 for name in GUESSES}

    @property
    def output_ranks(self) -> Sequence[int]:
        return [1, 0, 1, 1, 1, 1, 0, 0, 0, 0, *([1] if self.precision == "float32" else [])]

    def solve(self, inputs: Arrays) -> Sequence[Array]:
        outputs = self.solve_named(self._data(inputs), inputs[len(self.ranks) :])
        if self.precision == "float32":
            return [*outputs, outputs[0] - outputs[0].astype(FLOAT32)]
        return outputs

    def solve_named(self, data: dict[str, Array], guessed: Arrays) -> Sequence[Array]:
        """`guessed` has the value of each of `GUESSES`, or is empty."""
        point, *dual = guessed or [None]
        warm = None if point is None else (point, None if dual[0] is None else dual)
        return self.family.solve(data, warm, self.tol, self.max_iter, self.on_failure)

    def jvp(self, inputs: Arrays, outputs: Arrays, tangent: Arrays) -> Arrays:
        return self.family.jvp(self._data(inputs), _point(outputs), tangent[: len(self.ranks)])

    def vjp(self, inputs: Arrays, outputs: Arrays, cotangent: Arrays, wanted: Sequence[bool]) -> Arrays:
        wanted = wanted[: len(self.ranks)]
        gradients = self.family.vjp(self._data(inputs), _point(outputs), cotangent[:6], wanted)
        return [*gradients, *[None] * len(GUESSES)]

    def in_order(self, data: Mapping[str, T]) -> dict[str, T]:
        """The value of each parameter, in the order of the inputs."""
        if data.keys() != self.ranks.keys():
            if unknown := data.keys() - self.ranks.keys():
                raise ValueError(f'unknown parameter "{min(unknown)}": the family has {list(self.ranks)}')
            raise ValueError(f'parameter "{min(self.ranks.keys() - data.keys())}" is missing')
        return {name: data[name] for name in self.ranks}

    def _data(self, inputs: Arrays) -> dict[str, Any]:
        return dict(zip(self.ranks, inputs, strict=False))


def _point(outputs: Sequence[Any]) -> tuple[Any, ...]:
    x, _, eq, ineq, lb, ub, status, _, _, _, *rest = outputs
    return np.add(x, rest[0], dtype=float) if rest else x, (eq, ineq, lb, ub), status


def guesses(start: Any, warm: Any) -> list[Any]:
    """The value of each of `GUESSES`, or `None`."""
    if warm is None:
        return [start, None, None, None, None]
    if start is not None:
        raise ValueError("give start or warm, not both")
    if isinstance(warm, Solution):
        return [warm.x, *warm.dual]
    if _is_full(warm, 2) and _is_full(warm[1], len(Dual._fields)):
        return [warm[0], *warm[1]]
    raise TypeError("warm must be an earlier solution, or the pair (x, karush.Dual(eq, ineq, lb, ub))")


def _is_full(value: Any, length: int) -> bool:
    return isinstance(value, tuple) and len(value) == length and all(part is not None for part in value)


def check_mapping(data: Any) -> None:
    if not (type(data) is dict or isinstance(data, Mapping)) or not all(
        isinstance(name, str) for name in data
    ):
        raise TypeError("data must map each parameter's name to an array, as in {'x': X}")
