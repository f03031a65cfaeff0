"""Learn the parity of a long string from its answer alone, as in Wang, Donti, Wilder and Kolter (2019).

One small SATNet layer is applied along the string, to the bit that it carries and the next one. Only its
last output is supervised, so it must find exclusive or with no hint of the steps.
"""

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

import common
from karush.torch import SATNet

BATCH = 100
PATIENCE = 45
"""Steps before a layer that still does no better than chance is drawn anew."""


def chain(layer: SATNet, strings: Tensor) -> Tensor:
    """The probability that each string is odd. The carried bit is rounded, as in the paper."""
    is_input, carried = torch.tensor([1, 1, 0]), strings[:, 0]
    for bit in strings.T[1:]:
        carried = layer(torch.stack([carried.detach().round(), bit, torch.zeros_like(bit)], 1), is_input)[
            :, 2
        ]
    return carried


def train(strings: Tensor, steps: int) -> tuple[SATNet, list[float], int]:
    """Until the layer is sure of its batches. Returns it, the loss of each step, and the layers drawn."""
    losses, draws = list[float](), 0
    for step in range(steps):
        if step % PATIENCE == 0 and (step == 0 or np.mean(losses[-5:]) > 0.6):
            layer, draws = SATNet(3, 4, aux=4), draws + 1
            optimizer = torch.optim.Adam(layer.parameters(), lr=0.1)
        batch = strings[torch.randint(len(strings), (BATCH,))]
        loss = torch.nn.functional.binary_cross_entropy(chain(layer, batch), batch.sum(1) % 2)
        losses.append(loss.item())
        if losses[-1] < 0.05:
            break
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return layer, losses, draws


def main() -> None:
    parser = common.options(__doc__)
    parser.add_argument("--bits", type=common.positive, nargs="+", default=[20, 40], help="(default: 20 40)")
    parser.add_argument("--steps", type=common.positive, default=1800, help="at most (default: 1800)")
    options = parser.parse_args()
    if min(options.bits) < 2:
        parser.error("a string needs at least 2 bits")
    common.start_torch(options.seed)

    figure, rows = Figure(figsize=(6, 3.6), layout="constrained"), {}
    axes = figure.subplots()
    for bits in options.bits:
        training, test = torch.randint(2, (10_000, bits)).float().split([9000, 1000])
        layer, losses, draws = train(training, options.steps)
        error = (chain(layer, test).round() != test.sum(1) % 2).double().mean()
        rows[f"{bits} bits"] = {
            "test error": f"{error:.1%}",
            "steps": str(len(losses)),
            "layers drawn": str(draws),
        }
        axes.plot(losses, label=f"{bits} bits")
    common.print_table(rows)
    axes.set(xlabel="step", ylabel="training loss")
    axes.legend()
    common.save(figure, options.out / "parity.png")


if __name__ == "__main__":
    main()
