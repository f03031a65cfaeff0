"""A step on tensors: run at once, or recorded as an operator in a traced graph."""

import dataclasses
from collections.abc import Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from karush._steps import Derivative, Group, Solve, Spec, Step
from karush.torch._threads import on_shared_cores
from karush.torch._transfer import HOST, accelerator, to_devices, to_host

TRACED: dict[str, Step] = {}
"""A graph holds only tensors and plain values, so it names its steps by key. They last as graphs do."""
PLAIN = (bool, int, float, str, tuple, type(None))


def run(step: Step, tensors: Sequence[Tensor]) -> list[Tensor]:
    if accelerator(tensors):
        return to_devices(run(step, to_host(tensors)), result_devices(step, tensors))
    return [torch.from_numpy(array) for array in on_shared_cores(step.run, _arrays(tensors))]


def pull(step: Solve, inputs: Group, hosted: Group, weights: Group, wanted: Sequence[bool]) -> Group:
    """The gradients of the `inputs`, given those and the results as they are on the host."""
    away, count = accelerator(inputs), len(inputs)
    arrays, weights = _arrays(hosted), _arrays(to_host(weights) if away else weights)
    found = on_shared_cores(step.pull, arrays[:count], arrays[count:], weights, wanted)
    gradients = [None if array is None else torch.from_numpy(array) for array in found]
    return to_devices(gradients, [tensor.device for tensor in inputs]) if away else gradients


def _arrays(tensors: Group) -> list[Any]:
    try:
        return [None if tensor is None else tensor.numpy() for tensor in tensors]
    except RuntimeError:  # a lazy view: forcing them all is slower
        return [None if tensor is None else tensor.numpy(force=True) for tensor in tensors]


def result_devices(step: Step, tensors: Sequence[Tensor]) -> list[torch.device]:
    """A derivative goes where its own tensor is, and a solution to the accelerator if any input is on one."""
    if isinstance(step, Derivative):
        return [tensor.device for tensor in step.subjects(tensors)]
    return [accelerator(tensors) or HOST] * len(step.operation.output_ranks)


def fields_of(instance: Any) -> list[Any]:
    return [getattr(instance, field.name) for field in dataclasses.fields(instance)]


def key_of(step: Step) -> str:
    """Names a step, but for the shapes of its results, which may be symbols."""
    if isinstance(step, Derivative):
        step = dataclasses.replace(step, targets=tuple(t and Spec((), t.dtype) for t in step.targets))
    operation, *rest = fields_of(step)
    fields = [field if isinstance(field, PLAIN) else id(field) for field in fields_of(operation)]
    TRACED.setdefault(key := f"{type(operation).__name__}{fields}{rest}", step)
    return key


def record(step: Step, tensors: Sequence[Tensor]) -> list[Tensor]:
    """Runs a step as an operator that a tracer sees."""
    specs = step.specs(tensors)
    lengths = [length for spec in specs for length in spec.shape]
    layout = " ".join(f"{len(spec.shape)}:{spec.dtype}" for spec in specs)
    return _operator(key_of(step), list(tensors), layout, lengths)  # type: ignore[no-any-return]


def _specs(layout: str, lengths: Sequence[int]) -> list[Spec]:
    rest, entries = iter(lengths), (entry.split(":") for entry in layout.split())
    return [Spec(tuple(islice(rest, int(axes))), dtype) for axes, dtype in entries]


def _traced(key: str) -> Step:
    if key not in TRACED:
        raise RuntimeError("a graph with a Karush layer runs only in the process that traced it")
    return TRACED[key]


@torch.library.custom_op("karush::step", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe])
def _operator(key: str, tensors: list[Tensor], layout: str, lengths: list[int]) -> list[Tensor]:
    if isinstance(step := _traced(key), Derivative):
        specs = iter(_specs(layout, lengths))
        step = dataclasses.replace(step, targets=tuple(target and next(specs) for target in step.targets))
    return run(step, tensors)


@_operator.register_fake
def _(key: str, tensors: list[Tensor], layout: str, lengths: list[int]) -> list[Tensor]:
    results = zip(_specs(layout, lengths), result_devices(_traced(key), tensors), strict=True)
    return [torch.empty(s.shape, dtype=getattr(torch, s.dtype), device=device) for s, device in results]
