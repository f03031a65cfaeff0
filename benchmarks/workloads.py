"""Seeded benchmark workloads for differentiable optimization layers.

A `QP` is  minimize 1/2 z'Qz + q'z  subject to  Az = b, Gz <= h.  Each array is
either shared (no batch axis) or batched (leading batch axis); all are dense
float64, and an absent constraint has zero rows. Every instance is feasible by construction.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
RANK = {"Q": 2, "q": 1, "A": 2, "b": 1, "G": 2, "h": 1}


@dataclass(frozen=True)
class QP:
    Q: Array
    q: Array
    A: Array
    b: Array
    G: Array
    h: Array
    grads: str  # one letter per array that needs a gradient, e.g. "qGh"
    structural: str = ""  # one letter per matrix whose zeros are structure, and need no gradient

    @property
    def arrays(self) -> dict[str, Array]:
        return {k: getattr(self, k) for k in RANK}

    @property
    def batched(self) -> str:
        """One letter per array that has a batch axis."""
        return "".join(k for k, v in self.arrays.items() if v.ndim > RANK[k])

    @property
    def batch(self) -> int:
        return len(getattr(self, self.batched[0]))

    @property
    def dims(self) -> tuple[int, int, int]:
        """Numbers of variables, equalities and inequalities."""
        return self.q.shape[-1], self.b.shape[-1], self.h.shape[-1]

    def instance(self, i: int) -> list[Array]:
        return [v[i] if v.ndim > RANK[k] else v for k, v in self.arrays.items()]

    def nonzero(self, name: str) -> NDArray[np.bool_]:
        """Where a matrix has an entry in any instance."""
        matrix = self.arrays[name]
        return np.asarray(matrix.any(0) if name in self.batched else matrix, bool)

    def head(self, size: int) -> QP:
        return replace(self, **{k: getattr(self, k)[:size] for k in self.batched})


def absent(n: int) -> tuple[Array, Array]:
    return np.zeros((0, n)), np.zeros(0)


def nonnegative(n: int) -> tuple[Array, Array]:
    return -np.eye(n), np.zeros(n)


def factor_covariance(rng: np.random.Generator, n: int, factors: int) -> Array:
    F = rng.normal(size=(n, factors))
    return F @ F.T / factors + np.diag(rng.uniform(0.1, 1.0, n))


def matvec(M: Array, x: Array) -> Array:
    """Matrix-vector product that broadcasts over batch axes."""
    return (M @ x[..., None])[..., 0]


def safety_filter(seed: int = 0, n: int = 4, m: int = 8, batch: int = 4096) -> QP:
    """Control barrier QP: the safe input nearest a nominal one, in a per-state metric."""
    rng = np.random.default_rng(seed)
    L = rng.normal(size=(batch, n, n))
    Q = np.eye(n) + 0.1 * L @ L.swapaxes(1, 2)
    nominal, safe = rng.normal(size=(batch, n)), 0.3 * rng.normal(size=(batch, n))
    G = rng.normal(size=(batch, m, n))
    h = matvec(G, safe) + rng.uniform(0.1, 2.0, (batch, m))
    return QP(Q, -matvec(Q, nominal), *absent(n), G, h, "QqGh")


def dense(seed: int = 0, n: int = 100, batch: int = 128) -> QP:
    """OptNet-style random dense QP: n inequalities, n/5 equalities, nothing shared."""
    rng = np.random.default_rng(seed)
    L = rng.uniform(size=(batch, n, n))
    Q = L @ L.swapaxes(1, 2) + 1e-3 * np.eye(n)
    q, z0 = rng.normal(size=(2, batch, n))
    A, G = rng.normal(size=(batch, n // 5, n)), rng.normal(size=(batch, n, n))
    return QP(Q, q, A, matvec(A, z0), G, matvec(G, z0) + rng.uniform(size=(batch, n)), "QqAbGh")


def family(seed: int = 0, n: int = 100, m: int = 50, batch: int = 1024) -> QP:
    """The Switch-L2O convex QP family: only h varies. Feasible for m <= n."""
    rng = np.random.default_rng(seed)
    Q, q, G = np.diag(rng.uniform(size=n)), rng.uniform(size=n), rng.normal(size=(m, n))
    return QP(Q, q, *absent(n), G, rng.uniform(-1, 1, (batch, m)), "h")


def polytope(seed: int = 0, n: int = 20, m: int = 60, batch: int = 512) -> QP:
    """Euclidean projection onto one learned polytope."""
    rng = np.random.default_rng(seed)
    G, h = rng.normal(size=(m, n)) / np.sqrt(n), rng.uniform(0.5, 1.5, m)
    return QP(np.eye(n), rng.normal(size=(batch, n)), *absent(n), G, h, "qGh")


def portfolio(seed: int = 0, n: int = 200, factors: int = 10, batch: int = 128) -> QP:
    """Long-only Markowitz portfolio from predicted returns."""
    rng = np.random.default_rng(seed)
    Q, returns = factor_covariance(rng, n, factors), 0.1 * rng.normal(size=(batch, n))
    return QP(Q, -returns, np.ones((1, n)), np.ones(1), *nonnegative(n), "q")


def mpc(seed: int = 0, nx: int = 12, nu: int = 4, horizon: int = 30, batch: int = 64) -> QP:
    """Linear MPC over z = (u_0, x_1, u_1, x_2, ...) with box limits; x_0 enters through b."""
    rng = np.random.default_rng(seed)
    S = 0.03 * rng.normal(size=(nx, nx))
    S -= S.T
    Ad = 0.99 * np.linalg.solve(np.eye(nx) - S, np.eye(nx) + S)  # damped rotation
    Bd = 0.1 * rng.normal(size=(nx, nu))
    A = np.kron(np.eye(horizon), np.hstack([-Bd, np.eye(nx)]))
    A += np.kron(np.eye(horizon, k=-1), np.hstack([np.zeros((nx, nu)), -Ad]))
    b = np.zeros((batch, horizon * nx))
    b[:, :nx] = rng.uniform(-1, 1, (batch, nx)) @ Ad.T
    Q = np.diag(np.tile([0.1] * nu + [1.0] * nx, horizon))
    limit = np.tile([0.5] * nu + [np.sqrt(nx)] * nx, horizon)  # u = 0 stays feasible
    eye = np.eye(len(Q))
    return QP(Q, np.zeros(len(Q)), A, b, np.vstack([eye, -eye]), np.tile(limit, 2), "b")


def sudoku(seed: int = 0, side: int = 4, p: int = 40, batch: int = 150) -> QP:
    """OptNet's Sudoku layer at initialization: random rules, one-hot clues in half the cells."""
    rng = np.random.default_rng(seed)
    n, cells = side**3, side**2
    clues = np.eye(side)[rng.integers(side, size=(batch, cells))]
    clues *= rng.uniform(size=(batch, cells, 1)) < 0.5
    A = rng.uniform(size=(p, n))
    return QP(0.1 * np.eye(n), -clues.reshape(batch, n), A, A.sum(1) / side, *nonnegative(n), "Ab")


def lp_flow(seed: int = 0, side: int = 10, reg: float = 1e-3, batch: int = 128) -> QP:
    """Corner-to-corner shortest path on a right/down grid. Highly degenerate."""
    rng = np.random.default_rng(seed)
    step = np.eye(side, side - 1) - np.eye(side, side - 1, k=-1)
    incidence = np.hstack([np.kron(np.eye(side), step), np.kron(step, np.eye(side))])
    A = incidence[:-1]  # the sink's row is redundant
    p, n = A.shape
    cost = rng.uniform(0.1, 1.0, (batch, n))
    return QP(reg * np.eye(n), cost, A, np.eye(p)[0], *nonnegative(n), "q")


WORKLOADS: dict[str, Callable[..., QP]] = {
    "safety_filter": safety_filter,
    "dense_10": partial(dense, n=10),
    "dense_50": partial(dense, n=50),
    "dense_100": partial(dense, n=100),
    "dense_500": partial(dense, n=500, batch=8),
    "family_100": family,
    "polytope": polytope,
    "portfolio": portfolio,
    "mpc": mpc,
    "sudoku4": sudoku,
    "lp_flow": lp_flow,
}
