"""The problems in the text formats, which Rust parses."""

from pathlib import Path
from typing import Any

from karush import _native
from karush._arrays import Array
from karush._cone.cones import Cones
from karush._read.matrices import by_columns, split_ranges
from karush._read.problem import Problem
from karush._read.source import open_text


def read_mps(path: Path) -> Problem:
    with open_text(path, "MPS") as text:
        maximize, offset, names, vectors, matrix, (rows, columns, values) = _native.parse_mps(text.read())
    (cost, lb, ub, lower, upper), n, sign = vectors, len(names), -1.0 if maximize else 1.0
    inputs = split_ranges(by_columns((len(lower), n), *matrix), lower, upper)
    inputs |= {"q": sign * cost, "lb": lb, "ub": ub}
    if len(values):
        inputs["Q"] = by_columns((n, n), rows, columns, sign * values)
    return Problem(inputs, offset, maximize, tuple(names))


def read_cbf(path: Path) -> Problem:
    with open_text(path, "CBF") as text:
        return _cone_program(*_native.parse_cbf(text.read()))


def read_sdpa(path: Path) -> Problem:
    with open_text(path, "SDPA") as text:
        return _cone_program(*_native.parse_sdpa(text.read()))


def _cone_program(maximize: bool, offset: float, vectors: list[Array], matrix: Any, cones: Any) -> Problem:
    q, b = vectors
    A = by_columns((len(b), len(q)), *matrix)
    return Problem({"q": -q if maximize else q, "A": A, "b": b, "cones": Cones(*cones)}, offset, maximize)
