"""Tracing NumPy functions into the expression graph that Rust evaluates and differentiates."""

# These two modules fill the tables through which NumPy reaches a traced array.
from karush._trace import elementwise, functions
from karush._trace.array import Traced, TraceError, lift
from karush._trace.tape import Tape

__all__ = ["Tape", "TraceError", "Traced", "elementwise", "functions", "lift"]
