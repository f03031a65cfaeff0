"""Random QPs built around a known outcome, with chosen conditioning, degeneracy and scaling."""

from dataclasses import dataclass

import numpy as np

from karush import Status


@dataclass
class Planted:
    """A problem in natural units, where x and the multipliers are near one."""

    inputs: dict
    status: Status
    x: np.ndarray
    condition: float
    """Of Q. Infinite if it is singular."""
    regular: bool
    """Whether the active rows are independent and all have a multiplier."""
    active: np.ndarray

    def value(self, x):
        return 0.5 * x @ self.inputs["Q"] @ x + self.inputs["q"] @ x

    def violation(self, x):
        G, h, A, b, lb, ub = (self.inputs[name] for name in ("G", "h", "A", "b", "lb", "ub"))
        return np.concatenate([G @ x - h, np.abs(A @ x - b), lb - x, x - ub]).max()


def cost(rng, n):
    """Q, its condition number, and a basis of its null space."""
    kind = rng.choice(["definite", "diagonal", "singular", "linear"], p=[0.55, 0.15, 0.2, 0.1])
    condition = 10.0 ** rng.uniform(0, 10) if rng.random() < 0.6 else 10.0
    spectrum = rng.permutation(np.geomspace(1, 1 / condition, n))
    basis = np.eye(n) if kind == "diagonal" else np.linalg.qr(rng.normal(size=(n, n)))[0]
    if kind in ("singular", "linear"):
        spectrum = rng.uniform(0.1, 1, n)
        spectrum[: n if kind == "linear" else rng.integers(1, n + 1)] = 0
        condition = np.inf
    return basis * spectrum @ basis.T, condition, basis[:, spectrum == 0]


def rows(rng, count, n):
    """Dense rows, sparse rows and rows that are bounds."""
    matrix = rng.normal(size=(count, n))
    density = rng.choice([1.0, 0.3, 0.0], size=(count, 1), p=rng.dirichlet([2, 1, 1]))
    kept = rng.random((count, n)) < density
    kept[np.arange(count), rng.integers(n, size=count)] = True
    return np.where(kept, matrix + 0.1 * np.sign(matrix), 0)


