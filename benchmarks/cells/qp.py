"""Quadratic and linear programs unlike those of `workloads.py`: each as a layer, and as a forward solve."""

import json
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from cells import Cell, Setup, Trial
from contenders import CONTENDERS, PLAIN, THREADS, Form, Layer, karush_jax, karush_numpy, karush_torch
from reference import cotangent, gradient_error, reference
from workloads import QP, Array, absent, dense, factor_covariance, matvec, mpc, polytope, safety_filter

CHECKED = 256
"""The instances whose answers are checked."""
PEER_BATCH = 4096
"""The most that a peer is timed on."""
MANY_ROWS = 2999
"""Past this the best layer takes much memory for each instance, so each thread gets one."""
PEER_ALLOWANCE = 100
"""A peer counts with this many times the error: few layers give six digits of a gradient."""

# --- Problems ---


def planted(n: int, m: int, active: int, batch: int, condition: float = 100) -> QP:
    """Dense QPs that hold the first `active` of their rows. Nothing is shared."""
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(batch, n, n)))[0]
    Q = (axes * np.geomspace(1, 1 / condition, n)) @ axes.swapaxes(1, 2)
    G, x, held = rng.normal(size=(batch, m, n)), rng.normal(size=(batch, n)), np.arange(m) < active
    y, slack = rng.uniform(0.1, 1, (2, batch, m))
    q = -matvec(Q, x) - matvec(G.swapaxes(1, 2), y * held)
    return QP(Q, q, *absent(n), G, matvec(G, x) + slack * ~held, "QqGh")


def tall(n: int, m: int, batch: int, shared: bool) -> QP:
    """Projection onto a polytope with many faces."""
    rng, lead = np.random.default_rng(0), () if shared else (batch,)
    G, h = rng.normal(size=(*lead, m, n)), rng.uniform(1, 2, (*lead, m))
    return QP(factor_covariance(rng, n, 3), 2 * rng.normal(size=(batch, n)), *absent(n), G, h, "qGh")


def equalities(n: int, p: int, batch: int) -> QP:
    w, rng = dense(n=n, batch=batch), np.random.default_rng(1)
    return QP(w.Q, w.q, rng.normal(size=(batch, p, n)), rng.normal(size=(batch, p)), *absent(n), "QqAb")


def box(n: int, batch: int) -> QP:
    rng = np.random.default_rng(0)
    Q = np.stack([factor_covariance(rng, n, 10) for _ in range(batch)])
    G = np.vstack([np.eye(n), -np.eye(n)])
    return QP(Q, rng.normal(size=(batch, n)), *absent(n), G, np.ones(2 * n), "Qq")


def own_dynamics(nx: int, nu: int, horizon: int, batch: int) -> QP:
    """MPC in which every instance has its own dynamics, and they are learned."""
    each = [mpc(seed, nx, nu, horizon, 1) for seed in range(batch)]
    A, b = np.stack([w.A for w in each]), np.vstack([w.b for w in each])
    return replace(each[0], A=A, b=b, grads="Ab", structural="QAG")


def linear(n: int, m: int, batch: int) -> QP:
    """Linear costs over one polytope, whose limits vary."""
    rng = np.random.default_rng(0)
    G, h = rng.normal(size=(m, n)), rng.uniform(1, 2, (batch, m))
    return QP(np.zeros((n, n)), rng.normal(size=(batch, n)), *absent(n), G, h, "h")


def trend(n: int, batch: int) -> QP:
    """Smoothing a signal, with a limit on its slope."""
    rng, eye = np.random.default_rng(0), np.eye(n)
    slope, bend = np.diff(eye, axis=0), np.diff(eye, 2, axis=0)
    G, signal = np.vstack([slope, -slope]), rng.normal(size=(batch, n)).cumsum(1)
    return QP(eye + 3 * bend.T @ bend, -signal, *absent(n), G, np.full(len(G), 0.5), "q", "QG")


