"""The QP layer on the arrays of any framework."""

from collections.abc import Callable, Container, Mapping
from typing import Any

from karush._operation import Adapter, Operation, adapt
from karush._qp.operation import INPUTS, solution_of
from karush._qp.solution import QPSolution, warm_contact
from karush._sparse import Pattern

_AS_LONG_AS = {"lb": "q", "ub": "q", "soft": "h"}
"""The inputs that may be scalars, and whose length they take."""


def solve_in(
    adapter: Adapter,
    given: Mapping[str, Any],
    warm: Any,
    operation: Callable[[Mapping[str, Pattern], str], Operation],
    followers: Container[str] = (),
) -> QPSolution[Any]:
    """Solves with the `operation` for their patterns and precision, in which `followers` have no say."""
    if given.get("q") is None:
        raise ValueError("q is required")
    arrays, patterns, precision = adapt(adapter, given, followers)
    # Under vmap, a batch of scalars could not be told from one vector.
    for name, other in _AS_LONG_AS.items():
        if name in arrays and arrays[name].ndim == 0:
            length = arrays[other].shape[-1] if other in arrays and arrays[other].ndim else 0
            arrays[name] = adapter.repeat(arrays[name], length)
    inputs = [arrays.get(name) for name in INPUTS]
    inputs.append(None if warm is None else adapter.array("warm", warm_contact(warm)))
    return solution_of(adapter.solve(operation(patterns, precision), inputs, precision))
