"""Families of problems, written as NumPy functions."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from karush import _native
from karush._arrays import Array, as_array, as_float64, result_dtype
from karush._family.operation import GUESSES, FamilyOperation, Warm, check_mapping, guesses
from karush._family.solution import FamilySolution
from karush._family.tracing import Function, Tracing
from karush._record import Record
from karush._status import OnFailure
from karush._trace import Traced

Data: TypeAlias = Mapping[str, ArrayLike]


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
    With no objective, any feasible point is a solution: with equalities alone, that is a root.
    """

    def __init__(
        self,
        variables: int,
        parameters: Mapping[str, int | Sequence[int]],
        objective: Function | None = None,
        inequalities: Function | None = None,
        equalities: Function | None = None,
        lb: ArrayLike | None = None,
        ub: ArrayLike | None = None,
        start: Function | ArrayLike | None = None,
        *,
        name: str | None = None,
    ) -> None:
        if objective is None and inequalities is None and equalities is None:
            raise ValueError("a family needs an objective, equalities or inequalities")
        if not isinstance(name, str | None):
            raise TypeError(f"name must be a string, not {type(name).__name__}")
        tracing = Tracing(variables, parameters)
        problem = {
            "name": name,
            "variables": tracing.variables,
            "parameters": tracing.parameters,
            "objective": tracing.function("objective", _nothing if objective is None else objective),
            "inequalities": None if inequalities is None else tracing.function("inequalities", inequalities),
            "equalities": None if equalities is None else tracing.function("equalities", equalities),
            "lb": None if lb is None else tracing.per_variable("lb", lb),
            "ub": None if ub is None else tracing.per_variable("ub", ub),
            "start": None if start is None else tracing.start(start),
        }
        tape = tracing.tape
        text = json.dumps({"problem": problem, "ops": tape.ops}, check_circular=False)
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
        check_mapping(data)
        blanks = {name: np.broadcast_to(0.0, as_array(name, array).shape) for name, array in data.items()}
        return tuple(self._native.batch_shape(blanks))

    def prepare(self) -> None:
        """Does the exact solver's symbolic work now, which the first `solve` would otherwise do."""
        self._native.prepare()

    def evaluate(self, y: ArrayLike, data: Data) -> Values:
        """The objective, its gradient and the constraints at `y`."""
        inputs = Inputs(data, y)
        values = self._native.evaluate(as_array("y", y), inputs.arrays)
        return Values(*(array.astype(inputs.dtype, copy=False) for array in values))

    def solve(
        self,
        data: Data,
        *,
        start: ArrayLike | None = None,
        warm: Warm | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        on_failure: OnFailure = "raise",
    ) -> FamilySolution:
        """Solves every instance with no learning. For a nonconvex family the answer is a local optimum.

        Args:
            data: An array for each parameter. Leading axes are batch axes, and broadcast.
            start: Points to try before the family's own start, `(..., variables)`.
            warm: Like `start`, with multipliers, which makes a good guess far faster: an earlier solution,
                or the pair `(x, dual)`.
            tol: The error in the optimality conditions that counts as solved, and ends the work. By default
                1e-6 counts as solved, and the work goes on to 1e-9 where it can.
            max_iter: The most iterations from one start.
            on_failure: `"raise"` a `SolveError`, or fill failed instances with `"nan"` or `"zero"`.
        """
        inputs, operation = Inputs(data), self._usual
        if not (tol is None and max_iter is None and on_failure == "raise"):
            operation = FamilyOperation(self._native, tol, max_iter, on_failure)
        guessed = []
        if start is not None or warm is not None:
            given = zip(GUESSES, guesses(start, warm), strict=True)
            guessed = [None if guess is None else as_array(name, guess) for name, guess in given]
        return self._solution(inputs, operation.solve_named(inputs.arrays, guessed))

    @cached_property
    def _usual(self) -> FamilyOperation:
        return FamilyOperation(self._native, None, None, "raise")

    def _solution(self, inputs: Inputs, outputs: Sequence[Array]) -> FamilySolution:
        """Its derivatives do not depend on how the `outputs` were found."""
        arrays = list(map(inputs.arrays.__getitem__, self._usual.ranks))
        return FamilySolution.of(Record(self._usual, arrays, outputs, inputs.dtype, inputs.given, arrays))


class Inputs:
    """Parameter arrays as Rust reads them, and the precision of the results."""

    def __init__(self, data: Data, *others: ArrayLike) -> None:
        check_mapping(data)
        self.given = dict(data)
        self.arrays = {name: as_float64(as_array(name, array)) for name, array in self.given.items()}
        self.dtype = result_dtype([*self.given.values(), *others])


def _nothing(y: Traced, /, **parameters: Traced) -> float:
    return 0.0
