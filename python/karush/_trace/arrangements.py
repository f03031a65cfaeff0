"""Rules for the functions that only move entries about. NumPy itself runs them, on the ids."""

from functools import partial
from typing import Any

import numpy as np

from karush._trace.array import FUNCTIONS, Rule, Traced, TraceError, lift, rule
from karush._trace.tape import Tape

_ARRANGEMENTS = (
    "array_split broadcast_to copy delete diag diagflat diagonal dsplit expand_dims flip fliplr flipud "
    "matrix_transpose moveaxis ravel repeat reshape roll rot90 split squeeze swapaxes take tile transpose "
    "take_along_axis tril triu hsplit vsplit"
)
_JOINS = "concatenate stack hstack vstack dstack column_stack"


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


@rule(np.append)
def _append(tape: Tape, arr: Any, values: Any, axis: int | None = None) -> Traced:
    return _join(np.concatenate, tape, [arr, values], axis)


@rule(np.insert)
def _insert(tape: Tape, arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    return _arrange(np.insert, tape, arr, obj, lift(tape, values).ids, axis)


@rule(np.block)
def _block(tape: Tape, arrays: Any) -> Traced:
    def ids(part: Any) -> Any:
        return [ids(item) for item in part] if isinstance(part, list) else lift(tape, part).ids

    return Traced(tape, np.block(ids(arrays)))


@rule(np.pad)
def _pad(tape: Tape, array: Traced, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise TraceError(f"numpy.pad cannot be traced with mode {mode!r}")
    fill = {"constant_values": lift(tape, constant_values).ids} if mode == "constant" else {}
    return _arrange(np.pad, tape, array, pad_width, mode, **fill)


@rule(np.where)
def _where(tape: Tape, condition: Any, a: Any, b: Any) -> Traced:
    if isinstance(condition, Traced):
        raise TraceError("numpy.where cannot be traced with a traced condition")
    return Traced(tape, np.where(condition, lift(tape, a).ids, lift(tape, b).ids))


@rule(np.full_like)
def _full_like(tape: Tape, a: Traced, fill_value: Any, *, dtype: Any = None, shape: Any = None) -> Traced:
    ids = np.full(a.shape if shape is None else shape, lift(tape, fill_value).ids)
    return Traced(tape, ids).astype(dtype)


FUNCTIONS[np.zeros_like] = FUNCTIONS[np.empty_like] = partial(_full_like, fill_value=0)
FUNCTIONS[np.ones_like] = partial(_full_like, fill_value=1)
