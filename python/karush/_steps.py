"""The calculus of an operation, for any framework.

A *step* maps arrays to arrays: it solves, or takes one derivative of any order. Its own derivatives and
its form under `vmap` are steps again, so a framework needs one primitive and no knowledge of any layer.

The derivative of order k is the form `cotangent . f'(inputs)[tangent_1, ..., tangent_k]` with one
*direction* left open. Differentiating by the inputs adds a tangent; transposing opens another direction.
The outputs ride along only to save a solve, and no derivative flows through them.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress, repeat
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from karush._arrays import FLOAT32, FLOAT64, Array
from karush._operation import Operation

Shape: TypeAlias = tuple[int, ...]
Group: TypeAlias = Sequence[Any]
"""A framework's arrays, with `None` for one that is absent or zero."""
Bind: TypeAlias = Callable[["Step", Group], Group]
"""Applies a step as a framework's primitive."""


class Spec(NamedTuple):
    """What a result will be."""

    shape: Shape
    dtype: str


@dataclass(frozen=True)
class Step(ABC):
    """Its arguments are the arrays of some groups, end to end, without those that are absent."""

    operation: Operation
    present: tuple[tuple[bool, ...], ...]

    @abstractmethod
    def run(self, arguments: Sequence[Array]) -> list[Array]:
        """The results, on NumPy arrays."""

    @abstractmethod
    def specs(self, arguments: Group) -> list[Spec]:
        """What `run` would return, from the arguments' shapes alone."""

    @abstractmethod
    def vmap(self, bind: Bind, arguments: Group, mapped: Sequence[bool], size: int) -> Group:
        """The results for each index of a new first axis, which the `mapped` arguments have."""

    @abstractmethod
    def forward(self, bind: Bind, arguments: Group, results: Group, tangents: Group) -> Group:
        """The tangents of the results, given those of the arguments."""

    @abstractmethod
    def backward(
        self, bind: Bind, arguments: Group, results: Group, weights: Group, wanted: Sequence[bool]
    ) -> Group:
        """The gradients of the `wanted` arguments, given weights on the results."""

    def _groups(self, flat: Iterable[Any]) -> list[list[Any]]:
        entries = iter(flat)
        return [_spread(entries, present) for present in self.present]

    def _flat(self, groups: Iterable[Iterable[Any]]) -> list[Any]:
        return [entry for pair in zip(groups, self.present, strict=False) for entry in compress(*pair)]


@dataclass(frozen=True)
class Solve(Step):
    """The operation itself. Its one group is the inputs."""

    precision: str

    def run(self, arguments: Sequence[Array]) -> list[Array]:
        outputs = self.operation.solve(_spread(arguments, self.present[0]))
        if self.precision == "float64":
            return [a.astype("float64") if a.dtype == FLOAT32 else a for a in outputs]
        return [a.astype("float32") if a.dtype == FLOAT64 else a for a in outputs]

    def specs(self, arguments: Group) -> list[Spec]:
        ranks = self._ranks([a.ndim for a in arguments])
        batch = broadcast_batches(
            {name: a.shape[: a.ndim - rank] for a, (name, rank) in zip(arguments, ranks, strict=True)}
        )
        # Solving an empty batch checks the shapes of one instance, and shows those of its outputs.
        items = [
            tuple(map(int, a.shape[a.ndim - rank :])) for a, (_, rank) in zip(arguments, ranks, strict=True)
        ]
        items[0] = (0, *items[0])
        dtypes = [str(a.dtype).removeprefix("torch.") for a in arguments]
        empty = self.run(
            [np.broadcast_to(np.zeros((), t), item) for t, item in zip(dtypes, items, strict=True)]
        )
        return [Spec(batch + output.shape[1:], output.dtype.name) for output in empty]

    def vmap(self, bind: Bind, arguments: Group, mapped: Sequence[bool], size: int) -> Group:
        ranks = self._ranks([a.ndim - new for a, new in zip(arguments, mapped, strict=True)])
        return bind(self, _aligned(arguments, mapped, [rank for _, rank in ranks])[0])

    def forward(self, bind: Bind, arguments: Group, results: Group, tangents: Group) -> Group:
        site, count = (
            _Site(bind, self.operation, self._groups(arguments)[0], results),
            self.operation.differentiable,
        )
        return [
            *site.derive(None, self._groups(tangents), _targets(results[:count])),
            *[None] * (len(results) - count),
        ]

    def backward(
        self, bind: Bind, arguments: Group, results: Group, weights: Group, wanted: Sequence[bool]
    ) -> Group:
        site = _Site(bind, self.operation, self._groups(arguments)[0], results)
        (targets,) = self._groups(_targets(arguments, wanted))
        return self._flat([site.derive(weights[: self.operation.differentiable], [], targets)])

    def pull(
        self, arguments: Sequence[Array], results: Group, weights: Group, wanted: Sequence[bool]
    ) -> Group:
        """What `backward` comes to on NumPy arrays, without the cost of stating it as a step."""
        operation, (present,) = self.operation, self.present
        if not any(presence(cotangent := weights[: operation.differentiable])):
            return [None] * len(arguments)
        asked = [keep is True for keep in _spread(wanted, present)]
        gradients = compress(operation.vjp(_spread(arguments, present), results, cotangent, asked), present)
        return [
            np.asarray(gradient, argument.dtype) if keep else None
            for gradient, argument, keep in zip(gradients, arguments, wanted, strict=True)
        ]

    def _ranks(self, axes: Sequence[int]) -> list[tuple[str, int]]:
        """The name and rank of each argument, once it is known to have that many axes."""
        ranks = list(compress(self.operation.input_ranks.items(), self.present[0]))
        for (name, rank), given in zip(ranks, axes, strict=True):
            if given < rank:
                raise ValueError(f"{name} needs at least {rank} axes, but has {given}")
        return ranks


