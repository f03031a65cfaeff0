"""`root` and `fixed_point`, with their gradient.

At a root of `r(z, inputs)`, a gradient `g` for `z` becomes the gradient `u` for `r` with `(dr/dz)'u = -g`.
So the graph holds one evaluation of `r`, however many the search took.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from karush._options import integer, number
from karush._status import OnFailure, SolveError, Status
from karush.torch import _adapter
from karush.torch._implicit import adjoint
from karush.torch._implicit.gmres import MEMORY
from karush.torch._implicit.rows import length
from karush.torch._implicit.search import Search

DEFAULT_TOL = {torch.float32: 1e-5, torch.float64: 1e-10}
FILLERS = {"raise": 0.0, "nan": math.nan, "zero": 0.0}
GRADIENT_SLACK = 100
"""The gradient's linear system aims for `tol`, and fails past this multiple of it."""


def root(
    residual: Callable[..., Tensor],
    z0: Tensor,
    *inputs: Any,
    tol: float | None = None,
    atol: float = 0.0,
    max_iter: int = 300,
    on_failure: OnFailure = "raise",
) -> Tensor:
    """The `z` at which `residual(z, *inputs)` is zero, differentiable for all that `residual` depends on.

    Args:
        residual: Any PyTorch function or module that returns a tensor of the shape of `z`.
        z0: Where to start, `(batch, ...)`. With fewer than two axes it is one instance.
        inputs: Passed on to `residual`.
        tol: An instance is solved when its residual, in the units of `z`, is at most `tol |z| + atol`.
            By default 1e-10, or 1e-5 in float32.
        atol: Needed only for a root at zero that rounding hides.
        max_iter: The most steps.
        on_failure: `"raise"` a `SolveError`, or fill a failed instance with `"nan"` or `"zero"`.
    """
    return _solve(residual, False, z0, inputs, tol, atol, max_iter, on_failure)


def fixed_point(
    step: Callable[..., Tensor],
    z0: Tensor,
    *inputs: Any,
    tol: float | None = None,
    atol: float = 0.0,
    max_iter: int = 300,
    on_failure: OnFailure = "raise",
) -> Tensor:
    """The `z` that equals `step(z, *inputs)`. The shapes and options are those of `root`."""
    return _solve(step, True, z0, inputs, tol, atol, max_iter, on_failure)


def _solve(
    function: Callable[..., Tensor],
    is_step: bool,
    z0: Tensor,
    inputs: tuple[Any, ...],
    tol: float | None,
    atol: float,
    max_iter: int,
    on_failure: str,
) -> Tensor:
    if not callable(function):
        raise TypeError(
            f"{'step' if is_step else 'residual'} must be a function, not {type(function).__name__}"
        )
    _check_options(tol, atol, max_iter, on_failure)
    z0 = _adapter.array("z0", z0).detach()
    inputs = tuple(_adapter.array("an input", x) if isinstance(x, Tensor) else x for x in inputs)
    z0 = z0.to(getattr(torch, _adapter.precision([z0, *inputs])))
    if z0.numel() == 0:
        return z0.clone()
    start, tol = z0.reshape(len(z0) if z0.ndim > 1 else 1, -1), float(tol or DEFAULT_TOL[z0.dtype])

    def residual(z: Tensor) -> Tensor:
        value = function(z.reshape(z0.shape).clone(), *inputs)  # it may work in place
        if not isinstance(value, Tensor) or value.shape != z0.shape:
            got = tuple(value.shape) if isinstance(value, Tensor) else type(value).__name__
            raise ValueError(f"the function must return a tensor of z0's shape {tuple(z0.shape)}, not {got}")
        value = value.reshape(z.shape).to(z.dtype)
        return z - value if is_step else value

    with torch.autocast(z0.device.type, enabled=False):  # half precision could never meet the tolerance
        first = residual(start)
        has_graph, first = first.requires_grad, first.detach()
        with torch.no_grad():
            floor = float(atol) * math.sqrt(start.shape[1]) + tol**2 * length(start)
            z, solved, scale, contracts = Search(residual, is_step, tol, floor, max_iter).run(start, first)
        if not solved.all():
            if on_failure == "raise":
                raise _failure("no root was found", solved, length(first).isfinite())
            # A failed instance's zero gradient must not meet a NaN on its way to shared weights.
            z = torch.where(solved, z, start.nan_to_num())
            inputs = tuple(x.masked_fill(x.isnan(), 0) if isinstance(x, Tensor) else x for x in inputs)
        if torch.is_grad_enabled() and (has_graph or residual(z).requires_grad):
            r = residual(z := z.detach().requires_grad_())
            solve = partial(adjoint.solve, tol=tol, max_iter=max(max_iter, MEMORY), contracts=contracts)
            z = _Implicit.apply(r if scale is None else r / scale, z, solved, solve, GRADIENT_SLACK * tol)
    return torch.where(solved, z, FILLERS[on_failure]).reshape(z0.shape)


