"""A transformer block whose attention is a CVXPY problem: sparse, with a learned cap on its norm.

Each token must report the mean value of the earlier tokens that share its key. Softmax gives every other
token some weight, and the layer gives most of them none.
"""

import cvxpy as cp
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from common import natural, options, print_table, save, start_torch
from karush.torch import ConvexLayer

TOKENS, KEYS, WIDTH, HEADS, BATCH = 16, 4, 32, 2, 16


class CappedAttention(nn.Module):
    """The weights nearest to the scores that sum to one, and that a mask and a cap on their norm allow."""

    def __init__(self) -> None:
        super().__init__()
        weights, scores, cap = cp.Variable(TOKENS), cp.Parameter(TOKENS), cp.Parameter()
        allowed = cp.Parameter(TOKENS)
        constraints = [cp.sum(weights) == 1, weights >= 0, weights <= allowed, cp.norm(weights) <= cap]
        problem = cp.Problem(cp.Minimize(cp.sum_squares(weights - scores)), constraints)
        self.project = ConvexLayer(problem, [scores, allowed, cap], [weights])
        self.freedom = nn.Parameter(torch.zeros(HEADS, 1))

    def forward(self, scores: Tensor, mask: Tensor) -> Tensor:
        # Even weights have the least norm, and a single weight has the most.
        least = mask.sum(-1).rsqrt()
        cap = least + self.freedom.sigmoid() * (1.1 - least)
        weights: Tensor = self.project(scores, mask, cap)[0]  # (batch, heads, tokens) are all batch axes
        return weights.to(scores.dtype)  # half precision comes back as float32


class Softmax(nn.Module):
    def forward(self, scores: Tensor, mask: Tensor) -> Tensor:
        return scores.masked_fill(~mask, -torch.inf).softmax(-1)


class Block(nn.Module):
    """Causal attention and a perceptron, between an embedding and a readout."""

    def __init__(self, attention: nn.Module) -> None:
        super().__init__()
        self.attention, self.embed, self.read = attention, nn.Linear(KEYS + 1, WIDTH), nn.Linear(WIDTH, 1)
        self.roles, self.merge = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.perceptron = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH))

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The answers, and the attention weights."""
        x = self.embed(tokens)
        queries, keys, values = self.roles(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        causal = torch.ones(TOKENS, TOKENS, dtype=torch.bool).tril()
        weights = self.attention(queries @ keys.mT / keys.shape[-1] ** 0.5, causal)
        x = x + self.merge((weights @ values).transpose(1, 2).flatten(2))
        return self.read(x + self.perceptron(x))[..., 0], weights


def draw_batch(count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The tokens, their answers, and which tokens each answer is the mean of."""
    keys, values = torch.eye(KEYS)[torch.randint(KEYS, (count, TOKENS))], torch.randn(count, TOKENS, 1)
    relevant = (keys @ keys.mT).tril()
    return torch.cat([keys, values], -1), (relevant @ values)[..., 0] / relevant.sum(-1), relevant > 0


def train(block: Block, steps: int) -> Block:
    optimizer = torch.optim.Adam(block.parameters(), 1e-2)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.05, steps)
    for _ in range(steps):
        tokens, answers, _ = draw_batch(BATCH)
        optimizer.zero_grad()
        (block(tokens)[0] - answers).square().mean().backward()
        optimizer.step()
        schedule.step()
    return block


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--steps", type=natural, default=300, help="of training (default: 300)")
    args = parser.parse_args()
    figure, table = Figure(figsize=(8, 4), layout="constrained"), {}
    for (name, attention), axes in zip(
        {"softmax": Softmax(), "constrained": CappedAttention()}.items(), figure.subplots(1, 2), strict=True
    ):
        start_torch(args.seed)
        block, (tokens, answers, relevant) = train(Block(attention), args.steps), draw_batch(100)
        with torch.no_grad():
            found, weights = block(tokens)
        ignored = (weights.transpose(0, 1)[:, ~relevant & torch.ones_like(relevant).tril()] < 1e-9).float()
        table[name] = {
            "error": f"{(found - answers).square().mean():.4f}",
            "zero weights": f"{ignored.mean():.0%}",
        }
        axes.imshow(weights[0, 0].clamp(min=1e-6).log10(), vmin=-6, vmax=0)
        axes.set(title=f"{name}: log weights of one head", xlabel="attends to", ylabel="token")
    print_table(table)
    save(figure, args.out / "constrained_attention.png")


if __name__ == "__main__":
    main()
