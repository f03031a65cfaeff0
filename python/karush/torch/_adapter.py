"""Any `Operation` as a PyTorch function: differentiable in both modes, mappable and compilable."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from karush._arrays import as_array, check_axes
from karush._operation import Operation
from karush._sparse import Pattern, split_sparse
from karush._steps import Group, Solve, presence
from karush.torch._function import bind


def split(name: str, value: Any) -> tuple[Pattern | None, Any]:
    if not isinstance(value, Tensor):
        return split_sparse(value)
    if value.layout == torch.strided:
        return None, value
    entries = value.to_sparse_coo().coalesce()
    if entries.ndim != 2 or entries.dense_dim():
        raise ValueError(f"{name} is a sparse tensor, and must have two axes; see karush.Sparse")
    rows, columns = entries.indices().numpy(force=True).astype(np.uintp)
    return Pattern((value.shape[0], value.shape[1]), rows, columns), entries.values()


def array(name: str, value: Any) -> Tensor:
    """A real tensor of at least single precision. Anything else keeps all of its digits."""
    if not isinstance(value, Tensor):
        if _holds_tensor(value):  # converting it would cut their derivatives
            raise TypeError(f"{name} is a list that holds tensors; join them with torch.stack")
        if torch.compiler.is_compiling():
            return torch.as_tensor(value, dtype=torch.float64)
        return torch.from_numpy(as_array(name, value).copy())
    check_axes(name, value.ndim)
    dtype = value.dtype
    if dtype.is_complex:
        raise TypeError(f"{name} must hold real numbers, not {dtype}")
    return value.float() if dtype.is_floating_point and dtype.itemsize < 4 else value


def _holds_tensor(value: Any) -> bool:
    return any(map(_holds_tensor, value)) if isinstance(value, list | tuple) else isinstance(value, Tensor)


def precision(values: Sequence[Any]) -> str:
    """PyTorch's promotion over the floating tensors. Lists, NumPy arrays and scalars follow them."""
    deciding = (-1, 8)  # whether it has axes, and the bytes of an entry
    for value in values:
        if isinstance(value, Tensor) and value.is_floating_point():
            deciding = max(deciding, (min(value.ndim, 1), value.dtype.itemsize))
    return "float64" if deciding[1] == 8 else "float32"


def repeat(scalar: Tensor, length: int) -> Tensor:
    return scalar.expand(length)


def detach(array: Tensor) -> Tensor:
    return array.detach()


def solve(operation: Operation, inputs: Group, precision: str) -> Sequence[Tensor]:
    present, tensors = presence(inputs), [tensor for tensor in inputs if tensor is not None]
    if torch.compiler.is_dynamo_compiling():
        from karush.torch import _compiled  # it loads the compiler, which takes a second

        return _compiled.solve(operation, present, precision, tensors)
    return bind(Solve(operation, (present,), precision), tensors)
