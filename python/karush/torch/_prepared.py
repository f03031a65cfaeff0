"""A convex problem as a module, with some inputs fixed or learned."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor

from karush import _native
from karush._operation import Operation
from karush._prepared import Keywords
from karush._sparse import Pattern, Sparse, split_sparse
from karush.torch import _adapter
from karush.torch._transfer import expect_constant

Result = TypeVar("Result")


def _is_variable(value: Any) -> bool:
    return isinstance(value, torch.nn.Parameter) or getattr(value, "requires_grad", False)


class PreparedLayer(torch.nn.Module):
    """A `Parameter` is learned. Any other input is copied into a buffer."""

    _keywords: ClassVar[Keywords]

    def __init__(self, make: Callable[..., Operation], constants: dict[str, Any]) -> None:
        """`make` gives the operation for the patterns, a precision, a cache and the options."""
        super().__init__()
        self._make, self._options = make, self._keywords.take_options(constants)
        self._patterns: dict[str, Pattern | None] = {}
        self._followers: list[str] = []  # these were not tensors, and have no say in the precision
        # A constant sparse tensor is kept as dense values, which DistributedDataParallel can broadcast.
        fixed = {name: c for name, c in constants.items() if not _is_variable(c)}
        for name, given in (constants | _adapter.on_patterns(fixed)).items():
            if given is not None:
                self._keep(name, *split_sparse(given))
        learned = [name for name in self._patterns if getattr(self, name).requires_grad]
        self._cache = None if self._keywords.has_matrix(learned) else _native.Cache("checked")
        # The operations for calls that bring no options and no patterns, by whether they bring matrices.
        self._sparse = {name: pattern for name, pattern in self._patterns.items() if pattern}
        self._usual = {
            (constant, precision): make(self._sparse, precision, cache, **self._options)
            for constant, cache in ((True, self._cache), (False, None))
            for precision in ("float32", "float64")
        }

    def _keep(self, name: str, pattern: Pattern | None, values: Any) -> None:
        self._patterns[name] = pattern
        if isinstance(values, torch.nn.Parameter):
            self.register_parameter(name, values)
        elif isinstance(values, Tensor):
            self.register_buffer(name, values if values.requires_grad else values.clone())
        else:
            self.register_buffer(name, _adapter.array(name, values))
            self._followers.append(name)

    def _solve(self, solve_in: Callable[..., Result], given: dict[str, Any], warm: Any) -> Result:
        """Completes the `given` inputs, and hands them to the `solve_in` of this kind of problem."""
        options = self._keywords.take_options(given, self._patterns)
        constant = not self._keywords.has_matrix(given)
        for name, pattern in self._patterns.items():
            values = getattr(self, name)
            if not (values.is_cpu or values.requires_grad or torch.compiler.is_compiling()):
                expect_constant(values)
            given[name] = values if pattern is None else Sparse(pattern, values)

        def operation(patterns: Mapping[str, Pattern], precision: str) -> Operation:
            if not options and len(patterns) == len(self._sparse):
                return self._usual[constant, precision]
            cache = self._cache if constant else None
            return self._make(patterns, precision, cache, **{**self._options, **options})

        return solve_in(_adapter, _adapter.on_patterns(given), warm, operation, self._followers)

    def extra_repr(self) -> str:
        shapes = {name: tuple((p or getattr(self, name)).shape) for name, p in self._patterns.items()}
        return ", ".join(f"{name}={value!r}" for name, value in (shapes | self._options).items())
