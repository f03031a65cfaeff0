"""The cells of `sweep.py`. Each module here has a list `CELLS`, which must be quick to build."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal


class NotApplicable(Exception):
    """This contender does not apply to the case."""


@dataclass(frozen=True)
class Trial:
    """A contender that is ready to be timed."""

    run: Callable[[], Any]
    error: Callable[[Any], float]
    """How far the result of `run` is from an independent answer."""
    share: float = 1.0
    """The part of the batch that `run` does, where the whole would take a peer too long."""
    own_seconds: Callable[[Any], float] | None = None
    """Reads the time from the result, for a program that times itself."""


Setup = Callable[[Any], Trial]
"""Readies a contender for a case. This is not timed, and runs in a process of its own."""


@dataclass(frozen=True)
class Cell:
    """One job on one input, done through Karush's interfaces and by its peers."""

    name: str
    kind: Literal["layer", "solve"]
    """A layer runs forward and backward beside other layers. Any other job is a solve."""
    case: Callable[[], Any]
    """Makes the input and its independent answer. It runs before a fork, so not on PyTorch or JAX."""
    ours: Mapping[str, Setup]
    """By interface: `numpy`, `torch`, `jax`, `cvxpy`, `cli` or `rust`."""
    peers: Mapping[str, Setup]
    accuracy: float = 1e-6
    """The largest error that counts as right."""
    limit: float = 30.0
    """The seconds that a contender gets, with its setup."""
