"""The operations of a program that was built with some of its inputs."""

from collections.abc import Mapping
from typing import Any

from karush import _native
from karush._operation import Operation
from karush._program.kind import Make
from karush._sparse import Pattern


class Operations:
    """Keeps those of the usual calls, and with them the work on constant matrices."""

    def __init__(
        self,
        make: Make,
        patterns: Mapping[str, Pattern],
        options: dict[str, Any],
        cache: _native.Cache | None,
    ) -> None:
        self._make, self._patterns, self.options, self._cache = make, patterns, options, cache
        self._usual = {
            (constant, precision): make(patterns, precision, cache if constant else None, **options)
            for constant in (True, False)
            for precision in ("float32", "float64")
        }

    def for_call(
        self, constant: bool, options: dict[str, Any], patterns: Mapping[str, Pattern], precision: str
    ) -> Operation:
        """For a call with these options and all these patterns, which is `constant` if it gives no matrix."""
        if not options and len(patterns) == len(self._patterns):
            return self._usual[constant, precision]
        return self._make(
            patterns, precision, self._cache if constant else None, **{**self.options, **options}
        )
