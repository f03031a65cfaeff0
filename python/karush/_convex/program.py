"""A compiled problem: affine maps into a solver's inputs, and linear ones out of its outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from karush import _native
from karush._arrays import Array
from karush._cone import operation as cone
from karush._cone.cones import Cones
from karush._convex.affine import Affine
from karush._convex.least_squares import LeastSquares
from karush._convex.parameter import Parameter
from karush._operation import Operation
from karush._qp import operation as qp
from karush._sparse import Pattern

KEPT_SOLVERS = 16


class Options(NamedTuple):
    tol: float | None = None
    max_iter: int | None = None
    on_failure: str = "raise"
    smooth: float = 0.0


@dataclass(eq=False)
class Program:
    """Its *sources* are the parameters, and then the logarithms of those in `logged`."""

    parameters: Sequence[Parameter]
    logged: Sequence[int]
    cones: Cones | None
    """`None` for a QP."""
    patterns: Mapping[str, Pattern]
    constant_matrices: bool
    data: Sequence[Affine | None]
    """The solver's inputs, from the sources."""
    offset: tuple[Affine, Affine]
    """The objective is the solver's plus the dot product of these two, from the sources."""
    sense: float
    """-1 if the problem maximizes."""
    variables: Sequence[Affine]
    """What the layer returns, from the solver's differentiable outputs."""
    duals: Sequence[Affine]
    """Likewise the multipliers of each constraint in turn."""
    dual_counts: Sequence[int]
    """How many of those each constraint has."""
    exponentiated: Sequence[bool]
    """Whether each of the variables, and then the value, was solved for as its logarithm."""
    fallback: "Program | None" = None
    """If the data starts with the `M` and `c` of `LeastSquares`, the program that keeps the residuals."""
    last_start: Sequence[Array] = ()
    """From the last solve that asked to be remembered."""
    _solvers: dict[tuple[str, Options], Operation] = field(default_factory=dict)

    def solver(self, precision: str, options: Options) -> Operation:
        """The operation that solves the data. It lasts, and so does its work on the matrices."""
        if (solver := self._solvers.get((precision, options))) is None:
            if len(self._solvers) >= KEPT_SOLVERS:
                self._solvers.clear()
            solver = self._make_solver(precision, options)
            solver = self._solvers[precision, options] = LeastSquares(solver) if self.fallback else solver
        return solver

    def _make_solver(self, precision: str, options: Options) -> Operation:
        cache = _native.Cache("constant") if self.constant_matrices else None
        if self.cones is None:
            return qp.make_operation(self.patterns, precision, cache, **options._asdict())
        if options.smooth:
            raise ValueError("smooth needs an LP or a QP, and this problem has other cones")
        return cone.make_operation(self.cones, self.patterns, precision, cache, *options[:3])

    def read(self, outputs: Sequence[Any]) -> tuple[Any, tuple[Any, ...]]:
        """The solver's outputs as its solution, and the arrays from which it can start again."""
        if self.cones is None:
            quadratic = qp.solution_of(outputs)
            return quadratic, (quadratic.contact,)
        conic = cone.solution_of(outputs)
        return conic, (conic.x, conic.slack, conic.dual)

    @property
    def cost_place(self) -> int:
        """Where the linear cost is among the data."""
        return 3 if self.fallback else 1

    @property
    def start_length(self) -> int:
        return 1 if self.cones is None else 3
