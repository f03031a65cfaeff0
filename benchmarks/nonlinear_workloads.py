"""Seeded nonlinear families in plain NumPy, which both Karush and CasADi can trace.

Their functions take one instance: `y`, then each parameter by name.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import karush

Array = NDArray[np.float64]
Batch = dict[str, Array]
CASES = Path(os.environ.get("KARUSH_DATA", "KARUSH_DATA")) / "pglib_opf"


@dataclass(frozen=True)
class Workload:
    variables: int
    parameters: dict[str, tuple[int, ...]]
    sample: Callable[[np.random.Generator, int], Batch]
    objective: Callable[..., Any]
    inequalities: Callable[..., Any] | None = None
    equalities: Callable[..., Any] | None = None
    lb: Array | None = None
    ub: Array | None = None
    start: Callable[..., Any] | None = None  # of the parameters; zero if absent

    def traced(self) -> karush.Family:
        return karush.Family(**{name: value for name, value in vars(self).items() if name != "sample"})


def _identity(y: Any) -> Any:
    return y


def switch(equation: int, seed: int = 0, n: int = 100, m: int = 50) -> Workload:
    """Problems (8), (9) and (10) of the Switch-L2O paper: only the right-hand side varies."""
    rng = np.random.default_rng(seed)
    Q, p, A = rng.uniform(size=n), rng.uniform(size=n), rng.normal(size=(m, n))
    in_objective = np.sin if equation >= 9 else _identity
    in_constraints = np.sin if equation == 10 else _identity
    return Workload(
        n,
        {"x": (m,)},
        lambda rng, count: {"x": rng.uniform(-1, 1, (count, m))},
        objective=lambda y, x: 0.5 * y @ (Q * y) + p @ in_objective(y),
        inequalities=lambda y, x: A @ in_constraints(y) - x,
    )


def redrawn(seed: int = 0, n: int = 100, m: int = 50) -> Workload:
    """Problem (10) with every datum drawn anew for each instance."""

    def sample(rng: np.random.Generator, count: int) -> Batch:
        Q, p = rng.uniform(size=(2, count, n))
        A = rng.normal(size=(count, m, n)) * np.sqrt(100 / n)
        return {"Q": Q, "p": p, "A": A, "x": rng.uniform(-1, 1, (count, m))}

    return Workload(
        n,
        {"Q": (n,), "p": (n,), "A": (m, n), "x": (m,)},
        sample,
        objective=lambda y, Q, p, A, x: 0.5 * y @ (Q * y) + p @ np.sin(y),
        inequalities=lambda y, Q, p, A, x: A @ np.sin(y) - x,
    )


def dc3(convex: bool, seed: int = 0, n: int = 100, m: int = 50, equalities: int = 50) -> Workload:
    """The DC3 paper's families: equalities with a varying right-hand side."""
    rng = np.random.default_rng(seed)
    Q, p = rng.uniform(size=(2, n))
    A, G = rng.normal(size=(equalities, n)), rng.normal(size=(m, n))
    h = np.abs(G @ np.linalg.pinv(A)).sum(1)
    bend = _identity if convex else np.sin
    return Workload(
        n,
        {"x": (equalities,)},
        lambda rng, count: {"x": rng.uniform(-1, 1, (count, equalities))},
        objective=lambda y, x: 0.5 * y @ (Q * y) + p @ bend(y),
        inequalities=lambda y, x: G @ y - h,
        equalities=lambda y, x: A @ y - x,
    )


def obstacle_mpc(seed: int = 0, horizon: int = 30, dt: float = 0.15) -> Workload:
    """Drive a car to the origin round a disc. A stage is (steer, throttle, x, y, heading, speed)."""
    centre = np.array([-2.5, 0.2]) + 0.05 * np.random.default_rng(seed).normal(size=2)
    weight = np.r_[np.full(horizon - 1, 0.1), 1.0]
    limit = np.tile([1, 1.5, np.inf, np.inf, np.inf, 2.5], horizon)

    def objective(y: Any, state: Any) -> Any:
        steer, throttle, px, py, _, speed = y.reshape(horizon, 6).T
        return np.sum(weight * (px**2 + py**2) + 0.05 * (steer**2 + throttle**2) + 0.01 * speed**2)

    def dynamics(y: Any, state: Any) -> Any:
        stages = y.reshape(horizon, 6)
        before = np.concatenate([state[None], stages[:-1, 2:]])
        heading, speed = before[:, 2], before[:, 3]
        rates = [speed * np.cos(heading), speed * np.sin(heading), speed * stages[:, 0], stages[:, 1]]
        return (stages[:, 2:] - before - dt * np.stack(rates, axis=1)).ravel()

    return Workload(
        6 * horizon,
        {"state": (4,)},
        lambda rng, count: {"state": rng.uniform([-6, -2, -0.8, 0], [-4.8, 2, 0.8, 1], (count, 4))},
        objective,
        inequalities=lambda y, state: 0.8**2 - np.sum((y.reshape(horizon, 6)[:, 2:4] - centre) ** 2, axis=1),
        equalities=dynamics,
        lb=-limit,
        ub=limit,
        start=lambda state: np.concatenate([np.zeros(2), state] * horizon),
    )


