"""A program on the arrays of any framework."""

from collections.abc import Callable, Container, Mapping
from functools import partial
from typing import Any, ClassVar

from karush import _native
from karush._operation import Adapter, Operation
from karush._program.kind import Kind, Make
from karush._program.operations import Operations
from karush._sparse import Pattern, Sparse


def solve_in(
    adapter: Adapter,
    kind: Kind,
    given: Mapping[str, Any],
    warm: Any,
    operation_for: Callable[[Mapping[str, Pattern], str], Operation],
    followers: Container[str] = (),
) -> Any:
    """Solves with the operation for the inputs' patterns and precision, in which `followers` have no say."""
    arrays, patterns, deciding = {}, {}, []
    for name, value in given.items():
        if value is not None:
            pattern, values = adapter.split(name, value)
            arrays[name] = adapter.array(name, values)
            if pattern is not None:
                patterns[name] = pattern
            if name not in followers:
                deciding.append(values)
    for name in kind.required:
        if name not in arrays:
            raise ValueError(f"{name} is required")
    # Under vmap, a batch of scalars could not be told from one vector.
    for name, other in kind.scalars.items():
        if name in arrays and arrays[name].ndim == 0:
            length = arrays[other].shape[-1] if other in arrays and arrays[other].ndim else 0
            arrays[name] = adapter.repeat(arrays[name], length)
    inputs, precision = [arrays.get(name) for name in kind.inputs], adapter.precision(deciding)
    for array in kind.start(warm):
        inputs.append(None if array is None else adapter.detach(adapter.array("warm", array)))
    return kind.solution(adapter.solve(operation_for(patterns, precision), inputs, precision))


class Layer:
    """A program that is built with some inputs, and called with the rest.

    A subclass says how its framework keeps each, as the attribute of its name.
    """

    _kind: ClassVar[Kind]
    _adapter: Adapter

    def __init__(self, make: Make, constants: dict[str, Any]) -> None:
        super().__init__()
        options = self._kind.take_options(constants)
        self._followers: list[str] = []  # these have no say in the precision
        self._patterns = {name: self._keep(name, c) for name, c in constants.items() if c is not None}
        learned = [name for name in self._patterns if getattr(getattr(self, name), "requires_grad", False)]
        cache = _native.Cache("checked") if self._kind.matrices.isdisjoint(learned) else None
        sparse = {name: pattern for name, pattern in self._patterns.items() if pattern}
        self._operations = Operations(make, sparse, options, cache)

    def _keep(self, name: str, value: Any) -> Pattern | None:
        """Keeps an input's values, and returns its pattern."""
        raise NotImplementedError

    def _kept(self, name: str) -> Any:
        return getattr(self, name)

    def _solve(self, given: dict[str, Any], warm: Any) -> Any:
        options = self._kind.take_options(given, self._patterns)
        constant = not any([name in self._kind.matrices for name in given])
        for name, pattern in self._patterns.items():
            given[name] = self._kept(name) if pattern is None else Sparse(pattern, self._kept(name))
        operation_for = partial(self._operations.for_call, constant, options)
        return solve_in(self._adapter, self._kind, given, warm, operation_for, self._followers)

    def extra_repr(self) -> str:
        shapes = {name: tuple((p or getattr(self, name)).shape) for name, p in self._patterns.items()}
        return ", ".join(f"{name}={value!r}" for name, value in (shapes | self._operations.options).items())
