"""Nonlinear families beside IPOPT, Fatrop and the SQP method of CasADi.

A peer is mapped over the batch on all cores, and reads NumPy's memory. As a layer it is CasADi's own
derivative of `nlpsol` inside a bare PyTorch function, which rules out the compilation that small problems
otherwise get. The independent answers are IPOPT's at 1e-12, and their finite differences.
"""

import contextlib
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import casadi
import numpy as np

import wide_families as wide
from cells import Cell, NotApplicable, Trial
from nonlinear_peers import COMPILED, FLAGS, Nlp, ipopt_options
from nonlinear_workloads import Array, Batch, Workload, dc3, instances, switch

CHECKED = 2
"""The instances, from the first, that have an independent answer."""
STEP = 1e-5
PEER_TOL = 1e-8
SMALL = 40
"""The most variables and constraints of a problem that is worth compiling."""

OUTPUTS = ("x", "f", "g", "lam_x", "lam_g")

_SILENT = {"print_header": False, "print_iteration": False, "print_status": False, "error_on_fail": False}
_SQP = _SILENT | {"tol_pr": PEER_TOL, "tol_du": PEER_TOL, "max_iter": 200}
_QRQP = {"print_header": False, "print_iter": False, "print_info": False, "error_on_fail": False}
_COMPILED = COMPILED | {"jit_cleanup": False, "jit_options": {"flags": FLAGS, "cleanup": False}}
_FATROP = {"fatrop": {"print_level": 0, "tol": PEER_TOL}, "min_lam": 1e-5}
STAGED = "Fatrop by stages"
PEERS: dict[str, tuple[str, dict[str, Any]]] = {
    # Its derivative takes any multiplier above `min_lam` for an active constraint's.
    "IPOPT": ("ipopt", ipopt_options(PEER_TOL, mu_strategy="adaptive") | {"min_lam": 1e-5}),
    "Fatrop": ("fatrop", _FATROP),
    STAGED: ("fatrop", _FATROP | {"structure_detection": "auto"}),
    "SQP qrqp": ("sqpmethod", _SQP | {"qpsol": "qrqp", "qpsol_options": _QRQP}),
    "SQP DAQP": ("sqpmethod", _SQP | {"qpsol": "daqp", "qpsol_options": {"error_on_fail": False}}),
}


@dataclass(frozen=True)
class Case:
    workload: Workload
    batch: Batch
    share: int
    """How many instances a peer solves."""
    weight: Array
    """The loss of a layer is `sum(weight * x)`."""
    direction: Batch
    x: Array
    slopes: Array
    """Of each checked instance's loss, along `direction`."""

    def point_error(self, x: Any) -> float:
        return float(abs(np.asarray(x)[: len(self.x)] - self.x).max() / max(1, abs(self.x).max()))

    def gradient_error(self, gradients: dict[str, Any]) -> float:
        terms = np.hstack(
            [
                (np.asarray(gradients[name])[: len(self.x)] * along).reshape(len(self.x), -1)
                for name, along in self.direction.items()
            ]
        )
        return float((abs(terms.sum(1) - self.slopes) / (1e-2 + abs(terms).sum(1))).max())


@cache
def make_case(make: Callable[[], Workload], count: int, share: int, trait: str) -> Case:
    workload, rng = make(), np.random.default_rng(1)
    batch, weight, nlp = workload.sample(rng, count), rng.normal(size=workload.variables), Nlp(workload)
    if trait == "float32":
        batch = {name: array.astype(np.float32) for name, array in batch.items()}
    if trait == "strided":
        batch = {name: np.asfortranarray(np.repeat(array, 2, axis=0))[::2] for name, array in batch.items()}
    solver = nlp.solver("ipopt", ipopt_options(1e-12, bound_relax_factor=0.0))
    direction = {name: rng.normal(size=shape) for name, shape in workload.parameters.items()}

    def solve(step: float) -> Array:
        moved = instances({name: batch[name][:CHECKED] + step * along for name, along in direction.items()})
        return np.array([solver(**nlp.inputs(one), **nlp.limits)["x"].full()[:, 0] for one in moved])

    slopes = (solve(STEP) - solve(-STEP)) @ weight / (2 * STEP)
    return Case(workload, batch, min(count, share), weight, direction, solve(0), slopes)


# --- Karush ---


def numpy_solve(case: Case) -> Trial:
    family = case.workload.traced()
    return Trial(lambda: family.solve(case.batch).x, case.point_error)


