"""The stand-in for an array whose values are not known yet."""

from __future__ import annotations

import math
import sys
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from karush._sparse import is_scipy_sparse
from karush._trace.tape import Ids, Tape, check_size

Rule = Callable[..., Any]

UFUNCS: dict[str, Rule] = {}
"""By name, the rule for each ufunc. It takes the operands, all traced."""
REDUCTIONS: dict[str, Rule] = {}
"""By name, the rule for each `ufunc.reduce`."""
FUNCTIONS: dict[Rule, Rule] = {}
"""The rule for each other NumPy function. It takes the tape, then the function's own arguments."""

_COMPARISONS = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
_METHODS = {"clip", "cumprod", "cumsum", "dot", "max", "mean", "min", "prod", "std", "sum", "trace", "var"}
_ARRANGEMENTS = {"copy", "diagonal", "flatten", "ravel", "repeat", "reshape", "squeeze", "swapaxes"}
_ARRANGEMENTS |= {"take", "transpose"}
_NO_BRANCHES = (
    "a family is traced once, for all values, so control flow (if, while, and, or, max, min, np.where) "
    "cannot depend on them. Use np.maximum, np.minimum, np.abs or np.clip"
)
NO_SHARED_WRITES = (
    "np.asarray of a traced array cannot share its memory, so neither may be written to. "
    "Use the traced array itself, or np.array for a copy"
)
_NUMBERS = (float, int, np.float64)


class TraceError(TypeError):
    """A family's function did something that cannot be traced."""


