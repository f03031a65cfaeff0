"""A compiled problem that has a slower program to fall back on."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from karush._arrays import Array
from karush._convex.least_squares import IllConditioned
from karush._convex.operation import ConvexOperation
from karush._operation import Arrays

REPORTS = ("status", "residual", "iterations", "method_code")
CANCELLED = 1e-8
"""A value below this share of its terms has lost half of its digits."""


@dataclass(frozen=True)
class GuardedOperation(ConvexOperation):
    """The fallback takes a call whose matrices are ill-conditioned, and every second derivative.

    The shapes of the outputs cannot depend on the values, so the fallback's own outputs are not kept, and its
    derivatives solve again.
    """

    @cached_property
    def _fallback(self) -> ConvexOperation:
        own: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(self)}
        own.update(program=self.program.fallback, remembers=False)
        return ConvexOperation(**own)

    @property
    def order(self) -> int:
        return self._fallback.order

    def solve(self, inputs: Arrays) -> Sequence[Array]:
        try:
            return self._with_exact_value(inputs, list(super().solve(inputs)))
        except IllConditioned:
            outputs, count = self._again(inputs)[1], self.differentiable
        found, ranks = self.program.read(outputs[count:])[0], self.input_ranks.values()
        given = zip(inputs[: -self.program.start_length], ranks, strict=False)
        empty = [np.empty((0, *a.shape[a.ndim - rank :])) for a, rank in given if a is not None]
        blanks = super().solve([*empty, *[None] * self.program.start_length])[count:]
        inner = [np.zeros(found.status.shape + blank.shape[1:], blank.dtype) for blank in blanks]
        for name in REPORTS:
            getattr(self.program.read(inner)[0], name)[...] = getattr(found, name)
        return [*outputs[:count], *inner]

    def _with_exact_value(self, inputs: Arrays, outputs: list[Array]) -> list[Array]:
        """The value of a close fit is a small difference of two large squares, so the fallback finds it."""
        if self.whole:
            place, (left, right) = self.differentiable - 1, self.program.offset
            offset = self._value(np.zeros(()), (left(inputs), right(inputs)))
            if (cancelled := self._solved(outputs) & (abs(outputs[place]) < CANCELLED * abs(offset))).any():
                outputs[place] = np.where(cancelled, self._again(inputs)[1][place], outputs[place])
        return outputs

    def jvp(self, inputs: Arrays, outputs: Arrays, tangent: Arrays) -> Arrays:
        try:
            return super().jvp(inputs, outputs, tangent)
        except IllConditioned:
            return self._fallback.jvp(*self._again(inputs, outputs), tangent)

    def vjp(self, inputs: Arrays, outputs: Arrays, cotangent: Arrays, wanted: Sequence[bool]) -> Arrays:
        try:
            return super().vjp(inputs, outputs, cotangent, wanted)
        except IllConditioned:
            return self._fallback.vjp(*self._again(inputs, outputs), cotangent, wanted)

    def second_jvp(self, inputs: Arrays, outputs: Arrays, first: Arrays, second: Arrays) -> Arrays:
        return self._fallback.second_jvp(*self._again(inputs, outputs), first, second)

    def second_vjp(
        self, inputs: Arrays, outputs: Arrays, cotangent: Arrays, tangent: Arrays, wanted: Sequence[bool]
    ) -> Arrays:
        return self._fallback.second_vjp(*self._again(inputs, outputs), cotangent, tangent, wanted)

    def _again(self, inputs: Arrays, outputs: Arrays | None = None) -> tuple[Arrays, Sequence[Array]]:
        """The fallback's inputs and outputs, over the batch of `outputs`, which may repeat the inputs'."""
        cold = [*inputs[: -self.program.start_length], *[None] * self.program.start_length]
        found = self._fallback.solve(cold)
        if outputs is None:
            return cold, found
        batch, ranks = self._solved(outputs).shape, self._fallback.output_ranks
        spread = zip(found, ranks, strict=True)
        return cold, [
            np.broadcast_to(array, batch + array.shape[array.ndim - rank :]) for array, rank in spread
        ]
