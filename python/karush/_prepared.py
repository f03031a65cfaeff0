"""A convex problem whose constant inputs are copied and prepared once."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from karush import _native
from karush._arrays import FLOAT32, FLOAT64, Array, as_float64, copy_as, result_dtype
from karush._operation import Operation
from karush._record import Record, convert, narrowed
from karush._sparse import Pattern, is_scipy_sparse

Result = TypeVar("Result")


@dataclass(frozen=True)
class Keywords:
    """What a kind of problem takes by name."""

    inputs: tuple[str, ...]
    """In the order of its operation's."""
    matrices: tuple[str, ...]
    options: tuple[str, ...]

    def take_options(self, given: dict[str, Any], constants: Container[str] = ()) -> dict[str, Any]:
        """Moves the options out of `given`. Refuses an unknown name, and an input that is a constant."""
        for name in given:
            if name in constants:
                raise TypeError(f"{name} was given when the problem was built, and cannot be given again")
            if name not in self.inputs and name not in self.options:
                known = ", ".join(self.inputs + self.options)
                raise TypeError(f"unknown input or option {name!r}; the names are {known}")
        return {name: given.pop(name) for name in self.options if name in given}

    def has_matrix(self, names: Iterable[str]) -> bool:
        return any(name in self.matrices for name in names)


class Prepared(ABC, Generic[Result]):
    """The NumPy front of a kind of problem. It is built with some inputs, and `solve` takes the rest."""

    _keywords: ClassVar[Keywords]
    _solution: ClassVar[Any]
    """The class of a result, whose last field is its `Record`."""

    def __init__(self, **constants: Any) -> None:
        self._options, names = self._keywords.take_options(constants), self._keywords.inputs
        self._constants = {
            name: value.copy() if is_scipy_sparse(value) else value
            for name, value in constants.items()
            if value is not None
        }
        self._inputs: list[Array | None] = [None] * len(names)
        self._patterns: dict[str, Pattern] = {}
        self._stored: list[Any] = []
        for name, value in self._constants.items():
            values = convert(name, value, self._patterns, self._stored)
            self._inputs[names.index(name)] = copy_as(values, FLOAT64)
        self._free = frozenset(names).difference(self._constants)
        self._cache = _native.Cache("constant")
        # The operations for calls that bring no options and no patterns, by whether they bring matrices.
        self._usual: dict[tuple[bool, np.dtype[Any]], Operation] = {}

    @abstractmethod
    def _make(self, patterns: Mapping[str, Pattern], precision: str, cache: Any, **options: Any) -> Operation:
        """The operation, with its options checked."""

    @abstractmethod
    def _run(self, operation: Any, inputs: list[Array | None], warm: Any) -> tuple[Any, Sequence[Array]]:
        """The fields of the solution, and the outputs that a derivative reads."""

    def solve(self, *, warm: Any = None, **given: Any) -> Result:
        """Solves with the remaining inputs. An option given here overrides the one given before."""
        plain = self._free.issuperset(given)
        options = {} if plain else self._keywords.take_options(given, self._constants)
        inputs, watched, stored, keywords = self._inputs.copy(), [], self._stored.copy(), self._keywords
        patterns: dict[str, Pattern] = {}
        for name, value in given.items():
            if value is not None:
                array = as_float64(convert(name, value, patterns, stored))
                inputs[keywords.inputs.index(name)] = array
                watched.append(array)
        dtype = result_dtype(stored)
        operation = self._operation(given.keys().isdisjoint(keywords.matrices), dtype, patterns, options)
        fields, read = self._run(operation, inputs, warm)
        outputs, fingerprint = [output.copy() for output in read], _native.fingerprint(watched)
        record = Record(operation, inputs, outputs, (self._constants, given), watched, fingerprint)
        solution: Result = self._solution(*(narrowed(fields) if dtype is FLOAT32 else fields), record)
        return solution

    def _operation(
        self, constant: bool, dtype: np.dtype[Any], patterns: dict[str, Pattern], options: dict[str, Any]
    ) -> Operation:
        usual = not (patterns or options)
        if usual and (operation := self._usual.get((constant, dtype))):
            return operation
        cache = self._cache if constant else None
        precision = "float32" if dtype is FLOAT32 else "float64"
        operation = self._make(self._patterns | patterns, precision, cache, **(self._options | options))
        if usual:
            self._usual[constant, dtype] = operation
        return operation
