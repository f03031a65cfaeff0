"""Measures of a batch that has one row for each instance. Each gives a column."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TypeAlias

import torch
from torch import Tensor

Map: TypeAlias = Callable[[Tensor], Tensor]
"""Takes one row for each instance to another."""

PROBES = 4
UNEVEN = 100
"""An entry may be this many times less accurate, relative to its own terms, than its row."""


def length(rows: Tensor) -> Tensor:
    """The Euclidean norm of each row, without overflow or underflow."""
    largest = rows.abs().amax(1, keepdim=True).clamp_min(torch.finfo(rows.dtype).tiny)
    return largest * norm(rows / largest)


def norm(rows: Tensor) -> Tensor:
    """The same for entries of moderate size, which is faster."""
    return torch.linalg.vector_norm(rows, dim=1, keepdim=True)  # type: ignore[no-any-return]


def ratio(top: Tensor, bottom: Tensor) -> Tensor:
    """A quotient in which 0 / 0 is 0."""
    return (top / bottom).masked_fill_(top == 0, 0)


def probes(like: Tensor) -> Iterator[Tensor]:
    """Random rows. Every instance gets the same, so that its answer does not depend on its batch."""
    return iter(_probes(like.shape[1]).to(like).unbind())


@lru_cache(maxsize=8)
def _probes(width: int) -> Tensor:
    with torch.inference_mode(False):
        generator = torch.Generator().manual_seed(0)
        return torch.randn(PROBES, 1, width, generator=generator, dtype=torch.float32, device="cpu")
