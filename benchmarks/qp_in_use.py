"""The QP layer in control loops, large batches and long trainings, with its targets.

    python benchmarks/qp_in_use.py [latency | warm | scaling | network | interrupt | memory ...]

The exit status is 1 if a target is missed.
"""

import argparse
import dataclasses
import itertools
import resource
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import daqp
import numpy as np
import torch

import karush
import karush.torch
from contenders import constants, karush_numpy, moreau_layer, tensors, torch_layer
from timing import median_seconds
from workloads import WORKLOADS, Array, dense, mpc, polytope, safety_filter

Figures = Iterator[tuple[str, bool]]
"""Lines to print, and whether each meets its target."""


def each_seconds(call: Callable[[], object], repeats: int = 200) -> float:
    """For calls so short that reading the clock would count."""

    def many() -> None:
        for _ in range(repeats):
            call()

    return median_seconds(many) / repeats


def latency() -> Figures:
    """One safety-filter QP. Its cost matrix is prepared, and the rest changes with the state."""
    w = safety_filter(batch=1)
    Q, q, _, _, G, h = w.instance(0)
    qp, lower, sense = karush.QP(Q=Q), np.full(len(h), -1e30), np.zeros(len(h), np.intc)
    peer = each_seconds(lambda: daqp.solve(Q, q, G, h, lower, sense))
    ours = each_seconds(lambda: qp.solve(q=q, G=G, h=h))
    yield f"NumPy {ours * 1e6:.1f} us, {ours / peer:.1f} times daqp.solve (at most 5)", ours <= 5 * peer
    w = dataclasses.replace(w, Q=Q, grads="qGh")
    data, layer = tensors(w), karush.torch.QPLayer(Q=Q)
    prepared = torch_layer(w, data, [data[k] for k in "qGh"], lambda q, G, h: layer(q=q, G=G, h=h).x)
    layers = prepared, moreau_layer(w, "active_set"), moreau_layer(w, "auto")
    ours, *peers = (each_seconds(layer.forward, 20) for layer in layers)
    yield f"PyTorch {ours * 1e6:.0f} us, {min(peers) / ours:.1f}x moreau (target 3x)", min(peers) >= 3 * ours
    ours, *peers = (each_seconds(layer.backward or layer.forward, 20) for layer in layers)
    yield f"PyTorch with backward {ours * 1e6:.0f} us, {min(peers) / ours:.1f}x moreau", min(peers) >= ours


def warm() -> Figures:
    """Closed-loop MPC under a disturbance, each step started from the one before."""
    for states, inputs, horizon, batch in ((12, 4, 30, 1), (12, 4, 30, 64), (20, 8, 60, 1)):
        w, rng = mpc(nx=states, nu=inputs, horizon=horizon, batch=batch), np.random.default_rng(0)
        qp, dynamics = karush.QP(**constants(w)), -w.A[states : 2 * states, inputs : inputs + states]
        targets = [w.b]
        for _ in range(20):
            solution = qp.solve(b=targets[-1])
            state = solution.x[:, inputs : inputs + states] + 0.02 * rng.normal(size=(batch, states))
            targets.append(np.pad(state @ dynamics.T, ((0, 0), (0, w.b.shape[1] - states))))
        cold, hot = (median_seconds(partial(follow, qp, targets, start)) for start in (False, True))
        problem = f"{w.dims[0]} variables, batch {batch}, {solution.method}"
        times = f"cold {cold / len(targets) * 1e3:.3f} ms, warm {cold / hot:.1f}x faster (target 3x)"
        yield f"{problem}: {times}", cold >= 3 * hot


def follow(qp: karush.QP, targets: list[Array], warm: bool) -> None:
    solution = None
    for b in targets:
        solution = qp.solve(b=b, warm=solution if warm else None)


def scaling() -> Figures:
    """Time per instance, forward and backward, at ten times the batch. A tenth is allowed for noise."""
    for name, workload in WORKLOADS.items():
        batch = workload().batch
        layers = [karush_numpy(workload(batch=size)) for size in (batch, 10 * batch)]
        small, large = (median_seconds(layer.backward or layer.forward) for layer in layers)
        yield f"{name}: {large / small / 10:.2f} of the time per instance", large <= 11 * small


def network() -> Figures:
    """A training step in which PyTorch's threads and Karush's take turns, beside its parts. No target."""
    w = polytope()
    model = torch.nn.Sequential(torch.nn.Linear(20, 256), torch.nn.ReLU(), torch.nn.Linear(256, 20)).double()
    layer, points = karush.torch.QPLayer(Q=w.Q, G=w.G, h=w.h), torch.tensor(w.q)
    costs = (5 * model(points)).detach().requires_grad_()
    parts = median_seconds(lambda: (5 * model(points)).sum().backward())
    parts += median_seconds(lambda: layer(q=costs).x.sum().backward())
    whole = median_seconds(lambda: layer(q=5 * model(points)).x.sum().backward())
    yield f"{whole * 1e3:.2f} ms, {whole / parts:.2f} times its parts", True


def interrupt() -> Figures:
    """From Ctrl-C to the exception, on batches that would take minutes."""
    for n, smooth in itertools.product((100, 2000), (0.0, 0.1)):
        Q, q, A, b, G, h = dense(n=n, batch=1).instance(0)
        costs = np.broadcast_to(q, (10**7 // n, n))
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        start = time.perf_counter()
        try:
            while True:
                karush.solve_qp(Q, costs, G, h, A, b, smooth=smooth)
        except KeyboardInterrupt:
            delay = time.perf_counter() - start - 0.3
        yield f"{n} variables, smooth={smooth}: {delay * 1e3:.0f} ms (at most 1000)", delay <= 1


def memory() -> Figures:
    """Growth of the peak from training step 10,000 to step 100,000."""
    w = polytope(batch=4)
    layer = karush.torch.QPLayer(Q=w.Q, G=torch.nn.Parameter(torch.tensor(w.G)), h=w.h)
    optimizer, q, peaks = torch.optim.SGD(layer.parameters(), 1e-6), torch.tensor(w.q), []
    for steps in (10_000, 90_000):
        for _ in range(steps):
            optimizer.zero_grad()
            layer(q=q).x.square().sum().backward()
            optimizer.step()
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    yield f"{peaks[1] - peaks[0]:.1f} MB (at most 2)", peaks[1] - peaks[0] <= 2


def main() -> None:
    checks: dict[str, Any] = {f.__name__: f for f in (memory, latency, warm, network, scaling, interrupt)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checks", nargs="*", default=list(checks), help=" ".join(checks))
    names, met = parser.parse_args().checks, True
    if unknown := set(names) - set(checks):
        parser.error(f"unknown check: {', '.join(unknown)}")
    for name in names:
        print(f"\n{name}: {checks[name].__doc__}")
        for line, reached in checks[name]():
            print(f"  {line}{'' if reached else '  MISSED'}", flush=True)
            met &= reached
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
