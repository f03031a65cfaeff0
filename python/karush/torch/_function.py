"""A step in PyTorch's autograd graph and under `torch.func`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from karush._steps import Group, Solve, Step, presence
from karush.torch._operator import pull, record, result_devices, run
from karush.torch._transfer import accelerator, to_devices, to_host


def bind(step: Step, tensors: Group) -> Sequence[Tensor]:
    """Runs a step in the cheapest way that lets PyTorch see all that it must."""
    if torch._C._are_functorch_transforms_active():
        return _Transformed.apply(step, *tensors)  # type: ignore[no-any-return]
    if _is_recording(tensors):
        return _Function.apply(step, *tensors)  # type: ignore[no-any-return]
    return _Transformed.forward(step, *tensors)


def _is_recording(tensors: Group) -> bool:
    backward = torch.is_grad_enabled() and any([tensor.requires_grad for tensor in tensors])
    return backward or forward_ad._current_level >= 0 or torch._C._is_tracing()


def _only_values_matter() -> bool:
    """Whether nothing will differentiate, map or compile what is computed now."""
    recording = torch.is_grad_enabled() or _is_recording(())
    return not (recording or torch._C._are_functorch_transforms_active() or is_in_torch_dispatch_mode())


class _Function(torch.autograd.Function):
    """One step in the autograd graph."""

    @staticmethod
    def forward(ctx: Any, step: Step, *tensors: Tensor) -> tuple[Tensor, ...]:
        if not isinstance(step, Solve) or is_in_torch_dispatch_mode():
            return _save(ctx, step, tensors, _Transformed.forward(step, *tensors))
        if not accelerator(tensors):
            return _save(ctx, step, tensors, tuple(run(step, tensors)), [])
        inputs = to_host(tensors)
        outputs = run(step, inputs)
        results = tuple(to_devices(outputs, result_devices(step, tensors)))
        return _save(ctx, step, tensors, results, [*inputs, *outputs])

    @staticmethod
    def backward(ctx: Any, *weights: Any) -> Any:
        step, wanted = ctx.step, ctx.needs_input_grad[1:]
        saved, count = ctx.saved_tensors, len(wanted)
        if not isinstance(step, Solve):  # a gradient that nobody reads may be of too high an order
            wanted = [_is_reached(node) for node, _ in ctx.next_functions]
        elif ctx.hosted and _only_values_matter():
            return None, *pull(step, saved[:count], saved[-ctx.originals :], weights, wanted)
        return None, *step.backward(bind, saved[:count], saved[count : ctx.originals], weights, wanted)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        # PyTorch turns forward mode off here, so an enclosing `jvp` would take a sum of terms for a constant.
        nested, saved = torch._C._are_functorch_transforms_active(), ctx.saved_tensors
        with forward_ad._set_fwd_grad_enabled(nested):
            saved = [forward_ad.unpack_dual(tensor).primal for tensor in saved] if nested else saved
            return tuple(ctx.step.forward(bind, saved[: len(tangents)], saved[len(tangents) :], tangents))


def _save(
    ctx: Any, step: Step, tensors: Group, results: tuple[Tensor, ...], copies: Group | None = None
) -> tuple[Tensor, ...]:
    """Keeps what derivatives need. With the host's `copies` of that, backward moves only the weights.

    What is on the host already has an empty list of them.
    """
    saved = [*tensors]
    if isinstance(step, Solve):
        saved += results
        ctx.mark_non_differentiable(*results[step.operation.differentiable :])
    ctx.step, ctx.originals, ctx.hosted = step, len(saved), copies is not None
    ctx.save_for_backward(*saved, *(copies or ()))
    ctx.save_for_forward(*saved)
    ctx.set_materialize_grads(False)
    return results


def _is_reached(node: Any) -> bool:
    """Whether the running backward pass will use a gradient sent to this node."""
    try:
        return node is not None and torch._C._will_engine_execute_node(node)
    except RuntimeError:  # raised for a leaf that `torch.autograd.grad` was asked about
        return True


class _Transformed(_Function):
    """The same in the form that `torch.func` needs, which is slower to call."""

    @staticmethod
    def forward(step: Step, *tensors: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        return tuple((record if is_in_torch_dispatch_mode() else run)(step, tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        _save(ctx, inputs[0], inputs[1:], output)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], step: Step, *tensors: Tensor) -> Any:
        axes = in_dims[1:]
        moved = [t if axis is None else t.movedim(axis, 0) for t, axis in zip(tensors, axes, strict=True)]
        return tuple(step.vmap(bind, moved, presence(axes), info.batch_size)), 0
