"""What a layer supplies so that PyTorch and JAX can treat it as one of their own operations."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from karush._arrays import Array
from karush._sparse import Pattern

Arrays: TypeAlias = Sequence[Array | None]


class Operation(ABC):
    """A function of NumPy arrays with its derivatives.

    A subclass is a frozen dataclass. Its fields hold all but the arrays: numbers, strings, `None`, tuples
    of those, and long-lived objects that hash by identity.

    Leading axes are batch axes and broadcast, for every input. The batch may be empty: that is how
    compilers learn the shapes. Arrays come in the caller's dtype, with any strides, and an absent or zero
    one is `None`. A tangent broadcasts to the batch; outputs and cotangents have the batch's whole shape.
    Floating results may have any precision, and must not share memory with an argument.
    """

    @property
    @abstractmethod
    def differentiable(self) -> int:
        """How many outputs, from the first, have derivatives."""

    @property
    def order(self) -> int:
        """The highest derivative that is supported. A higher one raises."""
        return 1

    @property
    @abstractmethod
    def input_ranks(self) -> Mapping[str, int]:
        """The name of each input, and how many of its last axes belong to one instance."""

    @property
    @abstractmethod
    def output_ranks(self) -> Sequence[int]:
        """How many axes each output has after the batch's."""

    @abstractmethod
    def solve(self, inputs: Arrays) -> Sequence[Array]:
        """The outputs."""

    @abstractmethod
    def jvp(self, inputs: Arrays, outputs: Arrays, tangent: Arrays) -> Arrays:
        """The derivative of the differentiable outputs along a change of the inputs."""

    @abstractmethod
    def vjp(self, inputs: Arrays, outputs: Arrays, cotangent: Arrays, wanted: Sequence[bool]) -> Arrays:
        """The gradient of `sum(cotangent * outputs)` for each wanted input, in that input's shape."""

    def second_jvp(self, inputs: Arrays, outputs: Arrays, first: Arrays, second: Arrays) -> Arrays:
        """The derivative of `jvp` along a second tangent. Needed if `order` is 2."""
        raise NotImplementedError

    def second_vjp(
        self, inputs: Arrays, outputs: Arrays, cotangent: Arrays, tangent: Arrays, wanted: Sequence[bool]
    ) -> Arrays:
        """The derivative of `vjp` along a tangent. Needed if `order` is 2."""
        raise NotImplementedError


class Adapter(Protocol):
    """A framework, as `karush.torch._adapter` and `karush.jax._adapter` present it."""

    def split(self, name: str, value: Any) -> tuple[Pattern | None, Any]:
        """The pattern of an input, if it is sparse, and its values."""

    def array(self, name: str, value: Any) -> Any:
        """`value` as one of the framework's arrays, or an error that names it."""

    def precision(self, values: Sequence[Any]) -> str:
        """`"float32"` or `"float64"`: what the results of a call with these values should be."""

    def repeat(self, scalar: Any, length: int) -> Any:
        """A vector of `length` copies."""

    def detach(self, array: Any) -> Any:
        """The same values, with no derivative."""

    def solve(self, operation: Operation, inputs: Sequence[Any], precision: str) -> Sequence[Any]:
        """The outputs of `operation`, connected to the framework's differentiation."""
