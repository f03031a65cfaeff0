"""Plain iteration, which is the cheapest method for as long as it contracts well."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor

from karush.torch._implicit.rows import Map

Measure: TypeAlias = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""Takes points and their residuals to the error of each row, and its goal."""

SLOWEST = 0.8
"""The share of its error that a step may leave."""
LONGEST = 16
"""The most steps between two looks at the error. The first few come sooner."""


class Contraction(NamedTuple):
    z: Tensor
    r: Tensor
    steps: int
    is_done: bool
    """Whether these steps alone met every goal."""


def contract(
    residual: Map, z: Tensor, r: Tensor, scale: Tensor | None, measure: Measure, most: int
) -> Contraction:
    """Steps to `z - r / scale` until the error of every row meets its goal, or some row is slow.

    Measuring costs more than a small function, so it waits for as many steps as the rate so far calls for.
    """
    error, goal = measure(z, r)
    steps, burst = 0, 1
    while (open_ := error > goal).any():
        if steps + burst > most:
            return Contraction(z, r, steps, False)
        trial, miss = z, r
        for _ in range(burst):
            trial = trial - miss if scale is None else torch.addcdiv(trial, miss, scale, value=-1)
            miss = residual(trial)
        steps += burst
        left, aim = measure(trial, miss)
        open_ = open_ & ~(left <= aim)
        rate = float(torch.where(open_, left / error, 0).nan_to_num(math.inf).max()) ** (1 / burst)
        if (better := left < error.maximum(aim)).all():
            z, r, error, goal = trial, miss, left, aim
        else:
            z = torch.where(better, trial, z)
            error, goal = measure(z, r := residual(z))  # the rows may be coupled
        if rate > (SLOWEST if steps > 1 else 0.99):
            return Contraction(z, r, steps, False)
        if rate > 0:
            excess = float(torch.where(open_, error / goal, 1).max())
            burst = math.ceil(min(LONGEST, 2 * steps, max(1, math.log(excess) / -math.log(rate))))
    return Contraction(z, r, steps, steps > 0)
