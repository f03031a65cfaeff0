"""Implicit layers for any PyTorch function. They run on the tensors' own device, as that function does."""

from karush.torch._implicit.layer import fixed_point, root

__all__ = ["fixed_point", "root"]