def rounded(w: QP) -> QP:
    """With entries that single precision holds exactly."""
    return replace(w, **{k: v.astype(np.float32).astype(float) for k, v in w.arrays.items()})  # type: ignore[arg-type]


# --- Layouts ---

SINGLE = Form(lambda array: array.astype(np.float32))
SPARSE = Form(sparse=True)
TRANSPOSED = Form(np.asfortranarray)
STRIDED = Form(lambda array: np.repeat(array, 2, axis=-1)[..., ::2])


def repeated(batch: int) -> Form:
    """Shared matrices that only seem to have a batch axis."""
    return Form(lambda v: np.broadcast_to(v, (batch, *v.shape)) if v.ndim == 2 and len(v) != batch else v)


# --- Cells ---


@dataclass(frozen=True)
class Case:
    whole: QP
    answers: dict[str, Array]
    """For the first instances."""

    def x_error(self, x: Array) -> float:
        exact = self.answers["x"]
        return float(np.abs(np.asarray(x)[:CHECKED] - exact).max() / max(1, np.abs(exact).max()))

    def gradient_error(self, grads: dict[str, Array]) -> float:
        """A shared input's gradient is right only if every instance is checked."""
        heads = {k: g[:CHECKED] if k in self.whole.batched else g for k, g in grads.items()}
        return gradient_error(self.whole.head(CHECKED), heads, self.answers)


@lru_cache(1)
def case_of(problem: Callable[[], QP]) -> Case:
    w = problem()
    return Case(w, reference(w.head(CHECKED)))


def trial(layer: Layer, backward: bool, case: Case) -> Trial:
    if backward and layer.backward:
        return Trial(layer.backward, lambda grads: case.gradient_error(layer.gradients(grads)))
    return Trial(layer.forward, case.x_error)


def in_python(front: Callable[[QP], Layer], backward: bool, case: Case) -> Trial:
    return trial(front(case.whole), backward, case)


def by_peer(name: str, backward: bool, case: Case) -> Trial:
    few = backward and case.whole.dims[2] > MANY_ROWS
    w = case.whole.head(THREADS if few else PEER_BATCH)
    part = Case(w, {k: v[: w.batch] for k, v in case.answers.items()})
    strict, share = trial(CONTENDERS[name](w), backward, part), w.batch / case.whole.batch
    return Trial(strict.run, lambda result: strict.error(result) / PEER_ALLOWANCE, share)


def in_rust(backward: bool, case: Case) -> Trial:
    """Runs `crates/karush/benches/qp.rs`, which times itself."""
    from safetensors.numpy import load_file, save_file

    w, folder = case.whole, tempfile.TemporaryDirectory()
    source, target = (str(Path(folder.name, name)) for name in ("inputs", "results"))
    save_file(w.arrays | {"weights": cotangent(w)}, source)
    command = ["cargo", "bench", "--quiet", "--workspace", "--bench", "qp", "--"]
    command += [source, target, w.grads if backward else ""]

    def error(_: object, folder: object = folder) -> float:  # the folder lives as long as this
        results = load_file(target)
        return case.gradient_error(results) if backward else case.x_error(results["x"])

    return Trial(lambda: subprocess.check_output(command, cwd=Path(__file__).parent), error, 1, json.loads)


def both_cells(
    name: str,
    problem: Callable[[], QP],
    peers: tuple[str, str],
    form: Form = PLAIN,
    interfaces: str = "numpy torch jax",
    accuracy: float = 1e-6,
) -> list[Cell]:
    """`peers` names the layers and the solvers that are the fastest on such problems."""
    fronts = {"numpy": karush_numpy, "torch": karush_torch, "jax": karush_jax}

    def ours(front: str, backward: bool) -> Setup:
        if front == "rust":
            return partial(in_rust, backward)
        return partial(in_python, partial(fronts[front], form=form), backward)

    def cell(backward: bool, interfaces: list[str], peers: str) -> Cell:
        return Cell(
            name,
            "layer" if backward else "solve",
            partial(case_of, problem),
            {front: ours(front, backward) for front in interfaces},
            {peer: partial(by_peer, peer, backward) for peer in peers.split()},
            accuracy,
            limit=600 if "rust" in interfaces else 40,  # it may have to be compiled
        )

    without_framework = [front for front in interfaces.split() if front in ("numpy", "rust")]
    return [cell(True, interfaces.split(), peers[0]), cell(False, without_framework, peers[1])]


