"""A problem that was read from a file."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from karush._qp.numpy import NumpyQPSolution, solve_qp


@dataclass(frozen=True)
class Problem:
    """An LP or QP, as a minimization."""

    inputs: dict[str, Any] = field(repr=False)
    """The inputs of `karush.solve_qp`, by name. If the file maximizes, `Q` and `q` are its own, negated."""
    offset: float = 0.0
    """The constant term of the file's objective."""
    maximize: bool = False
    names: tuple[str, ...] = field(default=(), repr=False)
    """The variables' names, if the format has them."""

    def solve(self, **options: Any) -> NumpyQPSolution:
        """Solves it, with any options of `karush.solve_qp`. The result's `value` is the file's objective."""
        inputs: dict[str, Any] = {"Q": None, **self.inputs}
        solution = solve_qp(**inputs, **options)
        if self.maximize:
            solution = _Maximum(*(getattr(solution, part.name) for part in fields(solution)))
        value = -solution.value if self.maximize else solution.value
        solution.value = np.where(solution.ok, value + self.offset, solution.value)
        return solution


class _Maximum(NumpyQPSolution):
    """A solution whose `value` has the opposite sign to the one that was minimized."""

    def vjp(
        self, x: ArrayLike | None = None, *, value: ArrayLike | None = None, **rest: Any
    ) -> dict[str, Any]:
        return super().vjp(x, value=None if value is None else np.multiply(value, -1.0), **rest)
