"""Families of problems, written as NumPy functions."""

from __future__ import annotations

import json
import math
import operator
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from karush import _native
from karush._arrays import Array, as_array, as_float64, result_dtype
from karush._solution import Solution, solution_from_native
from karush._status import OnFailure
from karush._trace import Tape, Traced, TraceError, lift

Data: TypeAlias = Mapping[str, ArrayLike]
Function: TypeAlias = Callable[..., Any]


@dataclass(frozen=True)
class Values:
    """A family's functions at some points. Every array leads with the batch's axes."""

    objective: Array
    gradient: Array
    """Of the objective, in the variables."""
    equalities: Array
    inequalities: Array


class Family:
    """Problems that differ only in their parameters `p`.

        minimize objective(y, **p)
        subject to equalities(y, **p) = 0, inequalities(y, **p) <= 0, lb <= y <= ub

    `y` is a vector of `variables` entries, and `parameters` gives the shape of each parameter. The functions
    take one instance and are written with NumPy. Each is called once, here, to record what it computes.
    `start(**p)` gives the first iterate, which is otherwise zero; it may also be an array.
    """

    def __init__(
        self,
        variables: int,
        parameters: Mapping[str, int | Sequence[int]],
        objective: Function,
        inequalities: Function | None = None,
        equalities: Function | None = None,
        lb: ArrayLike | None = None,
        ub: ArrayLike | None = None,
        start: Function | ArrayLike | None = None,
        *,
        name: str | None = None,
    ) -> None:
        tracing = _Tracing(variables, parameters)
        problem = {
            "name": name,
            "variables": tracing.variables,
            "parameters": tracing.parameters,
            "objective": tracing.function("objective", objective),
            "inequalities": None if inequalities is None else tracing.function("inequalities", inequalities),
            "equalities": None if equalities is None else tracing.function("equalities", equalities),
            "lb": None if lb is None else tracing.per_variable("lb", lb),
            "ub": None if ub is None else tracing.per_variable("ub", ub),
            "start": None if start is None else tracing.start(start),
        }
        tape = tracing.tape
        text = json.dumps({"problem": problem, "ops": tape.ops})
        self._native = _native.Family(text, tape.numbers.array(), tape.indices.array())

    @classmethod
    def _wrap(cls, native: _native.Family) -> Family:
        family = cls.__new__(cls)
        family._native = native
        return family

    @property
    def name(self) -> str | None:
        return self._native.name()

    @property
    def variables(self) -> int:
        return self._native.sizes()[0]

    @property
    def parameters(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(shape) for name, shape in self._native.parameters()}

    @property
    def is_quadratic(self) -> bool:
        """Whether the traced functions show a quadratic objective under affine constraints."""
        return self._native.is_quadratic()

    def __repr__(self) -> str:
        variables, equalities, inequalities = self._native.sizes()
        return (
            f"<Family {self.name or 'of problems'}: {variables} variables, {equalities} equalities, "
            f"{inequalities} inequalities, parameters {self.parameters}>"
        )

    def batch_shape(self, data: Data) -> tuple[int, ...]:
        """The batch axes of `data`, after checking it against the family's parameters."""
        return tuple(self._native.batch_shape(Inputs(data).arrays))

    def evaluate(self, y: ArrayLike, data: Data) -> Values:
        """The objective, its gradient and the constraints at `y`."""
        inputs = Inputs(data, y)
        values = self._native.evaluate(_float64("y", y), inputs.arrays)
        return Values(*(array.astype(inputs.dtype, copy=False) for array in values))

    def solve(
        self,
        data: Data,
        *,
        start: ArrayLike | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        on_failure: OnFailure = "raise",
    ) -> Solution[Array]:
        """Solves every instance with no learning. For a nonconvex family the answer is a local optimum.

        Args:
            data: An array for each parameter. Leading axes are batch axes, and broadcast.
            start: Points to try before the family's own start, `(..., variables)`.
            tol: The relative error in the optimality conditions that counts as solved. By default 1e-9.
            max_iter: The most iterations from one start.
            on_failure: `"raise"` a `SolveError`, or fill failed instances with `"nan"` or `"zero"`.
        """
        inputs, points = Inputs(data), None if start is None else _float64("start", start)
        fields = self._native.solve(inputs.arrays, points, tol, max_iter, on_failure)
        return solution_from_native(fields, inputs.dtype)


class Inputs:
    """Parameter arrays as Rust reads them, and the precision of the results."""

    def __init__(self, data: Data, *others: ArrayLike) -> None:
        if not isinstance(data, Mapping) or not all(isinstance(name, str) for name in data):
            raise TypeError("data must map each parameter's name to an array, as in {'x': X}")
        self.arrays = {name: _float64(name, array) for name, array in data.items()}
        self.dtype = result_dtype([*data.values(), *others])


def _float64(name: str, value: ArrayLike) -> Array:
    return as_float64(as_array(name, value))


class _Tracing:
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
        return self.tape.node(
            np.concatenate([np.arange(0), *(self._lift(role, p).ids.ravel() for p in parts)])
        )

    def start(self, start: Function | ArrayLike) -> int:
        if not callable(start):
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
            if reason := _untraceable(error):
                raise TraceError(f"in {role}: {reason}").with_traceback(error.__traceback__) from None
            error.add_note(f"while tracing {role}")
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