def _table(text: str, name: str) -> Array:
    (body,) = re.findall(rf"mpc\.{name} = \[\n(.*?)\n\];", text, re.S)
    return np.array([row.split(";")[0].split() for row in body.splitlines()], float)


def acopf(case: Path, seed: int = 0) -> Workload:
    """Polar AC optimal power flow with line limits, in $/h; `load` scales each bus's demand.

    Enough for the PGLib cases here: base 100 MVA, everything in service, quadratic costs.
    """
    bus, gen, line, cost = (_table(case.read_text(), k) for k in ("bus", "gen", "branch", "gencost"))
    buses, gens = len(bus), len(gen)
    position = {number: i for i, number in enumerate(bus[:, 0])}
    source, sink, site = ([position[k] for k in ids] for ids in (line[:, 0], line[:, 1], gen[:, 0]))
    at_source, at_sink, at_site = (np.eye(buses)[:, ids] for ids in (source, sink, site))
    admittance = 1 / (line[:, 2] + 1j * line[:, 3])
    g, b, charging = admittance.real, admittance.imag, line[:, 4] / 2
    tap, shift = np.where(line[:, 8] == 0, 1, line[:, 8]), np.radians(line[:, 9])

    def parts(y: Any) -> tuple[Any, ...]:
        return y[:buses], y[buses : 2 * buses], y[2 * buses : 2 * buses + gens], y[2 * buses + gens :]

    def flows(y: Any) -> tuple[Any, ...]:
        angle, volt, _, _ = parts(y)
        near, far, turn = volt[source] / tap, volt[sink], angle[source] - angle[sink] - shift
        cos, sin = near * far * np.cos(turn), near * far * np.sin(turn)
        return (
            g * (near**2 - cos) - b * sin,
            b * cos - g * sin - (b + charging) * near**2,
            g * (far**2 - cos) + b * sin,
            b * cos + g * sin - (b + charging) * far**2,
        )

    def balance(y: Any, load: Any) -> Any:
        (_, volt, pg, qg), (pf, qf, pt, qt) = parts(y), flows(y)
        real = (load * bus[:, 2] + bus[:, 4] * volt**2) / 100 + at_source @ pf + at_sink @ pt
        reactive = (load * bus[:, 3] - bus[:, 5] * volt**2) / 100 + at_source @ qf + at_sink @ qt
        return np.concatenate([real - at_site @ pg, reactive - at_site @ qg])

    def limits(y: Any, load: Any) -> Any:
        (pf, qf, pt, qt), rating = flows(y), (line[:, 5] / 100) ** 2
        turn, (least, most) = y[source] - y[sink], np.radians(line[:, 11:13]).T
        return np.concatenate(
            [(pf**2 + qf**2) / rating - 1, (pt**2 + qt**2) / rating - 1, turn - most, least - turn]
        )

    def objective(y: Any, load: Any) -> Any:
        megawatts = 100 * parts(y)[2]
        return np.sum(cost[:, 4] * megawatts**2 + cost[:, 5] * megawatts + cost[:, 6])

    def sample(rng: np.random.Generator, count: int) -> Batch:
        return {"load": rng.uniform(0.8, 1.0, (count, 1)) * rng.uniform(0.95, 1.05, (count, buses))}

    free = np.where(bus[:, 1] == 3, 0, np.inf)
    lb = np.r_[-free, bus[:, 12], gen[:, 9] / 100, gen[:, 4] / 100]
    ub = np.r_[free, bus[:, 11], gen[:, 8] / 100, gen[:, 3] / 100]
    flat = np.r_[np.zeros(buses), (lb[buses:] + ub[buses:]) / 2]
    return Workload(
        len(lb), {"load": (buses,)}, sample, objective, limits, balance, lb, ub, lambda load: flat
    )


WORKLOADS: dict[str, Callable[..., Workload]] = {
    "switch_8": partial(switch, 8),
    "switch_9": partial(switch, 9),
    "switch_10": partial(switch, 10),
    "redrawn": redrawn,
    "dc3_qp": partial(dc3, True),
    "dc3_nonconvex": partial(dc3, False),
    "obstacle_mpc": obstacle_mpc,
    "acopf_57": partial(acopf, CASES / "pglib_opf_case57_ieee.m"),
    "acopf_118": partial(acopf, CASES / "pglib_opf_case118_ieee.m"),
}


def instances(batch: Batch) -> list[Batch]:
    return [dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True)]


def violation(workload: Workload, y: Array, instance: Batch) -> float:
    """The largest violation of any constraint or bound."""
    terms = [np.zeros(1)]
    if workload.inequalities:
        terms.append(workload.inequalities(y, **instance))
    if workload.equalities:
        terms.append(np.abs(workload.equalities(y, **instance)))
    if workload.lb is not None and workload.ub is not None:
        terms += [workload.lb - y, y - workload.ub]
    return float(np.concatenate(terms).max())
