"""All that a front needs to know of a kind of program."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from karush._operation import Operation

Make: TypeAlias = Callable[..., Operation]
"""Gives the operation for the patterns, a precision, a cache and any options by name, which it checks."""


@dataclass(frozen=True)
class Kind:
    inputs: tuple[str, ...]
    """In the order of its operation's, which end with a start."""
    matrices: frozenset[str]
    required: tuple[str, ...]
    scalars: Mapping[str, str]
    """The inputs that may be scalars, and whose length they take."""
    options: tuple[str, ...]
    start: Callable[[Any], Sequence[Any]]
    """The arrays that `warm` gives to start from, which are each `None` if it is."""
    solution: Callable[[Sequence[Any]], Any]
    """The solution whose arrays are the operation's outputs."""

    def take_options(self, given: dict[str, Any], constants: Container[str] = ()) -> dict[str, Any]:
        """Moves the options out of `given`. Refuses an unknown name, and an input that is a constant."""
        options = {}
        for name in list(given):
            if name in constants:
                raise TypeError(f"{name} was given when the problem was built, and cannot be given again")
            if name in self.options:
                options[name] = given.pop(name)
            elif name not in self.inputs:
                known = ", ".join(self.inputs + self.options)
                raise TypeError(f"unknown input or option {name!r}; the names are {known}")
        return options
