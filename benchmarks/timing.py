"""Timing a call."""

import statistics
import time
from collections.abc import Callable


def median_seconds(
    call: Callable[[], object],
    budget: float = 0.5,
    clock: Callable[[], float] = time.perf_counter,
    calls: int = 3,
) -> float:
    """The median of at least `calls` calls, and of as many as fit in `budget` seconds."""
    times: list[float] = []
    began = clock()
    while len(times) < calls or clock() - began < budget:
        start = clock()
        call()
        times.append(clock() - start)
    return statistics.median(times)
