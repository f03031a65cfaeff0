"""A program as a function, with some inputs fixed."""

from typing import Any

from karush._program.framework import Layer
from karush._sparse import Pattern
from karush.jax import _adapter


class PreparedLayer(Layer):
    """Compiled code takes its inputs for constants. What is to be learned is given at each call."""

    _adapter = _adapter

    def _keep(self, name: str, value: Any) -> Pattern | None:
        pattern, values = _adapter.split(name, value)
        setattr(self, name, _adapter.array(name, values))
        if not hasattr(values, "dtype"):
            self._followers.append(name)
        return pattern

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.extra_repr()})"
