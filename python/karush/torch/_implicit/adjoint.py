"""The linear system of the backward pass."""

import torch
from torch import Tensor

from karush.torch._implicit.contraction import contract
from karush.torch._implicit.gmres import gmres
from karush.torch._implicit.rows import UNEVEN, Map, length, norm, probes, ratio

REFINEMENTS = 3


def solve(product: Map, target: Tensor, tol: float, max_iter: int, contracts: bool) -> tuple[Tensor, Tensor]:
    """Solves `product(u) = target`, by plain steps first if it `contracts`. Also gives each row's error."""
    size = length(target)
    target = ratio(target, size)
    u, miss, goal = torch.zeros_like(target), target, torch.full_like(size, tol)

    def measure(_: Tensor, r: Tensor) -> tuple[Tensor, Tensor]:
        return norm(r), goal

    if contracts:
        u, r, _, _ = contract(lambda u: product(u) - target, u, -target, None, measure, max_iter)
        miss = -r
    u, miss = gmres(product, target, u, miss, tol, max_iter)
    for _ in range(REFINEMENTS):
        if (terms := _terms_if_uneven(product, target, u, miss, UNEVEN * tol)) is None:
            break
        u, miss, has_gained = _refine(product, target, u, miss, terms, tol, max_iter)
        if not has_gained:
            break
    return size * u, norm(miss)


def _terms_if_uneven(product: Map, target: Tensor, u: Tensor, miss: Tensor, tol: float) -> Tensor | None:
    """About the size of the terms in each equation, if one misses by more than `tol` of them."""
    terms, miss, directions = target.abs(), miss.abs(), probes(u)
    while (miss > tol * terms).any():
        if (probe := next(directions, None)) is None:
            return terms.maximum(miss)
        terms = terms.maximum(product(u * probe).abs())
    return None


def _refine(
    product: Map, target: Tensor, u: Tensor, miss: Tensor, terms: Tensor, tol: float, max_iter: int
) -> tuple[Tensor, Tensor, bool]:
    """Solves again with each entry in units of its terms, as large entries hide small ones' errors."""
    terms = terms + torch.finfo(u.dtype).eps ** 2 * norm(terms) + torch.finfo(u.dtype).tiny
    scaled = miss / terms
    step, _ = gmres(lambda v: product(v * terms) / terms, scaled, torch.zeros_like(u), scaled, tol, max_iter)
    trial = u + step * terms
    left = target - product(trial)
    better = (norm(left / terms) < 0.5 * norm(scaled)) & (norm(left) <= norm(miss).clamp_min(UNEVEN * tol))
    return torch.where(better, trial, u), torch.where(better, left, miss), bool(better.any())
