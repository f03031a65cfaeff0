"""The QP layer on plain arrays, under NumPy and every framework."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from karush import _native
from karush._arrays import Array
from karush._operation import Arrays, Operation
from karush._options import limits, number
from karush._program.kind import Kind
from karush._qp.solution import Certificate, QPSolution, start_of
from karush._solution import Dual
from karush._sparse import Pattern, matrix_patterns

T = TypeVar("T")

INPUTS = ("Q", "q", "G", "h", "A", "b", "lb", "ub", "soft")
MATRICES = ("Q", "G", "A")
_VECTORS = dict.fromkeys((*INPUTS, "warm"), 1)


@dataclass(frozen=True)
class QPOperation(Operation):
    """Its inputs are `INPUTS` and the contacts to start from. `solution_of` lists its outputs."""

    Q: Pattern | None
    G: Pattern | None
    A: Pattern | None
    tol: float
    max_iter: int | None
    smooth: float
    on_failure: str
    cache: _native.Cache | None
    """Kept by a caller whose matrices are constant."""

    differentiable = 7
    order = 2

    @property
    def input_ranks(self) -> Mapping[str, int]:
        return _VECTORS | {"Q": 1 if self.Q else 2, "G": 1 if self.G else 2, "A": 1 if self.A else 2}

    @property
    def output_ranks(self) -> Sequence[int]:
        return [1, 0, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1] + [1] * (0 if self.on_failure == "raise" else 5)

    @cached_property
    def _setup(self) -> tuple[Any, ...]:
        patterns = [p and p.native for p in (self.Q, self.G, self.A)]
        cache = self.cache or _native.Cache("once")
        return patterns, self.tol, self.max_iter, self.smooth, self.on_failure, cache

    def solve(self, inputs: Arrays) -> Sequence[Array]:
        return _native.qp_solve(self._setup, inputs[:9], inputs[9])

    def jvp(self, inputs: Arrays, outputs: Arrays, tangent: Arrays) -> Arrays:
        return _native.qp_jvp(*self._at(inputs, outputs), tangent[:9], None)

    def second_jvp(self, inputs: Arrays, outputs: Arrays, first: Arrays, second: Arrays) -> Arrays:
        return _native.qp_jvp(*self._at(inputs, outputs), first[:9], second[:9])

    def vjp(self, inputs: Arrays, outputs: Arrays, cotangent: Arrays, wanted: Sequence[bool]) -> Arrays:
        return [*_native.qp_vjp(*self._at(inputs, outputs), cotangent[:7], None, wanted[:9]), None]

    def second_vjp(
        self, inputs: Arrays, outputs: Arrays, cotangent: Arrays, tangent: Arrays, wanted: Sequence[bool]
    ) -> Arrays:
        return [*_native.qp_vjp(*self._at(inputs, outputs), cotangent[:7], tangent[:9], wanted[:9]), None]

    def _at(self, inputs: Arrays, outputs: Arrays) -> tuple[tuple[Any, ...], Arrays, tuple[Any, ...]]:
        status, _, _, _, contact = outputs[7:12]
        return self._setup, inputs[:9], (outputs[:7], status, contact)


def solution_of(outputs: Sequence[T]) -> QPSolution[T]:
    """The solution whose arrays are the outputs of the operation."""
    x, value, eq, ineq, lb, ub, violation, status, residual, iterations, method, contact, *proof = outputs
    dual, certificate = Dual(eq, ineq, lb, ub), Certificate(proof[0], Dual(*proof[1:])) if proof else None
    return QPSolution(x, value, dual, status, residual, iterations, method, violation, contact, certificate)


def make_operation(
    patterns: Mapping[str, Pattern],
    precision: str,
    cache: _native.Cache | None = None,
    smooth: float = 0.0,
    tol: float | None = None,
    max_iter: int | None = None,
    on_failure: str = "raise",
) -> QPOperation:
    """Checks the options."""
    Q, G, A = matrix_patterns(patterns, MATRICES)
    tol, max_iter = limits(precision, tol, max_iter)
    return QPOperation(Q, G, A, tol, max_iter, number("smooth", smooth), str(on_failure), cache)


QP_KIND = Kind(
    inputs=INPUTS,
    matrices=frozenset(MATRICES),
    required=("q",),
    scalars={"lb": "q", "ub": "q", "soft": "h"},
    options=("smooth", "tol", "max_iter", "on_failure"),
    start=start_of,
    solution=solution_of,
)
