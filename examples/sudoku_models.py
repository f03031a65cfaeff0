"""Models that fill in Sudoku boards. None of them is told the rules."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy, cross_entropy, one_hot

from karush.torch import SATNet

Rules = Callable[..., Tensor]
"""From `(z, is_input, evidence)` to probabilities, as a SATNet layer or its `decode`."""


class Batch(NamedTuple):
    given: Tensor
    """Which cells have a clue, `(boards, 81)`."""
    clues: Tensor
    """For each of those, its digit from 0 to 8, or else a picture of it."""
    labels: Tensor
    """The solution's digits from 0 to 8, `(boards, 81)`."""


def bits(cells: Tensor) -> Tensor:
    """From something of each cell, or of each of its digits, to the 729 variables."""
    return (cells if cells.ndim == 3 else cells[..., None].expand(-1, -1, 9)).flatten(1)


class ConvNet(nn.Module):
    """The lecture's baseline of ten 3 by 3 convolutions, at 64 channels instead of 512.

    With `masked` it is ConvNetMask, which is also told which bits are given, and keeps them.
    """

    def __init__(self, masked: bool, width: int = 64) -> None:
        super().__init__()
        self.masked, layers = masked, list[nn.Module]()
        for inputs in [18 if masked else 9] + 9 * [width]:
            layers += [nn.Conv2d(inputs, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU()]
        self.layers = nn.Sequential(*layers, nn.Conv2d(width, 9, 1), nn.Sigmoid())

    def forward(self, z: Tensor, is_input: Tensor, evidence: None = None) -> Tensor:
        planes = torch.cat([x.view(-1, 9, 9, 9) for x in ([z, is_input] if self.masked else [z])], dim=3)
        output: Tensor = self.layers(planes.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1)
        return torch.where(is_input, z, output) if self.masked else output


class Player(nn.Module):
    """Shows its rules a board as 729 bits, in a fixed order."""

    def __init__(self, rules: nn.Module, order: Tensor) -> None:
        super().__init__()
        self.rules, self.order = rules, order

    def forward(self, batch: Batch, rules: Rules | None = None) -> Tensor:
        """The probability of each digit in each cell, `(boards, 81, 9)`."""
        z = torch.zeros(*batch.given.shape, 9).index_put((batch.given,), one_hot(batch.clues, 9).float())
        return self.solve(z, batch.given, None, rules)

    def solve(self, z: Tensor, given: Tensor, evidence: Tensor | None, rules: Rules | None = None) -> Tensor:
        inputs = (None if cells is None else bits(cells)[:, self.order] for cells in (z, given, evidence))
        return (rules or self.rules)(*inputs)[:, self.order.argsort()].view(-1, 81, 9)

    def loss(self, batch: Batch, progress: float) -> Tensor:
        return binary_cross_entropy(self(batch), one_hot(batch.labels, 9).float())


class Reader(Player):
    """Reads the clues from pictures, and learns that along with the rules.

    A SATNet layer takes the clues that it is sure of as inputs, and the others as evidence that the rules
    can overrule. As in the SATNet paper, the loss sees the labels of the clues.
    """

    TRUST = 0.04
    """The weight of the reader's log-odds, relative to the diagonal of `S S'`."""
    ALONE = 0.8
    """The share of the training after which the rules get what the reader reads."""

    def __init__(self, rules: nn.Module, order: Tensor) -> None:
        super().__init__(rules, order)
        self.eyes = nn.Sequential(
            *(nn.Conv2d(1, 16, 5, stride=2), nn.BatchNorm2d(16), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3, stride=2), nn.BatchNorm2d(32), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(800, 128), nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, 9)),
        )

    def forward(self, batch: Batch, rules: Rules | None = None) -> Tensor:
        return self.solve(*self.inputs(self.read(batch), batch.given), rules)

    def read(self, batch: Batch) -> Tensor:
        """The logits of each clue. In training, the pictures are moved by up to two pixels."""
        shift = torch.randint(-2, 3, (2,)).tolist() if self.training else [0, 0]
        logits: Tensor = self.eyes(batch.clues.roll(shift, (1, 2))[..., None].permute(0, 3, 1, 2) / 255)
        return logits

    def inputs(self, logits: Tensor, given: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        z = torch.zeros(*given.shape, 9).index_put((given,), logits.softmax(-1))
        if not isinstance(self.rules, SATNet):
            return z, given, None
        # These log-odds are zero for a reader that knows nothing.
        odds = (z.logit(1e-5) + math.log(8)) * given[..., None]
        # The rules learn faster from inputs, so training takes more clues as sure.
        sure = z.amax(-1) > (0.8 if self.training else 0.999)
        return z, sure, self.TRUST * self.rules.S.detach().square().sum(1).mean() * odds

    def loss(self, batch: Batch, progress: float) -> Tensor:
        """Misreads slow the rules' learning, so until late they get the teacher's digits instead."""
        logits = self.read(batch)
        lesson, judged = self.teach(batch, logits.detach(), progress)
        if progress < self.ALONE:
            guess = super().forward(batch._replace(clues=lesson.argmax(-1)))
        else:
            guess = self.solve(*self.inputs(logits, batch.given))
        answers = one_hot(batch.labels[judged], 9).float()
        return binary_cross_entropy(guess[judged], answers) + cross_entropy(logits, lesson)

    def teach(self, batch: Batch, logits: Tensor, progress: float) -> tuple[Tensor, Tensor]:
        """The probabilities that the reader should give, and the cells whose labels the loss may see."""
        return one_hot(batch.labels[batch.given], 9).float(), torch.ones_like(batch.given)


class UnlabelledReader(Reader):
    """Never sees the label of a clue: only the pictures, and the answers for the blank cells.

    Through the layer alone, neither the reader nor the rules can start without the other. So the teacher
    keeps plain counts of which answers occur together, from which naive Bayes guesses each clue.
    """

    def __init__(self, rules: nn.Module, order: Tensor) -> None:
        super().__init__(rules, order)
        self.together, self.by_chance = torch.ones(729, 729), torch.ones(729, 729)

    def teach(self, batch: Batch, logits: Tensor, progress: float) -> tuple[Tensor, Tensor]:
        blank = ~batch.given
        seen, uniform = bits(one_hot(batch.labels, 9) * blank[..., None]).float(), bits(blank) / 9
        self.together += seen.T @ seen
        self.by_chance += uniform.T @ uniform
        likelihoods = (seen @ (self.together / self.by_chance).log()).view(-1, 81, 9)
        # The reader's own opinion counts more as it learns, as in expectation maximization.
        return (likelihoods[batch.given] + min(1.5, 10 * progress) * logits).softmax(-1), blank
