"""Finding a root of each row: plain steps, then Anderson's acceleration, then Newton's method."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from karush.torch._implicit.contraction import contract
from karush.torch._implicit.gmres import MEMORY, gmres
from karush.torch._implicit.rows import UNEVEN, Map, length, probes, ratio

HISTORY = 24
"""The earlier steps that Anderson's method mixes."""
PATIENCE = 12
"""It gives up on a row after this many steps that do not halve the error."""
FORCING = 1e-3
"""How exactly a Newton step is solved for."""
HALVINGS = 30
REACHES = 4
FLATTEST = 0.01
"""Where `z - step(z)` changes by less than this per unit of `z`, it understates the error too much."""


class Found(NamedTuple):
    z: Tensor
    solved: Tensor
    scale: Tensor | None
    """What to divide each equation by, so that its own scale does not matter."""
    contracts: bool
    """Whether plain steps on the equations so divided found every root."""


@dataclass
class Search:
    """The error of a row is its residual in the units of `z`, and is small enough at `tol |z| + atol`."""

    residual: Map
    is_step: bool
    """Whether the residual is `z - step(z)`, which has the units of `z` already."""
    tol: float
    atol: Tensor
    steps_left: int

    def run(self, z: Tensor, r: Tensor) -> Found:
        """From `z` and its residual."""
        found, r = self._find(z, r)
        return found._replace(z=self._sharpen(found.z, r, found.solved))

    def _sharpen(self, z: Tensor, r: Tensor, solved: Tensor) -> Tensor:
        """Searches again with each unknown in units of its own size, as large ones hide small ones' errors.

        An unknown that is zero but for rounding cannot pass, and then the row stays as it is.
        """
        typical = length(z) / math.sqrt(z.shape[1])
        sizes = z.abs() + torch.finfo(z.dtype).eps * typical
        uneven = solved & (UNEVEN * sizes.amin(1, keepdim=True) < typical)
        miss, terms = r.abs() * uneven, z.abs() if self.is_step else torch.zeros_like(z)
        reach, directions = math.sqrt(torch.finfo(z.dtype).eps), probes(z)
        while (open_ := (miss > UNEVEN * self.tol * terms).any(1, keepdim=True)).any():
            if (probe := next(directions, None)) is None:
                return self._find_scaled(z, torch.where(open_, sizes, 1), open_)
            terms = terms.fmax((self.residual(z + reach * probe * sizes) - r).abs() / reach)
        return z

    def _find_scaled(self, z: Tensor, sizes: Tensor, open_: Tensor) -> Tensor:
        def scaled(y: Tensor) -> Tensor:
            return torch.where(open_, self.residual(y * sizes), 0)

        search = Search(scaled, False, self.tol, torch.zeros_like(self.atol), self.steps_left)
        found, _ = search._find(start := z / sizes, scaled(start))
        return torch.where(open_ & found.solved, found.z * sizes, z)

    def _find(self, z: Tensor, r: Tensor) -> tuple[Found, Tensor]:
        start, slope = (z, r), self._typical_slope(z, r)

        def measure(z: Tensor, r: Tensor) -> tuple[Tensor, Tensor]:
            return length(r) if slope is None else length(r) / slope.abs(), self._goal(z) / 2

        z, r, steps, contracts = contract(self.residual, z, r, slope, measure, self.steps_left // 2)
        self.steps_left -= steps
        solved, units = self._judge(z, r, start)
        if solved.all():
            return Found(z, solved, slope if contracts else units, contracts), r
        z, r = self._anderson(z, r, units, slope)
        resting = ~length(r).isfinite()
        while True:
            solved, units = self._judge(z, r, start)
            if self.steps_left == 0 or (solved | resting).all():
                return Found(z, solved, units, False), r
            z, r, resting = self._newton(z, r, z.new_ones(()) if units is None else units, solved | resting)

    def _judge(self, z: Tensor, r: Tensor, start: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor | None]:
        """Which rows are roots, and about the length of each row of the Jacobian, unless it is a step's."""
        if self.is_step:
            return self._is_small(_step_error(z, r, *start), z), None
        units = torch.stack([*map(self._jacobian(z, r), probes(z))]).abs_().nan_to_num_(0, 0, 0).mean(0)
        return self._is_small(length(ratio(r, units)), z), units.masked_fill(units == 0, 1)

    def _goal(self, z: Tensor) -> Tensor:
        return self.tol * length(z) + self.atol

    def _is_small(self, error: Tensor, z: Tensor) -> Tensor:
        return (error <= (goal := self._goal(z))) & goal.isfinite()

    def _jacobian(self, z: Tensor, r: Tensor) -> Map:
        """The product with the Jacobian at `z`, by finite differences."""
        size = length(z)
        first = math.sqrt(torch.finfo(z.dtype).eps) * torch.where(size > 0, size, math.sqrt(z.shape[1]))

        def product(direction: Tensor) -> Tensor:
            size, reach = length(direction), first
            # Near z = 0, the first reach can be lost in the residual's rounding.
            for _ in range(REACHES):
                step = (reach / size).masked_fill_(size == 0, 0)
                change = self.residual(torch.addcmul(z, step, direction)) - r
                if change.all():
                    break
                lost = ~change.any(1, keepdim=True) & (size > 0) & r.any(1, keepdim=True)
                if not lost.any():
                    break
                reach = torch.where(lost, 1e3 * reach, reach)
            return ratio(change, step)

        return product

    def _typical_slope(self, z: Tensor, r: Tensor) -> Tensor | None:
        """The Jacobian's Rayleigh quotient along `r`, or its gain there if it turns `r` far aside."""
        if self.is_step:
            return None
        along = self._jacobian(z, r)(direction := ratio(r, length(r)))
        gain, quotient = length(along), (along * direction).sum(1, keepdim=True)
        slope = torch.where(2 * quotient.abs() > gain, quotient, gain.copysign(quotient))
        # Many residuals have the form z - step(z), for which 1 suits the other directions too.
        return torch.where((slope.abs() - 1).abs() > 0.7, slope, slope.sign()).masked_fill_(~(gain > 0), 1)

    def _anderson(
        self, z: Tensor, r: Tensor, units: Tensor | None, slope: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The best point of Anderson's (1965) iteration on `z - r / slope`."""
        mixer, best = _Mixer(z), (z, r, error := _error(r, units))
        mark, idle = error, torch.zeros_like(error)
        for _ in range((self.steps_left + 1) // 2):  # the rest are kept for Newton's method
            open_ = (best[2] > self._goal(best[0])) & (idle < PATIENCE) & r.isfinite().all(1, keepdim=True)
            if not open_.any():
                break
            self.steps_left -= 1
            mixed = mixer.next(z, -r if slope is None else -r / slope)
            z = torch.where(open_ & mixed.isfinite().all(1, keepdim=True), mixed, best[0])
            error = _error(r := self.residual(z), units)
            better, halved = error < best[2], error < 0.5 * mark
            best = torch.where(better, z, best[0]), torch.where(better, r, best[1]), error.fmin(best[2])
            mark, idle = torch.where(halved, error, mark), (idle + 1).masked_fill_(halved, 0)
        # The rows may be coupled, as by batch normalization, so the residual of their best points is new.
        return best[0], r if torch.equal(z, best[0]) else self.residual(best[0])

    def _newton(self, z: Tensor, r: Tensor, units: Tensor, resting: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One step with a line search. Also says which rows did not move."""
        self.steps_left -= 1
        target, jacobian = torch.where(resting, 0, -r / units), self._jacobian(z, r)
        error, moved = length(target), torch.zeros_like(resting)
        step, _ = gmres(
            lambda v: jacobian(v) / units, target, torch.zeros_like(z), target, FORCING * error, MEMORY
        )
        step = step.nan_to_num(0, 0, 0)
        for _ in range(HALVINGS):
            trial = self.residual(z + step)
            moved = ~resting & (length(trial / units) < (1 - 1e-4) * error)
            if (moved | resting).all():
                return z + step, trial, ~moved
            step = torch.where(moved, step, step / 2)
        z = torch.where(moved, z + step, z)
        return z, self.residual(z), ~moved


def _error(r: Tensor, units: Tensor | None) -> Tensor:
    return length(r if units is None else r / units)


def _step_error(z: Tensor, r: Tensor, z0: Tensor, r0: Tensor) -> Tensor:
    """The length of `r = z - step(z)`, or more if `r` was flat all the way from the start.

    A step with no fixed point can carry `z` so far that any `r` is small beside it, or lost in its rounding.
    """
    size, distance = length(r), ratio(length(z - z0), length(r - r0))
    return size.maximum(FLATTEST * distance * (size + torch.finfo(z.dtype).eps * length(z)))


class _Mixer:
    """Combines the last few points so that the same combination of their moves is least."""

    def __init__(self, z: Tensor) -> None:
        count, width = z.shape
        self.moves, self.images = z.new_zeros(2, count, min(HISTORY, width), width)
        self.last: tuple[Tensor, Tensor] | None = None
        self.steps = 0

    def next(self, z: Tensor, move: Tensor) -> Tensor:
        image = z + move
        last, self.last = self.last, (move, image)
        if last is None:
            return image
        memory, size = self.moves.shape[1], length(change := move - last[0])
        self.moves[:, self.steps % memory] = ratio(change, size)
        self.images[:, self.steps % memory] = ((image - last[1]) / size).nan_to_num(0, 0, 0)
        self.steps += 1
        gram = self.moves @ self.moves.mT
        gram.diagonal(dim1=1, dim2=2).add_(64 * torch.finfo(z.dtype).eps)
        weights: Tensor = torch.linalg.solve_ex(gram, self.moves @ move[:, :, None]).result
        return image.sub((weights.mT @ self.images)[:, 0])
