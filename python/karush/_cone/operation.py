"""The cone layer on plain arrays, under NumPy and every framework."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from karush import _native
from karush._arrays import Array
from karush._cone.cones import Cones
from karush._cone.solution import ConeCertificate, ConeSolution, start_of
from karush._operation import Arrays, Operation
from karush._options import limits
from karush._program.kind import Kind
from karush._sparse import Pattern, matrix_patterns

T = TypeVar("T")

INPUTS = ("Q", "q", "A", "b")
MATRICES = ("Q", "A")
WARM = ("warm.x", "warm.slack", "warm.dual")


@dataclass(frozen=True)
class ConeOperation(Operation):
    """Its inputs are `INPUTS` and `WARM`. Its outputs are the arrays of a `ConeSolution`, in their order."""

    cones: tuple[Any, ...]
    """The fields of the `Cones`."""
    Q: Pattern | None
    A: Pattern | None
    tol: float
    max_iter: int | None
    on_failure: str
    cache: _native.Cache | None
    """Kept by a caller whose matrices are constant."""

    differentiable = 4

    @property
    def input_ranks(self) -> Mapping[str, int]:
        return {"Q": 1 if self.Q else 2, "q": 1, "A": 1 if self.A else 2, "b": 1} | dict.fromkeys(WARM, 1)

    @property
    def output_ranks(self) -> Sequence[int]:
        return [1, 0, 1, 1, 0, 0, 0, 0] + ([] if self.on_failure == "raise" else [1, 1])

    @cached_property
    def _setup(self) -> tuple[Any, ...]:
        patterns, cache = [p and p.native for p in (self.Q, self.A)], self.cache or _native.Cache("once")
        return self.cones, patterns, self.tol, self.max_iter, self.on_failure, cache

    def solve(self, inputs: Arrays) -> Sequence[Array]:
        return _native.cone_solve(self._setup, inputs[:4], None if inputs[4] is None else inputs[4:])

    def jvp(self, inputs: Arrays, outputs: Arrays, tangent: Arrays) -> Arrays:
        return _native.cone_jvp(*self._at(inputs, outputs), tangent[:4])

    def vjp(self, inputs: Arrays, outputs: Arrays, cotangent: Arrays, wanted: Sequence[bool]) -> Arrays:
        return [*_native.cone_vjp(*self._at(inputs, outputs), cotangent[:4], wanted[:4]), *[None] * len(WARM)]

    def _at(self, inputs: Arrays, outputs: Arrays) -> tuple[tuple[Any, ...], Arrays, tuple[Any, ...]]:
        x, _, slack, dual, status = outputs[:5]
        return self._setup, inputs[:4], ([x, slack, dual], status)


def solution_of(outputs: Sequence[T]) -> ConeSolution[T]:
    """The solution whose arrays are the outputs of the operation."""
    x, value, slack, dual, status, residual, iterations, method, *proof = outputs
    certificate = ConeCertificate(*proof) if proof else None
    return ConeSolution(x, value, slack, dual, status, residual, iterations, method, certificate)


def make_operation(
    cones: Cones,
    patterns: Mapping[str, Pattern],
    precision: str,
    cache: _native.Cache | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    on_failure: str = "raise",
) -> ConeOperation:
    """Checks the options."""
    if not isinstance(cones, Cones):
        raise TypeError(f"cones must be a karush.Cones, not {type(cones).__name__}")
    fields = cones.zero, cones.nonnegative, cones.second_order, cones.psd, cones.exponential, cones.power
    Q, A = matrix_patterns(patterns, MATRICES)
    return ConeOperation(fields, Q, A, *limits(precision, tol, max_iter), str(on_failure), cache)


CONE_KIND = Kind(
    inputs=INPUTS,
    matrices=frozenset(MATRICES),
    required=("q", "A", "b"),
    scalars={},
    options=("tol", "max_iter", "on_failure"),
    start=start_of,
    solution=solution_of,
)
