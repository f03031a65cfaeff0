"""Learned solvers."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

from karush import _native
from karush._arrays import Array
from karush._family import Data, Family, Inputs
from karush._options import integer, number
from karush._report import Entrant, Report
from karush._solution import Solution
from karush._status import OnFailure


@dataclass(frozen=True)
class Epoch:
    """How the network did on the validation instances after an epoch."""

    method: str
    number: int
    total: int
    objective: float
    violation: float
    """The mean over constraints and instances."""


class Solver:
    """A family, and a network trained to solve it. It comes from `karush.learn` or `karush.load`."""

    def __init__(self, native: _native.Solver) -> None:
        self._native = native

    def __reduce__(self) -> tuple[Any, ...]:
        return Solver, (self._native,)

    @cached_property
    def family(self) -> Family:
        return Family._wrap(self._native.family())

    @property
    def method(self) -> str:
        return self._native.method()

    @property
    def start(self) -> str:
        """What `solve` starts from: the method's prediction, or `"cold"` if the race showed no gain in it."""
        return "cold" if json.loads(self._native.record())["starts_cold"] else self.method

    @property
    def race(self) -> list[Entrant]:
        """How each start did under `method="auto"`, on instances held out. Empty for a named method."""
        return [Entrant(**entrant) for entrant in json.loads(self._native.record())["race"]]

    def __repr__(self) -> str:
        return f"<Solver learned by {self.method} for {self.family}>"

    def predict(self, data: Data) -> Array:
        """The network's own output, unchecked. It is NaN where the data or the functions are not finite."""
        inputs = Inputs(data)
        return self._native.predict(inputs.arrays).astype(inputs.dtype, copy=False)

    def solve(
        self,
        data: Data,
        *,
        tol: float | None = None,
        max_iter: int | None = None,
        on_failure: OnFailure = "raise",
        ray: str | None = None,
    ) -> Solution[Array]:
        """Predicts, then finishes with the exact solver. The result is certified as `Family.solve`'s is.

        `ray` is the address of a Ray cluster to share the instances among, or `"local"` to start one.
        """
        max_iter = None if max_iter is None else integer("max_iter", max_iter, most=2**63 - 1)
        if ray is not None:
            from karush import _ray

            return _ray.solve(ray, self._native, data, tol, max_iter, on_failure)
        inputs = Inputs(data)
        return self.family._solution(inputs, self._native.solve(inputs.arrays, tol, max_iter, on_failure))

    def evaluate(self, data: Data) -> Report:
        """Compares `predict` and `solve` with what the exact solver finds from the family's start."""
        figures = json.loads(self._native.evaluate(Inputs(data).arrays))
        names = {"break_even": figures.pop("break_even"), "family": self.family.name, "method": self.method}
        numbers = {name: _with_nan(figure) for name, figure in figures.items()}
        return Report(start=self.start, race=self.race, **names, **numbers)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a safetensors file with the family inside. It appears whole or not at all."""
        self._native.save(path)


def _with_nan(figure: Any) -> Any:
    """JSON has null for a number that is not finite."""
    if isinstance(figure, list):
        return list(map(_with_nan, figure))
    return math.nan if figure is None else figure


class Interrupted(KeyboardInterrupt):
    """Ctrl-C ended `karush.learn` after its first epoch. `solver` is the best that it had found."""

    def __init__(self, solver: Solver) -> None:
        super().__init__(solver)
        self.solver = solver

    def __str__(self) -> str:
        return "training was interrupted; this exception's `solver` is the best one so far"


def learn(
    family: Family,
    data: Data,
    method: str = "auto",
    seed: int = 0,
    *,
    time_limit: float | None = None,
    checkpoint: str | PathLike[str] | None = None,
    ray: str | None = None,
    epochs: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    progress: Callable[[Epoch], object] | None = None,
    **settings: float | None,
) -> Solver:
    """Learns a solver for `family` from the instances in `data`.

    Some instances are held out, and the weights that did best on them are kept.

    Args:
        method: "warm_start", "primal_dual", "switch", "twin" or "dc3". "auto" races the promising ones
            against a cold start, and keeps the fastest whose certified answers are no worse.
        seed: The same seed gives the same network on any number of threads, unless time runs out.
        time_limit: In seconds. By default 60 for "auto", and none for a named method.
        checkpoint: A model file that also keeps the state of training. If it exists, training resumes.
        ray: The address of a Ray cluster that finds the labels and the gradients, or "local" to start one.
        epochs: Like `batch` and `learning_rate`, it has a default for each method.
        batch: The instances behind one update.
        learning_rate: Adam's first rate, which falls to zero.
        progress: Called after each epoch. An exception from it ends the training.
        settings: The method's own, such as `slack` for "switch" or `penalty` for "dc3". With "auto", they
            pick the method that has them.

    Raises:
        Interrupted: On Ctrl-C. It holds the best solver so far.
    """
    if not isinstance(family, Family):
        raise TypeError(f"family must be a karush.Family, not {type(family).__name__}")
    if not (progress is None or callable(progress)):
        raise TypeError(f"progress must be a function, not {type(progress).__name__}")

    def watch(method: str, done: int, total: int, objective: float, violation: float) -> None:
        if progress is not None:
            progress(Epoch(method, done, total, objective, violation))

    own = [(name, number(name, value)) for name, value in settings.items() if value is not None]
    epochs = None if epochs is None else integer("epochs", epochs, 1, 2**62)
    batch = None if batch is None else integer("batch", batch, 1, 2**62)
    learning_rate = None if learning_rate is None else number("learning_rate", learning_rate)
    if not (time_limit is None or (isinstance(time_limit, float) and time_limit == math.inf)):
        time_limit = number("time_limit", time_limit)
    training = integer("seed", seed), epochs, batch, learning_rate, time_limit, checkpoint
    arrays = Inputs(data).arrays
    with _crew(ray) as crew:
        return _learned(*_native.Solver.learn(family._native, arrays, watch, method, own, *training, crew))


def _crew(address: str | None) -> AbstractContextManager[object]:
    if address is None:
        return nullcontext()
    from karush import _ray

    return _ray.hired(address)


def _learned(native: _native.Solver | None, error: BaseException | None) -> Solver:
    if native is not None and isinstance(error, KeyboardInterrupt):
        raise Interrupted(Solver(native)) from None
    if error is not None:
        raise error
    assert native is not None
    return Solver(native)


def load(path: str | PathLike[str]) -> Solver:
    """Reads a solver that `Solver.save` wrote, in this release or an earlier one. It runs no code from it."""
    return Solver(_native.Solver.load(path))
