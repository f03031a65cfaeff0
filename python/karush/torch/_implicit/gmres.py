"""Restarted GMRES (Saad and Schultz, 1986), with a Krylov space for each row of a batch."""

import torch
from torch import Tensor

from karush.torch._implicit.rows import Map, length, norm

MEMORY = 50
"""The most vectors that are kept, whatever the number of steps."""


def gmres(
    product: Map, target: Tensor, x: Tensor, miss: Tensor, goal: float | Tensor, max_iter: int
) -> tuple[Tensor, Tensor]:
    """Improves `x` until the length of its `miss`, `target - product(x)`, is at most `goal`. Returns both."""
    left = length(miss)
    while max_iter > 0 and (open_ := left > goal).any():
        steps, before = min(MEMORY, max_iter, target.shape[1]), left
        x = x + left * _cycle(product, torch.where(open_, miss / left, 0), goal / left, steps)
        miss, max_iter = target - product(x), max_iter - steps
        if not (open_ & ((left := length(miss)) < 0.99 * before)).any():
            break
    return x, miss


def _cycle(product: Map, target: Tensor, tol: Tensor, steps: int) -> Tensor:
    """The least residual of unit rows over `steps` directions. A row stops at its `tol`, or a breakdown."""
    count, width = target.shape
    tiny = 4 * torch.finfo(target.dtype).eps
    basis = target.new_zeros(count, steps + 1, width)
    basis[:, 0] = target
    # Rotations Q bring the Hessenberg matrix to a triangle R. The residual is the last entry of Q e1.
    rotations = torch.eye(steps + 1, dtype=target.dtype, device=target.device).repeat(count, 1, 1)
    triangle = rotations[:, :steps, :steps].clone()
    open_, used = (target != 0).any(1, keepdim=True), []
    for k in range(steps):
        new, known = product(basis[:, k]), basis[:, : k + 1]
        before, column = norm(new), target.new_zeros(())
        for _ in range(2):  # the second pass restores the orthogonality that rounding loses
            overlap = known @ new[:, :, None]
            new, column = new - (overlap.mT @ known)[:, 0], column + overlap
        rest, column = norm(new), (rotations[:, : k + 1, : k + 1] @ column)[:, :, 0]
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
    return (weights.mT @ basis[:, :k])[:, 0]