@dataclass(frozen=True)
class Derivative(Step):
    """Its groups are the inputs, the outputs, the cotangent if it `pulls`, and the tangents."""

    pulls: bool
    """Whether a tangent is left open, so that the results are gradients. Otherwise the cotangent is."""
    targets: tuple[Spec | None, ...]
    """The wanted entries of the open direction. Each is summed over the batch axes that it lacks."""
    mapped: bool
    """Whether `vmap` may have given the groups different batch axes."""

    def run(self, arguments: Sequence[Array]) -> list[Array]:
        operation, groups = self.operation, self._groups(arguments)
        if self.mapped:
            self._expand(groups)
        first = len(groups) == 3
        if self.pulls:
            wanted = [target is not None for target in self.targets]
            results = (operation.vjp if first else operation.second_vjp)(*groups, wanted)  # type: ignore[call-arg]
        else:
            results = (operation.jvp if first else operation.second_jvp)(*groups)
        return [
            sum_to(result, target) for result, target in zip(results, self.targets, strict=True) if target
        ]

    def specs(self, arguments: Group) -> list[Spec]:
        return [target for target in self.targets if target]

    def subjects(self, arguments: Group) -> Group:
        """For each result, the input whose gradient it is, or the output whose tangent."""
        return list(compress(self._groups(arguments)[0 if self.pulls else 1], self.targets))

    def vmap(self, bind: Bind, arguments: Group, mapped: Sequence[bool], size: int) -> Group:
        *ranks, open_ranks = self._ranks()
        targets = list(zip(self.targets, open_ranks, strict=True))
        least = max(len(target.shape) - rank for target, rank in targets if target)
        arguments, depth = _aligned(arguments, mapped, self._flat(ranks), least)
        lifted = tuple(t and Spec((size, *_padded(t.shape, depth + rank)), t.dtype) for t, rank in targets)
        results = bind(replace(self, targets=lifted, mapped=True), arguments)
        return [r.reshape((size, *spec.shape)) for r, spec in zip(results, self.specs(()), strict=True)]

    def forward(self, bind: Bind, arguments: Group, results: Group, tangents: Group) -> Group:
        (site, directions), (shift, _, *changes) = self._split(bind, arguments), self._groups(tangents)

        varied = [[*directions[:k], change, *directions[k + 1 :]] for k, change in enumerate(changes)]
        terms = [
            site.derive(*self._roles(directions), self.targets)
            for directions in [[*directions, shift], *varied]
        ]
        terms = [list(compress(term, self.targets)) for term in terms if any(t is not None for t in term)]
        return [sum(parts[1:], parts[0]) for parts in zip(*terms, strict=True)] or [None] * len(
            self.specs(())
        )

    def backward(
        self, bind: Bind, arguments: Group, results: Group, weights: Group, wanted: Sequence[bool]
    ) -> Group:
        (site, directions), weights = self._split(bind, arguments), _spread(weights, self.targets)
        inputs, outputs, *others = self._groups(_targets(arguments, wanted))
        cotangent, *tangents = closed = [*directions, weights] if self.pulls else [weights, *directions]
        gradients = [site.derive(cotangent, tangents, inputs), [None] * len(outputs)]
        for k, targets in enumerate(others, start=0 if self.pulls else 1):
            gradients.append(site.derive(cotangent if k else None, closed[1:k] + closed[k + 1 :], targets))
        return self._flat(gradients)

    def _split(self, bind: Bind, arguments: Group) -> tuple["_Site", list[list[Any]]]:
        inputs, outputs, *directions = self._groups(arguments)
        return _Site(bind, self.operation, inputs, outputs, self.mapped), directions

    def _roles(self, directions: Sequence[Group]) -> tuple[Group | None, Sequence[Group]]:
        return (directions[0], directions[1:]) if self.pulls else (None, directions)

    def _ranks(self) -> list[Sequence[int]]:
        """The ranks in each group, and then in the open direction."""
        inputs, outputs = list(self.operation.input_ranks.values()), self.operation.output_ranks
        tangents, cotangent = [inputs] * (len(self.present) - 2), outputs[: self.operation.differentiable]
        return [inputs, outputs, *([cotangent, *tangents] if self.pulls else [*tangents, cotangent])]

    def _expand(self, groups: list[list[Any]]) -> None:
        """Gives the groups the batch axes that an operation expects. Nothing is copied."""
        ranks, inputs = self._ranks(), groups[0]
        shaped = [
            (entry.shape, rank)
            for group, group_ranks in zip([*groups, self.targets], ranks, strict=True)
            for entry, rank in zip(group, group_ranks, strict=True)
            if entry is not None
        ]
        batch = np.broadcast_shapes(*(shape[: len(shape) - rank] for shape, rank in shaped))

        def whole(array: Array | None, rank: int) -> Array | None:
            return None if array is None else np.broadcast_to(array, batch + array.shape[array.ndim - rank :])

        for k in range(1, 3 if self.pulls else 2):
            groups[k] = list(map(whole, groups[k], ranks[k]))
        for k, target in enumerate(self.targets if self.pulls else ()):
            if target:
                inputs[k] = np.broadcast_to(inputs[k], np.broadcast_shapes(inputs[k].shape, target.shape))
        # The inputs must span the batch, and the smallest does so at least cost.
        sizes = {k: math.prod(a.shape[a.ndim - ranks[0][k] :]) for k, a in enumerate(inputs) if _is_real(a)}
        smallest = min(sizes, key=sizes.__getitem__)
        inputs[smallest] = whole(inputs[smallest], ranks[0][smallest])


