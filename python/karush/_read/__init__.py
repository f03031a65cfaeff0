"""Reading problems from files."""

import os
from pathlib import Path

from karush._read.npz import read_npz
from karush._read.problem import Problem

__all__ = ["Problem", "read"]


def read(path: str | os.PathLike[str]) -> Problem:
    """The QP in an `.npz` file. A malformed file is a `ValueError` that names the cause."""
    return read_npz(Path(path))
