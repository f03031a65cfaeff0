"""A deep equilibrium network (Bai, Kolter and Koltun, 2019) that tells two spirals apart.

Its hidden state is the fixed point of one layer. The gradient comes from that point alone, so training keeps
no iterate in memory.
"""

import math

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

import karush.torch
from common import options, save

WIDTH = 32
CONTRACTION = 0.95
"""The spectral norm of the feedback. Below one, the fixed point exists and is unique."""


class Equilibrium(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.read, self.write = nn.Linear(2, WIDTH), nn.Linear(WIDTH, 1)
        self.feedback = nn.Parameter(torch.randn(WIDTH, WIDTH))

    def forward(self, points: Tensor) -> Tensor:
        weights = CONTRACTION * self.feedback / torch.linalg.matrix_norm(self.feedback, 2)
        drive = self.read(points)
        state = karush.torch.fixed_point(lambda z: torch.tanh(z @ weights + drive), torch.zeros_like(drive))
        logits: Tensor = self.write(state)
        return logits[:, 0]


def spirals(count: int) -> tuple[Tensor, Tensor]:
    labels, radius = torch.randint(2, (count,)).float(), 0.4 + 2.6 * torch.rand(count)
    angle = 2.5 * radius + math.pi * labels
    return radius[:, None] * torch.stack([angle.cos(), angle.sin()], 1) + 0.1 * torch.randn(count, 2), labels


@torch.no_grad()
def accuracy(model: Equilibrium, points: Tensor, labels: Tensor) -> float:
    return float(((model(points) > 0) == labels).float().mean())


def train(model: Equilibrium, steps: int) -> list[float]:
    optimizer, losses = torch.optim.Adam(model.parameters(), 0.1), []
    for _ in range(steps):
        points, labels = spirals(256)
        loss = nn.functional.binary_cross_entropy_with_logits(model(points), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@torch.no_grad()
def draw(model: Equilibrium, points: Tensor, labels: Tensor, losses: list[float]) -> Figure:
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    plane, curve = figure.subplots(1, 2)
    ticks = torch.linspace(-3.5, 3.5, 80)
    belief = model(torch.cartesian_prod(ticks, ticks)).sigmoid().reshape(80, 80).T
    plane.contourf(ticks, ticks, belief, 20, cmap="coolwarm", alpha=0.6)
    plane.scatter(*points.T, c=labels, cmap="coolwarm", s=6)
    plane.set(title="Held-out points", aspect="equal", xticks=[], yticks=[])
    curve.semilogy(losses)
    curve.set(title="Training loss", xlabel="step")
    return figure


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--steps", type=int, default=200, help="training steps (default: 200)")
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    torch.set_num_threads(1)  # the tensors are too small to share out
    model, unseen = Equilibrium(), spirals(1000)
    before, losses = accuracy(model, *unseen), train(model, args.steps)
    print(f"{'':<20}{'before':>10}{'after':>10}")
    print(f"{'held-out accuracy':<20}{before:>10.1%}{accuracy(model, *unseen):>10.1%}")
    save(draw(model, *unseen, losses), args.out / "equilibrium.png")


if __name__ == "__main__":
    main()
