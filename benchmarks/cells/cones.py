"""Cone programs and CVXPY layers beside moreau, cvxpylayers, Clarabel and SCS, at their default tolerances.

A layer's error is the larger of that of `x` and a tenth of that of its gradient.
"""

import importlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import convex_workloads as modelled
import karush
from cells import Cell, Setup, Trial
from cone_workloads import Planted, planted
from conic_sets import clarabel_solver
from contenders import THREADS
from convex_workloads import Conic, Reference, both_passes, reference, through_torch
from karush import Cones
from workloads import Array

ACCURACY = 1e-3
"""An interior point with a residual of 1e-8 may have only this much of `x`."""
SHARE, LOOPED = 5000, 200
"""The most instances that a batched peer is timed on, and one that takes them one at a time."""


class Direct(NamedTuple):
    problem: Planted
    answers: Reference


class Modelled(NamedTuple):
    workload: Conic
    answers: Reference


def preload() -> None:
    """moreau loads PyTorch's compiler, which would take seconds in each contender's process."""
    importlib.import_module("torch._dynamo")


def direct(cones: Cones, restate: Callable[[Array], Array] = np.asarray, **arguments: Any) -> Direct:
    preload()
    p = planted(cones, **arguments)
    weights = np.random.default_rng(2).normal(size=p.x.shape)
    answers = Reference(p.x, weights, list(p.changes.values()), (weights * p.x_change).sum(1))
    return Direct(replace(p, inputs={name: restate(array) for name, array in p.inputs.items()}), answers)


def with_reference(workload: Callable[..., Conic], **arguments: Any) -> Modelled:
    preload()
    w = workload(**arguments)
    return Modelled(w, reference(w))


def single(array: Array) -> Array:
    return array.astype(np.float32)


def strided(array: Array) -> Array:
    return np.asfortranarray(np.repeat(array, 2, axis=-1))[..., ::2]


def layer_trial(both: Callable[[], Any], answers: Reference, share: float = 1.0) -> Trial:
    return Trial(both, lambda r: max(answers.x_error(r[0]), 0.1 * answers.gradient_error(r[1])), share)


def through_jax(layer: Callable[..., Any], values: Sequence[Array], answers: Reference) -> Trial:
    import jax

    jax.config.update("jax_enable_x64", True)
    arrays, weights = [jax.numpy.asarray(v) for v in values], answers.weights.astype(values[0].dtype)

    @jax.jit
    def both(*inputs: Any) -> Any:
        x, pull = jax.vjp(layer, *inputs)
        return x, pull(weights)

    return layer_trial(lambda: jax.block_until_ready(both(*arrays)), answers)


# --- Cone programs ---


def split(case: Direct) -> tuple[dict[str, Any], dict[str, Any]]:
    """The inputs that a layer is built with, and those that it is called with."""
    inputs = case.problem.inputs
    constants = {name: inputs[name] for name in "QA" if inputs[name].ndim == 2}
    return constants, {name: array for name, array in inputs.items() if name not in constants}


def numpy_solve(case: Direct) -> Trial:
    constants, given = split(case)
    program = karush.ConeProgram(case.problem.cones, **constants)
    return Trial(lambda: program.solve(**given).x, case.answers.x_error)


def numpy_layer(case: Direct) -> Trial:
    constants, given = split(case)
    program = karush.ConeProgram(case.problem.cones, **constants)

    def both() -> Any:
        sol = program.solve(**given)
        return sol.x, list(sol.vjp(case.answers.weights, wrt=["q", "b"]).values())

    return layer_trial(both, case.answers)


def torch_layer(case: Direct) -> Trial:
    import torch

    from karush.torch import ConeLayer

    constants, given = ({k: torch.from_numpy(v) for k, v in part.items()} for part in split(case))
    layer, values = ConeLayer(case.problem.cones, **constants), [case.problem.inputs[k] for k in "qb"]
    both = both_passes(lambda q, b: layer(**given | {"q": q, "b": b}).x, values, case.answers.weights)
    return layer_trial(both, case.answers)


def jax_layer(case: Direct) -> Trial:
    import jax

    from karush.jax import ConeLayer

    jax.config.update("jax_enable_x64", True)
    (constants, given), cones = split(case), case.problem.cones
    layer, values = ConeLayer(cones, **constants), [given[name] for name in "qb"]
    return through_jax(lambda q, b: layer(**given | {"q": q, "b": b}).x, values, case.answers)


