"""Learn a polytope from points and their projections, through the QP layer and with NumPy alone.

The layer projects x onto {z : Gz <= h}. Gradient descent moves G and h until those projections match
the ones onto a hidden hexagon.
"""

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.spatial import ConvexHull, HalfspaceIntersection

import karush
from common import options, print_table, save

Array = NDArray[np.float64]
Polytope = dict[str, Array]

FACES, STEPS, RATE = 20, 200, 0.2


def polygon(angles: Array, distances: Array) -> Polytope:
    """The polygon whose faces look in these directions, from these distances to the origin."""
    return {"G": np.column_stack([np.cos(angles), np.sin(angles)]), "h": distances}


def project(polytope: Polytope, points: Array) -> karush.NumpyQPSolution:
    """Minimizes |z - x|^2 / 2 over the polytope for each point x. The batch shares Q, G and h."""
    return karush.solve_qp(np.eye(2), -points, polytope["G"], polytope["h"])


def error(polytope: Polytope, points: Array, targets: Array) -> float:
    """The root mean square distance between the projections and their targets."""
    return float(np.linalg.norm(project(polytope, points).x - targets) / np.sqrt(len(points)))


def train(polytope: Polytope, points: Array, targets: Array) -> list[Polytope]:
    """Every iterate of gradient descent, with momentum, on the squared error."""
    history, velocity = [polytope], {name: np.zeros_like(value) for name, value in polytope.items()}
    for _ in range(STEPS):
        solution = project(polytope, points)
        gradient = solution.vjp(2 * (solution.x - targets) / len(points), wrt=["G", "h"])
        velocity = {name: 0.9 * velocity[name] - RATE * gradient[name] for name in polytope}
        polytope = {name: polytope[name] + velocity[name] for name in polytope}
        history.append(polytope)
    return history


def corners(polytope: Polytope) -> Array:
    halfspaces = np.column_stack([polytope["G"], -polytope["h"]])
    points = HalfspaceIntersection(halfspaces, np.zeros(2)).intersections
    return points[ConvexHull(points).vertices]


def draw(hidden: Polytope, history: list[Polytope], points: Array, errors: dict[str, list[float]]) -> Figure:
    figure = Figure(figsize=(12, 4.2), layout="constrained")
    *panels, curves = figure.subplots(1, 3)
    for axes, polytope, title in zip(panels, (history[0], history[-1]), ("Before", "After"), strict=True):
        axes.fill(*corners(hidden).T, color="0.85", label="hidden")
        axes.fill(*corners(polytope).T, fill=False, color="C0", linewidth=2, zorder=3, label="learned")
        axes.plot(*np.stack([points, project(polytope, points).x]).transpose(2, 0, 1), "C1", linewidth=0.5)
        axes.plot(*points.T, "C1.", markersize=4, label="training points")
        axes.set(title=f"{title} training", aspect="equal", xticks=[], yticks=[])
    panels[0].legend(loc="lower left")
    for name, curve in errors.items():
        curves.semilogy(curve, label=name)
    curves.set(title="Distance to the true projection", xlabel="step", ylabel="root mean square")
    curves.grid(alpha=0.3)
    curves.legend()
    return figure


def main() -> None:
    args = options(__doc__).parse_args()
    rng = np.random.default_rng(args.seed)
    hidden = polygon((np.arange(6) + rng.uniform(-0.3, 0.3, 6)) * np.pi / 3, rng.uniform(0.7, 1.3, 6))
    seen, unseen = (rng.uniform(-2.5, 2.5, (count, 2)) for count in (100, 1000))
    pairs = {name: (x, project(hidden, x).x) for name, x in {"training": seen, "held-out": unseen}.items()}

    # A face that no projection touches has no gradient, so start with spare faces, all in use.
    start = polygon(np.linspace(0, 2 * np.pi, FACES, endpoint=False), np.full(FACES, 0.4))
    history = train(start, *pairs["training"])

    errors = {name: [error(polytope, *pair) for polytope in history] for name, pair in pairs.items()}
    print_table(
        {name: {"error before": f"{e[0]:.1e}", "after": f"{e[-1]:.1e}"} for name, e in errors.items()}
    )
    save(draw(hidden, history, seen, errors), args.out / "polytope.png")


if __name__ == "__main__":
    main()
