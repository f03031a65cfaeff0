"""Timing a call."""

import statistics
import time
from collections.abc import Callable


def median_seconds(call: Callable[[], object], budget: float = 0.5) -> float:
    """The median of at least three calls, and of as many as fit in `budget` seconds."""
    times: list[float] = []
    began = time.perf_counter()
    while len(times) < 3 or time.perf_counter() - began < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
