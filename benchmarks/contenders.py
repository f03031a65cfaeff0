"""Karush and its fastest peers, each set up to solve a workload in float64.

Construction, compilation and conversion to a peer's own data layout are not timed. Work on constant
shared matrices is reused between calls; work on learned or batched ones is redone. No call starts from
its own answer. The loss is `sum(w * x)` for a fixed random `w`.
"""

import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from cells import NotApplicable
from reference import Grads, cotangent, daqp_sense, ranged
from workloads import QP, RANK, Array

THREADS = int(os.environ.get("BENCH_THREADS", "2"))
NUDGES = (1.0, 1.0 + 1e-15)
"""A learned matrix changes at every step, so no contender may keep its factorization."""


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

    weights = jax.numpy.asarray(cotangent(w), native[0].dtype)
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


@dataclass(frozen=True)
class Form:
    """How Karush is given a workload's arrays. Peers always get the layout that suits them."""

    array: Callable[[Array], Array] = np.asarray
    sparse: bool = False
    """Whether the structural matrices go as values on a pattern."""

    def patterns(self, w: QP) -> dict[str, Any]:
        return {k: sp.coo_array(w.nonzero(k)) for k in w.structural if self.sparse and w.arrays[k].size}

    def values(self, w: QP, names: Iterable[str]) -> dict[str, Array]:
        arrays = w.arrays | {k: w.arrays[k][(..., *p.coords)].copy() for k, p in self.patterns(w).items()}
        return {k: self.array(arrays[k]) for k in names}

    def gradients(self, w: QP, grads: Iterable[Any]) -> Grads:
        """The inverse of `values`."""
        named = {k: np.asarray(g) for k, g in zip(w.grads, grads, strict=True)}
        for k, p in self.patterns(w).items():
            if k in named:
                values, named[k] = named[k], np.zeros_like(w.arrays[k])
                named[k][(..., *p.coords)] = values
        return named


PLAIN = Form()


def on_patterns(w: QP, form: Form) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """Puts values on their patterns."""
    from karush import Sparse

    patterns = {k: Sparse(p, None).pattern for k, p in form.patterns(w).items()}
    return lambda given: {k: Sparse(patterns[k], v) if k in patterns else v for k, v in given.items()}


def constants(w: QP, form: Form = PLAIN) -> dict[str, Any]:
    names = [k for k, v in w.arrays.items() if k not in varying(w) and (v.any() if k == "Q" else v.size)]
    return on_patterns(w, form)(form.values(w, names))


def learned(w: QP) -> list[str]:
    """The matrices that change at every step, and that a solver could otherwise take for the last ones."""
    return [k for k in w.grads if RANK[k] == 2 and (k not in w.batched or w.batch == 1)]


def nudged(w: QP) -> Callable[[Sequence[Any]], dict[str, Any]]:
    """Names the varying inputs, and changes the learned matrices a little at each call."""
    nudges, names, changing = itertools.cycle(NUDGES), varying(w), learned(w)

    def named(values: Sequence[Any]) -> dict[str, Any]:
        inputs, nudge = dict(zip(names, values, strict=True)), next(nudges)
        return inputs | {k: inputs[k] * nudge for k in changing}

    return named


def versions(w: QP, form: Form) -> list[dict[str, Array]]:
    """The varying inputs for calls in turn."""
    named, values = nudged(w), [*form.values(w, varying(w)).values()]
    return [named(values) for _ in NUDGES]


def karush_torch(w: QP, form: Form = PLAIN) -> Layer:
    import torch

    import karush.torch

    layer, placed = karush.torch.QPLayer(**constants(w, form)), on_patterns(w, form)
    plain = [{k: torch.from_numpy(v) for k, v in inputs.items()} for inputs in versions(w, form)]
    leaves = [{k: v.detach().requires_grad_(k in w.grads) for k, v in inputs.items()} for inputs in plain]
    calls = itertools.cycle(map(placed, plain))
    steps = itertools.cycle((placed(inputs), [inputs[k] for k in w.grads]) for inputs in leaves)
    weights = torch.from_numpy(form.array(cotangent(w)))

    def backward() -> Any:
        inputs, wanted = next(steps)
        return torch.autograd.grad(layer(**inputs).x, wanted, weights)

    return Layer(lambda: layer(**next(calls)).x, backward, partial(form.gradients, w))


