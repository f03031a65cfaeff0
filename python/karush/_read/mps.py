"""MPS and QPS files, which Rust parses."""

from pathlib import Path

from karush import _native
from karush._read.matrices import by_columns, split_ranges
from karush._read.problem import Problem
from karush._read.source import open_text


def read_problem(path: Path) -> Problem:
    with open_text(path, "MPS") as text:
        maximize, offset, names, vectors, (matrix, (rows, columns, values)) = _native.parse_mps(text.read())
    (cost, lb, ub, lower, upper), n, sign = vectors, len(names), -1.0 if maximize else 1.0
    inputs = split_ranges(by_columns((len(lower), n), *matrix), lower, upper)
    inputs |= {"q": sign * cost, "lb": lb, "ub": ub}
    if len(values):
        inputs["Q"] = by_columns((n, n), rows, columns, sign * values)
    return Problem(inputs, offset, maximize, tuple(names))
