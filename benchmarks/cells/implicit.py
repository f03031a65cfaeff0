"""`root` and `fixed_point` beside the three solvers of TorchDEQ, forward and backward.

The function is `tanh(z W + x)`, whose answers come from iterating it in NumPy. A root is that of `z` less it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from cells import Cell, Trial
from nonlinear_workloads import Array

CHECKED = 4
TOLS = {"float32": 1e-5, "float64": 1e-10}
"""Karush's defaults, which the peers are given too."""


@dataclass(frozen=True)
class Case:
    rate: float
    """The norm of `W`."""
    W: Array
    x: Array
    z: Array
    gradient: Array
    """Of `sum(sin(z))` in `x`."""


@cache
def make_case(count: int, width: int, rate: float, dtype: str, spread: float = 1.0) -> Case:
    rng = np.random.default_rng(0)
    W = (rate * np.linalg.qr(rng.normal(size=(width, width))).Q).astype(dtype)
    x = (spread * rng.normal(size=(count, width))).astype(dtype)
    z = u = np.zeros(x[:CHECKED].shape)
    wide = W.astype(float)
    for _ in range(int(np.log(1e-16) / np.log(rate))):
        z = np.tanh(z @ wide + x[:CHECKED])
        u = (1 - z**2) * (np.cos(z) + u @ wide.T)
    return Case(rate, W, x, z, u)


def trial(solve: Callable[..., Any], case: Case) -> Trial:
    import torch

    W, x = (torch.from_numpy(array).requires_grad_() for array in (case.W, case.x))

    def run() -> Any:
        z = solve(lambda z: torch.tanh(z @ W + x), torch.zeros_like(x))
        return z.detach(), torch.autograd.grad(z.sin().sum(), (x, W))[0]

    def error(found: Any) -> float:
        pairs = zip(found, (case.z, case.gradient), strict=True)
        return max(float(abs(a.numpy()[:CHECKED] - exact).max() / abs(exact).max()) for a, exact in pairs)

    return Trial(run, error)


def fixed_point(case: Case) -> Trial:
    import karush.torch

    return trial(karush.torch.fixed_point, case)


def root(case: Case) -> Trial:
    import karush.torch

    return trial(lambda step, start: karush.torch.root(lambda z: z - step(z), start), case)


def torchdeq(method: str, case: Case) -> Trial:
    from torchdeq import get_deq

    tol = TOLS[case.x.dtype.name]
    # A row that rounding keeps above the tolerance would run to any limit, so this is one that just suffices.
    one_way = {
        "solver": method,
        "max_iter": int(np.log(tol) / np.log(case.rate)) + 2,
        "tol": tol,
        "stop_mode": "rel",
    }
    deq = get_deq(ift=True, **{f"{way}_{key}": value for way in "fb" for key, value in one_way.items()})
    return trial(lambda step, start: deq(step, start)[0][-1], case)


PEERS = {f"TorchDEQ {name}": partial(torchdeq, name) for name in ("fixed_point_iter", "anderson", "broyden")}
CASES: dict[str, tuple[Any, ...]] = {
    "batch_1": (1, 33, 0.9, "float64"),
    "batch_7": (7, 257, 0.9, "float32"),
    "batch_100000": (100_000, 2, 0.5, "float32"),
    "width_1999": (7, 1999, 0.9, "float32"),
    "batch_257": (257, 129, 0.9, "float64"),
    "slow_contraction": (33, 17, 0.99, "float64", 0.03),
}
CELLS = [
    Cell(
        f"{ours.__name__}_{name}",
        "layer",
        partial(make_case, *sizes),
        {"torch": ours},
        PEERS,
        accuracy=100 * TOLS[sizes[3]],
    )
    for name, sizes in CASES.items()
    for ours in (fixed_point, root)
]