def _check_options(tol: float | None, atol: float, max_iter: int, on_failure: str) -> None:
    if not (tol is None or 0 < number("tol", tol) < 1):
        raise ValueError(f"tol must be between 0 and 1, not {tol}")
    number("atol", atol)
    integer("max_iter", max_iter)
    if not isinstance(on_failure, str) or on_failure not in FILLERS:
        raise ValueError(f"on_failure must be 'raise', 'nan' or 'zero', not {on_failure!r}")
    if forward_ad._current_level >= 0:
        raise NotImplementedError("root and fixed_point have no forward-mode derivative")
    if torch._C._are_functorch_transforms_active():
        raise NotImplementedError("root and fixed_point do not work under torch.func; use torch.autograd")


def _failure(what: str, solved: Tensor, valid: Tensor) -> SolveError:
    failure = np.where(valid.numpy(force=True)[:, 0], Status.NOT_CONVERGED, Status.INVALID)
    status = np.where(solved.numpy(force=True)[:, 0], Status.SOLVED, failure).astype(np.int8)
    failed = np.flatnonzero(status)
    named = ", ".join(map(str, failed[:8])) + (f" and {len(failed) - 8} more" if len(failed) > 8 else "")
    remedy = (
        "The function gives NaN or infinity at z0: check the inputs"
        if Status.INVALID in status
        else "Raise max_iter or tol, start nearer, or keep the Jacobian in z away from singular"
    )
    return SolveError(
        f"{len(failed)} of {len(status)} instances failed: {what} for {named}. {remedy}.", status
    )


class _Implicit(torch.autograd.Function):
    """Returns `z`, and sends its gradient to the residual `r` that was evaluated there."""

    @staticmethod
    def forward(ctx: Any, r: Tensor, z: Tensor, solved: Tensor, solve: Any, worst: float) -> Tensor:
        ctx.save_for_backward(r, z, solved)
        ctx.solve, ctx.worst = solve, worst
        return z.clone()

    @staticmethod
    def backward(ctx: Any, *weights: Tensor) -> Any:
        r, z, solved = ctx.saved_tensors
        all_solved = solved.all().item()

        def transposed(u: Tensor) -> Tensor:
            (product,) = torch.autograd.grad(r, z, u, retain_graph=True)
            return product if all_solved else torch.where(solved, product, 0)

        with torch.no_grad(), torch.autocast(z.device.type, enabled=False):
            target = torch.where(solved, -weights[0], 0)
            finite = length(target).isfinite()
            u, error = ctx.solve(transposed, torch.where(finite, target, 0))
        if not (accurate := error <= ctx.worst).all():
            raise _failure("the gradient did not converge", accurate, torch.ones_like(accurate))
        # A NaN in a gradient spreads, as it would through any other operation.
        return _Final.apply(torch.where(finite, u, math.nan), r, weights[0]), None, None, None, None


class _Final(torch.autograd.Function):
    """Returns a gradient that depends on its other arguments, and refuses to be differentiated."""

    @staticmethod
    def forward(ctx: Any, gradient: Tensor, *_: Tensor) -> Tensor:
        return gradient

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> Any:
        raise NotImplementedError("root and fixed_point have no derivative of order 2")
