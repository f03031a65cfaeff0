"""A safety filter with soft rows, and a policy trained through it.

Robots cross a field of discs to a goal. At each step a QP changes the command as little as it can, so that no
disc comes nearer too fast (a control barrier function). In a gust stronger than the motors no command can do
that, and hard rows give no answer. Soft rows give the best one, and a differentiable violation, from which
the policy learns to stay out of such places.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from torch import Tensor, nn

from common import natural, options, print_table, save, start_torch
from karush.torch import QPLayer

CENTRES = torch.tensor([[-1.8, 1.0], [0.2, -0.7], [2.0, 0.9]], dtype=torch.float64)
RADII = torch.tensor([0.6, 0.8, 0.6], dtype=torch.float64)
GOAL = torch.tensor([4.0, 0.0], dtype=torch.float64)
STEPS, STEP_TIME, MARGIN, APPROACH, PRICE = 50, 0.2, 0.1, 2.0, 20.0

Policy = Callable[[Tensor], Tensor]


class Trips(NamedTuple):
    paths: Tensor
    """`(steps, robots, 2)`."""
    violation: Tensor
    """`(steps, robots)`, summed over the discs."""
    answered: Tensor
    """`(steps, robots)`: whether the filter had a command."""


def wind(position: Tensor) -> Tensor:
    """A band that blows south at up to 1.8, where the motors give 1 on each axis."""
    return nn.functional.pad(-1.8 * torch.exp(-2 * position[..., :1] ** 2), (1, 0))


def to_goal(position: Tensor) -> Tensor:
    return torch.renorm(GOAL - position, p=2, dim=0, maxnorm=1)


def clearance(position: Tensor) -> Tensor:
    return torch.hypot(*(position[..., None, :] - CENTRES).unbind(-1)) - RADII


def safety_filter(price: float) -> QPLayer:
    """The command nearest to `-q` that the motors can give. If there is none, they stop."""
    return QPLayer(Q=torch.eye(2, dtype=torch.float64), lb=-1.0, ub=1.0, soft=price, on_failure="zero")


def drive(policy: Policy, layer: QPLayer, position: Tensor) -> Trips:
    steps = []
    for _ in range(STEPS):
        # For each disc's outward normal n:  -n'(command + wind) <= APPROACH (clearance - MARGIN)
        normals, drift = nn.functional.normalize(position[:, None] - CENTRES, dim=-1), wind(position)
        room = APPROACH * (clearance(position) - MARGIN) + (normals * drift[:, None]).sum(-1)
        command = layer(q=-policy(position), G=-normals, h=room)
        steps.append((position, command.violation.sum(-1), command.ok))
        position = position + STEP_TIME * (command.x + drift)
    return Trips(*map(torch.stack, zip(*steps, strict=True)))


def starts(count: int) -> Tensor:
    return torch.tensor([-4.5, -2.0]) + torch.tensor([1.0, 4.0]) * torch.rand(count, 2, dtype=torch.float64)


def train(layer: QPLayer, updates: int) -> Policy:
    """A correction to the straight course, trained on whole trips to arrive early without violations."""
    last = nn.Linear(32, 2, bias=False)
    nn.init.zeros_(last.weight)
    network = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), last).double()
    optimizer = torch.optim.Adam(network.parameters(), lr=0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, updates)

    def policy(position: Tensor) -> Tensor:
        correction: Tensor = network(position)
        return to_goal(position) + correction

    for _ in range(updates):
        trips = drive(policy, layer, starts(32))
        optimizer.zero_grad()
        ((trips.paths - GOAL).norm(dim=-1) + PRICE * trips.violation).mean().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    return policy


def crashed(trips: Trips) -> Tensor:
    return (clearance(trips.paths) < 0).any(-1).any(0)


def figures(trips: Trips) -> dict[str, str]:
    """Shares of the robots."""
    events = {
        "crashed": crashed(trips),
        "arrived": ~crashed(trips) & ((trips.paths[-1] - GOAL).norm(dim=-1) < 0.5),
        "no answer": ~trips.answered.all(0),
        "violated": (trips.violation > 1e-6).any(0),
    }
    return {name: f"{happened.double().mean():.1%}" for name, happened in events.items()}


def draw(runs: dict[str, Trips], shown: int = 40) -> Figure:
    figure = Figure(figsize=(14, 4), layout="constrained")
    grid = torch.cartesian_prod(torch.linspace(-0.8, 0.8, 5), torch.linspace(-2.4, 2.8, 7))
    for axes, (name, trips) in zip(figure.subplots(1, len(runs)), runs.items(), strict=True):
        axes.quiver(*grid.T, *wind(grid).T, color="0.75", scale=28, label="wind")
        for centre, radius in zip(CENTRES.tolist(), RADII.tolist(), strict=True):
            axes.add_patch(Circle(centre, radius, color="0.6"))
        paths, failed = trips.paths[:, :shown], crashed(trips)[:shown]
        axes.plot(*paths[:, ~failed].permute(2, 0, 1), color="C0", linewidth=0.7)
        axes.plot(*paths[:, failed].permute(2, 0, 1), color="C3", linewidth=0.7)
        axes.plot(*paths[~trips.answered[:, :shown]].T, "kx", markersize=4, label="no answer")
        axes.plot(*paths[trips.violation[:, :shown] > 1e-6].T, "C1.", label="a row is violated")
        axes.plot(*GOAL, "C2*", markersize=14, label="goal")
        title = f"{name}: {figures(trips)['crashed']} crash (red)"
        axes.set(title=title, aspect="equal", xlim=(-4.7, 4.7), ylim=(-3.2, 3.2), xticks=[], yticks=[])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--steps", type=natural, default=80, help="of training (default: 80)")
    args = parser.parse_args()
    start_torch(args.seed)
    hard, soft, unseen = safety_filter(torch.inf), safety_filter(PRICE), starts(500)
    policy = train(soft, args.steps)
    with torch.no_grad():
        runs = {
            "hard rows": drive(to_goal, hard, unseen),
            "soft rows": drive(to_goal, soft, unseen),
            "soft, trained": drive(policy, soft, unseen),
        }
    print_table({name: figures(trips) for name, trips in runs.items()})
    save(draw(runs), args.out / "safety_filter.png")


if __name__ == "__main__":
    main()