def for_moreau(case: Direct, gradients: bool) -> tuple[list[Any], list[Array], int]:
    """The arguments of its solver, the inputs as it takes them, and the instances that they hold."""
    import moreau

    (Q, q, A, b), cones = case.problem.inputs.values(), case.problem.cones
    count, (m, n) = min(len(q), SHARE), A.shape[-2:]
    theirs = moreau.Cones(
        num_zero_cones=cones.zero,
        num_nonneg_cones=cones.nonnegative,
        so_cone_dims=list(cones.second_order),
        psd_dims=list(cones.psd),
        num_exp_cones=cones.exponential,
        power_alphas=list(cones.power),
    )
    settings = moreau.Settings(device="cpu", batch_size=count, enable_grad=gradients)
    structure = [part for h in (n, m) for part in (n * np.arange(h + 1), np.tile(np.arange(n), h))]
    matrices = [M.ravel() if M.ndim == 2 else M[:count].reshape(count, -1) for M in (Q, A)]
    values = [np.ascontiguousarray(array, float) for array in (*matrices, q[:count], b[:count])]
    return [n, m, *structure, theirs, settings], values, count


def moreau_solve(case: Direct) -> Trial:
    import moreau

    arguments, (Q, A, q, b), count = for_moreau(case, gradients=False)
    solver = moreau.CompiledSolver(*arguments)
    solver.setup(Q, A)

    def solve() -> Any:
        if A.ndim == 2:
            solver.setup(Q, A)
        return solver.solve(q, b).x

    return Trial(solve, case.answers.x_error, count / len(case.answers.x))


def moreau_layer(case: Direct) -> Trial:
    import moreau.torch
    import torch

    arguments, (Q, A, *vectors), count = for_moreau(case, gradients=True)
    solver = moreau.torch.Solver(*(torch.tensor(a) if isinstance(a, np.ndarray) else a for a in arguments))
    solve = partial(solver.solve, torch.tensor(Q), torch.tensor(A))
    both = both_passes(lambda q, b: solve(q, b).x, vectors, case.answers.weights[:count])
    return layer_trial(both, case.answers, count / len(case.answers.x))


def instances(case: Direct) -> list[tuple[Any, Array, Any, Array]]:
    """The first few, with sparse matrices and the upper triangle of `Q`."""
    Q, q, A, b = (np.ascontiguousarray(array, float) for array in case.problem.inputs.values())
    Q, A = (np.broadcast_to(M, (len(q), *M.shape[-2:])) for M in (np.triu(Q), A))
    return [(sp.csc_matrix(Q[k]), q[k], sp.csc_matrix(A[k]), b[k]) for k in range(min(len(q), LOOPED))]


def clarabel_solve(case: Direct) -> Trial:
    items, cones = instances(case), case.problem.cones
    return Trial(
        lambda: [clarabel_solver(*item, cones).solve().x for item in items],
        case.answers.x_error,
        len(items) / len(case.answers.x),
    )


def scs_solve(case: Direct) -> Trial:
    """It factors shared matrices once. Its semidefinite rows go by the rows of the upper triangle."""
    import scs

    items, cones, shared = instances(case), case.problem.cones, bool(split(case)[0])
    order, start = np.arange(len(items[0][3])), cones.zero + cones.nonnegative + sum(cones.second_order)
    for size in cones.psd:
        i, j = np.triu_indices(size)
        order[start : start + len(i)], start = start + j * (j + 1) // 2 + i, start + len(i)
    kinds = {"z": cones.zero, "l": cones.nonnegative, "ep": cones.exponential}
    lists = {"q": list(cones.second_order), "s": list(cones.psd), "p": list(cones.power)}
    problems = [{"P": Q, "c": q, "A": A[order], "b": b[order]} for Q, q, A, b in items]
    build = partial(scs.SCS, cone=kinds | lists, eps_abs=1e-6, eps_rel=1e-6, verbose=False)
    kept = build(problems[0])

    def solve(problem: dict[str, Any]) -> Any:
        if not shared:
            return build(problem).solve()["x"]
        kept.update(b=problem["b"], c=problem["c"])
        return kept.solve(warm_start=False)["x"]

    return Trial(lambda: list(map(solve, problems)), case.answers.x_error, len(items) / len(case.answers.x))


# --- CVXPY ---


def torch_convex(case: Modelled, contender: str = "karush") -> Trial:
    """cvxpylayers is timed on a share of a large batch."""
    (w, answers), batch = case, len(case.answers.weights)
    count = min(batch, {"karush": batch, "moreau": SHARE}.get(contender, LOOPED))
    w = replace(w, values={parameter: values[:count] for parameter, values in w.values.items()})
    return layer_trial(through_torch(w, answers.weights[:count], contender), answers, count / batch)


def jax_convex(case: Modelled) -> Trial:
    from karush.jax import ConvexLayer

    w = case.workload
    layer = ConvexLayer(w.problem, list(w.values), [w.variable])
    return through_jax(lambda *values: layer(*values)[0], list(w.values.values()), case.answers)