def small(rng):
    """The numbers of variables, inequalities and equalities, and whether nearly every bound is given."""
    n = int(rng.choice([rng.integers(1, 8), rng.integers(8, 30), rng.integers(48, 70)], p=[0.5, 0.44, 0.06]))
    if n >= 48 and rng.random() < 0.5:
        return n, rng.integers(4), rng.integers(3), True
    return n, rng.integers(2 * n + 2), rng.integers(n // 2 + 1), False


def tall(rng):
    n = int(rng.integers(1, 20))
    return n, rng.integers(200, 600) + 20 * n, rng.integers(n // 2 + 1), False


def large(rng):
    n = int(rng.integers(100, 200))
    return n, rng.integers(n, 3 * n), rng.integers(n // 8), False


def solvable(rng, sizes=small):
    n, m, p, few_rows = sizes(rng)
    (Q, condition, _), G, A = cost(rng, n), rows(rng, m, n), rows(rng, p, n)
    x, degenerate = rng.normal(size=n), rng.random() < 0.4
    if degenerate:
        x *= rng.random(n) < 0.7
        G = np.vstack([G, G[: rng.integers(3)], -G[: rng.integers(2)], np.zeros((rng.integers(2), n))])
        A = np.vstack([A, rng.integers(-2, 3, size=(rng.integers(3), p)) @ A])
    sides = np.vstack([G, -np.eye(n), np.eye(n)])
    given = np.concatenate(
        [np.ones(len(G), bool), rng.random(2 * n) < (0.9 if few_rows else rng.choice([0, 0.5]))]
    )
    room = rng.integers(2 * n) if degenerate else rng.integers(n - p + 1)
    active = np.zeros(len(sides), bool)
    active[rng.permutation(np.flatnonzero(given))[:room]] = True
    y = active * rng.uniform(0.1, 3, len(sides)) * (rng.random(len(sides)) < (0.6 if degenerate else 1))
    limits = np.where(given, sides @ x + ~active * rng.uniform(0.1, 2, len(sides)), np.inf)
    h, lower, upper = np.split(limits, [len(G), len(G) + n])
    q = -Q @ x - sides.T @ y - A.T @ rng.normal(size=len(A))
    held = np.vstack([A, sides[active]])
    regular = not degenerate and (not len(held) or np.linalg.svd(held)[1].min() > 1e-2)
    inputs = {"Q": Q, "q": q, "G": G, "h": h, "A": A, "b": A @ x, "lb": -lower, "ub": upper}
    return Planted(inputs, Status.SOLVED, x, condition, regular, held)


def infeasible(rng, sizes):
    """Adds the row that contradicts a combination of the others, by as little as 1e-5."""
    problem = solvable(rng, sizes)
    G, h, A, b = (problem.inputs[name] for name in "GhAb")
    extra = rng.normal(size=(1, len(problem.x)))
    G, h = np.vstack([G, extra]), np.append(h, extra @ problem.x)
    weights = rng.uniform(0.2, 1, len(G)) * (rng.random(len(G)) < 3 / len(G))
    weights[-1], free = 1, rng.normal(size=len(A)) * (rng.random() < 0.5)
    margin = 10.0 ** rng.uniform(-5, 0)
    problem.inputs["G"] = np.vstack([G, -weights @ G - free @ A])
    problem.inputs["h"] = np.append(h, -weights @ h - free @ b - margin)
    problem.status = Status.INFEASIBLE
    return problem


def unbounded(rng, sizes):
    """Opens a direction that has no curvature, meets no constraint and lowers the cost."""
    problem = solvable(rng, sizes)
    inputs, x = problem.inputs, problem.x
    ray = rng.normal(size=len(x)) * (rng.random(len(x)) < 0.6)
    ray[0] = 1.0
    ray /= np.linalg.norm(ray)
    across = np.eye(len(x)) - np.outer(ray, ray)
    across[np.abs(across) < 1e-12] = 0
    inputs["Q"] = across @ inputs["Q"] @ across
    inputs["q"] = across @ inputs["q"] - 10.0 ** rng.uniform(-3, 0) * ray
    inputs["G"] = inputs["G"] * np.where(inputs["G"] @ ray > 0, -1, 1)[:, None]
    inputs["A"] = np.round(inputs["A"] @ across, 15)
    inputs["A"] = inputs["A"][np.linalg.norm(inputs["A"], axis=1) > 0.05]
    if len(inputs["A"]):  # rounding would make dependent rows independent, and close the direction
        inputs["A"] = inputs["A"][: np.linalg.matrix_rank(inputs["A"], 1e-6) // 2]
    inputs["h"], inputs["b"] = inputs["G"] @ x + rng.uniform(0, 1, len(inputs["G"])), inputs["A"] @ x
    inputs["lb"], inputs["ub"] = (
        np.where(ray < 0, -np.inf, inputs["lb"]),
        np.where(ray > 0, np.inf, inputs["ub"]),
    )
    problem.status = Status.UNBOUNDED
    return problem


def plant(rng, sizes=small):
    return rng.choice([solvable, infeasible, unbounded], p=[0.75, 0.18, 0.07])(rng, sizes)


def disguise(rng, inputs):
    """The same problem in other units. Returns it, the variables' units and the factor on the cost."""

    def scales(decades, count=None):
        return 10.0 ** (rng.uniform(-decades, decades, count) * (rng.random() < 0.5))

    Q, q, G, h, A, b, lb, ub = inputs.values()
    unit, factor, g, a = scales(3, len(q)), scales(10), scales(8, len(h)), scales(8, len(b))
    scaled = {
        "Q": factor * Q * unit * unit[:, None],
        "q": factor * q * unit,
        "G": g[:, None] * G * unit,
        "h": g * h,
        "A": a[:, None] * A * unit,
        "b": a * b,
    }
    if np.isfinite([lb, ub]).any():
        scaled |= {"lb": lb / unit, "ub": ub / unit}
    return scaled, unit, factor
