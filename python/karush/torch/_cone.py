"""The cone layer for PyTorch."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from karush._cone.cones import Cones
from karush._cone.operation import CONE_KIND, make_operation
from karush._cone.solution import ConeSolution
from karush._program.framework import solve_in
from karush._status import OnFailure
from karush.torch import _adapter
from karush.torch._prepared import PreparedLayer

torch.export.register_dataclass(ConeSolution, serialized_type_name="karush.ConeSolution")


def solve_cone(
    Q: Any,
    q: Any,
    A: Any,
    b: Any,
    cones: Cones,
    *,
    warm: ConeSolution[Any] | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    on_failure: OnFailure = "raise",
) -> ConeSolution[Tensor]:
    """`karush.solve_cone` on tensors, with first derivatives. `Q` and `A` may be sparse tensors."""
    given = {"Q": Q, "q": q, "A": A, "b": b}
    operation = partial(make_operation, cones, tol=tol, max_iter=max_iter, on_failure=on_failure)
    return solve_in(_adapter, CONE_KIND, given, warm, operation)  # type: ignore[no-any-return]


class ConeLayer(PreparedLayer):
    """A cone program with some inputs fixed or learned.

    It takes the cones, and any inputs and options of `solve_cone` by name, and is called with the rest. A
    `Parameter` is learned. Any other input is copied into a buffer, and constant matrices are analysed once.
    """

    _kind = CONE_KIND

    def __init__(self, cones: Cones, **constants: Any) -> None:
        super().__init__(partial(make_operation, cones), constants)

    def forward(self, *, warm: ConeSolution[Any] | None = None, **given: Any) -> ConeSolution[Tensor]:
        """Solves with the remaining inputs. An option given here overrides the one given before."""
        return self._solve(given, warm)  # type: ignore[no-any-return]
