"""Karush and its fastest peers, each set up to solve a workload in float64.

Construction, compilation and conversion to a peer's own data layout are not timed. Work on constant
shared matrices is reused between calls; work on learned or batched ones is redone. No call starts from
its own answer. The loss is `sum(w * x)` for a fixed random `w`.
"""

import itertools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from reference import Grads, cotangent, daqp_sense, ranged
from workloads import QP, RANK, Array

THREADS = int(os.environ.get("BENCH_THREADS", "2"))
NUDGES = (1.0, 1.0 + 1e-15)
"""A learned matrix changes at every step, so no contender may keep its factorization."""


class NotApplicable(Exception):
    """This configuration does not apply to the workload."""


@dataclass
class Layer:
    """`forward` and `backward` are timed; `gradients` decodes what `backward` returns."""

    forward: Callable[[], Any]
    backward: Callable[[], Any] | None = None  # runs the forward pass too
    gradients: Callable[[Any], Grads] = dict


# --- Data layouts ---


def bounds(w: QP) -> tuple[Array, Array] | None:
    """Lower and upper bounds on x, if Gx <= h is constant and says nothing else."""
    if set("Gh") & set(w.batched + w.grads) or (np.count_nonzero(w.G, axis=1) != 1).any():
        return None
    lower, upper = np.full(w.dims[0], -np.inf), np.full(w.dims[0], np.inf)
    rows, cols = w.G.nonzero()
    scale = w.G[rows, cols]
    np.maximum.at(lower, cols[scale < 0], (w.h / scale)[scale < 0])
    np.minimum.at(upper, cols[scale > 0], (w.h / scale)[scale > 0])
    return lower, upper


def pattern(matrix: Any) -> Any:
    """The union of a tensor's nonzero patterns over the batch."""
    nonzero = matrix.detach().numpy() != 0
    return sp.csr_matrix(nonzero.any(0) if nonzero.ndim == 3 else nonzero)


def stack(top: Any, bottom: Any, rank: int) -> Any:
    """Stacks the rows of two tensors, broadcasting the batch axis."""
    import torch

    lead = max(top.shape[:-rank], bottom.shape[:-rank], key=len)
    return torch.cat([t.expand(*lead, *t.shape[-rank:]) for t in (top, bottom)], -rank)


def tensors(w: QP) -> dict[str, Any]:
    import torch

    torch.set_default_dtype(torch.float64)  # proxsuite returns gradients in the default dtype
    return {k: torch.tensor(v, requires_grad=k in w.grads) for k, v in w.arrays.items()}


# --- Timing through a framework ---


def torch_layer(w: QP, data: dict[str, Any], native: Sequence[Any], call: Callable[..., Any]) -> Layer:
    """Times `call(*native)`, where `native` is derived from `data` by tensor operations."""
    import torch

    constants = [t.detach().contiguous() for t in native]
    leaves = [c.clone().requires_grad_(t.requires_grad) for c, t in zip(constants, native, strict=True)]
    wanted, weights = [t for t in leaves if t.requires_grad], torch.tensor(cotangent(w))

    def forward() -> Any:
        with torch.no_grad():
            return call(*constants)

    def gradients(grads: Sequence[Any]) -> Grads:
        names = [k for k, t in data.items() if t.requires_grad]
        pulled = torch.autograd.grad([t for t in native if t.requires_grad], [data[k] for k in names], grads)
        return {k: g.numpy() for k, g in zip(names, pulled, strict=True)}

    return Layer(forward, lambda: torch.autograd.grad(call(*leaves), wanted, weights), gradients)


def jax_layer(
    w: QP,
    native: Sequence[Array],
    wanted: Sequence[int],
    call: Callable[..., Any],
    pull: Callable[[Any], Grads],
    changing: Sequence[int] = (),
) -> Layer:
    import jax

    weights = jax.numpy.asarray(cotangent(w))
    args = itertools.cycle(
        [
            [jax.numpy.asarray(v * nudge if i in changing else v) for i, v in enumerate(native)]
            for nudge in NUDGES
        ]
    )
    forward = jax.jit(call)
    backward = jax.jit(jax.value_and_grad(lambda *inputs: (call(*inputs) * weights).sum(), tuple(wanted)))
    return Layer(
        lambda: forward(*next(args)).block_until_ready(),
        lambda: [g.block_until_ready() for g in backward(*next(args))[1]],
        lambda grads: pull([np.array(g) for g in grads]),
    )


# --- Karush ---


def varying(w: QP) -> str:
    """The inputs that a layer is called with. It is built with the others."""
    return "".join(k for k in RANK if k in w.batched + w.grads)


def constants(w: QP) -> dict[str, Any]:
    return {k: v for k, v in w.arrays.items() if k not in varying(w) and v.size}


