"""The bound on the solvers' threads."""

from karush import _native
from karush._options import integer


def set_num_threads(threads: int) -> None:
    """Bounds the threads that a call uses, the caller's own included."""
    _native.set_num_threads(integer("threads", threads, 1, 2**31))
