"""The public names of `karush`."""

from karush._cone.cones import Cones
from karush._cone.numpy import ConeProgram, NumpyConeSolution, solve_cone
from karush._cone.solution import ConeSolution
from karush._discrete import Answer, Relaxation, maxcut, maxsat
from karush._family import Family, Values
from karush._family.solution import FamilySolution
from karush._learn import Epoch, Interrupted, Solver, learn, load
from karush._native import __version__, get_num_threads
from karush._qp.numpy import QP, NumpyQPSolution, solve_qp
from karush._qp.solution import QPSolution
from karush._read import Problem, read
from karush._report import Entrant, Report
from karush._satnet.numpy import SATNet
from karush._solution import Dual, Solution
from karush._sparse import Sparse
from karush._status import SolveError, Status
from karush._threads import set_num_threads
from karush._trace import TraceError

__all__ = [
    "QP",
    "Answer",
    "ConeProgram",
    "ConeSolution",
    "Cones",
    "Dual",
    "Entrant",
    "Epoch",
    "Family",
    "FamilySolution",
    "Interrupted",
    "NumpyConeSolution",
    "NumpyQPSolution",
    "Problem",
    "QPSolution",
    "Relaxation",
    "Report",
    "SATNet",
    "Solution",
    "SolveError",
    "Solver",
    "Sparse",
    "Status",
    "TraceError",
    "Values",
    "__version__",
    "get_num_threads",
    "learn",
    "load",
    "maxcut",
    "maxsat",
    "read",
    "set_num_threads",
    "solve_cone",
    "solve_qp",
]
