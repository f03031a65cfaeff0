"""The caller's values as arrays of real numbers, and results in the caller's precision."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from karush._native import MAX_AXES

Array: TypeAlias = NDArray[Any]
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def as_array(name: str, value: Any) -> Array:
    """`value` as an array of real numbers in its own dtype, or an error that names it."""
    if type(value) is np.ndarray and value.dtype.kind == "f" and value.ndim <= MAX_AXES:
        return value
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; fill them first")
    if getattr(value, "requires_grad", False):
        raise TypeError(f"{name} is a tensor that needs a gradient; use karush.torch")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not an array: {error}") from None
    except TypeError as error:
        raise TypeError(
            f"{name} has no values that NumPy can read; use karush.jax or karush.torch"
        ) from error
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    check_axes(name, array.ndim)
    return array


def check_axes(name: str, axes: int) -> None:
    if axes > MAX_AXES:
        raise ValueError(f"{name} has {axes} axes, past the limit of {MAX_AXES}")


def as_weight(name: str, weight: Any, output: Array) -> Array:
    """The caller's weight on the output of this name, in that output's shape."""
    array = as_array(f"the weight on {name}", weight)
    try:
        return array if array.shape == output.shape else np.broadcast_to(array, output.shape)
    except ValueError:
        raise ValueError(f"the weight on {name} has shape {array.shape}, not {output.shape}") from None


def as_float64(array: Array) -> Array:
    """An aligned float64 array, copied only if need be."""
    return array if array.dtype is FLOAT64 and array.flags.aligned else copy_as(array, FLOAT64)


def copy_as(array: Array, dtype: np.dtype[Any]) -> Array:
    """A copy in which an axis that only repeats itself still takes no memory."""
    if 0 not in array.strides:
        return array.astype(dtype)
    return np.broadcast_to(without_repeats(array, array.ndim).astype(dtype), array.shape)


def without_repeats(array: Array, axes: int) -> Array:
    """A view with length 1 on each of the first `axes` axes along which the array only repeats itself."""
    return array[(*(slice(1) if stride == 0 else slice(None) for stride in array.strides[:axes]), ...)]


def result_dtype(values: Iterable[Any]) -> np.dtype[Any]:
    """float32 if the floating arrays are all at most that. Lists, integers and scalars follow them."""
    narrow = False
    for value in values:
        dtype = getattr(value, "dtype", None)
        if dtype is not None and dtype.kind == "f" and value.ndim:
            if dtype.itemsize > 4:
                return FLOAT64
            narrow = True
    return FLOAT32 if narrow else FLOAT64