def learned(w: QP) -> list[str]:
    """The shared matrices that change at every step."""
    return [k for k in w.grads if RANK[k] == 2 and k not in w.batched]


def nudged(w: QP) -> Callable[[Sequence[Any]], dict[str, Any]]:
    """Names the varying inputs, and changes the learned matrices a little at each call."""
    nudges, names, changing = itertools.cycle(NUDGES), varying(w), learned(w)

    def named(values: Sequence[Any]) -> dict[str, Any]:
        inputs, nudge = dict(zip(names, values, strict=True)), next(nudges)
        return inputs | {k: inputs[k] * nudge for k in changing}

    return named


def karush_torch(w: QP) -> Layer:
    import karush.torch

    data, layer, named = tensors(w), karush.torch.QPLayer(**constants(w)), nudged(w)
    return torch_layer(w, data, [data[k] for k in varying(w)], lambda *values: layer(**named(values)).x)


def karush_numpy(w: QP) -> Layer:
    import karush

    qp, named, weights = karush.QP(**constants(w)), nudged(w), cotangent(w)
    values = [w.arrays[k] for k in varying(w)]
    return Layer(
        lambda: qp.solve(**named(values)).x, lambda: qp.solve(**named(values)).vjp(weights, wrt=[*w.grads])
    )


def karush_jax(w: QP) -> Layer:
    import jax

    import karush.jax

    jax.config.update("jax_enable_x64", True)
    names = varying(w)
    fixed: dict[str, Any] = {k: jax.numpy.asarray(v) for k, v in constants(w).items()}

    def solve(*values: Any) -> Any:
        return karush.jax.solve_qp(**fixed, **dict(zip(names, values, strict=True))).x

    def pull(grads: Any) -> Grads:
        return dict(zip(w.grads, grads, strict=True))

    values, wanted = [w.arrays[k] for k in names], [names.index(k) for k in w.grads]
    return jax_layer(w, values, wanted, solve, pull, [names.index(k) for k in learned(w)])


# --- Differentiable peers ---


def proxsuite_layer(w: QP) -> Layer:
    import torch
    from proxsuite.torch.qplayer import QPFunction

    os.cpu_count = lambda: 2 * THREADS  # it has no thread option, and takes half of this
    data = tensors(w)
    solve = QPFunction(eps=1e-8, eps_backward=1e-6, omp_parallel=True)
    rows = [data["G"], torch.full_like(data["h"], -1e30), data["h"]]
    if box := bounds(w):
        rows = [torch.eye(w.dims[0]), *(torch.tensor(v).clamp(-1e30, 1e30) for v in box)]
    return torch_layer(w, data, [*(data[k] for k in "QqAb"), *rows], lambda *a: solve(*a)[0])


def moreau_layer(w: QP, method: str, direct: bool = False, through_jax: bool = False) -> Layer:
    """`direct` states x >= 0 as a cone on the variable instead of as constraint rows."""
    import moreau
    import torch

    data = tensors(w)
    Q, q, A, b, G, h = data.values()
    n, p, m = w.dims
    M, rhs, cones = stack(A, G, 2), stack(b, h, 1), moreau.Cones(num_zero_cones=p, num_nonneg_cones=m)
    if direct:
        if not (box := bounds(w)) or box[0].any() or np.isfinite(box[1]).any():
            raise NotApplicable
        spec = moreau.DirectConeSpec(kind="nonneg", indices=list(range(n)))
        M, rhs, cones = A, b, moreau.Cones(num_zero_cones=p, dir_cones=[spec])
    options = (
        {"solver": "ipm", "ipm_settings": moreau.IPMSettings(direct_solve_method=method)}
        if method != "active_set"
        else {"solver": method, "active_set_settings": moreau.ActiveSetSettings()}
    )  # the default stops at 200 pivots
    settings = moreau.Settings(device="cpu", batch_size=w.batch, enable_grad=True, **options)
    patterns = [pattern(Q), pattern(M)]
    structure = [v.astype(np.int64) for X in patterns for v in (X.indptr, X.indices)]
    native = [X[(..., *nz.nonzero())] for X, nz in zip((Q, M), patterns, strict=True)]
    native += [q.expand(w.batch, -1), rhs.expand(w.batch, -1)]
    if through_jax:
        return moreau_jax_layer(w, data, native, (n, M.shape[-2], *structure, cones, settings))
    import moreau.torch

    solver = moreau.torch.Solver(n, M.shape[-2], *map(torch.tensor, structure), cones, settings)
    changing, nudges = M.requires_grad and M.ndim == 2, itertools.cycle(NUDGES)
    return torch_layer(
        w, data, native, lambda P, M, q, b: solver.solve(P, M * next(nudges) if changing else M, q, b).x
    )


