"""Sharing the cores with PyTorch's own threads, and with the other processes of `torch.distributed`."""

import ctypes
import os
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, TypeVar

import torch.distributed

from karush import _native

T = TypeVar("T")

_DISTRIBUTED = torch.distributed.is_available()
_SOFT_PAUSE = 1
_divide_among = lru_cache(maxsize=1)(_native.share_cores)


def on_shared_cores(work: Callable[..., T], *arguments: Any) -> T:
    """Runs a solver on PyTorch's threads, which would otherwise spin beside it, and on more if it may."""
    # Some launchers, such as `mp.spawn`, leave no sign of the other processes but the group itself.
    grouped = _DISTRIBUTED and torch.distributed.is_initialized()
    _divide_among(torch.distributed.get_world_size() if grouped else 1)
    _native.borrow_team(torch.get_num_threads())
    try:
        return work(*arguments)
    finally:
        _native.borrow_team(1)


def _find_openmp() -> None:
    loaded = ctypes.CDLL(torch._C.__file__)  # a name is looked up in the libraries that it links to as well
    if hasattr(loaded, "GOMP_parallel") and hasattr(loaded, "omp_pause_resource_all"):
        _native.found_openmp(ctypes.cast(loaded.GOMP_parallel, ctypes.c_void_p).value or 0)
        # A forked child would wait for ever for its parent's team. This disbands it until it is next needed.
        os.register_at_fork(before=partial(loaded.omp_pause_resource_all, _SOFT_PAUSE))


if sys.platform == "linux":
    _find_openmp()
