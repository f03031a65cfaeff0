"""Families unlike the tuned ones. From its start, each has one optimum that every solver should reach."""

from typing import Any

import numpy as np

from nonlinear_workloads import Batch, Workload


def _around(name: str, centre: Any, spread: float) -> Any:
    return lambda rng, count: {name: centre + spread * rng.normal(size=(count, *np.shape(centre)))}


def lens() -> Workload:
    """The nearest point to a target, between a curve and a circle."""
    return Workload(
        2,
        {"target": (2,)},
        _around("target", np.zeros(2), 2),
        lambda y, target: np.sum((y - target) ** 2),
        lambda y, target: [np.exp(y[0]) - y[1] - 1, y @ y - 4],
    )


def capped_softmax(n: int) -> Workload:
    return Workload(
        n,
        {"scores": (n,)},
        _around("scores", np.zeros(n), 1),
        lambda y, scores: y @ (np.log(y) - scores),
        equalities=lambda y, scores: [np.sum(y) - 1],
        lb=np.zeros(n),
        ub=np.full(n, 2 / n),
        start=lambda scores: np.full(n, 1 / n),
    )


def balls(n: int, count: int) -> Workload:
    """The nearest point to a target within many balls."""
    centres = np.random.default_rng(0).normal(size=(count, n))
    return Workload(
        n,
        {"target": (n,)},
        _around("target", np.zeros(n), 2),
        lambda y, target: np.sum((y - target) ** 2),
        lambda y, target: np.sum(y * y, keepdims=True) - 2 * centres @ y - np.linalg.norm(centres, axis=1),
    )


def pulled(n: int, toward: float) -> Workload:
    """A pull `toward` zero leaves every row slack, and a far one makes every row active."""
    return Workload(
        n,
        {"target": (n,)},
        _around("target", np.full(n, toward), 0.1),
        lambda y, target: np.sum(np.cosh(y - target)),
        lambda y, target: np.exp(y) + 0.1 * np.roll(y, 1) ** 2 - 3,
    )


def logistic(n: int, rows: int, condition: float) -> Workload:
    """Logistic regression on soft labels. The features' scales span the root of `condition`."""
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(n, n))).Q
    features = rng.normal(size=(rows, n)) * np.geomspace(1, condition**-0.5, n) @ turn / np.sqrt(n)
    return Workload(
        n,
        {"labels": (rows,)},
        lambda rng, count: {"labels": rng.uniform(0.1, 0.9, (count, rows))},
        lambda y, labels: np.sum(np.log(1 + np.exp(scores := features @ y)) - labels * scores),
    )


def smoothing(n: int) -> Workload:
    """A signal with a rounded total variation, within bounds."""
    return Workload(
        n,
        {"signal": (n,)},
        _around("signal", np.sin(np.arange(n) / 40), 0.3),
        lambda y, signal: np.sum((y - signal) ** 2) + np.sum(np.sqrt(0.01 + (y[1:] - y[:-1]) ** 2)),
        lb=np.full(n, -0.9),
        ub=np.full(n, 0.9),
    )


def mpc(saturates: bool, horizon: int = 19, states: int = 4, controls: int = 2) -> Workload:
    """Each instance has its own dynamics. Variables and rows are in the order that Fatrop asks for."""

    def sample(rng: np.random.Generator, count: int) -> Batch:
        A = np.eye(states) + 0.05 * rng.normal(size=(count, states, states))
        B = 0.2 * rng.normal(size=(count, states, controls))
        return {"A": A, "B": B, "state": rng.normal(size=(count, states))}

    def dynamics(y: Any, A: Any, B: Any, state: Any) -> Any:
        x, u = np.split(y[:-states].reshape(horizon, -1), [states], axis=1)
        gaps = np.concatenate([x[1:], y[None, -states:]]) - x @ A.T - (np.tanh(u) if saturates else u) @ B.T
        return np.concatenate([gaps[0], x[0] - state, gaps[1:].ravel()])

    limit = np.array(([np.inf] * states + [0.5] * controls) * horizon + [np.inf] * states)
    shapes: dict[str, tuple[int, ...]] = {"A": (states, states), "B": (states, controls), "state": (states,)}
    return Workload(len(limit), shapes, sample, lambda y, **_: y @ y, None, dynamics, -limit, limit)


# --- Written as Python loops ---


def rosenbrock(n: int) -> Workload:
    def objective(y: Any, a: Any) -> Any:
        total = 0
        for i in range(n - 1):
            total += 100 * (y[i + 1] - y[i] ** 2) ** 2 + (a[i] - y[i]) ** 2
        return total

    return Workload(n, {"a": (n,)}, _around("a", np.full(n, 0.5), 0.1), objective)


def hanging_chain(masses: int) -> Workload:
    """Masses between (0, 0) and `end`, on links of equal length."""

    def links(y: Any, end: Any) -> Any:
        xs, zs = [0, *y[:masses], end[0]], [0, *y[masses:], end[1]]
        length = 2 / (masses + 1)
        return [
            ((xs[i + 1] - xs[i]) ** 2 + (zs[i + 1] - zs[i]) ** 2) / length**2 - 1 for i in range(masses + 1)
        ]

    along = np.arange(1, masses + 1) / (masses + 1)
    return Workload(
        2 * masses,
        {"end": (2,)},
        _around("end", np.array([1.2, 0]), 0.1),
        lambda y, end: sum(y[masses + i] for i in range(masses)),
        equalities=links,
        start=lambda end: np.r_[1.2 * along, -0.7 * np.sin(np.pi * along)],
    )


def rollout(steps: int, dt: float = 0.1) -> Workload:
    """Torques that bring a pendulum to rest, by single shooting."""

    def objective(torques: Any, state: Any) -> Any:
        cost = 0
        for torque in torques:
            state = state + dt * np.array([state[1], torque - np.sin(state[0]) - 0.1 * state[1]])
            cost += state @ state + 0.1 * torque**2
        return cost

    limit = np.full(steps, 0.5)
    return Workload(
        steps, {"state": (2,)}, _around("state", np.zeros(2), 0.5), objective, lb=-limit, ub=limit
    )


def distances(points: int) -> Workload:
    """Points whose squared distances are near given ones, and that stay near where they were seen."""
    truth = np.random.default_rng(0).normal(size=(points, 3))
    squares = np.sum((truth[:, None] - truth) ** 2, axis=-1)

    def objective(y: Any, seen: Any) -> Any:
        at, total = y.reshape(points, 3), 0
        for i in range(points):
            total += np.sum((at[i] - seen[i]) ** 2)
            for j in range(i):
                total += (np.sum((at[i] - at[j]) ** 2) - squares[i, j]) ** 2 / points
        return total

    sample = _around("seen", truth, 0.2)
    return Workload(3 * points, {"seen": (points, 3)}, sample, objective, start=lambda seen: seen.ravel())
