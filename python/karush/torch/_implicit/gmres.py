"""Restarted GMRES (Saad and Schultz, 1986), with a Krylov space for each row of a batch."""

import math
from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor

Map: TypeAlias = Callable[[Tensor], Tensor]
"""Takes one row for each instance to another."""

MEMORY = 50
"""The most vectors that are kept, whatever the number of steps."""


def length(rows: Tensor) -> Tensor:
    """The root mean square of each row, as a column, without overflow or underflow."""
    largest = rows.abs().amax(1, keepdim=True)
    return largest * ratio(rows, largest).square().mean(1, keepdim=True).sqrt()


def ratio(top: Tensor, bottom: Tensor) -> Tensor:
    """A quotient in which 0 / 0 is 0."""
    return torch.where(top == 0, 0, top / bottom)


def gmres(product: Map, target: Tensor, tol: float, max_iter: int) -> tuple[Tensor, Tensor]:
    """Solves `product(x) = target`. Also returns each row's relative error, measured afresh."""
    x, miss, size = torch.zeros_like(target), target, length(target)
    while max_iter > 0 and (open_ := length(miss) > tol * size).any():
        steps, left = min(MEMORY, max_iter, target.shape[1]), length(miss)
        x = x + left * _cycle(product, torch.where(open_, miss / left, 0), tol * size / left, steps)
        miss, max_iter = target - product(x), max_iter - steps
        if not (open_ & (length(miss) < 0.99 * left)).any():
            break
    return x, ratio(length(miss), size)


def _cycle(product: Map, target: Tensor, tol: Tensor, steps: int) -> Tensor:
    """The least residual over `steps` Krylov directions. A row stops at its own `tol`, or at a breakdown."""
    count, width = target.shape
    norm, tiny = math.sqrt(width), 4 * torch.finfo(target.dtype).eps
    basis = target.new_zeros(count, steps + 1, width)
    basis[:, 0] = target / norm
    # Rotations Q bring the Hessenberg matrix to a triangle R. The residual is the last entry of Q e1.
    rotations = torch.eye(steps + 1, dtype=target.dtype, device=target.device).repeat(count, 1, 1)
    triangle = rotations[:, :steps, :steps].clone()
    open_, used = (target != 0).any(1, keepdim=True), []
    for k in range(steps):
        new, known = product(basis[:, k]), basis[:, : k + 1]
        before, column = length(new) * norm, target.new_zeros(())
        for _ in range(2):  # the second pass restores the orthogonality that rounding loses
            overlap = known @ new[:, :, None]
            new, column = new - (overlap.mT @ known)[:, 0], column + overlap
        rest, column = length(new) * norm, (rotations[:, : k + 1, : k + 1] @ column)[:, :, 0]
        pivot = torch.hypot(column[:, k:], rest)
        used.append(open_ := open_ & (pivot > tiny * before))
        cos, sin = torch.where(open_, column[:, k:] / pivot, 1), torch.where(open_, rest / pivot, 0)
        upper, lower = rotations[:, k], rotations[:, k + 1]
        rotations[:, k], rotations[:, k + 1] = cos * upper + sin * lower, cos * lower - sin * upper
        triangle[:, : k + 1, k] = torch.where(
            open_, torch.cat([column[:, :k], pivot], 1), triangle[:, : k + 1, k]
        )
        open_ = open_ & (rotations[:, k + 1, :1].abs() > tol) & (rest > tiny * before)
        basis[:, k + 1] = torch.where(open_, new / rest, 0)
        if not open_.any():
            break
    k = len(used)
    right = (rotations[:, :k, 0] * torch.cat(used, 1))[:, :, None]
    weights: Tensor = torch.linalg.solve_triangular(triangle[:, :k, :k], right, upper=True)
    return norm * (weights.mT @ basis[:, :k])[:, 0]
