"""Calling a family's functions on traced arrays."""

import math
import operator
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from karush._arrays import Array, as_array
from karush._trace import NO_SHARED_WRITES, Tape, Traced, TraceError, lift

Function: TypeAlias = Callable[..., Any]


class Tracing:
    """One tape, with the variables and the parameters on it. Its methods give nodes."""

    def __init__(self, variables: int, parameters: Mapping[str, int | Sequence[int]]) -> None:
        if not isinstance(parameters, Mapping) or not all(isinstance(name, str) for name in parameters):
            raise TypeError("parameters must map each name to a shape, as in {'x': (50,)}")
        self.tape = Tape()
        self._shape = _shape("variables", [variables])
        self.variables = self.tape.input(self._shape[0])
        shapes = {name: _shape(f"the shape of {name!r}", shape) for name, shape in parameters.items()}
        self.parameters: list[dict[str, Any]] = [
            {"name": name, "shape": shape, "node": self.tape.input(math.prod(shape))}
            for name, shape in shapes.items()
        ]

    def function(self, role: str, function: Function) -> int:
        """A list or tuple of results is joined into one vector."""
        result = self._call(role, function, Traced.of(self.tape, self.variables, self._shape))
        parts = result if isinstance(result, list | tuple) else [result]
        ids = [self._lift(role, part).ids.ravel() for part in parts]
        return self.tape.node(np.concatenate([np.arange(0), *ids]))

    def start(self, start: Function | ArrayLike) -> int:
        if not callable(start):
            if not np.isfinite(as_array("start", start)).all():
                raise ValueError("start must be finite")
            return self.per_variable("start", start)
        point = self._lift("start", self._call("start", start))
        return self.tape.node(self._broadcast("start", point.ids))

    def per_variable(self, role: str, values: ArrayLike) -> int:
        return self.tape.constant(self._broadcast(role, as_array(role, values)))

    def _broadcast(self, role: str, array: Array) -> Array:
        if array.shape not in [(), self._shape]:
            raise ValueError(f"{role} must be one number or have shape {self._shape}, not {array.shape}")
        return np.broadcast_to(array, self._shape)

    def _lift(self, role: str, result: Any) -> Traced:
        if result is None:
            raise TraceError(f"{role} returned None")
        return lift(self.tape, result)

    def _call(self, role: str, function: Function, *variables: Traced) -> Any:
        if not callable(function):
            raise TypeError(f"{role} must be a function, not {type(function).__name__}")
        parameters = {p["name"]: Traced.of(self.tape, p["node"], p["shape"]) for p in self.parameters}
        try:
            return function(*variables, **parameters)
        except Exception as error:
            if isinstance(error, ValueError) and "read-only" in str(error):
                raise TraceError(f"in {role}: {error}: {NO_SHARED_WRITES}") from error
            if reason := _untraceable(error):
                raise TraceError(f"in {role}: {reason}").with_traceback(error.__traceback__) from None
            error.add_note(
                f"while tracing {role}, which is written with NumPy even for a PyTorch or JAX layer"
            )
            raise


def _untraceable(error: Exception) -> str | None:
    """What could not be traced, if that is behind `error`. SciPy and NumPy report it in their own terms."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if (module := frame.f_globals.get("__name__", "")).startswith("scipy."):
            return f"{frame.f_code.co_name} of {module.partition('._')[0]} cannot be traced"
    return next((str(cause) for cause in (error, error.__cause__) if isinstance(cause, TraceError)), None)


def _shape(what: str, shape: int | Sequence[int]) -> tuple[int, ...]:
    try:
        lengths = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    except TypeError as error:
        raise TypeError(f"{what} must be given in whole numbers: {error}") from None
    if any(length < 0 for length in lengths):
        raise ValueError(f"{what} must not be negative")
    return lengths