class _Site(NamedTuple):
    """A solved batch in a framework."""

    bind: Bind
    operation: Operation
    inputs: Group
    outputs: Group
    mapped: bool = False

    def derive(self, cotangent: Group | None, tangents: Sequence[Group], targets: Group) -> Group:
        """The derivative with these directions. The open one gets an array wherever there is a target."""
        directions = [*tangents] if cotangent is None else [cotangent, *tangents]
        groups = [self.inputs, self.outputs, *directions]
        present = tuple([presence(group) for group in groups])

        if not (any(targets) and all(map(any, present))):
            return [None] * len(targets)
        if len(directions) > (most := self.operation.order):
            raise NotImplementedError(
                f"this layer has no derivative of order {len(directions)}, only up to {most}"
            )
        step = Derivative(self.operation, present, cotangent is not None, tuple(targets), self.mapped)
        return _spread(self.bind(step, [a for group in groups for a in group if a is not None]), targets)


def presence(group: Group) -> tuple[bool, ...]:
    return tuple([array is not None for array in group])


def _spread(entries: Iterable[Any], places: Iterable[object]) -> list[Any]:
    """The next entries in the places that are true, and `None` in the others."""
    entries = iter(entries)
    return [next(entries) if place else None for place in places]


def _targets(arrays: Group, wanted: Iterable[bool] = repeat(True)) -> list[Spec | None]:
    """What the derivatives of the wanted arrays will be."""
    return [
        Spec(tuple(array.shape), "float64" if array.dtype.itemsize == 8 else "float32") if keep else None
        for array, keep in zip(arrays, wanted, strict=False)
    ]


def _is_real(array: Array | None) -> bool:
    return array is not None and array.dtype.kind == "f"


def _padded(shape: Sequence[int], axes: int) -> Shape:
    return (*[1] * (axes - len(shape)), *shape)


def _aligned(
    arguments: Group, mapped: Sequence[bool], ranks: Sequence[int], least: int = 0
) -> tuple[Group, int]:
    """Puts the new axis ahead of every batch axis. Also returns how many of those there are."""
    described = list(zip(arguments, mapped, ranks, strict=True))
    depth = max(least, *(a.ndim - new - rank for a, new, rank in described))
    return [
        a.reshape((a.shape[0], *_padded(a.shape[1:], depth + rank))) if new else a
        for a, new, rank in described
    ], depth


def broadcast_batches(batches: dict[str, Sequence[int]]) -> Shape:
    """NumPy's rule, for lengths that may be a compiler's symbols."""
    depth, common = max(map(len, batches.values())), []
    for lengths in zip(*(_padded(batch, depth) for batch in batches.values()), strict=True):
        longer = [length for length in lengths if length != 1] or [1]
        if any(length != longer[0] for length in longer):
            named = ", ".join(f"{name} has {tuple(batch)}" for name, batch in batches.items() if batch)
            raise ValueError(f"batch axes do not broadcast: {named}")
        common.append(longer[0])
    return tuple(common)


def sum_to(array: Any, target: Spec) -> Array:
    """`array` summed over the batch axes that the target lacks."""
    if array.shape != target.shape:
        spread = tuple(axis for axis, length in enumerate(_padded(target.shape, array.ndim)) if length == 1)
        array = array.sum(spread, keepdims=True).reshape(target.shape)
    return np.asarray(array, target.dtype)
