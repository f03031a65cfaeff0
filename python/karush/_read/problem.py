"""A problem that was read from a file."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from karush._cone.numpy import NumpyConeSolution, solve_cone
from karush._qp.numpy import NumpyQPSolution, solve_qp
from karush._read.matrices import as_scipy
from karush._sparse import Sparse


@dataclass(frozen=True)
class Problem:
    """An LP, a QP or a cone program, as a minimization."""

    _given: dict[str, Any] = field(repr=False)
    """As `inputs`, but a sparse matrix may be a `Sparse`, which needs no SciPy."""
    offset: float = 0.0
    """The constant term of the file's objective."""
    maximize: bool = False
    names: tuple[str, ...] = field(default=(), repr=False)
    """The variables' names, if the format has them."""

    @property
    def inputs(self) -> dict[str, Any]:
        """The inputs of `karush.solve_qp` by name, or with `cones` among them, those of `karush.solve_cone`.

        If the file maximizes, `Q` and `q` are its own, negated. A change to them holds for `solve`.
        """
        self._given.update({name: as_scipy(M) for name, M in self._given.items() if isinstance(M, Sparse)})
        return self._given

    def solve(self, **options: Any) -> NumpyQPSolution | NumpyConeSolution:
        """Solves it, with any options of its solver. The result's `value` is the file's objective."""
        inputs: dict[str, Any] = {"Q": None, **self._given}
        solve, maximum = (solve_cone, _ConeMaximum) if "cones" in inputs else (solve_qp, _QPMaximum)
        solution = solve(**inputs, **options)
        if self.maximize:
            solution = maximum(*(getattr(solution, part.name) for part in fields(solution)))
        value = -solution.value if self.maximize else solution.value
        solution.value = np.where(solution.ok, value + self.offset, solution.value)
        return solution


class _Maximum:
    """A solution whose `value` has the opposite sign to the one that was minimized."""

    def vjp(self, x: ArrayLike | None = None, *, value: ArrayLike | None = None, **rest: Any) -> Any:
        return super().vjp(x, value=None if value is None else np.multiply(value, -1.0), **rest)  # type: ignore[misc]

    def jvp(self, **tangents: ArrayLike) -> Any:
        changes = super().jvp(**tangents)  # type: ignore[misc]
        return changes._replace(value=-changes.value)


class _QPMaximum(_Maximum, NumpyQPSolution):
    pass


class _ConeMaximum(_Maximum, NumpyConeSolution):
    pass
