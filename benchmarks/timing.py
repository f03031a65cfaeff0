"""Timing a call."""

import statistics
import time
from collections.abc import Callable


def median_seconds(
    call: Callable[[], object], budget: float = 0.5, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The median of at least three calls, and of as many as fit in `budget` seconds."""
    times: list[float] = []
    began = clock()
    while len(times) < 3 or clock() - began < budget:
        start = clock()
        call()
        times.append(clock() - start)
    return statistics.median(times)