def as_solver(case: Modelled, solver: str, **options: Any) -> Trial:
    """One `problem.solve` of a compiled problem, for each of the instances in turn."""
    import karush.cvxpy  # noqa: F401

    (w, answers), turns = case, itertools.cycle(range(len(case.answers.x)))

    def solve() -> Any:
        index = next(turns)
        for parameter, values in w.values.items():
            parameter.value = values[index]
        w.problem.solve(solver, warm_start=False, **options)
        return [w.variable.value]

    return Trial(solve, answers.x_error)


MIXED = Cones(zero=1, nonnegative=5, second_order=[3, 7], exponential=2, power=[0.3])
MEDIUM = Cones(zero=3, nonnegative=21, second_order=[5] * 5 + [19], exponential=5)
DIRECT: dict[str, Callable[[], Direct]] = {
    "batch_1": partial(direct, MIXED, n=17, batch=1),
    "batch_7": partial(direct, MIXED, n=17, batch=7),
    "batch_100000": partial(direct, Cones(nonnegative=1, second_order=[3]), n=2, batch=100_000),
    "own_matrices": partial(direct, MIXED, n=17, batch=64, shared=False),
    "many_small_cones": partial(direct, Cones(second_order=[3] * 333), n=7, batch=16, active=0.01),
    "one_large_cone": partial(direct, Cones(second_order=[257]), n=201, batch=7, active=1),
    "all_active": partial(direct, MEDIUM, n=61, batch=32, active=1),
    "none_active": partial(direct, MEDIUM, n=61, batch=32, active=0),
    "ill_conditioned": partial(direct, MEDIUM, n=61, batch=32, condition=1e6),
    "float32": partial(direct, MEDIUM, single, n=61, batch=32),
    "strided": partial(direct, MEDIUM, strided, n=61, batch=32),
    "power": partial(direct, Cones(power=[0.2, 0.5, 0.7] * 7), n=31, batch=32),
    "psd_3": partial(direct, Cones(psd=[3]), n=5, batch=1001, active=1),
    "psd_17_few_variables": partial(direct, Cones(psd=[17]), n=51, batch=7, active=1),
}
MODELLED: dict[str, Callable[[], Modelled]] = {
    "logistic": partial(with_reference, modelled.logistic),
    "fair_shares": partial(with_reference, modelled.fair_shares),
    "least_squares": partial(with_reference, modelled.least_squares),
    "steering": partial(with_reference, modelled.steering),
    "median": partial(with_reference, modelled.median),
    "ball_2": partial(with_reference, modelled.ball, n=2, batch=100_000),
    "ball_2001": partial(with_reference, modelled.ball),
    "entropy_batch_1": partial(with_reference, modelled.entropy, n=13, m=3, batch=1),
    "correlation_3": partial(with_reference, modelled.sdp_small, n=3, batch=1001),
    "correlation_17": partial(with_reference, modelled.sdp_small, n=17, batch=7),
    "correlation_41": partial(with_reference, modelled.sdp_small, n=41, batch=2),
}

LAYERS: dict[str, Setup] = {"numpy": numpy_layer, "torch": torch_layer, "jax": jax_layer}
SOLVERS: dict[str, Setup] = {"moreau": moreau_solve, "clarabel": clarabel_solve, "scs": scs_solve}
CONVEX_LAYERS: dict[str, Setup] = {"torch": torch_convex, "jax": jax_convex}
CVXPYLAYERS: dict[str, Setup] = {
    f"cvxpylayers-{name}": partial(torch_convex, contender=name) for name in ("moreau", "diffcp-scs")
}
KARUSH: dict[str, Setup] = {"cvxpy": partial(as_solver, solver="KARUSH")}
CVXPY_SOLVERS: dict[str, Setup] = {
    "clarabel": partial(as_solver, solver=cp.CLARABEL, max_threads=THREADS),
    "scs": partial(as_solver, solver=cp.SCS, eps=1e-6),
}
CELLS = [
    *(Cell(k, "layer", case, LAYERS, {"moreau": moreau_layer}, ACCURACY) for k, case in DIRECT.items()),
    *(Cell(k, "solve", case, {"numpy": numpy_solve}, SOLVERS, ACCURACY) for k, case in DIRECT.items()),
    *(Cell(k, "layer", case, CONVEX_LAYERS, CVXPYLAYERS, ACCURACY) for k, case in MODELLED.items()),
    *(Cell(k, "solve", case, KARUSH, CVXPY_SOLVERS, ACCURACY) for k, case in MODELLED.items()),
]