def numpy_layer(case: Case) -> Trial:
    family = case.workload.traced()
    return Trial(lambda: family.solve(case.batch).vjp(case.weight), case.gradient_error)


def torch_layer(case: Case) -> Trial:
    import torch

    from karush.torch import FamilyLayer

    layer = FamilyLayer(case.workload.traced())
    data = {name: torch.from_numpy(array).requires_grad_() for name, array in case.batch.items()}
    weight = torch.from_numpy(case.weight).to(next(iter(data.values())))

    def run() -> dict[str, Any]:
        gradients = torch.autograd.grad((layer(data).x * weight).sum(), list(data.values()))
        return dict(zip(data, gradients, strict=True))

    return Trial(run, case.gradient_error)


def jax_layer(case: Case) -> Trial:
    import jax

    from karush.jax import FamilyLayer

    jax.config.update("jax_enable_x64", next(iter(case.batch.values())).dtype == np.float64)
    layer, data = FamilyLayer(case.workload.traced()), jax.device_put(case.batch)
    gradient = jax.jit(jax.grad(lambda data: (layer(data).x * case.weight).sum()))
    return Trial(lambda: jax.block_until_ready(gradient(data)), case.gradient_error)


def numpy_prepare(case: Case) -> Trial:
    def run() -> Any:
        (family := case.workload.traced()).prepare()
        return family

    return Trial(run, lambda family: case.point_error(family.solve(case.batch).x))


# --- Peers ---


class Buffered:
    """A CasADi function, mapped over rows, that reads and writes NumPy's memory."""

    def __init__(self, one: Any, count: int, threads: int) -> None:
        self.function = one.map(count, "thread", threads) if threads > 1 else one.map(count)
        self.buffer, self.call = self.function.buffer()
        self.outputs = [np.zeros((count, one.nnz_out(k))) for k in range(one.n_out())]
        for k, output in enumerate(self.outputs):
            self.buffer.set_res(k, output.data)

    def __call__(self, *inputs: Array) -> list[Array]:
        for k, array in enumerate(inputs):
            self.buffer.set_arg(k, array.data)
        self.call()
        return self.outputs


def _is_hopeless(peer: str, variables: int, rows: int) -> bool:
    """Whether its fixed cost, its dense algebra or its pivots make a peer many times slower than another."""
    return {
        "IPOPT": variables + rows <= SMALL,
        "Fatrop": max(variables, rows) > 200,
        "SQP DAQP": variables > 200,
        "SQP qrqp": rows > 200,
    }.get(peer, False)


class Peer:
    """A solver on its share of the batch, whose parameters are the rows of `p`."""

    def __init__(self, case: Case, name: str, compiled: bool) -> None:
        nlp, (method, options) = Nlp(case.workload), PEERS[name]
        variables, rows = nlp.problem["x"].numel(), nlp.problem["g"].numel()
        is_small = variables + rows <= SMALL
        if _is_hopeless(name, variables, rows):
            raise NotApplicable
        if name == STAGED:
            options = options | {"equality": [limit == 0 for limit in nlp.limits["lbg"]]}
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            self.solver = nlp.solver(
                method, options | {"calc_lam_p": False} | (_COMPILED if is_small and compiled else {})
            )
        self.symbols = [casadi.MX.sym(name, nlp.problem[name].numel()) for name in "xp"]
        self.given = {"x0": self.symbols[0], "p": self.symbols[1], **nlp.limits}
        threads = 1 if method == "ipopt" else min(case.share, os.cpu_count() or 1)  # MUMPS is not thread-safe
        self.mapped = partial(Buffered, count=case.share, threads=threads)
        found = self.solver(**self.given)
        self.forward = self.mapped(casadi.Function("forward", self.symbols, [found[k] for k in OUTPUTS]))
        inputs = [nlp.inputs(one) for one in instances({k: a[: case.share] for k, a in case.batch.items()})]
        self.start, self.p = (np.array([one[name] for one in inputs], float) for name in ("x0", "p"))
        self.share = case.share / len(next(iter(case.batch.values())))

    def backward(self) -> Buffered:
        """Takes the inputs and the outputs of `forward`, then the weights on `x`. It does not solve again."""
        outputs = {name: casadi.MX.sym(name, self.solver.sparsity_out(name)) for name in OUTPUTS}
        weights = casadi.MX.sym("weights", outputs["x"].numel())
        known = {f"out_{name}": symbol for name, symbol in outputs.items()}
        gradient = self.solver.reverse(1)(**self.given, **known, adj_x=weights)["adj_p"]
        arguments = [*self.symbols, *outputs.values(), weights]
        return self.mapped(casadi.Function("backward", arguments, [casadi.densify(gradient)]))


