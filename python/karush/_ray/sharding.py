"""A batch solved shard by shard. Only a few shards are in memory at a time."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import ray

from karush import _native, _spool
from karush._arrays import Array, as_array, result_dtype
from karush._family import Data, Family, Inputs
from karush._family.batches import separate, take
from karush._ray.cluster import RETRIES, connected
from karush._solution import Solution, solution_of
from karush._status import OnFailure

SHARD_ENTRIES = 1 << 21
"""The most entries in a shard's parameters and answers."""
SHARDS_PER_CPU = 8
"""Instances differ in cost, so each CPU gets several shards."""

_solvers: dict[Any, _native.Solver] = {}
"""In a worker: the solver of its last shard, whose symbolic work is done."""


def solve(
    address: str,
    solver: _native.Solver,
    data: Data,
    tol: float | None,
    max_iter: int | None,
    on_failure: OnFailure,
) -> Solution[Array]:
    family = Family._wrap(solver.family())
    batch, dtype = family.batch_shape(data), result_dtype(data.values())
    shared, varying = separate(family, {name: as_array(name, array) for name, array in data.items()})
    options = tol, max_iter, "nan" if on_failure == "raise" else on_failure
    # With no instances, this checks the options and gives the shapes and types of the results.
    nothing = {name: np.empty((0, *shape)) for name, shape in family.parameters.items()}
    blanks = [a.astype(dtype) if a.dtype.kind == "f" else a for a in solver.solve(nothing, *options)]
    count, rank = math.prod(batch), int(bool(nothing))
    outputs = [_spool.empty((count, *blank.shape[rank:]), blank.dtype) for blank in blanks]
    entries = sum(math.prod(family.parameters[name]) for name in varying) + sum(
        o.size for o in outputs
    ) // max(count, 1)
    with connected(address) as cpus:
        length = max(1, min(SHARD_ENTRIES // max(entries, 1), math.ceil(count / (SHARDS_PER_CPU * cpus))))
        shards = [range(first, min(first + length, count)) for first in range(0, count, length)]
        task: Any = ray.remote(num_cpus=1, max_retries=RETRIES)(_solve_shard)
        constant = [ray.put(solver)], ray.put(shared), options
        begun = (task.remote(*constant, take(family, varying, batch, np.array(shard))) for shard in shards)
        for shard, parts in zip(shards, _in_order(begun, 3 * cpus), strict=True):
            for output, part in zip(outputs, parts, strict=True):
                output[shard.start : shard.stop] = part
    solution = solution_of([output.reshape((*batch, *output.shape[1:])) for output in outputs])
    if on_failure == "raise" and solution.status.any():
        _native.raise_unsolved(solution.status)
    return solution


def _in_order(begun: Iterable[Any], ahead: int) -> Iterator[list[Array]]:
    """The results of the tasks, of which at most `ahead` are begun and not yet read."""
    waiting: deque[Any] = deque()
    for task in begun:
        waiting.append(task)
        if len(waiting) >= ahead:
            yield ray.get(waiting.popleft())
    while waiting:
        yield ray.get(waiting.popleft())


def _solve_shard(
    solvers: list[Any], shared: Mapping[str, Array], options: tuple[Any, ...], own: Mapping[str, Array]
) -> list[Array]:
    if solvers[0].hex() not in _solvers:
        _solvers.clear()
        _solvers[solvers[0].hex()] = ray.get(solvers[0])
    threads = _native.get_num_threads()
    _native.set_num_threads(1)
    try:
        return list(_solvers[solvers[0].hex()].solve(Inputs({**shared, **own}).arrays, *options))
    finally:
        _native.set_num_threads(threads)