def moreau_jax_layer(w: QP, data: dict[str, Any], native: list[Any], arguments: tuple[Any, ...]) -> Layer:
    import jax
    import moreau.jax
    import torch

    jax.config.update("jax_enable_x64", True)
    solver = moreau.jax.Solver(*arguments)
    arrays, wanted = (
        [t.detach().numpy() for t in native],
        [i for i, t in enumerate(native) if t.requires_grad],
    )
    pull = torch_layer(w, data, native, solver.solve).gradients

    def solve(*inputs: Any) -> Any:
        return solver.solve(*inputs).x

    def tiled(*inputs: Any) -> Any:  # its backward pass raises on shared matrices
        return solve(*(jax.numpy.broadcast_to(v, (w.batch, v.shape[-1])) for v in inputs))

    layer = jax_layer(w, arrays, wanted, tiled, lambda grads: pull([torch.tensor(g) for g in grads]))
    layer.forward = jax_layer(w, arrays, wanted, solve, dict).forward
    return layer


# --- Forward-only peers ---


def looped(w: QP, setup: Callable[[int], Any], solve: Callable[[Any, int], Any], threads: int) -> Layer:
    """Loops over the batch, with one workspace per thread where the matrices are shared."""
    batched, changing = (bool(set("QAG") & set(names)) for names in (w.batched, w.grads))
    chunks = [c.tolist() for c in np.array_split(np.arange(w.batch), min(threads, w.batch))]
    kept = [None if batched or changing else setup(c[0]) for c in chunks]

    def run(chunk: list[int], workspace: Any) -> list[Any]:
        if batched:
            return [solve(setup(i), i) for i in chunk]
        workspace = setup(chunk[0]) if changing else workspace
        return [solve(workspace, i) for i in chunk]

    mapper: Callable[..., Any] = ThreadPoolExecutor(threads).map if threads > 1 else map
    return Layer(lambda: [x for part in mapper(run, chunks, kept) for x in part])


def daqp_solver(w: QP, warm: bool = False, reduce: bool = False, threads: int = 1) -> Layer:
    """`warm` starts from the previous instance's active set; `reduce` eliminates equalities."""
    import daqp

    box, batched = bounds(w), bool(set("QAG") & set(w.batched))
    if (warm and batched) or (reduce and (batched or not w.dims[1])):
        raise NotApplicable
    items = [ranged(w, i, box) for i in range(w.batch)]
    sense = daqp_sense(len(items[0][3]), w.dims[1])
    if batched:
        return looped(w, lambda i: None, lambda _, i: daqp.solve(*items[i], sense.copy())[0], threads)

    def setup(i: int) -> Any:
        model = daqp.Model()
        if reduce:
            model.settings = {"eq_reduction": 1}
        model.setup(*items[i], sense.copy())
        return model

    def solve(model: Any, i: int) -> Any:
        _, q, _, upper, lower = items[i]
        model.update(f=q, bupper=upper, blower=lower, sense=None if warm else sense.copy())
        return model.solve()[0].copy()

    return looped(w, setup, solve, threads)


def piqp_solver(w: QP, kkt: str) -> Layer:
    import piqp

    if not (box := bounds(w)) or set("QA") & set(w.batched):
        raise NotApplicable
    items, Q, A = [w.instance(i) for i in range(w.batch)], sp.csc_matrix(w.Q), sp.csc_matrix(w.A)

    def setup(i: int) -> Any:
        solver = piqp.SparseSolver()
        solver.settings.kkt_solver = getattr(piqp.KKTSolver, kkt)
        solver.setup(Q, items[i][1], A, items[i][3], x_l=box[0], x_u=box[1])
        return solver

    def solve(solver: Any, i: int) -> Any:
        solver.update(c=items[i][1], b=items[i][3])
        solver.solve()
        return solver.result.x.copy()

    return looped(w, setup, solve, threads=1)  # it holds the GIL, so a second thread gains nothing


CONTENDERS: dict[str, Callable[[QP], Layer]] = {
    "karush-torch": karush_torch,
    "karush-numpy": karush_numpy,
    "karush-jax": karush_jax,
    "proxsuite": proxsuite_layer,
    "moreau-jax-active": partial(moreau_layer, method="active_set", through_jax=True),
    "moreau-qdldl": partial(moreau_layer, method="qdldl"),
    "moreau-direct": partial(moreau_layer, method="auto", direct=True),
    "daqp": daqp_solver,
    "daqp-threads": partial(daqp_solver, threads=THREADS),
    "daqp-warm": partial(daqp_solver, warm=True, threads=THREADS),
    "daqp-reduced": partial(daqp_solver, reduce=True, threads=THREADS),
    "piqp-sparse": partial(piqp_solver, kkt="sparse_ldlt"),
    "piqp-multistage": partial(piqp_solver, kkt="sparse_multistage"),
}
