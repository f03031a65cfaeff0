"""MATLAB files in the layout of the Maros-Meszaros set: minimize `1/2 x'Px + q'x + r` with `l <= Ax <= u`."""

from pathlib import Path
from typing import Any

import numpy as np

from karush._arrays import Array
from karush._read.matlab import read_variables
from karush._read.matrices import by_columns, split_ranges
from karush._read.problem import Problem
from karush._read.source import Allowance, open_bytes
from karush._sparse import Sparse

REQUIRED, OPTIONAL = ("P", "q", "r", "A", "l", "u"), ("n", "m")
INFINITY = 9e19
"""The set writes infinity as 1e20, and some of its files hold that less a range."""
ASYMMETRY = 1e-9
"""How far two mirrored entries of `P` may differ, relative to its largest."""


def read_mat(path: Path) -> Problem:
    variables: dict[str, Any] = {}
    with open_bytes(path, ".mat") as file:
        for name, value in read_variables(file.read(), Allowance(path)):
            if name not in (known := REQUIRED + OPTIONAL):
                raise ValueError(f"it holds the unknown variable {name!r}; the names are {', '.join(known)}")
            if variables.setdefault(name, value) is not value:
                raise ValueError(f"it holds {name} twice")
        if missing := [name for name in REQUIRED if name not in variables]:
            raise ValueError(f"it holds no {', '.join(missing)}")
        return _problem(variables)


def _problem(variables: dict[str, Any]) -> Problem:
    q, lower, upper, offset = (_vector(name, variables[name]) for name in ("q", "l", "u", "r"))
    n, m = len(q), len(lower)
    if len(upper) != m or len(offset) != 1:
        raise ValueError(f"l, u and r have {m}, {len(upper)} and {len(offset)} entries, not {m}, {m} and 1")
    for name, size in {"n": n, "m": m}.items():
        if name in variables and _vector(name, variables[name]).tolist() != [size]:
            raise ValueError(f"{name} is not {size}, as the vectors' lengths require")
    P, A = _matrix("P", variables["P"], (n, n)), _matrix("A", variables["A"], (m, n))
    if not all(np.isfinite(values).all() for values in (P.values, q, offset, A.values)):
        raise ValueError("P, q, r and A must be finite")
    if not _is_symmetric(P):
        raise ValueError("P is not symmetric; it must hold both triangles")
    return Problem({"Q": P, "q": q} | _constraints(A, lower, upper), float(offset[0]))


def _constraints(A: Sparse[Array], lower: Array, upper: Array) -> dict[str, Any]:
    """If the last rows of `A` are the identity, they become bounds."""
    if (lower > INFINITY).any() or (upper < -INFINITY).any():
        raise ValueError("l holds plus infinity or u minus infinity, which nothing can meet")
    lower[lower < -INFINITY], upper[upper > INFINITY] = -np.inf, np.inf
    (m, n), bounds = A.pattern.shape, {}
    last = np.flatnonzero(A.pattern.rows >= m - n)
    if m >= n and len(last) == n and (A.values[last] == 1).all():
        diagonal = np.arange(n)
        if (A.pattern.columns[last] == diagonal).all() and (A.pattern.rows[last] == m - n + diagonal).all():
            bounds = {"lb": lower[m - n :].copy(), "ub": upper[m - n :].copy()}
            lower[m - n :], upper[m - n :] = -np.inf, np.inf
    return bounds | split_ranges(A, lower, upper)


def _is_symmetric(matrix: Sparse[Array]) -> bool:
    (size, _), rows, columns = matrix.pattern.shape, matrix.pattern.rows, matrix.pattern.columns
    places, mirrors = columns * size + rows, rows * size + columns
    found = np.searchsorted(places, mirrors).clip(max=len(places) - 1)
    gaps = matrix.values - np.where(places[found] == mirrors, matrix.values[found], 0)
    return bool(abs(gaps).max(initial=0) <= ASYMMETRY * abs(matrix.values).max(initial=0))


def _vector(name: str, value: Array | Sparse[Array]) -> Array:
    if isinstance(value, Sparse) or min(value.shape) > 1:
        raise ValueError(f"{name} must be a full vector, not a sparse one or a matrix")
    if np.isnan(value).any():
        raise ValueError(f"{name} holds NaN")
    return value.ravel()


def _matrix(name: str, value: Array | Sparse[Array], shape: tuple[int, int]) -> Sparse[Array]:
    if not isinstance(value, Sparse):
        columns, rows = np.nonzero(value.T)
        value = by_columns((len(value), value.shape[1]), rows, columns, value[rows, columns])
    pattern = value.pattern
    if pattern.shape == (0, 0) and (name == "P" or shape[0] == 0):  # MATLAB's []
        return by_columns(shape, pattern.rows, pattern.columns, value.values)
    if pattern.shape != shape:
        raise ValueError(f"{name} has shape {pattern.shape}, and the vectors' lengths require {shape}")
    if ((pattern.rows[1:] == pattern.rows[:-1]) & (pattern.columns[1:] == pattern.columns[:-1])).any():
        raise ValueError(f"{name} holds an entry twice")
    return value
