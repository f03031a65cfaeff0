"""Finding a root of each row: Anderson's acceleration, then Newton's method wherever that stalls."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from karush.torch._implicit.gmres import MEMORY, Map, gmres, length, ratio

HISTORY = 8
"""The earlier steps that Anderson's method mixes."""
PATIENCE = 12
"""It gives up on a row after this many steps that do not halve the error."""
PROBES = 4
FORCING = 1e-3
"""How exactly a Newton step is solved for."""
HALVINGS = 30
UNEVEN = 100
"""An unknown may be this many times less accurate, relative to its own size, than the whole."""
FLATTEST = 0.01
"""Where `z - step(z)` changes by less than this per unit of `z`, it understates the error too much."""


@dataclass
class Search:
    """The error of a row is its residual in the units of `z`, and is small enough at `tol |z| + atol`."""

    residual: Map
    is_step: bool
    """Whether the residual is `z - step(z)`, which has the units of `z` already."""
    tol: float
    atol: Tensor
    steps_left: int

    def run(self, z: Tensor, r: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From `z` and its residual: the last point, which rows are roots, and each equation's scale."""
        z, solved, units = self._find(z, r)
        return self._sharpen(z, solved), solved, units

    def _sharpen(self, z: Tensor, solved: Tensor) -> Tensor:
        """Searches again with each unknown in units of its own size, as large ones hide small ones' errors.

        An unknown that is zero but for rounding cannot pass, and then the row stays as it is.
        """
        sizes = z.abs() + torch.finfo(z.dtype).eps * length(z)
        uneven = solved & (UNEVEN * sizes < length(z)).any(1, keepdim=True)
        if not uneven.any():
            return z
        sizes = torch.where(uneven, sizes, 1)

        def scaled(y: Tensor) -> Tensor:
            return torch.where(uneven, self.residual(y * sizes), 0)

        search = Search(scaled, False, UNEVEN * self.tol, torch.zeros_like(self.atol), self.steps_left)
        start, first = z / sizes, scaled(z / sizes)
        open_ = ~search._is_small(length(ratio(first, search._units(start, first))), start) & uneven
        if not open_.any():
            return z
        search.tol = self.tol
        y, sharp, _ = search._find(start, first)
        return torch.where(open_ & sharp, y * sizes, z)

    def _find(self, z: Tensor, r: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        start = z, r
        z, r = self._anderson(z, r)
        stuck = ~length(r).isfinite()
        while True:
            units = self._units(z, r)
            error = _step_error(z, r, *start) if self.is_step else length(ratio(r, units))
            solved, units = self._is_small(error, z), torch.where(units > 0, units, 1)
            if self.steps_left == 0 or (solved | stuck).all():
                return z, solved, units
            z, r, stuck = self._newton(z, r, units, solved | stuck)

    def _is_small(self, error: Tensor, z: Tensor) -> Tensor:
        return (error <= self.tol * length(z) + self.atol) & length(z).isfinite()

    def _slope(self, z: Tensor, r: Tensor, direction: Tensor) -> Tensor:
        """The Jacobian times `direction`, by a finite difference."""
        reach = math.sqrt(torch.finfo(z.dtype).eps) * torch.where(length(z) > 0, length(z), 1)
        size, lost = length(direction), torch.ones_like(reach, dtype=torch.bool)
        # Near z = 0, the first reach can be lost in the residual's rounding.
        for growth in (1, 1e3, 1e3, 1e3):
            reach = torch.where(lost, growth * reach, reach)
            change = self.residual(z + reach * ratio(direction, size)) - r
            if not (lost := (length(change) == 0) & (size > 0) & (length(r) > 0)).any():
                break
        return change * (size / reach)

    def _units(self, z: Tensor, r: Tensor) -> Tensor:
        """About the length of each row of the Jacobian, so that no equation's own scale matters."""
        if self.is_step:
            return z.new_ones(1, 1)
        # Every instance gets the same probes, so that its answer does not depend on its batch.
        probes = torch.randn(PROBES, 1, z.shape[1], generator=torch.Generator().manual_seed(0), device="cpu")
        slopes = torch.stack([self._slope(z, r, probe.to(z)) for probe in probes])
        return slopes.abs().nan_to_num(0, 0, 0).mean(0)

    def _anderson(self, z: Tensor, r: Tensor) -> tuple[Tensor, Tensor]:
        """The best point of Anderson's (1965) iteration on `z - r / slope`."""
        units, slope = self._units(z, r), z.new_ones(1, 1)
        if not self.is_step:
            along = self._slope(z, r, direction := ratio(r, length(r)))
            slope = length(along).copysign((along * direction).sum(1, keepdim=True))
        mixer, best = _Mixer(z), (z, r, length(ratio(r, units)))
        mark, idle = best[2], torch.zeros_like(best[2])
        while self.steps_left > 0:
            open_ = ~self._is_small(best[2], best[0]) & (idle < PATIENCE) & length(r).isfinite()
            if not open_.any():
                break
            self.steps_left -= 1
            mixed = mixer.next(z, -r / slope)
            z = torch.where(open_ & length(mixed).isfinite(), mixed, best[0])
            r = self.residual(z)
            error = length(ratio(r, units))
            better, halved = error < best[2], error < 0.5 * mark
            best = torch.where(better, z, best[0]), torch.where(better, r, best[1]), error.fmin(best[2])
            mark, idle = torch.where(halved, error, mark), torch.where(halved, 0, idle + 1)
        # The rows may be coupled, as by batch normalization, so the residual of their best points is new.
        return best[0], r if torch.equal(z, best[0]) else self.residual(best[0])

    def _newton(self, z: Tensor, r: Tensor, units: Tensor, resting: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One step with a line search. Also says which rows did not move."""
        self.steps_left -= 1
        target = torch.where(resting, 0, -r / units)
        step, _ = gmres(lambda v: self._slope(z, r, v) / units, target, FORCING, MEMORY)
        step, error, moved = step.nan_to_num(0, 0, 0), length(r / units), torch.zeros_like(resting)
        for _ in range(HALVINGS):
            trial = self.residual(z + step)
            moved = ~resting & (length(trial / units) < (1 - 1e-4) * error)
            if (moved | resting).all():
                return z + step, trial, ~moved
            step = torch.where(moved, step, step / 2)
        z = torch.where(moved, z + step, z)
        return z, self.residual(z), ~moved


def _step_error(z: Tensor, r: Tensor, z0: Tensor, r0: Tensor) -> Tensor:
    """The length of `r = z - step(z)`, or more if `r` was flat all the way from the start.

    A step with no fixed point can carry `z` so far that any `r` is small beside it, or lost in its rounding.
    """
    distance = torch.where(length(z - z0) > 0, length(z - z0) / length(r - r0), 0)
    return length(r).maximum(FLATTEST * distance * (length(r) + torch.finfo(z.dtype).eps * length(z)))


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
        (_, memory, width), size = self.moves.shape, length(move - last[0])
        self.moves[:, self.steps % memory] = ratio(move - last[0], size)
        self.images[:, self.steps % memory] = ((image - last[1]) / size).nan_to_num(0, 0, 0)
        self.steps += 1
        gram = self.moves @ self.moves.mT
        gram.diagonal(dim1=1, dim2=2).add_(64 * width * torch.finfo(z.dtype).eps)
        weights: Tensor = torch.linalg.solve_ex(gram, self.moves @ move[:, :, None]).result
        return image.sub((weights.mT @ self.images)[:, 0])
