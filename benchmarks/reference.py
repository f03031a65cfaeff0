"""Reference answers that owe nothing to Karush: exact solves on a peer's active set, checked."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

from workloads import QP, RANK, Array

Grads = dict[str, Array]
CORRECTIONS = 5
"""An interior point leaves in doubt the rows that are barely active."""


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


def priced_rows(w: QP, i: int) -> Any:
    """The rows of [G; A] that a peer holds at its solution: DAQP, or PIQP on a sparse or linear problem."""
    import daqp
    import piqp

    _, p, m = w.dims
    Q, q, A, b, G, h = w.instance(i)
    if Q.any() and not w.structural:
        y = daqp.solve(*ranged(w, i, None), daqp_sense(m + p, p), primal_tol=1e-10)[3]["lam"]
        return np.append(y[:m] != 0, np.ones(p, bool))
    solver = piqp.SparseSolver()
    solver.settings.eps_duality_gap_abs, solver.settings.eps_duality_gap_rel = 1e-12, 1e-13
    solver.setup(sp.csc_matrix(Q), q, sp.csc_matrix(A), b, sp.csc_matrix(G), None, h)
    solver.solve()
    return np.append(solver.result.z_u > solver.result.s_u, np.ones(p, bool))


def solve_holding(w: QP, Q: Array, C: Array, force: Array, target: Array) -> list[Array]:
    """`x` and `y` with `Qx + C'y = force` and `Cx = target`."""
    rhs = np.concatenate([force, target])
    if w.structural:
        return np.split(spsolve(sp.csc_matrix(kkt_matrix(Q, C)), rhs), [len(Q)])
    return np.split(np.linalg.solve(kkt_matrix(Q, C), rhs), [len(Q)])


def kkt_matrix(Q: Array, C: Array) -> Array:
    return np.block([[Q, C.T], [C, np.zeros((len(C), len(C)))]])


def solve_instance(w: QP, i: int, weights: Array) -> tuple[Array, Array, Array, Array]:
    """The solution, the multipliers and their adjoints. Rows are ordered [G; A]."""
    (n, p, m), (Q, q, M, upper, _) = w.dims, ranged(w, i, None)
    priced = priced_rows(w, i)
    for _ in range(CORRECTIONS):
        y, dy = np.zeros((2, m + p))
        x, y[priced] = solve_holding(w, Q, M[priced], -q, upper[priced])
        slack = upper - M @ x
        if not (mistaken := np.minimum(slack, y)[:m] < -1e-9).any():
            break
        priced[:m] ^= mistaken
    kkt = np.abs(np.concatenate([Q @ x + q + M.T @ y, slack.clip(max=0), y[:m].clip(max=0)])).max()
    if not kkt < 1e-8 * max(1, np.abs(Q @ x).max()):
        raise RuntimeError(f"reference instance {i} fails its KKT check: {kkt:.1e}")
    active = priced | (slack < 1e-8)
    C, zeros = M[active], np.zeros(active.sum())
    if len(C) > priced.sum():  # degenerate: the active rows may be dependent
        step = scipy.linalg.lstsq(kkt_matrix(Q, C), np.append(-weights, zeros), 1e-12, lapack_driver="gelsy")
        dx, dy[active] = np.split(step[0], [n])
    else:
        dx, dy[active] = solve_holding(w, Q, C, -weights, zeros)
    return x, y, dx, dy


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
        kept = [g * w.nonzero(k) if k in w.structural else g for k, g in zip(w.grads, parts, strict=True)]
        return np.concatenate([g.ravel() for g in kept])

    exact = flat(expected)
    return float(np.linalg.norm(flat(grads.__getitem__) - exact) / max(float(np.linalg.norm(exact)), 1))
