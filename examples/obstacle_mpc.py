"""Model predictive control of cars around obstacles, as one nonlinear family.

Each car plans 25 steps ahead, takes the first, and plans again from where a noisy road has put it. The old
plan and its multipliers, moved on by a step, warm-start the new one. The derivative of the first control in
the state is the feedback gain that the plan implies.
"""

import time
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from numpy.typing import NDArray

import karush
from common import natural, options, print_table, save

Array = NDArray[np.float64]

HORIZON, STEP_TIME, MARGIN = 25, 0.15, 0.1
CENTRES, RADII = np.array([[-4.2, 0.9], [-2.4, -0.5]]), np.array([0.6, 0.8])
LIMITS = np.array([1, 1.5, np.inf, np.inf, np.inf, 2.5])
"""A stage is the steering and the throttle, then the state that they lead to: x, y, heading and speed."""


def advance(state: Any, control: Any) -> Any:
    heading, speed = state[..., 2], state[..., 3]
    rates = [speed * np.cos(heading), speed * np.sin(heading), speed * control[..., 0], control[..., 1]]
    return state + STEP_TIME * np.stack(rates, axis=-1)


def cost(y: Any, state: Any) -> Any:
    steer, throttle, px, py, _, speed = y.reshape(HORIZON, 6).T
    return np.sum(0.1 * (px**2 + py**2) + 0.05 * (steer**2 + throttle**2) + 0.01 * speed**2)


def dynamics(y: Any, state: Any) -> Any:
    errors = []
    for stage in y.reshape(HORIZON, 6):
        errors.append(stage[2:] - advance(state, stage[:2]))
        state = stage[2:]
    return errors


def intrusion(y: Any, state: Any) -> Any:
    """No control can change the first position, so it is left out."""
    positions = y.reshape(HORIZON, 6)[1:, None, 2:4]
    return (RADII + MARGIN) ** 2 - np.sum((positions - CENTRES) ** 2, axis=-1)


def planner() -> karush.Family:
    bound = np.tile(LIMITS, HORIZON)

    def standing(state: Any) -> Any:
        return np.tile(np.append([0, 0], state), HORIZON)

    return karush.Family(6 * HORIZON, {"state": 4}, cost, intrusion, dynamics, -bound, bound, standing)


def moved_on(plan: karush.Solution[Array]) -> tuple[Array, karush.Dual[Array]]:
    """Every array without its first stage, and with its last one twice."""

    def shift(array: Array, width: int) -> Array:
        return np.hstack([array[:, width:], array[:, -width:]])

    return shift(plan.x, 6), karush.Dual(*map(shift, plan.dual, (4, len(RADII), 6, 6)))


def drive(
    family: karush.Family, state: Array, steps: int, seed: int, warm: bool
) -> tuple[Array, dict[str, str]]:
    """The states along the way, and a row of figures."""
    rng, states, iterations, seconds, guess = np.random.default_rng(seed), [state], [], 0.0, None
    for _ in range(steps):
        began = time.perf_counter()
        plan = family.solve({"state": states[-1]}, warm=guess, on_failure="zero")
        seconds += time.perf_counter() - began
        iterations.append(np.where(plan.ok, plan.iterations, np.nan))
        guess = moved_on(plan) if warm else None
        states.append(advance(states[-1], plan.x[:, :2]) + rng.normal(0, [0, 0, 0.002, 0.005], state.shape))
    path = np.stack(states)
    clearance = np.linalg.norm(path[..., None, :2] - CENTRES, axis=-1) - RADII
    return path, {
        "solved": f"{np.isfinite(iterations).mean():.1%}",
        "iterations": f"{np.nanmean(iterations):.1f}",
        "us per plan": f"{1e6 * seconds / np.size(iterations):.0f}",
        "clearance": f"{clearance.min():.3f}",
        "distance left": f"{np.linalg.norm(path[-1, :, :2], axis=-1).mean():.3f}",
    }


def draw(path: Array) -> Figure:
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.add_subplot(aspect="equal", title="Closed-loop paths to the origin", xlabel="x", ylabel="y")
    for centre, radius in zip(CENTRES, RADII, strict=True):
        axes.add_patch(Circle(centre, radius, color="0.6"))
    axes.plot(path[..., 0], path[..., 1], linewidth=1)
    axes.plot(*path[0, :, :2].T, "k.")
    return figure


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--steps", type=natural, default=50, help="how long the cars drive (default: 50)")
    args = parser.parse_args()
    if not args.steps:
        parser.error("--steps must be positive")
    start = np.random.default_rng(args.seed).uniform([-7.5, -2, -0.6, 0], [-6.5, 2, 0.6, 1], (30, 4))
    family = planner()
    runs = {name: drive(family, start, args.steps, args.seed, name == "warm") for name in ("cold", "warm")}
    print_table({name: row for name, (_, row) in runs.items()})
    plan = family.solve({"state": runs["warm"][0][min(args.steps, 12), 0]})
    gain = plan.vjp(x=np.eye(6 * HORIZON)[0])["state"]
    print(f"steering gain in x, y, heading and speed, for one car on its way: {gain.round(2)}")
    save(draw(runs["warm"][0]), args.out / "obstacle_mpc.png")


if __name__ == "__main__":
    main()
