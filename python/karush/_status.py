"""How an instance ended, and the error raised when one fails."""

from enum import IntEnum
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

OnFailure: TypeAlias = Literal["raise", "nan", "zero"]


class Status(IntEnum):
    """The outcome for one instance."""

    SOLVED = 0
    """The optimality conditions were checked on the caller's data."""
    INFEASIBLE = 1
    """No point meets the constraints."""
    UNBOUNDED = 2
    """The objective falls without limit."""
    INVALID = 3
    """The data holds a NaN, or a nonconvex cost where convexity is required."""
    NOT_CONVERGED = 4
    """No answer could be certified."""


class SolveError(RuntimeError):
    """Some instances were not solved. `status` holds the status of each, in the batch's shape."""

    def __init__(self, message: str, status: NDArray[np.int8]) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[0])
