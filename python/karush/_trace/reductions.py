"""Rules for the functions that work along axes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from karush._trace.array import FUNCTIONS, REDUCTIONS, Rule, Traced, TraceError, lift, rule
from karush._trace.tape import Ids, Tape

Axes: TypeAlias = int | Sequence[int] | None


def scatter(terms: Traced, targets: Ids, size: int) -> Traced:
    """A vector of `size` zeros, to which each of `terms` is added at its target."""
    tape = terms.tape
    node = tape.record("scatter", (terms.node(), tape.indices.add(targets), size), size)
    return Traced.of(tape, node, (size,))


@rule(np.diff)
def _diff(tape: Tape, a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a = lift(tape, a)
    parts = [lift(tape, part) for part in (prepend, a, append) if part is not None] if n else [a]
    edge = (*a.shape[:axis], 1, *a.shape[axis:][1:])
    whole = np.concatenate([part if part.ndim else np.broadcast_to(part, edge) for part in parts], axis)
    rows = np.moveaxis(whole, axis, 0)
    for _ in range(n):
        rows = rows[1:] - rows[:-1]
    return np.moveaxis(rows, 0, axis)


def _accumulate(function: Rule, tape: Tape, a: Any, axis: int | None = None) -> Any:
    """Over windows that double in length."""
    sums = np.moveaxis(a.ravel() if axis is None else a, axis or 0, 0).copy()
    for shift in (2**power for power in range(max(len(sums) - 1, 0).bit_length())):
        sums[shift:] = function(sums[shift:], sums[:-shift])
    return np.moveaxis(sums, 0, axis or 0)


FUNCTIONS[np.cumsum] = partial(_accumulate, np.add)
FUNCTIONS[np.cumprod] = partial(_accumulate, np.multiply)


def _reduce(fold: Rule, tape: Tape, a: Traced, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """`fold` takes a matrix, and gives one entry for each of its rows."""
    if axis is None and not keepdims:
        return fold(a.reshape(1, -1)).ravel()[0]
    axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    kept = [length for position, length in enumerate(a.shape) if position not in axes]
    ids = np.moveaxis(a.ids, axes, range(len(kept), a.ndim))
    rows = ids.reshape(math.prod(kept), math.prod(ids.shape[len(kept) :]))
    folded = fold(Traced(tape, rows)).reshape(kept)
    return np.expand_dims(folded, axes) if keepdims else folded


def _sum_rows(rows: Traced) -> Traced:
    count, length = rows.shape
    return scatter(rows, np.arange(count).repeat(length), count)


@rule(np.bincount)
def _bincount(tape: Tape, x: Any, weights: Any = None, minlength: int = 0) -> Traced:
    if isinstance(x, Traced):
        raise TraceError("numpy.bincount can be traced in its weights alone")
    size = len(np.bincount(x, np.zeros(np.shape(weights)), minlength))
    return scatter(lift(tape, weights), np.asarray(x), size)


def _fold_rows(function: Rule, rows: Any) -> Any:
    if rows.shape[1] == 0:
        raise ValueError(f"numpy.{function.__name__} cannot reduce an empty traced array")
    while half := rows.shape[1] // 2:
        rows = np.hstack([function(rows[:, :half], rows[:, half : 2 * half]), rows[:, 2 * half :]])
    return rows.copy()


FUNCTIONS[np.sum] = partial(_reduce, _sum_rows)
FUNCTIONS[np.mean] = partial(_reduce, lambda rows: _sum_rows(rows) / rows.shape[1])
FUNCTIONS[np.prod] = partial(_reduce, partial(_fold_rows, np.multiply))
FUNCTIONS[np.max] = FUNCTIONS[np.amax] = partial(_reduce, partial(_fold_rows, np.maximum))
FUNCTIONS[np.min] = FUNCTIONS[np.amin] = partial(_reduce, partial(_fold_rows, np.minimum))
FUNCTIONS[np.std] = lambda tape, *args, **kwargs: np.sqrt(np.var(*args, **kwargs))
FUNCTIONS[np.trace] = lambda tape, a, offset=0: np.diagonal(a, offset).sum(-1)


@rule(np.var)
def _var(tape: Tape, a: Any, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    squares = ((a - a.mean(axis, keepdims=True)) ** 2).sum(axis, keepdims=keepdims)
    return squares / (a.size // squares.size - ddof)


@rule(np.linalg.norm)
def _norm(tape: Tape, x: Any, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Any:
    of_vectors = (x.ndim if axis is None else np.size(axis)) == 1
    if ord in (None, 2 if of_vectors else "fro"):
        square = (x * x).sum(axis, keepdims=keepdims)
        norm = np.sqrt(square)
        tape.squares[norm.node()] = square.node()
        return norm
    if not of_vectors or not ord >= 1:
        raise TraceError(f"numpy.linalg.norm cannot be traced with ord={ord!r} on this shape")
    if ord == np.inf:
        return abs(x).max(axis, keepdims=keepdims)
    return (abs(x) ** ord).sum(axis, keepdims=keepdims) ** (1 / ord)


@rule(np.trapezoid)
def _trapezoid(tape: Tape, y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    heights = np.moveaxis(y, axis, -1)
    widths = dx if x is None else np.diff(np.moveaxis(x, axis, -1) if np.ndim(x) > 1 else x)
    return (widths * (heights[..., 1:] + heights[..., :-1])).sum(-1) / 2


@rule(np.average)
def _average(tape: Tape, a: Any, axis: int | None = None, weights: Any = None) -> Any:
    a, weights = lift(tape, a), lift(tape, np.ones(np.shape(a)) if weights is None else weights)
    if axis is not None and weights.ndim == 1:
        a, axis = np.moveaxis(a, axis, -1), -1
    return (a * weights).sum(axis) / weights.sum(axis)


def _log_sum_exp(a: Traced, axis: Any, keepdims: bool = False, **others: Any) -> Any:
    if others:
        raise TraceError(f"numpy.logaddexp.reduce cannot be traced with {', '.join(others)}")
    largest = a.max(axis, keepdims=True)
    total = largest + np.log(np.exp(a - largest).sum(axis, keepdims=True))
    return total if keepdims else total.squeeze(axis)


REDUCTIONS.update(add=np.sum, multiply=np.prod, maximum=np.max, minimum=np.min, logaddexp=_log_sum_exp)
