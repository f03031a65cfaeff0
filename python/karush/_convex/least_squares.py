"""A convex solver for a cost with `|Mx + c|^2 / 2` besides, where `M` changes from call to call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from karush._arrays import Array, as_float64, without_repeats
from karush._operation import Arrays, Operation
from karush._steps import Spec, sum_to

LEAST_CURVATURE = 1e-6
"""Rounding `M'M` costs digits: six, if the least eigenvalue is this share of its diagonal."""


class IllConditioned(ArithmeticError):
    """Some `M'M` would lose too many digits, or is not finite."""


@dataclass(frozen=True)
class LeastSquares(Operation):
    """Its inputs are `M`, `c` and the solver's, to whose dense `Q` and `q` it adds `M'M` and `M'c`."""

    solver: Operation

    @property
    def differentiable(self) -> int:
        return self.solver.differentiable

    @property
    def input_ranks(self) -> Mapping[str, int]:
        return {"M": 2, "c": 1, **self.solver.input_ranks}

    @property
    def output_ranks(self) -> Sequence[int]:
        return self.solver.output_ranks

    def solve(self, inputs: Arrays) -> Sequence[Array]:
        """The value leaves `|c|^2 / 2` out."""
        return self.solver.solve(_condensed(inputs))

    def jvp(self, inputs: Arrays, outputs: Arrays, tangent: Arrays) -> Arrays:
        (M, c), (dM, dc, dQ, dq, *others) = _squared(inputs), tangent
        if dM is not None:  # only the symmetric part of Q counts
            dQ, dq = _plus(dQ, 2 * dM.mT @ M), _plus(dq, _times(dM.mT, c))
        if dc is not None:
            dq = _plus(dq, _times(M.mT, dc))
        return self.solver.jvp(_condensed(inputs), outputs, [dQ, dq, *others])

    def vjp(self, inputs: Arrays, outputs: Arrays, cotangent: Arrays, wanted: Sequence[bool]) -> Arrays:
        (M, c), (for_M, for_c, for_Q, for_q, *others) = _squared(inputs), wanted
        needed = [for_M or for_Q, for_M or for_c or for_q, *others]
        on_Q, on_q, *rest = self.solver.vjp(_condensed(inputs), outputs, cotangent, needed)
        on_M = on_c = None
        if on_q is not None and for_c:
            on_c = _times(M, on_q)
        if on_q is not None and on_Q is not None and for_M:
            on_M = _summed(M @ (on_Q + on_Q.mT), M)
            on_M += _outer(np.broadcast_to(c, on_q.shape[:-1] + c.shape[-1:]), on_q, M)
        gradients = [on_M, on_c, on_Q if for_Q else None, on_q if for_q else None]
        given = zip(gradients, inputs, strict=False)
        return [*(None if g is None or like is None else _summed(g, like) for g, like in given), *rest]


def _squared(inputs: Arrays) -> tuple[Array, Array]:
    M, c = inputs[:2]
    assert M is not None and c is not None
    return as_float64(M), as_float64(c)


def _condensed(inputs: Arrays) -> Arrays:
    (M, c), (Q, q, *others) = _squared(inputs), inputs[2:]
    with np.errstate(all="ignore"):
        distinct = without_repeats(M, M.ndim - 2)
        gram, slope = distinct.mT @ distinct, _times(M.mT, c)
        cost = _plus(Q, gram)
        if not (np.isfinite(slope).all() and _is_well_conditioned(cost, gram)):
            raise IllConditioned
    batch = np.broadcast_shapes(cost.shape[:-2], M.shape[:-2])
    return [np.broadcast_to(cost, batch + cost.shape[-2:]), _plus(q, slope), *others]


def _is_well_conditioned(cost: Array, gram: Array) -> bool:
    """A variable that is not in `M` loses nothing, so any curvature will do for it."""
    shifted, sizes = cost + cost.mT, np.einsum("...ii->...i", gram)
    np.einsum("...ii->...i", shifted)[...] += np.where(sizes == 0, 1.0, -2 * LEAST_CURVATURE * sizes)
    try:
        return bool(np.isfinite(np.linalg.cholesky(shifted)).all())
    except np.linalg.LinAlgError:
        return False


def _times(matrix: Array, vector: Array) -> Array:
    return np.asarray(matrix @ vector[..., None])[..., 0]


def _plus(own: Array | None, added: Array) -> Array:
    return added if own is None else own + added


def _summed(gradient: Array, like: Array) -> Array:
    return sum_to(gradient, Spec(like.shape, "float64"))


def _outer(left: Array, right: Array, like: Array) -> Array:
    """The products `left right'`, summed to the batch of `like`. For a shared one, that is one product."""
    if like.ndim == 2:
        return np.asarray(left.reshape(-1, like.shape[0]).T @ right.reshape(-1, like.shape[1]))
    return _summed(left[..., None] * right[..., None, :], like)
