"""Reading files, the whole command `karush solve`, and starting up."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import file_peers as peers
import file_workloads as workloads
import karush
from cells import Cell, NotApplicable, Setup, Trial
from file_workloads import File, checksum
from karush._read.instances import read_instances

_folder = cache(tempfile.TemporaryDirectory)


def written(write: Callable[..., File], name: str, *sizes: Any) -> Callable[[], File]:
    return cache(lambda: write(Path(_folder().name, name), *sizes))


def reading(read: Callable[[Any], Any], parts: Callable[[Any], Any]) -> Setup:
    """`parts` picks what the checksum covers from the result."""

    def setup(file: File) -> Trial:
        return Trial(lambda: read(str(file.path)), lambda got: abs(checksum(*parts(got)) / file.checksum - 1))

    return setup


def python(*arguments: object) -> str:
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, check=True
    ).stdout.decode()


def solving(*arguments: object, value: Callable[[str], Any] = float) -> Setup:
    def setup(file: File) -> Trial:
        return Trial(lambda: python(*arguments, file.path), lambda out: abs(value(out) / file.optimum - 1))

    return setup


def starting(*arguments: str) -> Setup:
    return lambda _: Trial(lambda: python(*arguments), lambda _: 0.0)


# --- Problem files ---

READ = reading(
    karush.read, lambda problem: [problem.inputs[name] for name in "qGA" if name in problem.inputs]
)
SOLVE = solving("-m", "karush", "solve", value=lambda out: float(re.findall(r"objective +(.+)", out)[0]))
HIGHS = reading(
    peers.read_with_highs, lambda highs: map(np.array, [(lp := highs.getLp()).col_cost_, lp.a_matrix_.value_])
)
SCIPY = reading(peers.read_mat, lambda arguments: [arguments[1], arguments[2], arguments[4]])
NUMPY = reading(peers.read_npz, lambda arrays: [arrays["q"], arrays["G"]])
CBF, SDPA = (reading(read, lambda arguments: arguments[:2]) for read in (peers.read_cbf, peers.read_sdpa))

# For each: its writer and suffix, a small and a large size, the peers that read it, and those that solve it.
FORMATS: dict[str, tuple[Callable[..., File], str, tuple[int, int], dict[str, Setup], list[str]]] = {
    "mps": (
        workloads.mps,
        "mps",
        (30, 20_000),
        {"highspy": HIGHS},
        ["highs", "highs_interior", "highs_piqp"],
    ),
    "qps": (workloads.qps, "mps", (30, 20_000), {"highspy": HIGHS}, ["highs", "highs_piqp"]),
    "mat": (workloads.mat, "mat", (30, 50_000), {"scipy": SCIPY}, ["scipy_piqp"]),
    "npz": (workloads.npz, "npz", (3, 20_000), {"numpy": NUMPY}, ["numpy_daqp"]),
    "cbf": (workloads.cbf, "cbf", (6, 10_000), {"numpy": CBF}, ["numpy_clarabel"]),
    "sdpa": (workloads.sdpa, "dat-s", (2, 300), {"numpy": SDPA}, ["numpy_clarabel"]),
}


def problem_cells() -> Iterator[Cell]:
    for name, (write, suffix, sizes, readers, solvers) in FORMATS.items():
        scripts = {solver: solving(peers.__file__, solver) for solver in solvers}
        for size in sizes:
            file = written(write, f"{name}_{size}.{suffix}", size)
            yield Cell(f"read_{name}_{size}", "solve", file, {"numpy": READ}, readers)
            yield Cell(f"solve_{name}_{size}", "solve", file, {"cli": SOLVE}, scripts, limit=8)


# --- Tables and power networks ---


def table_cell(name: str, rows: int, columns: int, separator: str = ",", mark: str = ".") -> Cell:
    def by_numpy(file: File) -> Trial:
        if mark != ".":
            raise NotApplicable
        load = partial(np.loadtxt, delimiter=separator, skiprows=1, usecols=range(1, 1 + columns))
        return reading(load, lambda array: [array])(file)

    def by_pandas(path: str) -> Any:
        import pandas

        return pandas.read_csv(path, sep=separator, decimal=mark, index_col=0).to_numpy()

    ours = reading(lambda path: read_instances(Path(path), {"x": (columns,)}), dict.values)
    file = written(workloads.table, f"{name}.csv", rows, columns, separator, mark)
    readers = {"numpy": by_numpy, "pandas": reading(by_pandas, lambda array: [array])}
    return Cell(f"read_csv_{name}", "solve", file, {"numpy": ours}, readers)


def case_cell(buses: int) -> Cell:
    def by_frames(path: str) -> Any:
        from matpowercaseframes import CaseFrames

        return CaseFrames(path)

    ours = reading(lambda path: karush.families.read_case(path), lambda case: [case.bus["Pd"]])
    readers = {"matpowercaseframes": reading(by_frames, lambda case: [case.bus["PD"]])}
    file = written(workloads.matpower, f"ring{buses}.m", buses)
    return Cell(f"read_matpower_{buses}", "solve", file, {"numpy": ours}, readers)


IMPORTS = {name: starting("-c", f"import {name}") for name in ("moreau", "proxsuite")}
CELLS = [
    Cell("import", "solve", tuple, {"numpy": starting("-c", "from karush import solve_qp")}, IMPORTS),
    Cell("help", "solve", tuple, {"cli": starting("-m", "karush", "--help")}, {}),
    *problem_cells(),
    table_cell("small", 100, 10),
    table_cell("year", 8760, 118),
    table_cell("wide", 200, 2000),
    table_cell("commas", 8760, 118, ";", ","),
    case_cell(30),
    case_cell(10_000),
]