def karush_numpy(w: QP, form: Form = PLAIN) -> Layer:
    import karush

    qp, weights = karush.QP(**constants(w, form)), form.array(cotangent(w))
    calls = itertools.cycle(map(on_patterns(w, form), versions(w, form)))
    return Layer(
        lambda: qp.solve(**next(calls)).x,
        lambda: qp.solve(**next(calls)).vjp(weights, wrt=[*w.grads]).values(),
        partial(form.gradients, w),
    )


def karush_jax(w: QP, form: Form = PLAIN) -> Layer:
    import jax

    import karush.jax

    jax.config.update("jax_enable_x64", True)
    names, placed = varying(w), on_patterns(w, form)
    layer = karush.jax.QPLayer(**constants(w, form))

    def solve(*values: Any) -> Any:
        return layer(**placed(dict(zip(names, values, strict=True)))).x

    values, wanted = [*form.values(w, names).values()], [names.index(k) for k in w.grads]
    changing = [names.index(k) for k in learned(w)]
    return jax_layer(w, values, wanted, solve, partial(form.gradients, w), changing)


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


def qpth_layer(w: QP) -> Layer:
    from qpth.qp import QPFunction

    data = tensors(w)
    solve = QPFunction(eps=1e-8, verbose=-1, check_Q_spd=False)
    layer = torch_layer(w, data, [data[k] for k in "QqGhAb"], solve)
    pull = layer.gradients  # it averages a shared input's gradient over the batch
    layer.gradients = lambda g: {k: v * (1 if k in w.batched else w.batch) for k, v in pull(g).items()}
    return layer


def qpax_layer(w: QP) -> Layer:
    """Its gradient is smoothed, here by far less than its default."""
    import jax
    import qpax

    jax.config.update("jax_enable_x64", True)
    solve = partial(qpax.solve_qp_primal, backend="e", solver_tol=1e-8, target_kappa=1e-7, max_iter=50)
    call = jax.vmap(solve, [0 if k in w.batched else None for k in RANK])
    wanted = [list(RANK).index(k) for k in w.grads]
    return jax_layer(w, [*w.arrays.values()], wanted, call, partial(PLAIN.gradients, w))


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
    if max(X.ndim for X in native) == 2:  # it takes both matrices batched, or neither
        native = [X.expand(w.batch, -1) for X in native]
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

    dense, box = kkt.startswith("dense"), bounds(w)
    names = {"Q": "P", "q": "c", "A": "A", "b": "b"} | ({} if box else {"G": "G", "h": "h_u"})
    as_matrix = np.asfortranarray if dense else sp.csc_matrix

    def arguments(i: int, letters: Iterable[str]) -> dict[str, Any]:
        arrays = dict(zip(RANK, w.instance(i), strict=True))
        return {names[k]: as_matrix(arrays[k]) if RANK[k] == 2 else arrays[k] for k in letters}

    solver = piqp.DenseSolver() if dense else piqp.SparseSolver()
    solver.settings.kkt_solver = getattr(piqp.KKTSolver, kkt)
    solver.setup(**arguments(0, names), **({"x_l": box[0], "x_u": box[1]} if box else {}))
    updates = [arguments(i, varying(w)) for i in range(w.batch)]

    def solve(update: dict[str, Any]) -> Any:
        solver.update(**update)
        solver.solve()
        return solver.result.x.copy()

    return Layer(lambda: [*map(solve, updates)])  # it holds the GIL, so a second thread gains nothing


CONTENDERS: dict[str, Callable[[QP], Layer]] = {
    "karush-torch": karush_torch,
    "karush-numpy": karush_numpy,
    "karush-jax": karush_jax,
    "proxsuite": proxsuite_layer,
    "qpth": qpth_layer,
    "qpax": qpax_layer,
    "moreau-active": partial(moreau_layer, method="active_set"),
    "moreau-jax-active": partial(moreau_layer, method="active_set", through_jax=True),
    "moreau-qdldl": partial(moreau_layer, method="qdldl"),
    "moreau-direct": partial(moreau_layer, method="auto", direct=True),
    "daqp": daqp_solver,
    "daqp-threads": partial(daqp_solver, threads=THREADS),
    "daqp-warm": partial(daqp_solver, warm=True, threads=THREADS),
    "daqp-reduced": partial(daqp_solver, reduce=True, threads=THREADS),
    "piqp-dense": partial(piqp_solver, kkt="dense_cholesky"),
    "piqp-sparse": partial(piqp_solver, kkt="sparse_ldlt"),
    "piqp-multistage": partial(piqp_solver, kkt="sparse_multistage"),
}
