"""A solve that is kept, so that it can be differentiated without a framework."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from karush import _native
from karush._arrays import FLOAT64, Array, as_array, as_weight, result_dtype
from karush._operation import Arrays, Operation
from karush._sparse import Pattern, is_scipy_sparse, split_sparse


class Record:
    """An operation with its inputs and outputs. The caller sees only copies of the outputs."""

    __slots__ = ("dtype", "fingerprint", "given", "inputs", "operation", "outputs", "watched")

    def __init__(
        self,
        operation: Operation,
        inputs: Arrays,
        outputs: Sequence[Array],
        dtype: np.dtype[Any],
        given: Mapping[str, Any],
        watched: list[Array],
        stale: bool = False,
    ) -> None:
        """`given` has the inputs as the caller wrote them, and `watched` those that they could change."""
        self.operation, self.inputs, self.outputs = operation, inputs, outputs
        self.dtype, self.given, self.watched = dtype, given, watched
        self.fingerprint = None if stale else _native.fingerprint(watched)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy may lay its arrays out differently, and so takes a fingerprint of its own."""
        kept = self.operation, self.inputs, self.outputs, self.dtype, self.given, self.watched
        return Record, (*kept, self._is_stale())

    def copy(self, places: Any) -> Any:
        """The output at a place in the caller's precision, or likewise a named tuple of them, or `None`."""
        if type(places) is not int:
            return places and places._make(map(self.copy, places))
        output = self.outputs[places]
        return output.astype(self.dtype) if output.dtype is FLOAT64 else output.copy()

    def vjp(self, weights: Mapping[str, ArrayLike | None], wrt: Iterable[str] | None) -> dict[str, Any]:
        """The gradient of the inputs in `wrt`, or of all, for a weight on each differentiable output."""
        if wrt is None:
            wrt = [name for name, value in self.given.items() if value is not None]
        elif not hasattr(wrt, "__iter__"):
            raise TypeError(f"wrt must list the names of inputs, not {type(wrt).__name__}")
        names = [wrt] if isinstance(wrt, str) else list(wrt)
        order, outputs = self._order(names), list(self.outputs)
        cotangent = [
            None if weight is None else as_weight(name, weight, output)
            for (name, weight), output in zip(weights.items(), outputs, strict=False)
        ]
        gradients = self.operation.vjp(self.inputs, outputs, cotangent, [name in names for name in order])
        return {name: self._like(name, gradients[order.index(name)]) for name in names}

    def jvp(self, tangents: Mapping[str, ArrayLike]) -> list[Array]:
        """The derivative of each differentiable output along a change of some inputs."""
        order = self._order(tangents)
        tangent = [as_array(name, tangents[name]) if name in tangents else None for name in order]
        changes = self.operation.jvp(self.inputs, list(self.outputs), tangent)
        return [np.asarray(change, self.dtype) for change in changes]

    def _like(self, name: str, gradient: Any) -> Any:
        """A gradient in the precision and the sparse format of its input."""
        given = self.given[name]
        if type(given) is np.ndarray:
            return gradient.astype(result_dtype([given]), copy=False)
        gradient = gradient.astype(result_dtype([split_sparse(given)[1]]), copy=False)
        if not is_scipy_sparse(given):
            return gradient
        # The places are those of the solve, since SciPy may have sorted the matrix in place.
        pattern: Pattern = getattr(self.operation, name)
        coo, places = type(given.tocoo()), np.array([pattern.rows, pattern.columns], np.intp)
        matrix = coo((gradient, tuple(places)), shape=pattern.shape).asformat(given.format)
        if matrix.nnz == len(gradient):
            return matrix
        # Entries that share a place each have its whole gradient, and the conversion has added them up.
        places, first = np.unique(places, axis=1, return_index=True)
        return coo((gradient[first], tuple(places)), shape=pattern.shape).asformat(given.format)

    def _order(self, names: Iterable[str]) -> list[str]:
        """The names of all inputs, once it is known that a derivative in these exists."""
        if self._is_stale():
            raise ValueError("an input was modified in place after the solve; solve again")
        for name in names:
            if not isinstance(name, str) or self.given.get(name) is None:
                raise ValueError(f"{name!r} is not an input of this problem")
        return list(self.operation.input_ranks)

    def _is_stale(self) -> bool:
        return _native.fingerprint(self.watched) != self.fingerprint


class Recorded:
    """A solution that copies each field out of its record when the field is first read.

    A caller who reads only `x` does not pay for the rest, which would double the time of a small solve.
    """

    __slots__ = ()
    _record: Record
    _arrange: ClassVar[Any]
    """Gives the solution whose arrays are the operation's outputs."""

    @classmethod
    def of(cls, record: Record) -> Self:
        solution = object.__new__(cls)
        solution._record = record  # type: ignore[misc]
        return solution

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_"):
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            record = self._record
            field = record.copy(getattr(_places(self._arrange, len(record.outputs)), name))
            setattr(self, name, field)
            return field


@cache
def _places(arrange: Callable[[Sequence[Any]], Any], outputs: int) -> Any:
    """A solution that holds, for each array, its place among the outputs."""
    return arrange(range(outputs))
