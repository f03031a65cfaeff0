"""A compiled problem on plain arrays, under every framework."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from karush._arrays import Array
from karush._convex.affine import Affine
from karush._convex.program import Options, Program
from karush._operation import Arrays, Operation
from karush._steps import Shape, broadcast_batches

VALUE_PLACE = 1
"""Where both solvers have the objective among their outputs."""


@dataclass(frozen=True)
class ConvexOperation(Operation):
    """Its inputs are the program's sources and a start.

    Its outputs are the variables; if it is `whole`, the multipliers and the value; and then the solver's own
    outputs, which only the derivatives and the reports read. All maps but the value's offset are affine, so a
    derivative of any order is the solver's, between the maps.
    """

    program: Program
    whole: bool
    remembers: bool
    """Whether a solve without a start takes that of the last one."""
    precision: str
    tol: float | None
    max_iter: int | None
    on_failure: str
    smooth: float

    @cached_property
    def solver(self) -> Operation:
        options = Options(self.tol, self.max_iter, self.on_failure, self.smooth)
        return self.program.solver(self.precision, options)

    @cached_property
    def _results(self) -> Sequence[Affine]:
        return [*self.program.variables, *self.program.duals] if self.whole else self.program.variables

    @property
    def differentiable(self) -> int:
        return len(self._results) + self.whole

    @property
    def order(self) -> int:
        return self.solver.order

    @property
    def input_ranks(self) -> Mapping[str, int]:
        program = self.program
        ranks = {parameter.name: len(parameter.shape) for parameter in program.parameters}
        for parameter in map(program.parameters.__getitem__, program.logged):
            ranks[f"the logarithm of {parameter.name}"] = len(parameter.shape)
        return ranks | {f"warm[{k}]": 1 for k in range(program.start_length)}

    @property
    def output_ranks(self) -> Sequence[int]:
        return [
            *(len(result.shape) for result in self._results),
            *[0] * self.whole,
            *self.solver.output_ranks,
        ]

    def solve(self, inputs: Arrays) -> Sequence[Array]:
        program, given = self.program, zip(self.input_ranks.items(), inputs, strict=True)
        batch = broadcast_batches(
            {name: a.shape[: a.ndim - rank] for (name, rank), a in given if a is not None}
        )
        if 0 not in batch:
            for parameter, value in zip(program.parameters, inputs, strict=False):
                parameter.check_value(np.asarray(value))
        start = inputs[-program.start_length :]
        last = program.last_start if self.remembers and start[0] is None else ()
        if last and last[0].shape[:-1] == batch:
            start = last
        inner = self.solver.solve([*self._data(inputs, batch), *start])
        solution, start = program.read(inner)
        if self.remembers and 0 not in batch:
            program.last_start = [np.array(array) for array in start]

        outputs = [result.fresh(inner, batch) for result in self._results]
        if self.whole:
            left, right = program.offset
            outputs.append(self._value(inner[VALUE_PLACE], (left(inputs), right(inputs))))
        if self.on_failure != "raise" and (failed := solution.status != 0).any():
            self._fill(outputs, failed)
        return [*outputs, *inner]

    def jvp(self, inputs: Arrays, outputs: Arrays, tangent: Arrays) -> Arrays:
        (left, right), at = self.program.offset, self._at(inputs, outputs)
        changes = self.solver.jvp(*at, self._along(tangent))
        if not self.whole:
            return self._changes(changes, outputs)
        products = (left.along(tangent), right(inputs)), (left(inputs), right.along(tangent))
        return self._changes(changes, outputs, *products)

    def second_jvp(self, inputs: Arrays, outputs: Arrays, first: Arrays, second: Arrays) -> Arrays:
        (left, right), at = self.program.offset, self._at(inputs, outputs)
        changes = self.solver.second_jvp(*at, self._along(first), self._along(second))
        products = (left.along(first), right.along(second)), (left.along(second), right.along(first))
        return self._changes(changes, outputs, *products)

    def vjp(self, inputs: Arrays, outputs: Arrays, cotangent: Arrays, wanted: Sequence[bool]) -> Arrays:
        weights, needed = self._weights(outputs, cotangent), self._needed(wanted)
        gradients = self.solver.vjp(*self._at(inputs, outputs), weights, needed)
        factors = [] if weights[VALUE_PLACE] is None else [part(inputs) for part in self.program.offset]
        return self._gradients(inputs, outputs, wanted, gradients, weights[VALUE_PLACE], factors)

    def second_vjp(
        self, inputs: Arrays, outputs: Arrays, cotangent: Arrays, tangent: Arrays, wanted: Sequence[bool]
    ) -> Arrays:
        weights, needed = self._weights(outputs, cotangent), self._needed(wanted)
        gradients = self.solver.second_vjp(*self._at(inputs, outputs), weights, self._along(tangent), needed)
        factors = [part.along(tangent) for part in self.program.offset]
        return self._gradients(inputs, outputs, wanted, gradients, weights[VALUE_PLACE], factors)

    def _data(self, inputs: Arrays, batch: Shape) -> list[Array | None]:
        """The solver's inputs. Its cost spans the batch, since a parameter may reach only the offset."""
        data = [None if part is None else part(inputs) for part in self.program.data]
        if (cost := data[self.program.cost_place]) is not None and cost.shape[:-1] != batch:
            data[self.program.cost_place] = np.broadcast_to(cost, batch + cost.shape[-1:])
        return data

    def _at(self, inputs: Arrays, outputs: Arrays) -> tuple[Arrays, Arrays]:
        inner = outputs[self.differentiable :]
        data = self._data(inputs, np.asarray(inner[VALUE_PLACE]).shape)
        return [*data, *[None] * self.program.start_length], inner

    def _along(self, tangent: Arrays) -> Arrays:
        changes = [None if part is None else part.along(tangent) for part in self.program.data]
        return [*changes, *[None] * self.program.start_length]

    def _needed(self, wanted: Sequence[bool]) -> list[bool]:
        needed = [part is not None and part.reads(wanted) for part in self.program.data]
        return needed + [False] * self.program.start_length

    def _solved(self, outputs: Arrays) -> Array:
        return np.asarray(self.program.read(outputs[self.differentiable :])[0].status == 0)

    def _value(self, value: Array | None, *products: tuple[Array | None, Array | None]) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):  # only in instances that failed
            offsets = [np.vecdot(a, b, dtype=float) for a, b in products if a is not None and b is not None]
            return np.asarray(self.program.sense * sum(offsets, np.asarray(value)))

    def _fill(self, outputs: Sequence[Array], failed: Array) -> None:
        """A logarithm is filled so that its exponential comes out right."""
        *logarithms, value_is_logarithm = self.program.exponentiated
        logarithms += [False] * len(self.program.duals) + [value_is_logarithm]
        for output, logarithm in zip(outputs, logarithms, strict=False):
            output[failed] = np.nan if self.on_failure == "nan" else -np.inf if logarithm else 0.0

    def _changes(
        self, changes: Arrays, outputs: Arrays, *products: tuple[Array | None, Array | None]
    ) -> Arrays:
        batch = np.asarray(changes[VALUE_PLACE]).shape
        results = [result.fresh(changes, batch) for result in self._results]
        if self.whole:
            results.append(np.where(self._solved(outputs), self._value(changes[VALUE_PLACE], *products), 0.0))
        return results

    def _weights(self, outputs: Arrays, cotangent: Arrays) -> list[Array | None]:
        """The cotangent of the solver's outputs."""
        inner = outputs[self.differentiable :]
        weights: list[Array | None] = [None] * self.solver.differentiable
        for result, weight in zip(self._results, cotangent, strict=False):
            result.pull(weight, inner, weights)
        if self.whole and (weight := cotangent[-1]) is not None:
            weights[VALUE_PLACE] = np.asarray(self.program.sense * weight)
        return weights

    def _gradients(
        self,
        inputs: Arrays,
        outputs: Arrays,
        wanted: Sequence[bool],
        gradients: Arrays,
        weight: Array | None,
        factors: Arrays,
    ) -> Arrays:
        """Those of the sources: from the solver's, and from the value's `weight` on the offset."""
        sources = [source if keep else None for source, keep in zip(inputs, wanted, strict=True)]
        totals: list[Array | None] = [None] * len(inputs)
        for part, gradient in zip(self.program.data, gradients, strict=False):
            if part is not None:
                part.pull(gradient, sources, totals)
        if weight is not None:
            solved = self._solved(outputs)[..., None]
            for part, other in zip(self.program.offset, reversed(factors), strict=True):
                if other is not None:
                    share = np.where(solved, weight[..., None], 0.0) * np.where(solved, other, 0.0)
                    part.pull(share, sources, totals)
        return [
            np.zeros(source.shape) if total is None and source is not None else total
            for source, total in zip(sources, totals, strict=True)
        ]
