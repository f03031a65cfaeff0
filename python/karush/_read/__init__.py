"""Reading problems from files."""

import os
from pathlib import Path

from karush._read.mat import read_mat
from karush._read.npz import read_npz
from karush._read.parsed import read_cbf, read_mps, read_sdpa
from karush._read.problem import Problem
from karush._read.source import suffix

__all__ = ["Problem", "read"]

FORMATS = {
    ".mps": read_mps,
    ".qps": read_mps,
    ".mat": read_mat,
    ".npz": read_npz,
    ".cbf": read_cbf,
    ".dat-s": read_sdpa,
    ".sdpa": read_sdpa,
}


def read(path: str | os.PathLike[str]) -> Problem:
    """The problem in an MPS, QPS, MATLAB, `.npz`, CBF or SDPA sparse file, which may be gzipped.

    A file that is malformed, ambiguous or has integer variables is a `ValueError` that names the cause.
    """
    path = Path(path)
    if (reader := FORMATS.get(suffix(path))) is None:
        raise ValueError(f"the name of {path} must end in one of {', '.join(FORMATS)}, with or without .gz")
    return reader(path)
