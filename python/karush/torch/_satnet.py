"""The SATNet layer for PyTorch."""

import torch
from torch import Tensor

from karush._satnet.layer import Layer
from karush.torch import _adapter


class SATNet(Layer[Tensor], torch.nn.Module):
    """A MAXSAT relaxation whose clauses, the parameter `S`, are learned.

    It takes the arguments and the saved states of the original `satnet.SATNet`. Without a `seed`, `S` is
    drawn from PyTorch's generator, as any module's parameters are.
    """

    _adapter = _adapter

    def _initial(self, shape: tuple[int, int], deviation: float) -> Tensor:
        if self.seed is None:
            return torch.nn.Parameter(deviation * torch.randn(shape))
        return torch.nn.Parameter(
            torch.tensor(self._drawn(shape, deviation), dtype=torch.get_default_dtype())
        )
