"""The SATNet layer on plain arrays. Rust takes one `S` and one batch axis; this broadcasts to those."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from karush import _native
from karush._arrays import Array
from karush._operation import Arrays, Operation
from karush._steps import broadcast_batches


class Convergence(NamedTuple):
    """How a pass ended, for each instance of its batch."""

    iterations: Array
    """The sweeps behind the result."""
    residual: Array
    """What the last sweep gained, as a fraction of what the first one did."""
    converged: Array
    """Whether that is at most `eps`. If not, the pass reached `max_iter`, or began to diverge."""


class Monitor:
    """The convergence of a layer's latest passes. Each is `None` until it has run."""

    forward: Convergence | None = None
    """Of the latest solve."""
    backward: Convergence | None = None
    """Of the linear system behind the latest derivative."""

    def __repr__(self) -> str:
        return f"Monitor(forward={self.forward}, backward={self.backward})"


@dataclass(frozen=True)
class SATNetOperation(Operation):
    """From `(z, is_input, evidence, S)` to `(z, vectors, multipliers)`."""

    rank: int
    max_iter: int
    eps: float
    prox_lam: float
    seed: int
    precision: str
    monitor: Monitor

    differentiable = 1

    @property
    def input_ranks(self) -> Mapping[str, int]:
        return {"z": 1, "is_input": 1, "evidence": 1, "S": 2}

    @property
    def output_ranks(self) -> Sequence[int]:
        return (1, 2, 1)

    def solve(self, inputs: Arrays) -> Sequence[Array]:
        batch = _Batch(self, inputs)
        *outputs, iterations, residual = batch.join([_native.satnet("solve", (p,)) for _, p in batch.parts()])
        if iterations.size:
            self.monitor.forward = Convergence(iterations, residual, residual <= self.eps)
        return outputs

    def jvp(self, inputs: Arrays, outputs: Arrays, tangent: Arrays) -> Arrays:
        (z, _, evidence, clauses), batch, results = tangent, _Batch(self, inputs, outputs[0], tangent[3]), []
        for at, part in batch.parts():
            tangents = [batch.matrix(clauses, at), batch.rows(z, at), batch.rows(evidence, at)]
            results.append(_native.satnet("jvp", (part, batch.point(outputs, at), tangents)))
        return self._derived(batch, results)

    def vjp(self, inputs: Arrays, outputs: Arrays, cotangent: Arrays, wanted: Sequence[bool]) -> Arrays:
        batch, native_order = _Batch(self, inputs, outputs[0]), [wanted[3], wanted[0], wanted[2]]
        results = [
            _native.satnet(
                "vjp", (part, batch.point(outputs, at), batch.rows(cotangent[0], at), native_order)
            )
            for at, part in batch.parts()
        ]
        z, evidence = self._derived(batch, [result[1:] for result in results])
        clauses = batch.join_matrices([result[0] for result in results]) if wanted[3] else None
        return z, np.zeros_like(inputs[1]) if wanted[1] else None, evidence, clauses

    def _derived(self, batch: "_Batch", results: Sequence[Sequence[Any]]) -> Arrays:
        *derivatives, iterations, residual = batch.join(results)
        self.monitor.backward = Convergence(iterations, residual, residual <= self.eps)
        return derivatives


@dataclass(frozen=True)
class Decoding(SATNetOperation):
    """From the same inputs to `(z,)`, without a derivative."""

    rounds: int

    differentiable = 0

    @property
    def output_ranks(self) -> Sequence[int]:
        return (1,)

    def solve(self, inputs: Arrays) -> Sequence[Array]:
        batch = _Batch(self, inputs)
        return batch.join([_native.satnet("decode", (part, self.rounds)) for _, part in batch.parts()])


