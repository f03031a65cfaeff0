"""A program as a module, with some inputs fixed or learned."""

from typing import Any

import torch
from torch import Tensor

from karush._program.framework import Layer
from karush._sparse import Pattern, split_sparse
from karush.torch import _adapter
from karush.torch._transfer import expect_constant


class PreparedLayer(Layer, torch.nn.Module):
    """A `Parameter` is learned. Any other input is copied into a buffer."""

    _adapter = _adapter

    def _keep(self, name: str, value: Any) -> Pattern | None:
        variable = isinstance(value, torch.nn.Parameter) or getattr(value, "requires_grad", False)
        # A constant sparse tensor is kept as dense values, which DistributedDataParallel can broadcast.
        pattern, values = split_sparse(value) if variable else _adapter.split(name, value)
        if isinstance(values, torch.nn.Parameter):
            self.register_parameter(name, values)
        elif isinstance(values, Tensor):
            self.register_buffer(name, values if values.requires_grad else values.clone())
        else:
            self.register_buffer(name, _adapter.array(name, values))
            self._followers.append(name)
        return pattern

    def _kept(self, name: str) -> Any:
        values = getattr(self, name)
        if not (values.is_cpu or values.requires_grad or torch.compiler.is_compiling()):
            expect_constant(values)
        return values
