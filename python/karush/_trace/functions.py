"""Rules for NumPy's other functions: arrangements, reductions and products."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from karush._trace.array import FUNCTIONS, UFUNCS, Rule, Traced, TraceError, lift, scatter
from karush._trace.tape import Tape

Axes: TypeAlias = int | Sequence[int] | None

_ARRANGEMENTS = (
    "array_split broadcast_to copy delete diag diagflat diagonal dsplit expand_dims flip fliplr flipud "
    "matrix_transpose moveaxis ravel repeat reshape roll rot90 split squeeze swapaxes take tile transpose "
    "take_along_axis tril triu hsplit vsplit"
)
_JOINS = "concatenate stack hstack vstack dstack column_stack"


def _rule(*functions: Rule) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        FUNCTIONS.update(dict.fromkeys(functions, rule))
        return rule

    return register


def _arrange(function: Rule, tape: Tape, a: Any, *args: Any, **kwargs: Any) -> Any:
    """Runs on the ids a function that only moves entries about, or pads them with zeros."""
    if any(isinstance(argument, Traced) for argument in (*args, *kwargs.values())):
        raise TypeError("only the first may be traced")
    ids = function(lift(tape, a).ids, *args, **kwargs)
    return [Traced(tape, part) for part in ids] if isinstance(ids, list) else Traced(tape, ids)


def _join(function: Rule, tape: Tape, arrays: Any, *args: Any, dtype: Any = None, **kwargs: Any) -> Traced:
    return Traced(tape, function([lift(tape, array).ids for array in arrays], *args, **kwargs)).astype(dtype)


for _name in _ARRANGEMENTS.split():
    FUNCTIONS[getattr(np, _name)] = partial(_arrange, getattr(np, _name))
for _name in _JOINS.split():
    FUNCTIONS[getattr(np, _name)] = partial(_join, getattr(np, _name))
FUNCTIONS[np.atleast_1d] = lambda tape, a: Traced(tape, np.atleast_1d(a.ids))
FUNCTIONS[np.atleast_2d] = lambda tape, a: Traced(tape, np.atleast_2d(a.ids))
FUNCTIONS[np.shape] = lambda tape, a: a.shape
FUNCTIONS[np.ndim] = lambda tape, a: a.ndim
FUNCTIONS[np.size] = lambda tape, a, axis=None: np.size(a.ids, axis)


@_rule(np.append)
def _append(tape: Tape, arr: Any, values: Any, axis: int | None = None) -> Traced:
    return _join(np.concatenate, tape, [arr, values], axis)


@_rule(np.insert)
def _insert(tape: Tape, arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    return _arrange(np.insert, tape, arr, obj, lift(tape, values).ids, axis)


@_rule(np.block)
def _block(tape: Tape, arrays: Any) -> Traced:
    def ids(part: Any) -> Any:
        return [ids(item) for item in part] if isinstance(part, list) else lift(tape, part).ids

    return Traced(tape, np.block(ids(arrays)))


@_rule(np.pad)
def _pad(tape: Tape, array: Traced, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise TraceError(f"numpy.pad cannot be traced with mode {mode!r}")
    fill = {"constant_values": lift(tape, constant_values).ids} if mode == "constant" else {}
    return _arrange(np.pad, tape, array, pad_width, mode, **fill)


@_rule(np.where)
def _where(tape: Tape, condition: Any, a: Any, b: Any) -> Traced:
    if isinstance(condition, Traced):
        raise TraceError("numpy.where cannot be traced with a traced condition")
    return Traced(tape, np.where(condition, lift(tape, a).ids, lift(tape, b).ids))


@_rule(np.full_like)
def _full_like(tape: Tape, a: Traced, fill_value: Any, *, dtype: Any = None, shape: Any = None) -> Traced:
    return Traced(tape, np.full(a.shape if shape is None else shape, lift(tape, fill_value).ids)).astype(
        dtype
    )


FUNCTIONS[np.zeros_like] = FUNCTIONS[np.empty_like] = partial(_full_like, fill_value=0)
FUNCTIONS[np.ones_like] = partial(_full_like, fill_value=1)


@_rule(np.clip)
def _clip(
    tape: Tape, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    clipped = lift(tape, a).copy()
    for limit, function in [(a_min, np.maximum), (min, np.maximum), (a_max, np.minimum), (max, np.minimum)]:
        clipped = clipped if limit is None else function(clipped, limit)
    return clipped


@_rule(np.diff)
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
    axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    kept = [length for position, length in enumerate(a.shape) if position not in axes]
    ids = np.moveaxis(a.ids, axes, range(len(kept), a.ndim))
    rows = ids.reshape(math.prod(kept), math.prod(ids.shape[len(kept) :]))
    folded = fold(Traced(tape, rows)).reshape(kept)
    return np.expand_dims(folded, axes) if keepdims else folded


def _sum_rows(rows: Traced) -> Traced:
    count, length = rows.shape
    return scatter(rows, np.repeat(np.arange(count), length), count)


@_rule(np.bincount)
def _bincount(tape: Tape, x: Any, weights: Any = None, minlength: int = 0) -> Traced:
    if isinstance(x, Traced):
        raise TraceError("numpy.bincount can be traced in its weights alone")
    return scatter(
        lift(tape, weights), np.asarray(x), len(np.bincount(x, np.zeros(np.shape(weights)), minlength))
    )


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


@_rule(np.var)
def _var(tape: Tape, a: Any, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    squares = ((a - a.mean(axis, keepdims=True)) ** 2).sum(axis, keepdims=keepdims)
    return squares / (a.size // squares.size - ddof)


@_rule(np.linalg.norm)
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


def _matmul(a: Any, b: Any) -> Any:
    if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"shapes {a.shape} and {b.shape} cannot be multiplied as matrices")
    if b.ndim > 2:
        return (a[..., None] * (b if a.ndim == 1 else b[..., None, :, :])).sum(-2)
    tape, shape = a.tape, a.shape[:-1] + b.shape[1:]
    if a.size == 0 or b.size == 0:
        return lift(tape, np.zeros(shape))
    left = {"node": a.node(), "rows": a.size // len(b), "cols": len(b)}
    right = {"node": b.node(), "rows": len(b), "cols": b.size // len(b)}
    return Traced.of(tape, tape.record("matmul", [left, right], math.prod(shape)), shape)


UFUNCS["matmul"] = _matmul
UFUNCS["vecdot"] = lambda a, b: (a * b).sum(-1)
FUNCTIONS[np.outer] = lambda tape, a, b: lift(tape, a).reshape(-1, 1) * lift(tape, b).ravel()
FUNCTIONS[np.vdot] = lambda tape, a, b: lift(tape, a).ravel() @ lift(tape, b).ravel()
FUNCTIONS[np.linalg.multi_dot] = lambda tape, arrays: reduce(np.dot, arrays)


@_rule(np.polyval)
def _polyval(tape: Tape, p: Any, x: Any) -> Any:
    return reduce(lambda total, coefficient: total * x + coefficient, p, lift(tape, np.zeros(np.shape(x))))


@_rule(np.cross)
def _cross(tape: Tape, a: Any, b: Any) -> Any:
    a, b, after, before = lift(tape, a), lift(tape, b), [1, 2, 0], [2, 0, 1]
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        raise ValueError(f"a cross product needs last axes of length 3, not shapes {a.shape} and {b.shape}")
    return a[..., after] * b[..., before] - a[..., before] * b[..., after]


@_rule(np.kron)
def _kron(tape: Tape, a: Any, b: Any) -> Any:
    a, b = lift(tape, a).ids, lift(tape, b).ids
    return Traced(tape, np.kron(a, np.ones_like(b))) * Traced(tape, np.kron(np.ones_like(a), b))


@_rule(np.convolve)
def _convolve(tape: Tape, a: Any, v: Any, mode: str = "full") -> Any:
    a, v = lift(tape, a), lift(tape, v)
    short, length = min(len(a), len(v)), len(np.convolve(np.ones(a.shape), np.ones(v.shape), mode))  # type: ignore[call-overload]
    full = scatter(a[:, None] * v, np.add.outer(range(len(a)), range(len(v))), len(a) + len(v) - 1)
    return full[{"full": 0, "same": (short - 1) // 2, "valid": short - 1}[mode] :][:length]


@_rule(np.trapezoid)
def _trapezoid(tape: Tape, y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    heights = np.moveaxis(y, axis, -1)
    widths = dx if x is None else np.diff(np.moveaxis(x, axis, -1) if np.ndim(x) > 1 else x)
    return (widths * (heights[..., 1:] + heights[..., :-1])).sum(-1) / 2


@_rule(np.average)
def _average(tape: Tape, a: Any, axis: int | None = None, weights: Any = None) -> Any:
    a, weights = lift(tape, a), lift(tape, np.ones(np.shape(a)) if weights is None else weights)
    if axis is not None and weights.ndim == 1:
        a, axis = np.moveaxis(a, axis, -1), -1
    return (a * weights).sum(axis) / weights.sum(axis)


@_rule(np.tensordot)
def _tensordot(tape: Tape, a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = lift(tape, a), lift(tape, b)
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    count = np.size(left)
    a, b = np.moveaxis(a, left, range(-count, 0)), np.moveaxis(b, right, range(count))
    front, shared, back = a.shape[: a.ndim - count], b.shape[:count], b.shape[count:]
    if a.shape[len(front) :] != shared:
        raise ValueError(f"axes of lengths {a.shape[len(front) :]} and {shared} cannot be summed together")
    rows, inner, cols = map(math.prod, (front, shared, back))
    return (a.reshape(rows, inner) @ b.reshape(inner, cols)).reshape(front + back)


@_rule(np.dot)
def _dot(tape: Tape, a: Any, b: Any) -> Any:
    a, b = lift(tape, a), lift(tape, b)
    return a * b if 0 in (a.ndim, b.ndim) else _tensordot(tape, a, b, (-1, -min(b.ndim, 2)))


@_rule(np.inner)
def _inner(tape: Tape, a: Any, b: Any) -> Any:
    a, b = lift(tape, a), lift(tape, b)
    return a * b if 0 in (a.ndim, b.ndim) else _tensordot(tape, a, b, (-1, -1))


@_rule(np.einsum)
def _einsum(tape: Tape, subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    """Gives every operand one axis for each letter, multiplies them, and sums."""
    if not isinstance(subscripts, str) or "." in subscripts:
        raise TraceError("numpy.einsum can be traced only with a string of letters, and no ellipsis")
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    letters = sorted(set(inputs) - {","})
    output = output if arrow else "".join(letter for letter in letters if inputs.count(letter) == 1)
    order = [*output, *(letter for letter in letters if letter not in output)]
    factors = []
    for own, operand in zip(inputs.split(","), operands, strict=True):
        ids = np.einsum(
            f"{own}->{''.join(letter for letter in order if letter in own)}", lift(tape, operand).ids
        )
        factors.append(Traced(tape, np.expand_dims(ids, [i for i, x in enumerate(order) if x not in own])))
    return reduce(operator.mul, factors).sum(tuple(range(len(output), len(order))))
