"""The QP layer for PyTorch."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from karush._program.framework import solve_in
from karush._qp.operation import INPUTS, QP_KIND, make_operation
from karush._qp.solution import QPSolution
from karush._status import OnFailure
from karush.torch import _adapter
from karush.torch._prepared import PreparedLayer

torch.export.register_dataclass(QPSolution, serialized_type_name="karush.QPSolution")


def solve_qp(
    Q: Any,
    q: Any,
    G: Any = None,
    h: Any = None,
    A: Any = None,
    b: Any = None,
    lb: Any = None,
    ub: Any = None,
    *,
    soft: Any = None,
    smooth: float = 0.0,
    warm: QPSolution[Any] | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    on_failure: OnFailure = "raise",
) -> QPSolution[Tensor]:
    """`karush.solve_qp` on tensors, with first and second derivatives.

    The shapes are `Q (..., n, n)`, `q (..., n)`, `G (..., m, n)`, `h (..., m)`, `A (..., p, n)` and
    `b (..., p)`. `lb`, `ub` `(..., n)` and `soft (..., m)` may be scalars. `Q`, `G` and `A` may also be
    sparse tensors with two axes.
    """
    given = dict(zip(INPUTS, (Q, q, G, h, A, b, lb, ub, soft), strict=True))
    operation = partial(make_operation, smooth=smooth, tol=tol, max_iter=max_iter, on_failure=on_failure)
    return solve_in(_adapter, QP_KIND, given, warm, operation)  # type: ignore[no-any-return]


class QPLayer(PreparedLayer):
    """A QP with some inputs fixed or learned.

    It takes any inputs and options of `solve_qp` by name, and is called with the rest. A `Parameter` is
    learned. Any other input is copied into a buffer, and constant matrices are factored once.
    """

    _kind = QP_KIND

    def __init__(self, **constants: Any) -> None:
        super().__init__(make_operation, constants)

    def forward(self, *, warm: QPSolution[Any] | None = None, **given: Any) -> QPSolution[Tensor]:
        """Solves with the remaining inputs. An option given here overrides the one given before."""
        return self._solve(given, warm)  # type: ignore[no-any-return]
