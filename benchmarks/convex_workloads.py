"""Seeded CVXPY workloads: DPP problems with batched parameters, and the QP workloads restated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from contenders import THREADS
from workloads import QP, RANK, Array, factor_covariance

CHECKED = 3
"""The instances that have a reference."""

_DIFFCP = {"n_jobs_forward": THREADS, "n_jobs_backward": THREADS}
PEERS: dict[str, tuple[str, dict[str, Any]]] = {
    "moreau": ("MOREAU", {"solver": "ipm"}),
    "diffcp-scs": ("DIFFCP", _DIFFCP | {"solve_method": "SCS", "eps": 1e-6}),
    "diffcp-clarabel": ("DIFFCP", _DIFFCP | {"solve_method": "CLARABEL", "mode": "dense"}),
}
"""The back ends of cvxpylayers, and their `solver_args`."""


@dataclass(frozen=True)
class Conic:
    problem: Any
    variable: Any
    values: dict[Any, Array]
    """For each parameter, a batch of values, which need a gradient."""


@dataclass(frozen=True)
class Reference:
    """The answers of the first instances, for the loss `sum(weights * x)`."""

    x: Array
    weights: Array
    changes: Sequence[Array]
    slopes: Array
    """Those of each instance's loss along the `changes` of the inputs."""

    def x_error(self, x: Any) -> float:
        x, exact = np.asarray(x)[: len(self.x)], self.x[: len(x)]
        return float(np.abs(x - exact).max() / max(np.abs(exact).max(), 1))

    def gradient_error(self, gradients: Sequence[Any]) -> float:
        count, pairs = min(len(self.x), len(gradients[0])), zip(gradients, self.changes, strict=True)
        slopes = sum((np.asarray(g)[:count] * d[:count]).reshape(count, -1).sum(1) for g, d in pairs)
        exact = self.slopes[:count]
        return float(np.linalg.norm(slopes - exact) / max(float(np.linalg.norm(exact)), 1))


def reference(w: Conic, step: float = 1e-5) -> Reference:
    """SCS's solutions at a tolerance of 1e-11, and the slopes by central differences."""
    rng, batch = np.random.default_rng(1), len(next(iter(w.values.values())))
    weights = rng.normal(size=(batch, *w.variable.shape))
    changes = [rng.normal(size=values[:CHECKED].shape) for values in w.values.values()]
    problem = cp.Problem(w.problem.objective, w.problem.constraints)

    def solve(index: int, moved: float) -> Any:
        for (parameter, values), change in zip(w.values.items(), changes, strict=True):
            parameter.value = values[index] + moved * change[index]
        problem.solve(cp.SCS, eps=1e-11, warm_start=moved != 0)
        if problem.status != cp.OPTIMAL:
            raise RuntimeError("the reference did not converge")
        return w.variable.value

    found = np.array([[solve(k, moved) for moved in (0, step, -step)] for k in range(min(batch, CHECKED))])
    rises = ((found[:, 1] - found[:, 2]) * weights[:CHECKED]).reshape(len(found), -1).sum(1)
    return Reference(found[:, 0], weights, changes, rises / (2 * step))


def socp_robust(seed: int = 0, n: int = 50, batch: int = 64) -> Conic:
    """Long-only portfolio with the best worst-case return over an ellipsoid."""
    rng = np.random.default_rng(seed)
    R = np.linalg.cholesky(factor_covariance(rng, n, 5)).T
    z, mean = cp.Variable(n), cp.Parameter(n)
    problem = cp.Problem(cp.Minimize(0.5 * cp.norm(R @ z) - mean @ z), [cp.sum(z) == 1, z >= 0])
    return Conic(problem, z, {mean: 0.1 * rng.normal(size=(batch, n))})


def entropy(seed: int = 0, n: int = 50, m: int = 10, batch: int = 64) -> Conic:
    """Softmax under linear moment constraints (exponential cones)."""
    rng = np.random.default_rng(seed)
    G = rng.normal(size=(m, n))
    z, logits = cp.Variable(n), cp.Parameter(n)
    objective = cp.Maximize(logits @ z + cp.sum(cp.entr(z)))
    problem = cp.Problem(objective, [cp.sum(z) == 1, G @ z <= G.mean(1) + 0.05])
    return Conic(problem, z, {logits: rng.normal(size=(batch, n))})


def sdp_small(seed: int = 0, n: int = 10, batch: int = 32) -> Conic:
    """Nearest correlation matrix (one PSD cone)."""
    C = 0.5 * np.random.default_rng(seed).normal(size=(batch, n, n))
    Z, target = cp.Variable((n, n), symmetric=True), cp.Parameter((n, n))
    objective = cp.Minimize(0.5 * cp.sum_squares(Z) - cp.sum(cp.multiply(target, Z)))
    return Conic(cp.Problem(objective, [cp.diag(Z) == 1, Z >> 0]), Z, {target: C + C.swapaxes(1, 2)})


def lasso(seed: int = 0, n: int = 100, m: int = 50, batch: int = 64) -> Conic:
    """Sparse coding of noisy signals in a fixed dictionary."""
    rng = np.random.default_rng(seed)
    D = rng.normal(size=(m, n)) / np.sqrt(m)
    codes = rng.normal(size=(batch, n)) * (rng.uniform(size=(batch, n)) < 0.1)
    z, signal = cp.Variable(n), cp.Parameter(m)
    problem = cp.Problem(cp.Minimize(0.5 * cp.sum_squares(D @ z - signal) + 0.1 * cp.norm1(z)))
    return Conic(problem, z, {signal: codes @ D.T + 0.05 * rng.normal(size=(batch, m))})


