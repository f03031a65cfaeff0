"""A program on NumPy arrays."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from karush import _native
from karush._arrays import FLOAT32, FLOAT64, Array, as_array, as_float64, copy_as, result_dtype
from karush._operation import Operation
from karush._program.kind import Kind, Make
from karush._program.operations import Operations
from karush._record import Record, Recorded
from karush._sparse import Pattern, is_scipy_sparse, split_sparse

Result = TypeVar("Result", bound=Recorded)


class Constants(NamedTuple):
    """The inputs that a program was built with."""

    given: dict[str, Any]
    """As the caller wrote them, for the form of their gradients."""
    arrays: dict[str, Array]
    patterns: dict[str, Pattern]
    deciding: list[Any]
    """Their values as they were stored, which have a say in the precision."""


NO_CONSTANTS = Constants({}, {}, {}, [])


def solve_once(
    kind: Kind,
    given: dict[str, Any],
    warm: Any,
    operation_for: Callable[[Mapping[str, Pattern], str], Operation],
    constants: Constants = NO_CONSTANTS,
) -> Record:
    """Solves with the operation for the patterns and the precision of the inputs."""
    arrays, patterns, deciding = constants.arrays.copy(), constants.patterns.copy(), constants.deciding.copy()
    watched = _read(given, arrays, patterns, deciding)
    dtype, inputs = result_dtype(deciding), list(map(arrays.get, kind.inputs))
    for array in kind.start(warm):
        inputs.append(None if array is None else as_array("warm", array))
    operation = operation_for(patterns, "float32" if dtype is FLOAT32 else "float64")
    return Record(operation, inputs, operation.solve(inputs), dtype, constants.given | given, watched)


def _read(
    given: dict[str, Any], arrays: dict[str, Array], patterns: dict[str, Pattern], deciding: list[Any]
) -> list[Array]:
    """Adds the `given` inputs to the other three. Returns their arrays."""
    added = []
    for name, value in given.items():
        if value is None:
            continue
        if type(value) is not np.ndarray:
            pattern, value = split_sparse(value)
            if pattern is not None:
                patterns[name] = pattern
        arrays[name] = array = as_float64(as_array(name, value))
        deciding.append(value)
        added.append(array)
    return added


class Prepared(Generic[Result]):
    """A program that is built with some inputs, which it copies. `solve` takes the rest."""

    _kind: ClassVar[Kind]
    _solution: type[Result]

    def __init__(self, make: Make, constants: dict[str, Any]) -> None:
        options = self._kind.take_options(constants)
        given = {k: v.copy() if is_scipy_sparse(v) else v for k, v in constants.items() if v is not None}
        self._constants = _, arrays, patterns, deciding = Constants(given, {}, {}, [])
        _read(given, arrays, patterns, deciding)
        arrays.update({name: copy_as(array, FLOAT64) for name, array in arrays.items()})
        self._free = frozenset(self._kind.inputs).difference(given)
        self._operations = Operations(make, patterns, options, _native.Cache("constant"))

    def solve(self, *, warm: Any = None, **given: Any) -> Result:
        """Solves with the remaining inputs. An option given here overrides the one given before."""
        kind, constants = self._kind, self._constants
        options = {} if self._free.issuperset(given) else kind.take_options(given, constants.given)
        operation_for = partial(self._operations.for_call, kind.matrices.isdisjoint(given), options)
        return self._solution.of(solve_once(kind, given, warm, operation_for, constants))
