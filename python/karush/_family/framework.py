"""The layer of a family on the arrays of any framework."""

from collections.abc import Mapping
from typing import Any

from karush._family import Family
from karush._family.operation import GUESSES, FamilyOperation, Warm, check_mapping, guesses
from karush._operation import Adapter
from karush._solution import Solution, solution_of


class Layer:
    """A family with the options of its solves."""

    def __init__(self, family: Family, tol: float | None, max_iter: int | None, on_failure: str) -> None:
        if not isinstance(family, Family):
            raise TypeError(f"family must be a karush.Family, not {type(family).__name__}")
        if not family.parameters:
            raise ValueError("the family has no parameters, so a layer of it would have no input")
        self._operations = {
            precision: FamilyOperation(family._native, tol, max_iter, on_failure, precision)
            for precision in ("float32", "float64")
        }

    def solve(
        self, adapter: Adapter, data: Mapping[str, Any], start: Any, warm: Warm | None
    ) -> Solution[Any]:
        check_mapping(data)
        operation = self._operations[adapter.precision(list(data.values()))]
        inputs = [adapter.array(name, value) for name, value in operation.in_order(data).items()]
        for name, guess in zip(GUESSES, guesses(start, warm), strict=True):
            inputs.append(None if guess is None else adapter.detach(adapter.array(name, guess)))
        return solution_of(adapter.solve(operation, inputs, operation.precision)[:10])
