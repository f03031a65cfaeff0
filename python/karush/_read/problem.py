"""A problem that was read from a file."""

from dataclasses import dataclass
from typing import Any

from karush._qp.numpy import NumpyQPSolution, solve_qp


@dataclass(frozen=True)
class Problem:
    """The inputs of `karush.solve_qp`, by name."""

    inputs: dict[str, Any]

    def solve(self, **options: Any) -> NumpyQPSolution:
        """Solves it, with any options of `karush.solve_qp`."""
        inputs: dict[str, Any] = {"Q": None, **self.inputs}
        return solve_qp(**inputs, **options)
