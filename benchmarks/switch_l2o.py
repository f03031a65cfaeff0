"""Switch-L2O in Karush beside the same training in PyTorch, and the quality of what it learns.

    python benchmarks/switch_l2o.py speed
    python benchmarks/switch_l2o.py quality [family ...] [--seeds 0 1 2] [--family-seed 0]

`speed` times whole epochs on problem (8): 200 instances, 100 steps, unrolled by 20. Karush's time includes
validating after each epoch; PyTorch's does not. Both run the network in float32 on the same threads.
`quality` trains with default settings on 200 instances, validates on 100, and reports on 500 unseen ones.
"""

import argparse
import itertools
import statistics
import time
from typing import Any

import numpy as np

import karush
from karush import families

INSTANCES, VALIDATION, UNSEEN = 200, 100, 500
STEPS, UNROLL, HIDDEN, SLACK = 100, 20, 20, 0.1


def karush_epochs(epochs: int, batch: int) -> list[float]:
    family, ends = families.builtin("switch-qp"), [time.perf_counter()]
    data = families.sample(family, INSTANCES + VALIDATION)
    karush.learn(
        family, data, epochs=epochs, batch=batch, progress=lambda _: ends.append(time.perf_counter())
    )
    return [end - start for start, end in itertools.pairwise(ends)]


def torch_epochs(epochs: int, batch: int) -> list[float]:
    """The loss's gradient is written by hand, so autograd sees only the network."""
    import torch

    torch.set_num_threads(karush.get_num_threads())
    rng = np.random.default_rng(0)
    drawn = rng.uniform(size=100), rng.uniform(size=100), rng.normal(size=(50, 100))
    Q, p, A, X = (torch.tensor(a, dtype=torch.float32) for a in (*drawn, rng.uniform(-1, 1, (INSTANCES, 50))))
    lstm, readout = torch.nn.LSTM(1, HIDDEN, num_layers=2), torch.nn.Linear(HIDDEN, 1)
    adam = torch.optim.Adam([*lstm.parameters(), *readout.parameters()], lr=3e-3, fused=True)

    def gradient(y: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        excess = (y @ A.T - x).clamp_min(0)
        return torch.where(excess.amax(1, keepdim=True) <= SLACK, Q * y + p, 2 * excess @ A)

    def train(x: torch.Tensor) -> None:
        y, state = torch.zeros(len(x), 100), None
        slope = gradient(y, x)
        for _ in range(STEPS // UNROLL):
            loss: Any = 0
            for _ in range(UNROLL):
                hidden, state = lstm(slope.view(1, -1, 1), state)
                y = y + 0.1 * readout(hidden).view_as(y)
                slope = gradient(y.detach(), x)
                loss = loss + (slope * y).sum()
            adam.zero_grad()
            (loss / len(x)).backward()
            adam.step()
            y, state = y.detach(), tuple(part.detach() for part in state or ())

    seconds = []
    for _ in range(epochs):
        began = time.perf_counter()
        for x in torch.split(X, batch):
            train(x)
        seconds.append(time.perf_counter() - began)
    return seconds


def speed(epochs: int) -> None:
    print(f"Median seconds per epoch, {karush.get_num_threads()} threads")
    print(f"{'batch':>6}{'Karush':>9}{'PyTorch':>9}{'ratio':>7}")
    for batch in (10, 50, INSTANCES):
        ours, theirs = (
            statistics.median(run(epochs + 1, batch)[1:]) for run in (karush_epochs, torch_epochs)
        )
        print(f"{batch:>6}{ours:>9.3f}{theirs:>9.3f}{theirs / ours:>7.1f}", flush=True)


def quality(names: list[str], seeds: list[int], family_seed: int) -> None:
    print(f"{'family':<24}{'seed':>5}{'seconds':>9}{'gap':>8}{'violation':>11}{'worst':>8}{'distance':>10}")
    for name, seed in itertools.product(names, seeds):
        family, rng = families.builtin(name, family_seed), np.random.default_rng([seed, 1])
        began = time.perf_counter()
        solver = karush.learn(family, families.sample(family, INSTANCES + VALIDATION, rng), seed=seed)
        seconds, report = time.perf_counter() - began, solver.evaluate(families.sample(family, UNSEEN, rng))
        print(
            f"{name:<24}{seed:>5}{seconds:>9.1f}{report.gap:>8.3f}{report.mean_violation:>11.4f}"
            f"{report.worst_violation:>8.3f}{report.distance:>10.3f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["speed", "quality"])
    parser.add_argument("families", nargs="*", default=list(families.NAMES), help=" ".join(families.NAMES))
    parser.add_argument("--epochs", type=int, default=3, help="timed epochs, after one to warm up")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--family-seed", type=int, default=0)
    args = parser.parse_args()
    if args.measure == "speed":
        speed(args.epochs)
    else:
        quality(args.families, args.seeds, args.family_seed)


if __name__ == "__main__":
    main()
