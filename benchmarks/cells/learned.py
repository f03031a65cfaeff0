"""Learned solvers on families and seeds that no method was tuned on. Training is not timed.

Certified answers stand beside IPOPT and beside Karush's own cold solver, and raw predictions beside the same
network in PyTorch.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import karush
from cells import Cell, NotApplicable, Trial
from nonlinear_workloads import (
    CASES,
    Array,
    Batch,
    Workload,
    acopf,
    dc3,
    instances,
    obstacle_mpc,
    redrawn,
    switch,
    violation,
)

FAMILIES: dict[str, Callable[[], Workload]] = {
    "tiny": partial(switch, 9, seed=11, n=2, m=1),
    "odd": partial(switch, 10, seed=12, n=37, m=11),
    "equalities": partial(dc3, False, seed=13, n=131, m=17, equalities=89),
    "redrawn": partial(redrawn, seed=14, n=23, m=9),
    "mpc": partial(obstacle_mpc, seed=15, horizon=19, dt=0.2),
    "power": partial(acopf, CASES / "pglib_opf_case24_ieee_rts.m"),
}
LAYOUTS: dict[str, Callable[[Array], Any]] = {
    "": np.asarray,
    "_float32": lambda array: array.astype(np.float32),
    "_strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
}
SEEN, TRAINING_SECONDS = 2000, 4
CHECKED = 7
"""The instances whose answers are checked, and the most that IPOPT is timed on."""
FOLDER = tempfile.TemporaryDirectory()


@dataclass(frozen=True)
class Case:
    name: str
    workload: Workload
    model: Path
    data: Batch

    @property
    def count(self) -> int:
        return len(next(iter(self.data.values())))

    @property
    def checked(self) -> list[Batch]:
        return instances({name: array[:CHECKED].astype(float) for name, array in self.data.items()})


@cache
def trained(name: str) -> tuple[Workload, Path]:
    workload, path = FAMILIES[name](), Path(FOLDER.name) / f"{name}.safetensors"
    seen = workload.sample(np.random.default_rng(21), SEEN)
    karush.learn(workload.traced(), seen, seed=22, time_limit=TRAINING_SECONDS).save(path)
    return workload, path


def make_case(name: str, count: int, layout: str = "") -> Case:
    workload, model = trained(name)
    data = workload.sample(np.random.default_rng(count), count)
    return Case(name, workload, model, {name: LAYOUTS[layout](array) for name, array in data.items()})


# --- Certified answers ---


def optimality_error(workload: Workload, instance: Batch, y: Array, dual: karush.Dual[Array]) -> float:
    """Of the optimality conditions, in plain NumPy. Derivatives come from complex steps."""

    def terms(y: Any) -> Any:
        rows = ((workload.equalities, dual.eq), (workload.inequalities, dual.ineq))
        return [workload.objective(y, **instance), sum(m @ f(y, **instance) for f, m in rows if f)]

    own, pulled = np.imag([terms(y + 1e-30j * unit) for unit in np.eye(len(y))]).T / 1e-30
    held = ((dual.lb, workload.lb), (dual.ub, workload.ub))
    idle = abs(terms(y)[1]) + sum(
        m[m != 0] @ abs(y - limit)[m != 0] for m, limit in held if limit is not None
    )
    wrong_sign = -np.concatenate([dual.ineq, dual.lb, dual.ub]).min()
    errors = np.array([abs(own + pulled + dual.ub - dual.lb).max(), idle, wrong_sign])
    return max(errors.max() / (1 + abs(own).max()), violation(workload, y, instance))


def certified(case: Case, cold: bool = False) -> Trial:
    solver = karush.load(case.model)

    def error(solution: karush.Solution[Array]) -> float:
        duals = (karush.Dual(*(part[k].astype(float) for part in solution.dual)) for k in range(CHECKED))
        points = solution.x[:CHECKED].astype(float)
        return max(map(partial(optimality_error, case.workload), case.checked, points, duals))

    return Trial(partial((solver.family if cold else solver).solve, case.data), error)


def with_ipopt(case: Case) -> Trial:
    from nonlinear_peers import ipopt

    solve, chosen = ipopt(case.workload), case.checked
    return Trial(
        lambda: list(map(solve, chosen)),
        lambda results: float(not all(result.ok for result in results)),
        share=len(chosen) / case.count,
    )


# --- Raw predictions ---


def tensors(path: Path) -> dict[str, Array]:
    content, dtypes = path.read_bytes(), {"F32": np.float32, "F64": np.float64}
    end = 8 + int.from_bytes(content[:8], "little")
    return {
        name: np.frombuffer(content[end:][slice(*entry["data_offsets"])], dtype).reshape(entry["shape"])
        for name, entry in json.loads(content[8:end]).items()
        if (dtype := dtypes.get(entry.get("dtype")))
    }


def network_in_torch(case: Case) -> Callable[[], Array]:
    """`warm_start` as the model format specifies it, for one parameter and no bounds."""
    import torch

    if karush.load(case.model).method != "warm_start":
        raise NotApplicable
    held = {
        name.partition(".")[2]: torch.tensor(array).float() for name, array in tensors(case.model).items()
    }
    [x], n, targets = case.data.values(), case.workload.variables, len(held["baseline.means"])
    spreads = held["baseline.spreads"].view(-1, targets)[:, :n]
    maps = held["baseline.maps"].view(len(spreads), targets, -1)[:, :n].flatten(0, 1).T

    def layer(inputs: Any, weights: Any) -> Any:
        return torch.addmm(weights[0], inputs, weights[1:])

    @torch.inference_mode()
    def predict() -> Any:
        features = ((torch.from_numpy(x).float() - held["features.means"]) * held["features.scales"]).clamp(
            -8, 8
        )
        hidden = layer(layer(features, held["layer0"]).relu_(), held["layer1"]).relu_()
        scores, heads = layer(hidden, held["layer2"]).tensor_split([len(spreads)], dim=1)
        each = layer(features, maps).view(len(x), -1, n) + spreads * heads.view(len(x), -1, targets)[..., :n]
        chosen = each[torch.arange(len(x)), scores.argmax(1)]
        return (held["baseline.means"][:n] + held["baseline.deviations"][:n] * chosen).numpy()

    return predict


def predicted(case: Case, in_torch: bool = False) -> Trial:
    """Each of the two is checked against the other. A tie between basins may fall either way."""
    ours, theirs = partial(karush.load(case.model).predict, case.data), network_in_torch(case)
    run, other = (theirs, ours) if in_torch else (ours, theirs)
    return Trial(run, lambda y: np.quantile(abs(y - other()).max(1), 0.999))


# --- Whole commands, from a table of instances to a table of answers ---

IPOPT_SCRIPT = """
import sys, numpy as np
from cells.learned import FAMILIES
from nonlinear_peers import ipopt
workload = FAMILIES[sys.argv[1]]()
solve, [name] = ipopt(workload), workload.parameters
results = [solve({name: row}) for row in np.loadtxt(sys.argv[2], delimiter=",", ndmin=2)]
np.savetxt(sys.argv[3], [(r.ok, r.value) for r in results], delimiter=",", header="status,objective")
"""


def command(case: Case, ours: bool = True) -> Trial:
    """The objectives must be no worse on the whole than those of a cold solve."""
    table, out = Path(FOLDER.name) / "instances.csv", Path(FOLDER.name) / "answers.csv"
    np.savetxt(table, np.hstack(list(case.data.values())), delimiter=",")
    arguments = ["-m", "karush", "solve", case.model, "--data", table, "--out", out]
    arguments = arguments if ours else ["-c", IPOPT_SCRIPT, case.name, table, out]
    folder, cold = None if ours else Path(__file__).parents[1], case.workload.traced().solve(case.data).value
    return Trial(
        partial(
            subprocess.run,
            [sys.executable, *map(str, arguments)],
            cwd=folder,
            check=True,
            capture_output=True,
        ),
        lambda _: (
            max(0, np.loadtxt(out, delimiter=",", skiprows=1, usecols=1).mean() - cold.mean())
            / abs(cold).mean()
        ),
    )


def solving(name: str, count: int, layout: str = "", against_cold: bool = False) -> Cell:
    return Cell(
        f"{name}_{count}{layout}{'_over_cold' * against_cold}",
        "solve",
        partial(make_case, name, count, layout),
        {"numpy": certified},
        {"cold": partial(certified, cold=True)} if against_cold else {"ipopt": with_ipopt},
        accuracy=1e-4 if layout == "_float32" else 1e-6,
    )


def predicting(count: int) -> Cell:
    case, peers = partial(make_case, "odd", count), {"torch": partial(predicted, in_torch=True)}
    return Cell(f"predict_{count}", "solve", case, {"numpy": predicted}, peers, accuracy=1e-4)


def commanding(name: str, count: int) -> Cell:
    case, peers = partial(make_case, name, count), {"ipopt": partial(command, ours=False)}
    return Cell(f"command_{name}_{count}", "solve", case, {"cli": command}, peers, accuracy=1e-2)


_NAMES = [name for name in FAMILIES if name != "power" or CASES.is_dir()]
CELLS = [
    *(solving(name, count) for name in _NAMES for count in (1, 7)),
    *(solving(name, 100_000) for name in ("tiny", "odd")),
    *(solving("mpc", 1001, layout) for layout in LAYOUTS),
    *(solving(name, count, against_cold=True) for name in _NAMES for count in (1, 1001)),
    *map(predicting, (1, 7, 100_000)),
    commanding("odd", 1),
    commanding("mpc", 500),
]
