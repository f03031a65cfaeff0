"""CVXPY's interface to a solver."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse
from cvxpy import settings
from cvxpy.constraints import SOC, ExpCone, PowCone3D, SvecPSD
from cvxpy.reductions.solution import Solution, failure_solution
from cvxpy.reductions.solvers.conic_solvers.conic_solver import ConicSolver
from cvxpy.reductions.solvers.defines import SOLVER_MAP_CONIC
from cvxpy.reductions.solvers.utilities import extract_dual_value, get_dual_values
from cvxpy.utilities.psd_utils import TriangleKind

from karush._arrays import Array
from karush._cone.cones import Cones
from karush._status import Status
from karush.cvxpy._domains import within_domains
from karush.cvxpy._kept import Kept

OPTIONS = ("tol", "max_iter")
FAILURES = {
    Status.INVALID: "the data holds a misplaced infinity, or a quadratic cost is not convex",
    Status.NOT_CONVERGED: "no answer could be certified. Raise max_iter or tol, or rescale the problem",
}


class _Result(NamedTuple):
    solution: Any
    status: Status
    x: Array
    rows: Array
    """Which rows of the solution are CVXPY's. The others are bounds."""
    seconds: float


class Solver(ConicSolver):  # type: ignore[misc]
    """Karush, for `problem.solve(solver=Solver(), tol=..., max_iter=...)`.

    Every instance is equal to every other, so a new one does not make CVXPY compile a problem again.
    """

    SUPPORTED_CONSTRAINTS = (*ConicSolver.SUPPORTED_CONSTRAINTS, SOC, SvecPSD, ExpCone, PowCone3D)
    BOUNDED_VARIABLES = True
    PSD_TRIANGLE_KIND = TriangleKind.UPPER
    PSD_SQRT2_SCALING = True
    EXP_CONE_ORDER = (0, 1, 2)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def name(self) -> str:
        return "KARUSH"

    def import_solver(self) -> None:
        """It is imported already."""

    def supports_quad_obj(self) -> bool:
        return True

    def cite(self, data: Any) -> str:
        return "@misc{karush, title = {Karush: differentiable solvers and learned solvers}}"

    def apply(self, problem: Any) -> tuple[dict[str, Any], Any]:
        data, inverse = super().apply(problem)
        # CVXPY's interfaces to QP solvers report these, and Karush is one of those too.
        return data | {"n_eq": problem.cone_dims.zero, "n_ineq": problem.cone_dims.nonneg}, inverse

    def solve_via_data(
        self,
        data: Mapping[str, Any],
        warm_start: bool,
        verbose: bool,
        solver_opts: Mapping[str, Any] | None,
        solver_cache: dict[str, Any] | None = None,
    ) -> _Result:
        options = {name: value for name, value in (solver_opts or {}).items() if name != "use_quad_obj"}
        if unknown := sorted(set(options) - set(OPTIONS)):
            raise TypeError(f"unknown option {unknown[0]!r}; Karush's are {' and '.join(OPTIONS)}")
        kept = ({} if solver_cache is None else solver_cache).setdefault(self.name(), Kept())
        A, b, cones, rows = _with_bounds(data)
        Q, q = data.get(settings.P), data[settings.C]
        if not len(q):  # the variables were only in empty expressions, and Karush needs one
            Q, q, A = None, np.zeros(1), scipy.sparse.csc_array((len(b), 1))
        began = time.perf_counter()
        kept.pose(Q, q, A, cones, options)
        solution = kept.solve(b, kept.last if warm_start else None)
        seconds, status = time.perf_counter() - began, Status(int(solution.status))
        if verbose:
            steps = f"{solution.iterations} steps of {solution.method}"
            print(f"Karush: {status.name.lower()} after {steps}, with residual {solution.residual:.1e}")
        if status in FAILURES:
            raise cp.SolverError(f"Karush failed: {FAILURES[status]}.")
        if status != Status.SOLVED:
            return _Result(solution, status, solution.x, rows, seconds)
        kept.last = solution
        return _Result(solution, status, within_domains(solution, kept, b), rows, seconds)

    def invert(self, result: _Result, inverse: Any) -> Any:
        solution, constraints = result.solution, [*inverse[self.EQ_CONSTR], *inverse[self.NEQ_CONSTR]]
        stats = {
            settings.SOLVE_TIME: result.seconds,
            settings.NUM_ITERS: int(solution.iterations),
            settings.EXTRA_STATS: {"method": solution.method, "residual": float(solution.residual)},
        }
        if result.status == Status.UNBOUNDED:
            return failure_solution(cp.UNBOUNDED, stats)
        if result.status == Status.INFEASIBLE:
            proof = duals_by_id(solution.certificate.dual[result.rows], constraints)
            return failure_solution(cp.INFEASIBLE, stats, proof)
        value, duals = solution.value + inverse[settings.OFFSET], solution.dual[result.rows]
        primal = {inverse[self.VAR_ID]: result.x.copy()}
        return Solution(cp.OPTIMAL, float(value), primal, duals_by_id(duals, constraints), stats)


# CVXPY looks the solver up by name to canonicalize a `perspective`. It never picks one from here by itself.
SOLVER_MAP_CONIC.setdefault(Solver().name(), Solver())


def _with_bounds(data: Mapping[str, Any]) -> tuple[Any, Array, Cones, Array]:
    """`A`, `b` and the cones with a row for each finite bound, and where the given rows are among them."""
    A, b, dims = data[settings.A], data[settings.B], data[ConicSolver.DIMS]
    if data[settings.LOWER_BOUNDS] is None and data[settings.UPPER_BOUNDS] is None:
        return A, b, cones_of(dims), np.arange(len(b))
    A, identity, blocks = scipy.sparse.csr_array(A), scipy.sparse.eye_array(A.shape[1], format="csr"), []
    for sign, name in ((-1, settings.LOWER_BOUNDS), (1, settings.UPPER_BOUNDS)):
        if data[name] is not None:
            limited = np.flatnonzero(sign * data[name] < np.inf)
            blocks.append((sign * identity[limited], sign * data[name][limited]))
    added, rows = sum(len(limits) for _, limits in blocks), np.arange(len(b))
    matrices, limits = zip(
        (A[: dims.zero], b[: dims.zero]), *blocks, (A[dims.zero :], b[dims.zero :]), strict=True
    )
    rows[dims.zero :] += added
    return scipy.sparse.vstack(matrices), np.concatenate(limits), cones_of(dims, added), rows


def cones_of(dims: Any, bounds: int = 0) -> Cones:
    """CVXPY's `ConeDims`, whose order and conventions are Karush's."""
    return Cones(dims.zero, dims.nonneg + bounds, tuple(dims.soc), tuple(dims.psd), dims.exp, tuple(dims.p3d))


def duals_by_id(multipliers: Array, constraints: Sequence[Any]) -> dict[int, Any]:
    return dict(get_dual_values(multipliers, extract_dual_value, constraints))