class _UntraceableAttribute(TraceError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` works."""


class Traced(NDArrayOperatorsMixin):
    """An array of entries on a tape. Operators and NumPy functions record what they would compute."""

    dtype = np.dtype(np.float64)

    def __init__(self, tape: Tape, ids: Ids | np.intp) -> None:
        self.tape = tape
        self.ids = np.asarray(ids)

    @staticmethod
    def of(tape: Tape, node: int, shape: tuple[int, ...]) -> Traced:
        return Traced(tape, tape.ids(node).reshape(shape)) if shape else Scalar(tape, tape.first_ids[node])

    def node(self) -> int:
        return self.tape.node(self.ids)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.ids.shape

    @property
    def ndim(self) -> int:
        return self.ids.ndim

    @property
    def size(self) -> int:
        return self.ids.size

    @property
    def T(self) -> Traced:
        return Traced(self.tape, self.ids.T)

    @property
    def mT(self) -> Traced:
        return Traced(self.tape, self.ids.mT)

    def astype(self, dtype: Any) -> Traced:
        if np.dtype(dtype) != self.dtype:
            raise TraceError(f"astype({np.dtype(dtype)}) cannot be traced: every value is float64")
        return Traced(self.tape, self.ids.copy())

    def __copy__(self) -> Traced:
        return Traced(self.tape, self.ids.copy())

    def __deepcopy__(self, _: Any) -> Traced:
        return self.__copy__()

    def __repr__(self) -> str:
        return f"Traced(shape={self.shape})"

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Traced]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Traced:
        ids = self.ids[key if type(key) is int else _checked_key(key)]
        return Scalar(self.tape, int(ids)) if type(ids) is np.intp else Traced(self.tape, ids)

    def __setitem__(self, key: Any, value: Any) -> None:
        if any(np.may_share_memory(self.ids, ids) for ids in list(self.tape.lent.values())):
            raise TraceError(NO_SHARED_WRITES)
        self.ids[_checked_key(key)] = lift(self.tape, value).ids

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _ARRANGEMENTS:
            return lambda *args, **kwargs: Traced(self.tape, getattr(self.ids, name)(*args, **kwargs))
        if name in _METHODS:
            return partial(getattr(np, name), self)
        if name in UFUNCS:  # On an array of objects, np.sin calls each entry's `sin`.
            return partial(self._apply, name, self)
        if hasattr(np.ndarray, name):
            raise _UntraceableAttribute(f"ndarray.{name} cannot be traced")
        raise AttributeError(f"a traced array has no attribute {name!r}")

    def __mul__(self, other: Any) -> Any:
        return self @ other if self.ndim and _multiplies_as_matrix(other) else super().__mul__(other)

    def __rmul__(self, other: Any) -> Any:
        return other @ self if self.ndim and _multiplies_as_matrix(other) else super().__rmul__(other)

    def __bool__(self) -> NoReturn:
        raise TraceError(f"the truth of a traced value cannot be traced: {_NO_BRANCHES}")

    def __float__(self) -> NoReturn:
        raise TraceError(
            "a traced value cannot become a Python number, as in float(), int(), the math module, or storing "
            "it in an array of numbers. Use NumPy's functions, and np.stack or np.zeros_like for arrays"
        )

    __index__ = __int__ = __complex__ = __float__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[np.object_]:
        """An array of traced scalars, which is what `np.array([y[0], y[1]])` needs."""
        if dtype is not None and dtype != np.object_:
            self.__float__()
        if sys._getframe(1).f_globals.get("__name__", "").startswith("scipy.sparse."):
            # SciPy's operators defer to the other operand only if it becomes a lone object.
            return np.empty((), object)
        entries = np.fromiter(
            (Scalar(self.tape, id_) for id_ in self.ids.ravel().tolist()), object, self.size
        )
        if self.ndim and not copy:
            entries.flags.writeable = False
            self.tape.lent[id(entries)] = self.ids
            weakref.finalize(entries, self.tape.lent.pop, id(entries))
        return entries.reshape(self.shape)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        name, (out,) = ufunc.__name__, kwargs.pop("out", (None,))[:1]
        if method == "reduce" and name in REDUCTIONS and out is None:
            return REDUCTIONS[name](*inputs, **{"axis": 0, **kwargs})
        if method == "outer" and not kwargs and out is None:
            left, right = (lift(self.tape, operand) for operand in inputs)
            return self._apply(name, left.reshape(left.shape + (1,) * right.ndim), right)
        if method != "__call__":
            raise TraceError(f"numpy.{name}.{method} cannot be traced")
        if kwargs:
            raise TraceError(f"numpy.{name} cannot be traced with {', '.join(kwargs)}")
        result = self._apply(name, *inputs)
        # NumPy's scalars are immutable: `total += y[0]` binds a new one.
        if out is None or (isinstance(out, Traced) and out.ndim == 0):
            return result
        if not isinstance(out, Traced):
            raise TraceError(
                "an array of numbers cannot be updated in place by a traced value: write a = a + b"
            )
        out[...] = result
        return out

    def __array_function__(self, function: Rule, types: Any, args: Any, kwargs: Any) -> Any:
        name = f"{function.__module__}.{function.__name__}"
        if function not in FUNCTIONS:
            raise TraceError(f"{name} cannot be traced")
        try:
            return FUNCTIONS[function](self.tape, *args, **kwargs)
        except TraceError:
            raise
        except TypeError as error:
            raise TraceError(f"{name} cannot be traced with these arguments: {error}") from error

    def _apply(self, name: str, *operands: Any) -> Any:
        if name in _COMPARISONS:
            raise TraceError(f"the comparison numpy.{name} cannot be traced: {_NO_BRANCHES}")
        if name == "matmul":  # a sparse operand must not be lifted
            return FUNCTIONS[np.matmul](self.tape, *operands)
        if name not in UFUNCS:
            raise TraceError(f"{'numpy.' if hasattr(np, name) else ''}{name} cannot be traced")
        return UFUNCS[name](*[lift(self.tape, operand) for operand in operands])


def _operator(name: str, general: Rule, reflected: bool = False) -> Rule:
    """An operator of `Scalar`, which leaves to the `general` one any operand that is not a single number."""

    def apply(self: Scalar, other: Any) -> Any:
        tape = self.tape
        if type(other) is Scalar and other.tape is tape:
            a, b = tape.entry(self.id), tape.entry(other.id)
        elif type(other) in _NUMBERS:
            a, b = tape.entry(self.id), tape.number(other)
        else:
            return general(self, other)
        return Scalar(
            tape, tape.first_ids[tape.record("binary", (name, b, a) if reflected else (name, a, b), 1)]
        )

    return apply


class Scalar(Traced):
    """One entry, immutable as NumPy's scalars are. Its arithmetic bypasses NumPy, so loops trace fast."""

    shape: tuple[int, ...] = ()
    ndim, size = 0, 1

    def __init__(self, tape: Tape, id_: int) -> None:
        self.tape, self.id = tape, id_

    @property
    def ids(self) -> Ids:  # type: ignore[override]
        return np.array(self.id, np.intp)

    def node(self) -> int:
        return self.tape.entry(self.id)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TraceError("a single traced number cannot be assigned to")

    __add__ = __iadd__ = _operator("add", Traced.__add__)
    __sub__ = __isub__ = _operator("subtract", Traced.__sub__)
    __mul__ = __imul__ = _operator("multiply", Traced.__mul__)
    __truediv__ = __itruediv__ = _operator("divide", Traced.__truediv__)
    __radd__ = _operator("add", Traced.__radd__, reflected=True)
    __rsub__ = _operator("subtract", Traced.__rsub__, reflected=True)
    __rmul__ = _operator("multiply", Traced.__rmul__, reflected=True)
    __rtruediv__ = _operator("divide", Traced.__rtruediv__, reflected=True)

    def __pow__(self, other: Any) -> Any:
        return UFUNCS["square"](self) if type(other) in _NUMBERS and other == 2 else super().__pow__(other)

    def __neg__(self) -> Any:
        return UFUNCS["negative"](self)


def rule(*functions: Rule) -> Callable[[Rule], Rule]:
    """Enters the decorated function in `FUNCTIONS`."""

    def register(body: Rule) -> Rule:
        FUNCTIONS.update(dict.fromkeys(functions, body))
        return body

    return register


def lift(tape: Tape, value: Any) -> Traced:
    """`value` on `tape`: a traced array, numbers, or any nesting of the two."""
    if isinstance(value, Traced):
        if value.tape is not tape:
            raise TraceError("a traced value was kept from the tracing of another family")
        return value
    if type(value) in _NUMBERS:
        return Traced.of(tape, tape.number(value), ())
    if isinstance(value, list | tuple) and any(isinstance(item, Traced) for item in value):
        return Traced(tape, np.stack([lift(tape, item).ids for item in value]))
    if is_scipy_sparse(value):
        check_size(math.prod(value.shape))
        value = value.toarray()
    array = np.asarray(value)
    if array.dtype == object and (array.ndim > 0 or isinstance(array.item(), Traced)):
        ids = np.array([lift(tape, entry).ids for entry in array.flat], np.intp)
        return Traced(tape, ids.reshape(array.shape))
    if array.dtype.kind not in "biuf" or isinstance(value, np.matrix | np.ma.MaskedArray):
        kind = f"an array of {array.dtype}" if type(value) is np.ndarray else type(value).__name__
        raise TraceError(f"{kind} cannot be traced: only real numbers and plain arrays of them can")
    return Traced.of(tape, tape.constant(array), array.shape)


def _multiplies_as_matrix(value: Any) -> bool:
    """For SciPy's older sparse matrices, `*` is the matrix product."""
    return is_scipy_sparse(value) and isinstance(value, sys.modules["scipy.sparse"].spmatrix)


def _checked_key(key: Any) -> Any:
    if any(isinstance(part, Traced) for part in (key if isinstance(key, tuple) else (key,))):
        raise TraceError("indexing by a traced value cannot be traced")
    return key
