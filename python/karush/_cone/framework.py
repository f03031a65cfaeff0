"""The cone layer on the arrays of any framework."""

from collections.abc import Callable, Container, Mapping
from typing import Any

from karush._cone.operation import INPUTS, WARM, check_given, solution_of
from karush._cone.solution import ConeSolution, warm_point
from karush._operation import Adapter, Operation, adapt
from karush._sparse import Pattern


def solve_in(
    adapter: Adapter,
    given: Mapping[str, Any],
    warm: Any,
    operation: Callable[[Mapping[str, Pattern], str], Operation],
    followers: Container[str] = (),
) -> ConeSolution[Any]:
    """Solves with the `operation` for their patterns and precision, in which `followers` have no say."""
    arrays, patterns, precision = adapt(adapter, given, followers)
    inputs, start = [arrays.get(name) for name in INPUTS], [None] * len(WARM)
    check_given(inputs)
    if warm is not None:
        start = [adapter.detach(adapter.array("warm", part)) for part in warm_point(warm)]
    return solution_of(adapter.solve(operation(patterns, precision), [*inputs, *start], precision))
