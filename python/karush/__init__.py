"""Optimization inside machine learning: differentiate through a solver, or learn one."""

from karush._native import __version__, get_num_threads, set_num_threads
from karush._qp.numpy import QP, solve_qp
from karush._qp.operation import QPSolution
from karush._read import Problem, read
from karush._solution import Dual, Solution
from karush._sparse import Sparse
from karush._status import SolveError, Status

__all__ = [
    "QP",
    "Dual",
    "Problem",
    "QPSolution",
    "Solution",
    "SolveError",
    "Sparse",
    "Status",
    "__version__",
    "get_num_threads",
    "read",
    "set_num_threads",
    "solve_qp",
]
