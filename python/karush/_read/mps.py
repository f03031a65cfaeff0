"""MPS and QPS files. HiGHS assembles the problem from a copy that `mps_check` has checked and respelled."""

import tempfile
from pathlib import Path
from typing import Any

import highspy
import numpy as np
import scipy.sparse

from karush._read.mps_check import INFINITY, TINY, Entry, respell
from karush._read.problem import Problem
from karush._read.ranges import split_ranges
from karush._read.source import open_text

OPTIONS: dict[str, Any] = {
    "log_to_console": False,
    "infinite_bound": INFINITY,
    "infinite_cost": np.inf,
    "large_matrix_value": np.inf,
    "small_matrix_value": TINY,
}


def read_problem(path: Path) -> Problem:
    with open_text(path, "MPS") as text, tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "problem.mps")  # HiGHS goes by the suffix, and does not know .qps
        checked = respell(text, copy)
        model = _assemble(copy)
    lp, hessian, sign = model.lp_, model.hessian_, -1.0 if checked.maximize else 1.0
    rows = _matrix(lp.a_matrix_, checked.tiny_constraints, (lp.num_row_, lp.num_col_))
    inputs = split_ranges(rows, np.array(lp.row_lower_), np.array(lp.row_upper_))
    inputs |= {
        "q": sign * np.array(lp.col_cost_),
        "lb": np.array(lp.col_lower_),
        "ub": np.array(lp.col_upper_),
    }
    triangle = _matrix(hessian, checked.tiny_quadratic, (lp.num_col_, lp.num_col_))
    if triangle.count_nonzero():
        inputs["Q"] = sign * (triangle + scipy.sparse.tril(triangle, -1).T).tocsc()
    return Problem(inputs, lp.offset_ + 0.0, checked.maximize, tuple(checked.columns))


def _assemble(path: Path) -> highspy.HighsModel:
    """HiGHS skips what it dislikes with only a warning in its log, so a warning is an error here."""
    highs = highspy.Highs()  # type: ignore[no-untyped-call]
    log: list[str] = []
    for name, value in OPTIONS.items():
        highs.setOptionValue(name, value)
    highs.cbLogging.subscribe(lambda event: log.append(event.message))
    status = highs.readModel(str(path))
    complaints = [line for line in log if line.startswith(("WARNING", "ERROR"))]
    if complaints or status != highspy.HighsStatus.kOk:
        raise ValueError(" ".join(["HiGHS refuses it.", *"".join(complaints[:1]).split()]))
    return highs.getModel()


def _matrix(columns: Any, tiny: list[Entry], shape: tuple[int, int]) -> Any:
    """A matrix that HiGHS stores by columns, with the entries that it would have dropped."""
    matrix: Any = scipy.sparse.csc_array(shape)
    if values := columns.value_:
        matrix = scipy.sparse.csc_array((values, columns.index_, columns.start_), shape=shape)
    if tiny:
        i, j, values = zip(*tiny, strict=True)
        matrix += scipy.sparse.csc_array((values, (i, j)), shape=shape)
    return matrix
