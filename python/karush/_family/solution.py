"""What `family.solve` returns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from karush._arrays import Array
from karush._record import Record, Recorded
from karush._solution import Dual, Solution, dual_weights, solution_of


class Tangent(NamedTuple):
    """The derivatives of a solution's fields along one direction, in their shapes."""

    x: Array
    value: Array
    dual: Dual[Array]


@dataclass(slots=True, eq=False)
class FamilySolution(Solution[Array], Recorded):
    """The solutions of a batch of instances, which can be differentiated without a framework."""

    _record: Record = field(repr=False)
    _arrange = staticmethod(solution_of)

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
        return self._record.vjp({"x": x, "value": value, **dual_weights(dual)}, wrt)

    def jvp(self, /, **tangents: ArrayLike) -> Tangent:
        """The derivative along a change of some parameters, by name: `sol.jvp(load=change).x`.

        Each change has its parameter's shape, after any batch axes that broadcast to the batch.
        """
        x, value, *dual = self._record.jvp(tangents)
        return Tangent(x, value, Dual(*dual))
