"""Reference answers that owe nothing to Karush: DAQP's solution, checked, and exact active-set gradients."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from workloads import QP, RANK, Array

Grads = dict[str, Array]


def cotangent(w: QP) -> Array:
    return np.random.default_rng(1).normal(size=(w.batch, w.dims[0]))


def ranged(w: QP, i: int, box: tuple[Array, Array] | None) -> tuple[Array, Array, Array, Array, Array]:
    """Instance i as Q, q, M, upper, lower. With a box, its limits come first and have no rows."""
    Q, q, A, b, G, h = w.instance(i)
    lower, upper = box or (np.full(len(h), -np.inf), h)
    upper, lower = (np.concatenate([v, b]).clip(-1e30, 1e30) for v in (upper, lower))
    return Q, q, A if box else np.vstack([G, A]), upper, lower


def daqp_sense(rows: int, equalities: int) -> Any:
    return np.repeat(np.array([0, 5], np.intc), [rows - equalities, equalities])


def solve_instance(w: QP, i: int, weights: Array) -> tuple[Array, Array, Array, Array]:
    """The solution, the multipliers and their adjoints. Rows are ordered [G; A]."""
    import daqp

    n, p, m = w.dims
    Q, q, M, upper, lower = ranged(w, i, None)
    x, _, _, info = daqp.solve(Q, q, M, upper, lower, daqp_sense(m + p, p), primal_tol=1e-10)
    y, slack = info["lam"], upper - M @ x
    active = slack < 1e-8
    kkt = np.abs(np.concatenate([Q @ x + q + M.T @ y, slack[active], y[~active], y[:m].clip(max=0)])).max()
    if not kkt < 1e-8 * max(1, np.abs(Q @ x).max()):
        raise RuntimeError(f"reference instance {i} fails its KKT check: {kkt:.1e}")
    C = M[active]
    K = np.block([[Q, C.T], [C, np.zeros((len(C), len(C)))]])
    rhs = np.concatenate([-weights, np.zeros(len(C))])
    if len(C) > np.count_nonzero(y):  # degenerate: the active rows may be dependent
        step = scipy.linalg.lstsq(K, rhs, cond=1e-12, lapack_driver="gelsy")[0]
    else:
        step = np.linalg.solve(K, rhs)
    dy = np.zeros(m + p)
    dy[active] = step[n:]
    return x, y, step[:n], dy


def reference(w: QP) -> dict[str, Array]:
    instances = [solve_instance(w, i, weights) for i, weights in enumerate(cotangent(w))]
    return dict(zip(("x", "y", "dx", "dy"), map(np.array, zip(*instances, strict=True)), strict=True))


def gradient_error(w: QP, grads: Grads, answers: dict[str, Array]) -> float:
    """`|g - g*| / max(|g*|, 1)` over all the workload's gradients."""
    x, y, dx, dy = (answers[k] for k in ("x", "y", "dx", "dy"))

    def expected(k: str) -> Any:
        rows = slice(0, w.dims[2]) if k in "Gh" else slice(w.dims[2], None)
        if RANK[k] == 1:
            g = dx if k == "q" else -dy[:, rows]
        elif k == "Q":
            g = dx[:, :, None] * x[:, None]
        else:
            g = dy[:, rows, None] * x[:, None] + y[:, rows, None] * dx[:, None]
        return g if k in w.batched else g.sum(0)

    def flat(get: Callable[[str], Array]) -> Array:  # only the symmetric part of Q's gradient matters
        parts = [(get(k) + get(k).swapaxes(-1, -2)) / 2 if k == "Q" else get(k) for k in w.grads]
        return np.concatenate([g.ravel() for g in parts])

    exact = flat(expected)
    return float(np.linalg.norm(flat(grads.__getitem__) - exact) / max(float(np.linalg.norm(exact)), 1))
