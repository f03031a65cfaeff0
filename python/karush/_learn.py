"""Learned solvers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike

import numpy as np

from karush import _native
from karush._arrays import Array
from karush._family import Data, Family, Inputs
from karush._report import Report
from karush._solution import Solution, solution_from_native
from karush._status import OnFailure


@dataclass(frozen=True)
class Epoch:
    """How the network did on the validation instances after an epoch."""

    number: int
    total: int
    objective: float
    violation: float
    """The mean over constraints and instances."""


class Solver:
    """A family, and a network trained to solve it. It comes from `karush.learn` or `karush.load`."""

    def __init__(self, native: _native.Solver) -> None:
        self._native = native

    @property
    def family(self) -> Family:
        return Family._wrap(self._native.family())

    @property
    def method(self) -> str:
        return self._native.method()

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
    ) -> Solution[Array]:
        """Predicts, then finishes with the exact solver. The result is certified as `Family.solve`'s is."""
        inputs = Inputs(data)
        return solution_from_native(
            self._native.solve(inputs.arrays, tol, max_iter, on_failure), inputs.dtype
        )

    def evaluate(self, data: Data) -> Report:
        """Compares `predict` with the optima that the exact solver finds from the family's start."""
        figures = self._native.evaluate(Inputs(data).arrays)
        return Report(family=self.family.name, method=self.method, **figures)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a safetensors file with the family inside. It appears whole or not at all."""
        self._native.save(path)


def learn(
    family: Family,
    data: Data,
    method: str = "auto",
    seed: int = 0,
    *,
    slack: float | None = None,
    steps: int | None = None,
    unroll: int | None = None,
    epochs: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    progress: Callable[[Epoch], object] | None = None,
) -> Solver:
    """Learns a solver for `family` from the instances in `data`.

    A third of the instances, at most 100, are held out, and the weights that did best on them are kept.

    Args:
        method: "switch" is Switch-L2O, which "auto" also picks.
        seed: The same seed gives the same solver, on any number of threads.
        slack: How far a constraint may be violated before the network turns to it. By default 0.1.
        steps: The steps from the start to the prediction. By default 100.
        unroll: The steps between two updates of the weights. By default 20.
        epochs: Each trains on 200 instances, or as many as there are. By default 200.
        batch: The instances behind one update. By default 10.
        learning_rate: Adam's first rate, which falls to zero. By default 0.01.
        progress: Called after each epoch. An exception from it ends the training.
    """
    if not isinstance(family, Family):
        raise TypeError(f"family must be a karush.Family, not {type(family).__name__}")
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**64:
        raise ValueError(f"seed must be a whole number from 0 to 2**64 - 1, not {seed!r}")

    def watch(number: int, total: int, objective: float, violation: float) -> None:
        if progress is not None:
            progress(Epoch(number, total, objective, violation))

    arrays = Inputs(data).arrays
    settings = slack, steps, unroll, epochs, batch, learning_rate
    return Solver(_native.Solver.learn(family._native, arrays, watch, method, seed, *settings))


def load(path: str | PathLike[str]) -> Solver:
    """Reads a solver that `Solver.save` wrote, in this release or an earlier one. It runs no code from it."""
    return Solver(_native.Solver.load(path))