FEW = ("moreau-active proxsuite qpax", "daqp")
SMALL = ("moreau-jax-active proxsuite", "daqp daqp-threads")
LARGE = ("proxsuite qpth", "daqp-threads piqp-dense")
TALL = ("moreau-active", "daqp daqp-threads")
STRUCTURED = ("moreau-qdldl", "piqp-sparse piqp-multistage")
ALL, STRIDES = "numpy torch jax rust", "numpy torch"

CELLS = [
    *both_cells("batch_1", partial(safety_filter, n=5, m=11, batch=1), FEW, interfaces=ALL),
    *both_cells("batch_7", partial(dense, n=13, batch=7), FEW, interfaces=ALL),
    *both_cells("batch_100000", partial(safety_filter, n=3, m=7, batch=100_000), SMALL, interfaces=ALL),
    *both_cells("size_2", partial(safety_filter, n=2, m=3, batch=999), SMALL),
    *both_cells("size_3", partial(dense, n=3, batch=301), SMALL),
    *both_cells("size_13", partial(dense, n=13, batch=201), SMALL),
    *both_cells("size_17", partial(dense, n=17, batch=201), SMALL),
    *both_cells("size_37", partial(dense, n=37, batch=63), SMALL, interfaces=ALL),
    *both_cells("size_131", partial(dense, n=131, batch=15), LARGE),
    *both_cells("size_523", partial(dense, n=523, batch=3), LARGE),
    *both_cells("size_2000", partial(dense, n=2000, batch=1), ("qpth", "piqp-dense")),
    *both_cells("rows_5000_shared", partial(tall, 5, 5000, 63, True), TALL),
    *both_cells("rows_5000_own", partial(tall, 5, 5000, 31, False), TALL),
    *both_cells("rows_3000_shared", partial(tall, 30, 3000, 31, True), TALL),
    *both_cells("rows_3000_own", partial(tall, 30, 3000, 15, False), TALL),
    *both_cells("nearly_all_active", partial(planted, 61, 61, 59, 63), SMALL),
    *both_cells("none_active", partial(planted, 61, 91, 0, 63), SMALL),
    *both_cells("equalities_only", partial(equalities, 75, 33, 63), SMALL),
    *both_cells("box_only", partial(box, 101, 63), SMALL),
    *both_cells("condition_1e8", partial(planted, 41, 61, 20, 63, 1e8), SMALL),
    *both_cells("float32", lambda: rounded(planted(23, 35, 11, 201)), SMALL, SINGLE, accuracy=1e-5),
    *both_cells("transposed", partial(dense, n=29, batch=101), SMALL, TRANSPOSED, STRIDES),
    *both_cells("strided", partial(dense, n=29, batch=101), SMALL, STRIDED, STRIDES),
    *both_cells(
        "broadcast",
        lambda: replace(polytope(n=27, m=45, batch=201), grads="q"),
        SMALL,
        repeated(201),
        STRIDES,
    ),
    *both_cells("own_dynamics_dense", partial(own_dynamics, 6, 3, 15, 63), STRUCTURED),
    *both_cells("own_dynamics_sparse", partial(own_dynamics, 9, 3, 25, 31), STRUCTURED, SPARSE),
    *both_cells(
        "linear", partial(linear, 19, 77, 101), ("moreau-jax-active moreau-qdldl", "daqp-threads piqp-dense")
    ),
    *both_cells("sparse_1500", partial(trend, 1500, 7), STRUCTURED, SPARSE),
]