def logistic(seed: int = 0, m: int = 101, n: int = 11, batch: int = 7) -> Conic:
    """Ridge logistic regression, whose examples are the parameter."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(batch, m, n))
    labels = np.sign(features @ rng.normal(size=(batch, n, 1)) + 2 * rng.normal(size=(batch, m, 1)))
    w, signed = cp.Variable(n), cp.Parameter((m, n))
    problem = cp.Problem(cp.Minimize(cp.sum(cp.logistic(-signed @ w)) + 0.5 * cp.sum_squares(w)))
    return Conic(problem, w, {signed: labels * features})


def fair_shares(seed: int = 0, n: int = 33, m: int = 9, batch: int = 32) -> Conic:
    """Flows with utilities `x^0.4` on links of limited capacity (power cones)."""
    rng = np.random.default_rng(seed)
    links = (rng.uniform(size=(m, n)) < 0.25) | (np.arange(n) % m == np.arange(m)[:, None])
    x, worth, capacity = cp.Variable(n), cp.Parameter(n, nonneg=True), cp.Parameter(m)
    problem = cp.Problem(cp.Maximize(worth @ cp.power(x, 0.4, approx=False)), [links * 1.0 @ x <= capacity])
    values = {worth: rng.uniform(0.5, 2, (batch, n)), capacity: rng.uniform(2, 6, (batch, m))}
    return Conic(problem, x, values)


def least_squares(seed: int = 0, m: int = 300, n: int = 50, batch: int = 16) -> Conic:
    """Nonnegative least squares, whose matrix is a parameter."""
    rng = np.random.default_rng(seed)
    x, A, b = cp.Variable(n), cp.Parameter((m, n)), cp.Parameter(m)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b)), [x >= 0])
    return Conic(problem, x, {A: rng.normal(size=(batch, m, n)) / m**0.5, b: rng.normal(size=(batch, m))})


def steering(seed: int = 0, states: int = 7, inputs: int = 3, horizon: int = 15, batch: int = 32) -> Conic:
    """Control with limited inputs, in which each instance has its own dynamics."""
    rng = np.random.default_rng(seed)
    x, u = cp.Variable((states, horizon + 1)), cp.Variable((inputs, horizon))
    A, B, start = cp.Parameter((states, states)), cp.Parameter((states, inputs)), cp.Parameter(states)
    constraints = [x[:, 0] == start, x[:, 1:] == A @ x[:, :-1] + B @ u, u >= -0.5, u <= 0.5]
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x) + 0.1 * cp.sum_squares(u)), constraints)
    turns = 0.98 * np.linalg.qr(rng.normal(size=(batch, states, states)))[0]
    values = {A: turns, B: 0.3 * rng.normal(size=(batch, *B.shape)), start: rng.normal(size=(batch, states))}
    return Conic(problem, u, values)


def median(seed: int = 0, points: int = 201, batch: int = 7) -> Conic:
    """The geometric median in space: many small second-order cones."""
    x, sites = cp.Variable((1, 3)), cp.Parameter((points, 3))
    problem = cp.Problem(cp.Minimize(cp.sum(cp.norm(sites - np.ones((points, 1)) @ x, axis=1))))
    return Conic(problem, x, {sites: np.random.default_rng(seed).normal(size=(batch, points, 3))})


def ball(seed: int = 0, n: int = 2001, batch: int = 7) -> Conic:
    """The projection onto the part of a ball that has no negative entry: one long second-order cone."""
    x, point = cp.Variable(n), cp.Parameter(n)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - point)), [cp.norm(x) <= 0.4 * n**0.5, x >= 0])
    return Conic(problem, x, {point: np.random.default_rng(seed).normal(size=(batch, n))})


CONIC: dict[str, Callable[[int], Conic]] = {
    workload.__name__: workload for workload in (socp_robust, entropy, lasso, sdp_small)
}


def in_cvxpy(w: QP, varying: Sequence[str]) -> tuple[Any, list[Any], list[Any]]:
    """The problem, parameters and variables of a layer whose parameters are the `varying` arrays."""
    terms: dict[str, Any] = {
        k: sp.csr_array(v) if k in "AG" else v for k, v in w.arrays.items() if k not in varying
    }
    terms |= {k: cp.Parameter(w.arrays[k].shape[-RANK[k] :], PSD=k == "Q") for k in varying}
    Q, q, A, b, G, h = (terms[k] for k in RANK)
    z = cp.Variable(w.dims[0])
    constraints = [G @ z <= h] + ([A @ z == b] if w.dims[1] else [])
    problem = cp.Problem(cp.Minimize(0.5 * cp.quad_form(z, Q) + q @ z), constraints)
    return problem, [terms[k] for k in varying], [z]


def both_passes(layer: Callable[..., Any], values: Sequence[Array], weights: Array) -> Callable[[], Any]:
    """A call that gives `layer(*values)` in PyTorch, and the gradients of its weighted sum."""
    import torch

    leaves = [torch.from_numpy(value).requires_grad_() for value in values]
    cotangent = torch.from_numpy(weights).to(leaves[0].dtype)

    def both() -> tuple[Any, Any]:
        x = layer(*leaves)
        return x.detach(), torch.autograd.grad(x, leaves, cotangent)

    return both


def through_torch(w: Conic, weights: Array, contender: str) -> Callable[[], Any]:
    """Both passes of Karush's layer, or of cvxpylayers on one of `PEERS`."""
    import karush.torch

    build = karush.torch.ConvexLayer
    if contender in PEERS:
        from cvxpylayers.torch import CvxpyLayer

        build = CvxpyLayer
    solver, options = PEERS.get(contender, (None, None))
    layer = build(w.problem, list(w.values), [w.variable], solver=solver, solver_args=options)
    return both_passes(lambda *values: layer(*values)[0], list(w.values.values()), weights)
