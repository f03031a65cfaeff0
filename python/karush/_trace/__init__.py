"""Tracing NumPy functions into the expression graph that Rust evaluates and differentiates."""

# These modules fill the tables through which NumPy reaches a traced array.
from karush._trace import arrangements, elementwise, products, reductions  # noqa: F401
from karush._trace.array import NO_SHARED_WRITES, Traced, TraceError, lift
from karush._trace.tape import Tape

__all__ = ["NO_SHARED_WRITES", "Tape", "TraceError", "Traced", "lift"]
