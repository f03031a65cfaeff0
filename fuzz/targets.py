"""Every reader of files, with seeds to start from and a use for what it has read."""

import dis
import gzip
import io
import math
import re
import shutil
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random
from typing import Any
from unittest import mock

import numpy as np
import scipy.io
import scipy.sparse

import karush
import mutations
from karush import _native, families
from karush._read.instances import read_instances

HERE = Path(__file__).resolve().parent
SMALL = 200
"""What is larger is read and not solved, since it may rightly take long."""
BRIEFLY: dict[str, Any] = {"max_iter": 5, "on_failure": "nan"}
METHODS: dict[str, dict[str, Any]] = {
    "primal_dual": {"steps": 2},
    "dc3": {"width": 4, "steps": 2},
    "warm_start": {"width": 4, "basins": 2},
}


@dataclass(frozen=True)
class Target:
    suffix: str
    use: Callable[[Path], object]
    seeds: Callable[[Path], list[bytes]]
    """It is given a folder to work in."""
    mutate: Callable[[bytes, Random], bytes] = mutations.text

    def check(self, content: bytes, folder: Path) -> bool:
        """Whether the content is accepted. Anything but that or a deliberate refusal is raised."""
        (path := folder / f"input{self.suffix}").write_bytes(content)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                self.use(path)
        except ValueError as error:
            if not _is_deliberate(error):
                raise
            return False
        return True


def _is_deliberate(error: BaseException) -> bool:
    """Whether Karush wrote the message, in a `raise` statement or in Rust."""
    last = error.__traceback__
    assert last is not None
    while last.tb_next:
        last = last.tb_next
    code, module = last.tb_frame.f_code, last.tb_frame.f_globals["__name__"]
    if code.co_name == "open_bytes" and isinstance(error.__context__, ValueError):
        return _is_deliberate(error.__context__)  # it only added the file's name
    is_raised = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    if module.startswith("karush._read"):
        return is_raised or "_native" in code.co_names
    return bool(module.startswith(("karush", __name__)))


def _files(*patterns: str) -> Callable[[Path], list[bytes]]:
    def seeds(_: Path) -> list[bytes]:
        contents = [path.read_bytes() for pattern in patterns for path in sorted(HERE.glob(pattern))]
        return contents + [gzip.compress(contents[0], mtime=0)] * patterns[0].startswith("seeds")

    return seeds


def _problem(path: Path) -> None:
    problem = karush.read(path)
    arrays = [value for name, value in problem.inputs.items() if name != "cones"]
    if all(max(array.shape, default=0) <= SMALL for array in arrays):
        with np.errstate(all="ignore"):  # casts warn of huge numbers and of signalling NaNs
            problem.solve(**BRIEFLY)


def _archives(_: Path) -> list[bytes]:
    arrays: dict[str, Any] = {"P": np.eye(2, order="F"), "q": [[-2.0, 1], [0, 1]], "G": [[1, 1]], "h": [1.0]}
    files = io.BytesIO(), io.BytesIO()
    np.savez(files[0], **arrays, A=np.array(None))
    np.savez_compressed(files[1], q=np.ones(2, "f4"), lb=0, A=[[True, False]], b=[2.0])
    return [file.getvalue() for file in files]


def _mat_files(_: Path) -> list[bytes]:
    rows, files = np.vstack([[1.0, 2.0], np.eye(2)]), []
    vectors = {"q": [1, -1], "r": 3.0, "l": [1, 0, -1e20], "u": np.array([1, 5, 9], "u1"), "n": 2}
    for sparse, compressed in [(False, False), (True, False), (False, True)]:
        form: Any = scipy.sparse.csc_array if sparse else np.array
        file: Any = io.BytesIO()
        scipy.io.savemat(file, vectors | {"P": form(np.eye(2)), "A": form(rows)}, do_compression=compressed)
        files.append(file.getvalue())
    return files


def _table(path: Path) -> None:
    """Also checks the quick way of reading regular rows against the general one."""
    shapes = {"A": (2, 2), "top": ()} if b"top" in path.read_bytes().lower() else {"x": (2,)}
    quickly = read_instances(path, shapes)
    with mock.patch("karush._read.csv.HEADS", ()), suppress(ValueError):
        np.testing.assert_equal(quickly, read_instances(path, shapes))


def _case(path: Path) -> None:
    case = families.read_case(path)
    families.FROM_CASES["acopf" if path.stat().st_size % 2 else "dcopf"](case)


def _discrete(read: Callable[[Path], object], solve: Callable[..., object]) -> Callable[[Path], None]:
    def use(path: Path) -> None:
        read(path)
        if not re.search(rb"\d{4}|^\x1f", path.read_bytes()):
            solve(path, sweeps=1)

    return use


def _model(path: Path) -> None:
    solver = karush.load(path)
    family, _ = solver.family, (repr(solver), solver.race, solver.start)
    if family.variables + sum(map(math.prod, family.parameters.values())) <= SMALL:
        data = {name: np.full((2, *shape), 0.25) for name, shape in family.parameters.items()}
        solver.predict(data)
        solver.solve(data, **BRIEFLY)


@cache
def _task() -> tuple[karush.Family, dict[str, Any]]:
    family = karush.load(HERE.parent / "tests/model_v2_dc3.safetensors").family
    return family, {"x": np.linspace(-0.5, 0.5, 16).reshape(8, 2), "top": 0.3}


def _resume(path: Path, method: str, **options: Any) -> None:
    family, data = _task()
    karush.learn(family, data, method, checkpoint=path, epochs=2, batch=64, **METHODS[method], **options)


def _checkpoint(path: Path) -> None:
    content = path.read_bytes()
    method = next((name for name in METHODS if f"progress.{name}".encode() in content), "dc3")
    shutil.copy(path, copy := path.with_stem("resumed"))
    with suppress(ArithmeticError):  # training broke down
        _resume(copy, method)


def _checkpoints(folder: Path) -> list[bytes]:
    """Each is stopped after the first of two epochs."""

    def stop(epoch: karush.Epoch) -> None:
        raise KeyboardInterrupt

    for method in METHODS:
        with suppress(KeyboardInterrupt):
            _resume(folder / method, method, progress=stop)
    return [(folder / method).read_bytes() for method in METHODS]


TARGETS = {
    "model": Target(".safetensors", _model, _files("../tests/*.safetensors"), mutations.model),
    "checkpoint": Target(".safetensors", _checkpoint, _checkpoints, mutations.model),
    "npz": Target(".npz", _problem, _archives, mutations.archive),
    "mat": Target(".mat", _problem, _mat_files, mutations.binary),
    "mps": Target(".mps", _problem, _files("seeds/*ps")),
    "cbf": Target(".cbf", _problem, _files("seeds/*.cbf")),
    "sdpa": Target(".dat-s", _problem, _files("seeds/*.dat-s")),
    "csv": Target(".csv", _table, _files("seeds/*.csv")),
    "matpower": Target(".m", _case, _files("seeds/*.m")),
    "gset": Target(".txt", _discrete(_native.Graph.read, karush.maxcut), _files("seeds/*.txt")),
    "dimacs": Target(".wcnf", _discrete(_native.Formula.read, karush.maxsat), _files("seeds/*cnf")),
}
