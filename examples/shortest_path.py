"""Learn the costs of a shortest-path problem through a smoothed LP, beside a least-squares fit.

An LP's solution jumps between corners, so its gradient is zero. With `smooth`, a barrier spreads the flow
over nearly shortest paths, and a model can be trained on the true cost of the paths that it leads to. Both
models are linear and the costs are not: the task of Elmachtoub and Grigas, Smart "Predict, then Optimize".
"""

from copy import deepcopy

import numpy as np
import torch
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from torch import Tensor, nn

from common import natural, options, print_table, save, start_torch
from karush.torch import QPLayer

SIDE, FEATURES, DEGREE, NOISE = 5, 5, 6, 0.5
SMOOTH, BATCH, RATE = 0.1, 50, 0.03

NODES = [(x, y) for x in range(SIDE) for y in range(SIDE)]
EDGES = [((x, y), end) for x, y in NODES for end in ((x + 1, y), (x, y + 1)) if end in NODES]


def router() -> QPLayer:
    """The LP that sends one unit of flow from the first node to the last, for edge costs `q`."""
    outflow = [[(node == start) - (node == end) for start, end in EDGES] for node in NODES]
    supply = [(node == NODES[0]) - (node == NODES[-1]) for node in NODES]
    return QPLayer(A=np.array(outflow, float), b=np.array(supply, float), lb=0.0)


def sample(hidden: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Features, and noisy edge costs that are a polynomial of them."""
    features = torch.randn(count, FEATURES, dtype=torch.float64)
    costs = ((features @ hidden / FEATURES**0.5 + 3) ** DEGREE + 1) / 3.5**DEGREE
    return features, costs * torch.empty_like(costs).uniform_(1 - NOISE, 1 + NOISE)


@torch.no_grad()
def regret(layer: QPLayer, predicted: Tensor, costs: Tensor) -> float:
    """How much longer the paths chosen by the exact LP are than the shortest, as a share of those."""
    return float((layer(q=predicted).x * costs).sum() / layer(q=costs).value.sum() - 1)


def least_squares(features: Tensor, costs: Tensor) -> nn.Linear:
    model = nn.Linear(FEATURES, len(EDGES), dtype=torch.float64)
    fit = torch.linalg.lstsq(nn.functional.pad(features, (0, 1), value=1.0), costs).solution
    model.load_state_dict({"weight": fit[:-1].T, "bias": fit[-1]})
    return model


def train(layer: QPLayer, features: Tensor, costs: Tensor, epochs: int) -> list[nn.Linear]:
    """The model after each epoch of lowering the true cost of its smoothed flows, from a random start."""
    model = nn.Linear(FEATURES, len(EDGES), dtype=torch.float64)
    optimizer = torch.optim.Adam(model.parameters(), lr=RATE)
    history = [deepcopy(model)]
    for _ in range(epochs):
        for batch in torch.split(torch.randperm(len(features)), BATCH):
            flow = layer(q=model(features[batch]), smooth=SMOOTH).x
            optimizer.zero_grad()
            (flow * costs[batch]).sum(-1).mean().backward()
            optimizer.step()
        history.append(deepcopy(model))
    return history


def draw(flows: dict[str, Tensor], costs: Tensor, curve: list[float], baseline: float) -> Figure:
    figure = Figure(figsize=(14, 3.9), layout="constrained")
    *panels, progress = figure.subplots(1, len(flows) + 1, width_ratios=[1] * len(flows) + [1.4])
    for axes, (name, flow) in zip(panels, flows.items(), strict=True):
        roads = LineCollection(EDGES, array=costs.numpy(), cmap="YlOrRd", linewidths=9, capstyle="round")
        axes.add_collection(roads)
        axes.add_collection(LineCollection(EDGES, color="C0", linewidths=4 * flow.clamp(min=0).numpy()))
        axes.set(title=f"{name}: cost {flow @ costs:.2f}", aspect="equal")
        axes.autoscale()
        axes.set_axis_off()
    figure.colorbar(roads, ax=panels, location="left", label="true cost in one held-out case")
    progress.plot(100 * np.array(curve), label="smoothed LP")
    progress.axhline(100 * baseline, color="C1", label="least squares")
    progress.set(title="Held-out regret", xlabel="epoch", ylabel="%", ylim=(0, 300 * baseline))
    progress.locator_params(axis="x", integer=True)
    progress.grid(alpha=0.3)
    progress.legend()
    return figure


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--epochs", type=natural, default=20, help="passes over the data (default: 20)")
    args = parser.parse_args()
    start_torch(args.seed)
    hidden = torch.randint(2, (FEATURES, len(EDGES)), dtype=torch.float64)
    layer, seen, (features, costs) = router(), sample(hidden, 1000), sample(hidden, 1000)

    history = train(layer, *seen, args.epochs)
    models = {"least squares": least_squares(*seen), "smoothed LP": history[-1]}
    scores = {
        name: {
            "training": regret(layer, model(seen[0]), seen[1]),
            "held-out": regret(layer, model(features), costs),
        }
        for name, model in models.items()
    }
    print("regret")
    print_table({name: {part: f"{value:.1%}" for part, value in row.items()} for name, row in scores.items()})

    guesses = {"shortest": costs[0]} | {name: model(features[0]).detach() for name, model in models.items()}
    flows = {name: layer(q=guess).x for name, guess in guesses.items()}
    curve = [regret(layer, model(features), costs) for model in history]
    save(draw(flows, costs[0], curve, scores["least squares"]["held-out"]), args.out / "shortest_path.png")


if __name__ == "__main__":
    main()
