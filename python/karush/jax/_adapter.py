"""Any `Operation` as a JAX primitive: differentiable in both modes, mappable and compilable."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import NamedSharding, PartitionSpec

from karush import _native
from karush._arrays import as_array, check_axes, copy_as
from karush._operation import Operation
from karush._sparse import Pattern, split_sparse
from karush._steps import Group, Solve, Step, presence

LARGE = 1 << 20
"""From this many bytes, threads share the copy into a buffer, whose pages are often new and slow to touch."""


def split(name: str, value: Any) -> tuple[Pattern | None, Any]:
    module = sys.modules.get("jax.experimental.sparse")  # until it is loaded, it has no matrices
    if module is None or not isinstance(value, module.BCOO | module.BCSR):
        return split_sparse(value)
    if value.n_batch or value.n_sparse != 2 or value.n_dense:
        raise ValueError(f"{name} is a sparse array, and must have two axes; see karush.Sparse")
    with jax.ensure_compile_time_eval():
        indices = (value if isinstance(value, module.BCOO) else value.to_bcoo()).indices
    if isinstance(indices, jax.core.Tracer):
        raise TypeError(f"the indices of {name} are traced; pass karush.Sparse(pattern, values) into jit")
    rows, columns = np.asarray(indices).T.astype(np.uintp, order="C")
    (kept,) = np.nonzero((rows < value.shape[0]) & (columns < value.shape[1]))  # JAX pads past the shape
    return Pattern(value.shape, rows[kept], columns[kept]), value.data[kept]


def array(name: str, value: Any) -> jax.Array:
    """A real array of at least single precision. What is on the host stays there."""
    if not isinstance(value, jax.Array):
        if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value)):
            value = jnp.asarray(value)
        else:
            value = as_array(name, value)
            long = value.dtype.kind in "iu" and value.itemsize == 8  # without x64 it would wrap around
            with np.errstate(over="ignore"):
                value = copy_as(value, jax.dtypes.canonicalize_dtype(np.float64 if long else value.dtype))
    if value.dtype.kind == "c":
        raise TypeError(f"{name} must hold real numbers, not {value.dtype}")
    check_axes(name, value.ndim)
    narrow = value.dtype.itemsize < 4 and jnp.issubdtype(value.dtype, jnp.floating)
    return value.astype(jnp.float32) if narrow else value  # type: ignore[no-any-return]


def precision(values: Sequence[Any]) -> str:
    """JAX's promotion, over the arrays. Without x64 it is always single."""
    dtype = jnp.result_type(float, *(value for value in values if hasattr(value, "dtype")))
    return "float64" if dtype == jnp.float64 else "float32"


def repeat(scalar: jax.Array, length: int) -> jax.Array:
    return jnp.broadcast_to(scalar, (length,))


def detach(array: jax.Array) -> jax.Array:
    return jax.lax.stop_gradient(array)


def solve(operation: Operation, inputs: Group, precision: str) -> Sequence[jax.Array]:
    return _bind(Solve(operation, (presence(inputs),), precision), [a for a in inputs if a is not None])


def _bind(step: Step, arrays: Group) -> Sequence[jax.Array]:
    # Under `shard_map` every argument must vary over the same devices. The transpose of this cast is what
    # sums a shared input's gradient over them.
    varying = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    if any(varying):
        axes = frozenset().union(*varying)
        arrays = [
            jax.lax.pcast(a, tuple(axes - v), to="varying") for a, v in zip(arrays, varying, strict=True)
        ]
    return _STEP.bind(*arrays, step=step)  # type: ignore[no-any-return]


def _run(step: Step, *arrays: Any) -> list[Any]:
    return step.run([np.asarray(array) for array in arrays])


def _eager(*arrays: Any, step: Step) -> Any:
    """Outside `jit` there is nothing to compile, and an error reaches the caller as it is."""
    placed = (a.sharding for a in arrays if getattr(a, "committed", False) and len(a.devices()) == 1)
    for array in arrays:  # start every transfer before waiting for one; JAX keeps what it has fetched
        if isinstance(array, jax.Array):
            array.copy_to_host_async()
    return jax.device_put(_run(step, *arrays), next(placed, None))


def _abstract(*arrays: Any, step: Step) -> list[Any]:
    first = arrays[0]  # the results vary over the devices that it does
    mesh, varying = NamedSharding(first.sharding.mesh, PartitionSpec()), first.manual_axis_type
    return [
        jax.core.ShapedArray(spec.shape, np.dtype(spec.dtype), sharding=mesh, manual_axis_type=varying)
        for spec in step.specs(arrays)
    ]


def _layouts(step: Step, arrays: Group) -> list[Any]:
    return _abstract(*map(jax.typeof, arrays), step=step)


def _in_place(*arrays: Any, step: Step) -> Any:
    """On the CPU the callback reads XLA's own buffers."""

    def fill(_: Any, buffers: Sequence[Any], *arguments: Any) -> None:
        for buffer, result in zip(buffers, _run(step, *arguments), strict=True):
            if result.nbytes >= LARGE:
                _native.copy_bytes(*(np.ravel(array).view(np.uint8) for array in (buffer, result)))
            elif result.size:
                np.asarray(buffer)[...] = result

    return buffer_callback(fill, _layouts(step, arrays))(*arrays)


def _through_host(*arrays: Any, step: Step) -> Any:
    return jax.pure_callback(partial(_run, step), _layouts(step, arrays), *arrays)


def _vmap(arrays: Group, axes: Sequence[int | None], *, step: Step) -> tuple[Group, list[int]]:
    moved = [a if axis is None else jnp.moveaxis(a, axis, 0) for a, axis in zip(arrays, axes, strict=True)]
    size = next(a.shape[0] for a, axis in zip(moved, axes, strict=True) if axis is not None)
    results = step.vmap(_bind, moved, presence(axes), size)
    return results, [0] * len(results)


def _jvp(arrays: Group, tangents: Group, *, step: Step) -> tuple[Group, Group]:
    results = _bind(step, arrays)
    changes = zip(step.forward(_bind, arrays, results, _nonzero(tangents)), results, strict=True)
    return results, [ad.Zero(jax.typeof(r).to_tangent_aval()) if t is None else t for t, r in changes]


def _transpose(weights: Group, *arrays: Any, step: Step) -> Group:
    linear = [ad.is_undefined_primal(array) for array in arrays]
    shaped = [array.aval if unknown else array for array, unknown in zip(arrays, linear, strict=True)]
    return step.backward(_bind, shaped, (), _nonzero(weights), linear)


def _nonzero(arrays: Group) -> Group:
    return [None if type(array) is ad.Zero else array for array in arrays]


_STEP = Primitive("karush")
_STEP.multiple_results = True
_STEP.def_impl(_eager)
_STEP.def_abstract_eval(_abstract)
mlir.register_lowering(_STEP, mlir.lower_fun(_in_place), platform="cpu")
mlir.register_lowering(_STEP, mlir.lower_fun(_through_host))
batching.primitive_batchers[_STEP] = _vmap
ad.primitive_jvps[_STEP] = _jvp
ad.primitive_transposes[_STEP] = _transpose