def peer_solve(name: str, case: Case) -> Trial:
    peer = Peer(case, name, compiled=True)
    return Trial(lambda: peer.forward(peer.start, peer.p)[0], case.point_error, peer.share)


def peer_layer(name: str, case: Case) -> Trial:
    import torch

    peer, shapes = Peer(case, name, compiled=False), case.workload.parameters
    backward, p, weight = (
        peer.backward(),
        torch.from_numpy(peer.p).requires_grad_(),
        torch.from_numpy(case.weight),
    )

    class Layer(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, p: Any) -> Any:
            inputs = peer.start, p.detach().numpy()
            ctx.known = *inputs, *peer.forward(*inputs)
            return torch.from_numpy(ctx.known[2].copy())

        @staticmethod
        def backward(ctx: Any, *weights: Any) -> Any:
            return torch.from_numpy(backward(*ctx.known, weights[0].contiguous().numpy())[0].copy())

    def error(rows: Any) -> float:
        parts = np.split(rows.numpy(), np.cumsum([np.prod(shape) for shape in shapes.values()]), axis=1)
        return case.gradient_error(
            {k: a.reshape(-1, *shapes[k]) for k, a in zip(shapes, parts, strict=False)}
        )

    return Trial(lambda: torch.autograd.grad((Layer.apply(p) * weight).sum(), p)[0], error, peer.share)


def peer_prepare(peer: str, case: Case) -> Trial:
    def error(built: tuple[Nlp, Any]) -> float:
        (nlp, solver), checked = built, instances(case.batch)[:CHECKED]
        return case.point_error(
            [solver(**nlp.inputs(one), **nlp.limits)["x"].full()[:, 0] for one in checked]
        )

    return Trial(lambda: (nlp := Nlp(case.workload), nlp.solver(*PEERS[peer])), error)


LAYERS = {"numpy": numpy_layer, "torch": torch_layer, "jax": jax_layer}


def cells(name: str, make: Callable[[], Workload], count: int, share: int = 8, trait: str = "") -> list[Cell]:
    case, accuracy = partial(make_case, make, count, share, trait), 1e-4
    names = [peer for peer in PEERS if peer != ("Fatrop" if trait == "stages" else STAGED)]
    solvers, layers = ({k: partial(trial, k) for k in names} for trial in (peer_solve, peer_layer))
    prepare = {"numpy": numpy_prepare}, {"IPOPT": partial(peer_prepare, "IPOPT")}
    return [
        Cell(name, "solve", case, {"numpy": numpy_solve}, solvers, accuracy),
        Cell(name, "layer", case, LAYERS, layers, accuracy),
        *([Cell(f"{name}_prepare", "solve", case, *prepare, accuracy)] if trait == "loops" else []),
    ]


CELLS = [
    *cells("batch_1", wide.lens, 1),
    *cells("batch_7", partial(wide.capped_softmax, 11), 7),
    *cells("batch_100000", wide.lens, 100_000, share=200),
    *cells("float32", partial(wide.capped_softmax, 23), 1001, share=50, trait="float32"),
    *cells("strided", partial(wide.capped_softmax, 5), 1001, share=50, trait="strided"),
    *cells("rows_1001", partial(wide.balls, 7, 1001), 33, share=2),
    *cells("none_active", partial(wide.pulled, 37, 0), 65),
    *cells("all_active", partial(wide.pulled, 37, 3), 65),
    *cells("dense_41", partial(wide.logistic, 41, 90, 1), 65),
    *cells("ill_conditioned", partial(wide.logistic, 13, 50, 1e8), 65),
    *cells("sparse_1999", partial(wide.smoothing, 1999), 2),
    *cells("mpc_linear", partial(wide.mpc, False), 129, trait="stages"),
    *cells("mpc_saturating", partial(wide.mpc, True), 129, trait="stages"),
    *cells("one_switch_qp", partial(switch, 8, n=41, m=20), 1),
    *cells("one_dc3_qp", partial(dc3, True, n=41, m=20, equalities=20), 1),
    *cells("loop_rosenbrock", partial(wide.rosenbrock, 499), 7, trait="loops"),
    *cells("loop_chain", partial(wide.hanging_chain, 51), 7, trait="loops"),
    *cells("loop_rollout", partial(wide.rollout, 41), 7, trait="loops"),
    *cells("loop_distances", partial(wide.distances, 23), 7, trait="loops"),
]
