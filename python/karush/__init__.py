"""Optimization inside machine learning: differentiate through a solver, or learn one."""

from karush._native import __version__, get_num_threads, set_num_threads
from karush._status import SolveError, Status

__all__ = ["SolveError", "Status", "__version__", "get_num_threads", "set_num_threads"]
