"""Every public call, each with arguments that it accepts."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from models import convex_problem

import karush
import karush.jax
import karush.torch

FRONTS = {"numpy": karush, "torch": karush.torch, "jax": karush.jax}
MODEL = Path(__file__).with_name("model_v1.safetensors")
OPTIONS = {"tol": 1e-5, "max_iter": 100, "on_failure": "raise"}
CALLS = {}
"""By name, a function that returns the call and its arguments."""


def call(make):
    CALLS[make.__name__] = make
    return make


def call_in(*fronts):
    def register(make):
        CALLS.update({f"{front}.{make.__name__}": partial(make, FRONTS[front]) for front in fronts})
        return make

    return register


def qp_inputs():
    rows = {"G": np.array([[1.0, 2, 0], [0, 1, 1]]), "h": np.ones(2), "A": np.ones((1, 3)), "b": np.ones(1)}
    sides = {"lb": np.full(3, -2.0), "ub": np.full(3, 2.0), "soft": np.full(2, 9.0)}
    return {"Q": np.eye(3), "q": np.array([-3.0, -2, 1]), **rows, **sides}


def cone_inputs():
    ball = {"A": -np.eye(4, 3, -1), "b": np.eye(4)[0], "cones": karush.Cones(second_order=[4])}
    return {"Q": np.eye(3), "q": np.array([-3.0, -2, 1]), **ball}


def family_arguments():
    return {
        "variables": 3,
        "parameters": {"p": (3,)},
        "objective": lambda y, p: np.sum((y - p) ** 2 + np.exp(y)),
        "inequalities": lambda y, p: y @ y - 1,
        "equalities": lambda y, p: y[0] - y[1],
        "lb": np.full(3, -2.0),
        "ub": np.full(3, 2.0),
        "start": np.zeros(3),
    }


@cache
def family():
    return karush.Family(**family_arguments())


def instances(count=24):
    return np.random.default_rng(0).normal(size=(count, 3))


@cache
def solver():
    return karush.learn(family(), {"p": instances()}, "warm_start", epochs=1)


def on_data(function, **others):
    """A call that takes `data`: its one parameter and the mapping itself are both spoiled."""

    def with_data(p, data, **others):
        return function(data={"p": p} if data is ... else data, **others)

    return with_data, {"p": instances(), "data": ..., **others}


# --- Convex layers ---


@call_in("numpy", "torch", "jax")
def solve_qp(front):
    return front.solve_qp, {**qp_inputs(), **OPTIONS, "smooth": 0.0, "warm": None}


@call_in("numpy", "torch", "jax")
def solve_cone(front):
    return front.solve_cone, {**cone_inputs(), **OPTIONS, "warm": None}


@call
def QP():
    return lambda **constants: karush.QP(**constants).solve(), {**qp_inputs(), **OPTIONS}


@call_in("torch", "jax")
def QPLayer(front):
    return lambda **constants: front.QPLayer(**constants)(), {**qp_inputs(), **OPTIONS}


@call
def ConeProgram():
    return lambda **constants: karush.ConeProgram(**constants).solve(), {**cone_inputs(), **OPTIONS}


@call_in("torch", "jax")
def ConeLayer(front):
    return lambda **constants: front.ConeLayer(**constants)(), {**cone_inputs(), **OPTIONS}


@call
def Cones():
    def solve(**cones):
        return karush.solve_cone(np.eye(3), np.ones(3), np.zeros((15, 3)), inside, karush.Cones(**cones))

    inside = np.array([0, 1, 1, 1, 0, 0, 1, 0, 1, 0, 1, 2, 1, 1, 0.0])
    return solve, {
        "zero": 1,
        "nonnegative": 2,
        "second_order": [3],
        "psd": [2],
        "exponential": 1,
        "power": [0.5],
    }


@call
def Sparse():
    import scipy.sparse

    def solve(pattern, values):
        return karush.solve_qp(Q=karush.Sparse(pattern, values), q=np.ones(3))

    return solve, {"pattern": scipy.sparse.eye_array(3), "values": np.ones(3)}


@call
def qp_vjp():
    weights = {"x": np.ones(3), "value": np.ones(()), "violation": np.ones(2), "dual": {"eq": 1.0}}
    return karush.solve_qp(**qp_inputs()).vjp, {**weights, "wrt": ["q"]}


@call
def qp_jvp():
    return karush.solve_qp(**qp_inputs()).jvp, qp_inputs()


@call
def cone_vjp():
    weights = {"x": np.ones(3), "value": np.ones(()), "slack": np.ones(4), "dual": np.ones(4)}
    return karush.solve_cone(**cone_inputs()).vjp, {**weights, "wrt": ["q"]}


@call
def cone_jvp():
    return karush.solve_cone(**cone_inputs()).jvp, {k: v for k, v in cone_inputs().items() if k != "cones"}


@call_in("torch", "jax")
def ConvexLayer(front):
    def solve(**arguments):
        return front.ConvexLayer(**arguments)(np.ones(4))

    problem = dict(zip(("problem", "parameters", "variables"), convex_problem(), strict=True))
    return solve, {**problem, "solver": None, "solver_args": {}, "canon_backend": None, **OPTIONS}


@call_in("torch", "jax")
def ConvexLayer_call(front):
    import cvxpy as cp

    x, point = cp.Variable(3), cp.Parameter(3, name="point")
    layer = front.ConvexLayer(
        cp.Problem(cp.Minimize(cp.sum_squares(x - point)), [cp.norm(x) <= 1]), [point], [x]
    )
    return lambda point, **rest: layer(point, **rest), {"point": np.ones(3), "warm": None, **OPTIONS}


# --- Families and learned solvers ---


@call
def Family():
    def solve(**arguments):
        return karush.Family(**arguments).solve({"p": np.ones(3)})

    return solve, {**family_arguments(), "name": "example"}


@call
def family_solve():
    return on_data(family().solve, start=np.zeros(3), **OPTIONS)


@call
def family_warm():
    return on_data(family().solve, warm=None)


@call
def family_evaluate():
    return on_data(family().evaluate, y=np.zeros(3))


@call
def family_batch_shape():
    return on_data(family().batch_shape)


@call
def family_vjp():
    weights = {"x": np.ones(3), "value": np.ones(()), "dual": {"eq": 1.0}}
    return family().solve({"p": np.ones(3)}).vjp, {**weights, "wrt": ["p"]}


@call
def family_jvp():
    return family().solve({"p": np.ones(3)}).jvp, {"p": np.ones(3)}


@call_in("torch", "jax")
def FamilyLayer(front):
    def solve(data, start, **arguments):
        return front.FamilyLayer(**arguments)(data, start=start)

    return on_data(solve, family=family(), start=np.zeros(3), **OPTIONS)


@call
def learn():
    training = {"time_limit": 9.0, "epochs": 1, "batch": 8, "learning_rate": 1e-3, "slack": 0.1, "seed": 0}
    return on_data(karush.learn, family=family(), method="switch", progress=None, checkpoint=None, **training)


@call
def solver_predict():
    return on_data(solver().predict)


@call
def solver_solve():
    return on_data(solver().solve, **OPTIONS)


@call
def solver_evaluate():
    return on_data(solver().evaluate)


@call
def solver_save():
    return solver().save, {"path": Path("model.safetensors")}


@call
def report_plot():
    return solver().evaluate({"p": instances()}).plot, {"path": Path("report.png")}


@call
def load():
    return karush.load, {"path": MODEL}


@call
def read():
    np.savez("problem.npz", Q=np.eye(2), q=np.ones(2))
    return karush.read, {"path": Path("problem.npz")}


@call
def builtin():
    return karush.families.builtin, {"name": "dc3-qp", "seed": 0}


@call
def sample():
    return karush.families.sample, {"family": karush.families.builtin("dc3-qp"), "count": 2, "seed": 0}


def two_buses():
    (path := Path("case.m")).write_text(
        "mpc.version = '2';\nmpc.baseMVA = 100;\n"
        "mpc.bus = [1 3 0 0 0 0 1 1 0 1 1 1.1 0.9; 2 1 50 0 0 0 1 1 0 1 1 1.1 0.9];\n"
        "mpc.gen = [1 0 0 99 -99 1 100 1 99 0];\nmpc.gencost = [2 0 0 3 0.1 10 0];\n"
        "mpc.branch = [1 2 0.01 0.1 0 99 99 99 0 0 1 -30 30];\n"
    )
    return path


@call
def acopf():
    return karush.families.acopf, {"case": two_buses()}


@call
def dcopf():
    return karush.families.dcopf, {"case": two_buses(), "model": "pglib"}


# --- The rest ---


@call
def root():
    problem = {"residual": lambda z: z**3 + z - 1, "z0": torch.zeros(2, 3)}
    return karush.torch.root, {**problem, **OPTIONS, "atol": 0.0}


@call
def fixed_point():
    problem = {"step": torch.cos, "z0": torch.zeros(2, 3)}
    return karush.torch.fixed_point, {**problem, **OPTIONS, "atol": 0.0}


def satnet_inputs():
    return {"z": np.full(3, 0.8), "is_input": np.array([1.0, 0, 0]), "evidence": np.ones(3)}


@call_in("numpy", "torch", "jax")
def SATNet(front):
    def solve(**arguments):
        return front.SATNet(**arguments)(**satnet_inputs())

    return solve, {
        "n": 3,
        "m": 4,
        "aux": 1,
        "max_iter": 40,
        "eps": 1e-4,
        "prox_lam": 0.01,
        "rank": 4,
        "seed": 0,
    }


@call_in("numpy", "torch", "jax")
def SATNet_call(front):
    return front.SATNet(3, 4, seed=0), satnet_inputs()


@call_in("numpy", "torch", "jax")
def SATNet_decode(front):
    return front.SATNet(3, 4, seed=0).decode, {**satnet_inputs(), "rounds": 2}


@call
def SATNet_vjp():
    def pull(cotangent, **inputs):
        return karush.SATNet(3, 4, seed=0).vjp(**inputs)[1](cotangent)

    return pull, {**satnet_inputs(), "cotangent": np.ones(3)}


SEARCH = {"time_limit": 0.05, "sweeps": 5, "seed": 0, "rank": 3}


@call
def maxcut():
    return karush.maxcut, {"graph": 1 - np.eye(3), **SEARCH}


@call
def maxsat():
    formula = {"clauses": [[1, -2], [2], [-1]], "weights": np.ones(3), "hard": [[1, 2]], "variables": 2}
    return karush.maxsat, {**formula, **SEARCH}


@call
def relaxation_round():
    return karush.maxcut(1 - np.eye(3), **SEARCH).relaxation.round, {"count": 2, "seed": 0}


@call
def set_num_threads():
    before = karush.get_num_threads()

    def set_and_restore(threads):
        karush.set_num_threads(threads)
        karush.set_num_threads(before)

    return set_and_restore, {"threads": 1}
