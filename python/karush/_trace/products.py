"""Rules for the products of arrays."""

import math
import operator
from functools import reduce
from typing import Any

import numpy as np

from karush._sparse import is_scipy_sparse
from karush._trace.array import FUNCTIONS, UFUNCS, Traced, TraceError, lift, rule
from karush._trace.reductions import scatter
from karush._trace.tape import Tape


@rule(np.matmul)
def _matmul(tape: Tape, a: Any, b: Any) -> Any:
    if is_scipy_sparse(a) or is_scipy_sparse(b):
        return _sparse_product(a, b)
    a, b = lift(tape, a), lift(tape, b)
    if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"shapes {a.shape} and {b.shape} cannot be multiplied as matrices")
    if b.ndim > 2:
        return (a[..., None] * (b if a.ndim == 1 else b[..., None, :, :])).sum(-2)
    shape = a.shape[:-1] + b.shape[1:]
    if a.size == 0 or b.size == 0:
        return lift(tape, np.zeros(shape))
    factors = (a.node(), a.size // len(b), len(b)), (b.node(), len(b), b.size // len(b))
    return Traced.of(tape, tape.record("matmul", factors, math.prod(shape)), shape)


def _sparse_product(left: Any, right: Any) -> Any:
    """A SciPy sparse matrix times a traced vector or matrix, in either order, on the stored entries alone."""
    shapes = f"shapes {left.shape} and {right.shape}"
    if not (1 <= left.ndim <= 2 and 1 <= right.ndim <= 2 and left.shape[-1] == right.shape[0]):
        raise ValueError(f"{shapes} cannot be multiplied as matrices, one of which is sparse")
    if isinstance(left, Traced):
        return _sparse_product(right.T, left.T).T
    entries, columns = left.tocoo(), right.reshape(len(right), math.prod(right.shape[1:]))
    rows = entries.coords[0] if left.ndim == 2 else np.zeros(entries.nnz, np.intp)
    terms, width = entries.data[:, None] * columns[entries.coords[-1]], columns.shape[1]
    shape = left.shape[:-1] + right.shape[1:]
    targets = rows.astype(np.intp)[:, None] * width + np.arange(width)
    return scatter(terms, targets, math.prod(shape)).reshape(shape)


UFUNCS["vecdot"] = lambda a, b: (a * b).sum(-1)
FUNCTIONS[np.outer] = lambda tape, a, b: lift(tape, a).reshape(-1, 1) * lift(tape, b).ravel()
FUNCTIONS[np.vdot] = lambda tape, a, b: lift(tape, a).ravel() @ lift(tape, b).ravel()
FUNCTIONS[np.linalg.multi_dot] = lambda tape, arrays: reduce(np.dot, arrays)


@rule(np.polyval)
def _polyval(tape: Tape, p: Any, x: Any) -> Any:
    return reduce(lambda total, coefficient: total * x + coefficient, p, lift(tape, np.zeros(np.shape(x))))


@rule(np.cross)
def _cross(tape: Tape, a: Any, b: Any) -> Any:
    a, b, after, before = lift(tape, a), lift(tape, b), [1, 2, 0], [2, 0, 1]
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        raise ValueError(f"a cross product needs last axes of length 3, not shapes {a.shape} and {b.shape}")
    return a[..., after] * b[..., before] - a[..., before] * b[..., after]


@rule(np.kron)
def _kron(tape: Tape, a: Any, b: Any) -> Any:
    a, b = lift(tape, a).ids, lift(tape, b).ids
    return Traced(tape, np.kron(a, np.ones_like(b))) * Traced(tape, np.kron(np.ones_like(a), b))


@rule(np.convolve)
def _convolve(tape: Tape, a: Any, v: Any, mode: str = "full") -> Any:
    a, v = lift(tape, a), lift(tape, v)
    short, length = min(len(a), len(v)), len(np.convolve(np.ones(a.shape), np.ones(v.shape), mode))  # type: ignore[call-overload]
    full = scatter(a[:, None] * v, np.add.outer(range(len(a)), range(len(v))), len(a) + len(v) - 1)
    return full[{"full": 0, "same": (short - 1) // 2, "valid": short - 1}[mode] :][:length]


@rule(np.tensordot)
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


@rule(np.dot)
def _dot(tape: Tape, a: Any, b: Any) -> Any:
    a, b = lift(tape, a), lift(tape, b)
    return a * b if 0 in (a.ndim, b.ndim) else _tensordot(tape, a, b, (-1, -min(b.ndim, 2)))


@rule(np.inner)
def _inner(tape: Tape, a: Any, b: Any) -> Any:
    a, b = lift(tape, a), lift(tape, b)
    return a * b if 0 in (a.ndim, b.ndim) else _tensordot(tape, a, b, (-1, -1))


@rule(np.einsum)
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
