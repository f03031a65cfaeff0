"""What `family.solve` returns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from karush import _native
from karush._arrays import Array, as_array, as_weight
from karush._family.operation import FamilyOperation, outputs_of
from karush._solution import Dual, Solution


class Tangent(NamedTuple):
    """The derivatives of a solution's fields along one direction, in their shapes."""

    x: Array
    value: Array
    dual: Dual[Array]


@dataclass(slots=True, eq=False)
class FamilySolution(Solution[Array]):
    """The solutions of a batch of instances, which can be differentiated without a framework."""

    _operation: FamilyOperation = field(repr=False)
    _data: dict[str, Array] = field(repr=False)
    _watched: list[Array] = field(repr=False)
    """The arrays that a derivative reads and the caller could change."""
    _fingerprint: int = field(repr=False)

    def vjp(
        self,
        x: ArrayLike | None = None,
        *,
        value: ArrayLike | None = None,
        dual: Dual[Any] | Mapping[str, ArrayLike] | None = None,
        wrt: Iterable[str] | None = None,
    ) -> dict[str, Array]:
        """The gradient of `sum(x * sol.x) + sum(value * sol.value) + ...` for each parameter, by name.

        Each weight broadcasts to its output's shape; `dual` maps `"eq"`, `"ineq"`, `"lb"` or `"ub"` to
        one. Each gradient has its parameter's shape, so a shared one gets the sum over the batch.
        `wrt` limits the work to some parameters.
        """
        names = list(self._data if wrt is None else [wrt] if isinstance(wrt, str) else wrt)
        data, outputs = self._checked_data(names), outputs_of(self)
        duals = dual._asdict() if isinstance(dual, Dual) else dict(dual or {})
        if unknown := set(duals) - set(Dual._fields):
            raise ValueError(f"{unknown.pop()!r} is not a kind of multiplier")
        weights = {"x": x, "value": value, **{kind: duals.get(kind) for kind in Dual._fields}}
        cotangent = [as_weight(*item, output) for item, output in zip(weights.items(), outputs, strict=False)]
        gradients = self._operation.vjp(
            list(data.values()), outputs, cotangent, [name in names for name in data]
        )
        return {
            name: np.asarray(g, self.x.dtype)
            for name, g in zip(data, gradients, strict=False)
            if name in names
        }

    def jvp(self, /, **tangents: ArrayLike) -> Tangent:
        """The derivative along a change of some parameters, by name: `sol.jvp(load=change).x`.

        Each change has its parameter's shape, after any batch axes that broadcast to the batch.
        """
        data = self._checked_data(tangents)
        tangent = [as_array(name, tangents[name]) if name in tangents else None for name in data]
        changes = self._operation.jvp(list(data.values()), outputs_of(self), tangent)
        x, value, *dual = (np.asarray(change, self.x.dtype) for change in changes)
        return Tangent(x, value, Dual(*dual))

    def _checked_data(self, names: Iterable[str]) -> dict[str, Array]:
        """The data in the family's order, once `names` are known to be in it."""
        if unknown := set(names) - set(self._data):
            raise ValueError(f"{unknown.pop()!r} is not a parameter of this family")
        if _native.fingerprint(self._watched) != self._fingerprint:
            raise ValueError("a parameter or a result was modified in place after the solve; solve again")
        return {name: self._data[name] for name in self._operation.input_ranks if name in self._data}
