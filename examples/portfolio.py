"""Train a portfolio end to end: a network forecasts returns, and a QP layer turns them into weights.

The layer maximizes f'w - AVERSION/2 w'Cw over weights w >= 0 that sum to one, for forecasts f. The network is
trained on what those weights went on to earn, and for comparison on its forecasts' squared error. The last
part of the history is held out. Trading costs are ignored: this shows the method, and is no strategy.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

import prices
from common import natural, options, print_table, save, start_torch
from karush.torch import QPLayer

Loss = Callable[[Tensor, Tensor], Tensor]

WINDOWS = (1, 5, 20, 60)
AVERSION, HELD_OUT, BATCH = 10.0, 0.3, 256


def features(returns: Tensor) -> Tensor:
    """For each period after the longest window, each asset's earlier trends and its volatility."""
    past = returns[:-1].unfold(0, max(WINDOWS), 1)
    trends = [past[..., -window:].sum(-1) / window**0.5 for window in WINDOWS]
    return torch.stack([*trends, past.std(-1) - 1], dim=-1).clamp(-4, 4)


def allocator(returns: Tensor, aversion: float) -> QPLayer:
    """The QP layer. Its covariance is shrunk a little towards the diagonal, and shared by all periods."""
    covariance = returns.T.cov()
    risk = aversion * (0.9 * covariance + 0.1 * covariance.diag().diag())
    return QPLayer(Q=risk, A=torch.ones_like(risk[:1]), b=torch.ones_like(risk[0, :1]), lb=0.0)


def utility(earned: Tensor, aversion: float) -> Tensor:
    return (earned - aversion / 2 * earned**2).mean()


def train(loss: Loss, inputs: Tensor, returns: Tensor, steps: int) -> nn.Module:
    """One small network for all assets, which starts by forecasting zero."""
    last = nn.Linear(8, 1, bias=False)
    nn.init.zeros_(last.weight)
    network = nn.Sequential(nn.Linear(inputs.shape[-1], 8), nn.Tanh(), last, nn.Flatten(-2)).double()
    optimizer = torch.optim.Adam(network.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for batch in torch.randint(len(inputs), (steps, BATCH)):
        optimizer.zero_grad()
        torch.autograd.backward(loss(network(inputs[batch]), returns[batch]))
        optimizer.step()
        schedule.step()
    return network.requires_grad_(False)


def strategies(returns: Tensor, split: int, steps: int) -> dict[str, Tensor]:
    """Each strategy's weights in the periods from `split` on, learned from those before."""
    scale = float(returns[:split].std())  # in this unit, daily and monthly data look alike
    returns, aversion, skipped = returns / scale, AVERSION * scale, max(WINDOWS)
    seen, unseen = features(returns).tensor_split([split - skipped])
    layer = allocator(returns[:split], aversion)

    def lost_utility(forecast: Tensor, realized: Tensor) -> Tensor:
        return -utility((layer(q=-forecast).x * realized).sum(-1), aversion)

    losses: dict[str, Loss] = {"least squares": nn.functional.mse_loss, "end to end": lost_utility}
    forecasts = {"least variance": torch.zeros_like(returns[split:])}
    forecasts |= {
        name: train(loss, seen, returns[skipped:split], steps)(unseen) for name, loss in losses.items()
    }
    equal = torch.full_like(returns[split:], 1 / returns.shape[1])
    return {"equal weights": equal} | {name: layer(q=-forecast).x for name, forecast in forecasts.items()}


def figures(earned: Tensor) -> dict[str, str]:
    """Per period, in basis points."""
    values = {"return, bp": earned.mean(), "risk, bp": earned.std(), "utility, bp": utility(earned, AVERSION)}
    return {name: f"{1e4 * value:.2f}" for name, value in values.items()}


def draw(history: prices.Prices, weights: dict[str, Tensor], earned: dict[str, Tensor]) -> Figure:
    figure = Figure(figsize=(12, 4.6), layout="constrained")
    wealth, holdings = figure.subplots(1, 2, width_ratios=(3, 2))
    for name, series in earned.items():
        wealth.plot(history.times[-len(series) :], (1 + series).cumprod(0), label=name)
    wealth.set(title="Wealth over the held-out periods")
    wealth.grid(alpha=0.3)
    wealth.legend()
    means = weights["end to end"].mean(0).numpy()
    largest = np.argsort(means)[-20:]
    holdings.barh(range(len(largest)), means[largest], color="C3")
    holdings.set_yticks(range(len(largest)), [history.names[k][:24] for k in largest], parse_math=False)
    holdings.set(title="Mean weights, end to end")
    return figure


def main() -> None:
    parser = options(__doc__)
    parser.add_argument(
        "csv", nargs="?", type=Path, help="a row per date, a column per asset (default: generated)"
    )
    parser.add_argument("--steps", type=natural, default=600, help="of training (default: 600)")
    args = parser.parse_args()
    start_torch(args.seed)
    try:
        rng = np.random.default_rng(args.seed)
        history = prices.read(args.csv, least=2 * max(WINDOWS)) if args.csv else prices.generate(rng)
    except (ValueError, OSError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    print(f"{len(history.names)} assets, {len(history.times)} rows", *history.notes, sep="\n")

    returns = torch.from_numpy(history.values[1:] / history.values[:-1] - 1)
    split = round((1 - HELD_OUT) * len(returns))
    if not returns[:split].any():
        parser.exit(2, f"{parser.prog}: the prices never change in the rows to train on\n")
    weights = strategies(returns, split, args.steps)
    earned = {name: (held * returns[split:]).sum(-1) for name, held in weights.items()}
    print_table({name: figures(series) for name, series in earned.items()})
    save(draw(history, weights, earned), args.out / "portfolio.png")


if __name__ == "__main__":
    main()