class _Batch:
    """A batch in *parts*, the instances of each sharing one `S` and one tangent of it."""

    def __init__(
        self,
        operation: SATNetOperation,
        inputs: Any,
        output: Array | None = None,
        tangent: Array | None = None,
    ) -> None:
        self.operation, self.inputs, self.dtype = operation, inputs, np.dtype(operation.precision)
        self.shape = _batch_shape(operation, inputs) if output is None else output.shape[:-1]
        self.varied: tuple[int, ...] = ()
        self.places: list[tuple[slice, ...]] = [()]
        if inputs[3].ndim > 2 or (tangent is not None and tangent.ndim > 2):
            others = () if tangent is None else tangent.shape[:-2]
            self.varied = np.broadcast_shapes((1,) * len(self.shape), inputs[3].shape[:-2], others)
            cuts = ([slice(i, i + 1) for i in range(n)] if n > 1 else [slice(None)] for n in self.varied)
            self.places = list(itertools.product(*cuts))

    def parts(self) -> Iterator[tuple[tuple[slice, ...], tuple[Any, ...]]]:
        """Where each part lies in the batch, and the part as Rust reads it."""
        (z, is_input, evidence, clauses), layer = self.inputs, self.operation
        options, mask = (layer.rank, layer.max_iter, layer.eps, layer.prox_lam, layer.seed), _mask(is_input)
        for at in self.places:
            rows = self.rows(z, at), self.rows(mask, at, dtype=bool), self.rows(evidence, at)
            yield at, (self.matrix(clauses, at), *rows, options)

    def rows(self, array: Any, at: tuple[slice, ...], rank: int = 1, dtype: Any = None) -> Array | None:
        """The items that a part reads, along one axis."""
        if array is None:
            return None
        if at or len(self.shape) != 1 or array.shape[:-rank] != self.shape:
            item = array.shape[array.ndim - rank :]
            part = np.broadcast_to(array, self.shape + item)[at]
            array = part.reshape(math.prod(part.shape[:-rank]), *item)
        return _aligned(array, dtype or self.dtype)

    def matrix(self, array: Array | None, at: tuple[slice, ...]) -> Array | None:
        """The one item of `S`, or of its tangent, that a part reads."""
        if array is None:
            return None
        if not math.prod(self.varied):
            return np.zeros(array.shape[-2:], self.dtype)
        if self.varied:
            array = np.broadcast_to(array, self.varied + array.shape[-2:])[at].reshape(array.shape[-2:])
        return _aligned(array, self.dtype)

    def point(self, outputs: Arrays, at: tuple[slice, ...]) -> tuple[Array | None, Array | None]:
        return self.rows(outputs[1], at, rank=2), self.rows(outputs[2], at)

    def join(self, results: Sequence[Sequence[Any]]) -> list[Any]:
        """Each result of the parts as one array with the batch's axes."""
        if len(self.shape) == len(results) == 1:
            return list(results[0])
        return [None if parts[0] is None else self._join(parts) for parts in zip(*results, strict=True)]

    def _join(self, parts: Sequence[Array]) -> Array:
        shape = self.shape + parts[0].shape[1:]
        if len(parts) == 1:
            return parts[0].reshape(shape)
        whole = np.empty(shape, parts[0].dtype)
        for at, part in zip(self.places, parts, strict=True):
            whole[at] = part.reshape(whole[at].shape)
        return whole

    def join_matrices(self, gradients: Sequence[Array]) -> Array:
        """The gradients of the parts in the shape of `S`."""
        shape = self.inputs[3].shape
        stacked = gradients[0] if len(gradients) == 1 else np.stack(gradients)
        return stacked.reshape(shape) if math.prod(shape) else np.zeros(shape)


def _batch_shape(operation: SATNetOperation, inputs: Any) -> tuple[int, ...]:
    ranks = zip(operation.input_ranks.items(), inputs, strict=True)
    own = {name: array.shape[:-rank] for (name, rank), array in ranks if array is not None}
    distinct = set(own.values()) - {()}
    return distinct.pop() if len(distinct) == 1 else broadcast_batches(own)


def _aligned(array: Array, dtype: Any) -> Array:
    if array.dtype == dtype and array.flags.aligned:
        return array
    with np.errstate(over="ignore"):  # Rust names an entry that is not finite
        return array.astype(dtype)


def _mask(is_input: Array) -> Array:
    mask = is_input.astype(bool, copy=False)
    if mask is not is_input and np.count_nonzero(wrong := is_input != mask):
        raise ValueError(f"is_input must hold only 0 and 1, not {is_input[wrong][0]}")
    return mask
