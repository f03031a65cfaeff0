"""IPOPT and Fatrop through CasADi, with exact Hessians and tolerance 1e-6. Building them is not timed."""

import math
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import casadi
import numpy as np

from nonlinear_workloads import Array, Batch, Workload

TOL = 1e-6


class Result(NamedTuple):
    value: float
    status: str
    ok: bool
    seconds: float


Peer = Callable[[Batch], Result]

QUIET = {"print_time": False, "show_eval_warnings": False}
FLAGS = "-O2 -march=native"
COMPILED: dict[str, Any] = {"jit": True, "compiler": "shell", "jit_options": {"flags": FLAGS}}


class Nlp:
    """A workload as CasADi's `nlpsol` takes it."""

    def __init__(self, workload: Workload) -> None:
        y = _symbols("y", (workload.variables,))
        parameters = {name: _symbols(name, shape) for name, shape in workload.parameters.items()}
        f, c, g = _functions(workload, y, parameters)
        p = casadi.vertcat(*(symbol for array in parameters.values() for symbol in array.flat))
        self.workload = workload
        self.problem = {"x": casadi.vertcat(*y), "p": p, "f": f, "g": casadi.vertcat(*c, *g)}
        self.limits: dict[str, Any] = {"lbg": [0] * len(c) + [-np.inf] * len(g), "ubg": 0}
        if workload.lb is not None:
            self.limits |= {"lbx": workload.lb, "ubx": workload.ub}

    def solver(self, method: str, options: dict[str, Any]) -> Any:
        return casadi.nlpsol("solver", method, self.problem, QUIET | options)

    def inputs(self, instance: Batch) -> dict[str, Array]:
        """The start and the parameters of one instance."""
        start, names = self.workload.start, self.workload.parameters
        return {
            "x0": start(**instance) if start else np.zeros(self.workload.variables),
            "p": np.concatenate([np.zeros(0), *(instance[name].ravel() for name in names)]),
        }


def ipopt_options(tol: float = TOL, **more: Any) -> dict[str, Any]:
    return {"ipopt": {"print_level": 0, "sb": "yes", "tol": tol, **more}}


def ipopt(workload: Workload) -> Peer:
    nlp = Nlp(workload)
    solver = nlp.solver("ipopt", ipopt_options())
    return lambda instance: _timed(solver, **nlp.inputs(instance), **nlp.limits)


def fatrop(workload: Workload, compiled: bool = False) -> Peer:
    """For `obstacle_mpc`. Fatrop wants the first state among the variables, and the rows stage by stage."""
    assert workload.lb is not None and workload.ub is not None and workload.start is not None
    first, state, y = _symbols("x", (4,)), _symbols("state", (4,)), _symbols("y", (workload.variables,))
    f, c, g = _functions(workload, y, {"state": first})
    paths = [[(row, True) for row in first - state], *([(row, False)] for row in g)]
    rows = [
        pair for k, path in enumerate(paths) for pair in [*((row, True) for row in c[4 * k :][:4]), *path]
    ]
    equality = [is_equality for _, is_equality in rows]
    problem = {"x": casadi.vertcat(*first, *y), "p": casadi.vertcat(*state), "f": f}
    options: dict[str, Any] = {
        "structure_detection": "auto",
        "equality": equality,
        "fatrop": {"print_level": 0, "tol": TOL},
    }
    options |= COMPILED if compiled else {}
    problem["g"] = casadi.vertcat(*(row for row, _ in rows))
    solver = casadi.nlpsol("solver", "fatrop", problem, options | QUIET)
    free, start = np.full(4, np.inf), workload.start
    limits = {"lbx": np.r_[-free, workload.lb], "ubx": np.r_[free, workload.ub], "ubg": 0}
    limits["lbg"] = np.where(equality, 0, -np.inf)
    return lambda instance: _timed(
        solver, x0=np.r_[instance["state"], start(**instance)], p=instance["state"], **limits
    )


def _symbols(name: str, shape: tuple[int, ...]) -> Any:
    array = np.empty(math.prod(shape), object)
    for i in range(len(array)):
        array[i] = casadi.SX.sym(f"{name}{i}")
    return array.reshape(shape)


def _functions(workload: Workload, y: Array, parameters: Batch) -> tuple[Any, list[Any], list[Any]]:
    """The objective, the equalities and the inequalities."""
    with np.errstate(invalid="ignore"), warnings.catch_warnings(action="ignore", category=FutureWarning):
        c, g = (list(f(y, **parameters)) if f else [] for f in (workload.equalities, workload.inequalities))
        return workload.objective(y, **parameters), c, g


def _timed(solver: Any, **arguments: Any) -> Result:
    arguments = {name: casadi.DM(value) for name, value in arguments.items()}
    began = time.perf_counter()
    result = solver(**arguments)
    seconds, stats = time.perf_counter() - began, solver.stats()
    return Result(float(result["f"]), str(stats["return_status"]), stats["success"], seconds)
