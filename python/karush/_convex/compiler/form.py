"""A cone program with parameters, and the way back to the problem that it came from."""

from dataclasses import dataclass, replace

import numpy as np

from karush._arrays import Array
from karush._cone.cones import Cones
from karush._convex.compiler.parametric import Parametric


@dataclass(frozen=True, eq=False)
class Form:
    """Minimize `1/2 x'Qx + q'x + left'right` subject to `b - Ax` in the cones."""

    Q: Parametric
    q: Parametric
    A: Parametric
    b: Parametric
    left: Parametric
    right: Parametric
    cones: Cones
    primal: Parametric
    """Times `x`, the entries of the caller's variables."""
    dual: Parametric
    """Times the multipliers, the entries of the caller's dual variables."""
    auxiliary: Array
    """For each entry of `x`, a number for the variable that CVXPY added, or -1 if it is the caller's."""
    squared: tuple[Parametric, Parametric] | None = None
    """`M` and `c`, if the cost has `x'M'Mx / 2 + c'Mx` besides."""

    @property
    def is_polyhedral(self) -> bool:
        return self.cones.zero + self.cones.nonnegative == self.A.shape[0]

    def unread_rows(self) -> Array:
        """Whether each row is one whose multiplier the caller cannot ask for."""
        return np.equal(self.dual.T.row_counts(), 0)

    def with_offset(self, left: Parametric, right: Parametric) -> "Form":
        return replace(
            self, left=Parametric.stack(self.left, left), right=Parametric.stack(self.right, right)
        )

    def without(self, rows: Array, columns: Array) -> "Form":
        """Drops some polyhedral rows and some variables, given by their indices."""
        kept_rows, kept = (
            np.isin(np.arange(length), dropped, invert=True)
            for length, dropped in zip(self.A.shape, (rows, columns), strict=True)
        )
        zero = int((rows < self.cones.zero).sum())
        cones = replace(
            self.cones, zero=self.cones.zero - zero, nonnegative=self.cones.nonnegative - (len(rows) - zero)
        )
        return replace(
            self,
            Q=self.Q.rows(kept).columns(kept),
            q=self.q.rows(kept),
            A=self.A.rows(kept_rows).columns(kept),
            b=self.b.rows(kept_rows),
            cones=cones,
            primal=self.primal.columns(kept),
            dual=self.dual.columns(kept_rows),
            auxiliary=self.auxiliary[kept],
            squared=self.squared and (self.squared[0].columns(kept), self.squared[1]),
        )
