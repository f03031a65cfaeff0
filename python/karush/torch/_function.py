"""A step in PyTorch's autograd graph and under `torch.func`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from karush._steps import Group, Solve, Step, presence
from karush.torch._operator import record, run


def bind(step: Step, tensors: Group) -> Sequence[Tensor]:
    """Runs a step in the cheapest way that lets PyTorch see all that it must."""
    if torch._C._are_functorch_transforms_active():
        return _Transformed.apply(step, *tensors)  # type: ignore[no-any-return]
    if torch.is_grad_enabled() or forward_ad._current_level >= 0 or torch._C._is_tracing():
        return _Function.apply(step, *tensors)  # type: ignore[no-any-return]
    return _Transformed.forward(step, *tensors)


class _Function(torch.autograd.Function):
    """One step in the autograd graph."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, ...]:
        results = _Transformed.forward(*inputs)
        _Transformed.setup_context(ctx, inputs, results)
        return results

    @staticmethod
    def backward(ctx: Any, *weights: Any) -> Any:
        wanted = ctx.needs_input_grad[1:]
        if not isinstance(ctx.step, Solve):  # a gradient that nobody reads may be of too high an order
            wanted = [_is_reached(node) for node, _ in ctx.next_functions]
        saved = ctx.saved_tensors
        return None, *ctx.step.backward(bind, saved[: len(wanted)], saved[len(wanted) :], weights, wanted)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        # PyTorch turns forward mode off here, so an enclosing `jvp` would take a sum of terms for a constant.
        nested, saved = torch._C._are_functorch_transforms_active(), ctx.saved_tensors
        with forward_ad._set_fwd_grad_enabled(nested):
            saved = [forward_ad.unpack_dual(tensor).primal for tensor in saved] if nested else saved
            return tuple(ctx.step.forward(bind, saved[: len(tangents)], saved[len(tangents) :], tangents))


def _is_reached(node: Any) -> bool:
    """Whether the running backward pass will use a gradient sent to this node."""
    try:
        return node is not None and torch._C._will_engine_execute_node(node)
    except RuntimeError:  # raised for a leaf that `torch.autograd.grad` was asked about
        return True


class _Transformed(_Function):
    """The same in the form that `torch.func` needs, which is slower to call."""

    @staticmethod
    def forward(step: Step, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple((record if is_in_torch_dispatch_mode() else run)(step, tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.step, *saved = inputs
        if isinstance(ctx.step, Solve):
            saved += output
            ctx.mark_non_differentiable(*output[ctx.step.operation.differentiable :])
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)
        ctx.set_materialize_grads(False)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], step: Step, *tensors: Tensor) -> Any:
        axes = in_dims[1:]
        moved = [t if axis is None else t.movedim(axis, 0) for t, axis in zip(tensors, axes, strict=True)]
        return tuple(step.vmap(bind, moved, presence(axes), info.batch_size)), 0
