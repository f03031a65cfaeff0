"""Files of each format, written around a known answer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp


@dataclass(frozen=True)
class File:
    path: Path
    checksum: float
    """The sum of the sizes of the linear cost's and the constraint matrix's entries, or of a table's."""
    optimum: float = np.nan


def checksum(*arrays: Any) -> float:
    return float(sum(abs(array).sum() for array in arrays))


def _planted(n: int, quadratic: bool) -> tuple[Any, ...]:
    """`P`, `q`, `A`, its limits and the optimum, for `x >= 0`. Each row joins eight nearby variables."""
    rng, m = np.random.default_rng(n), n // 2
    columns = (2 * np.arange(m)[:, None] + rng.integers(20, size=(m, 8))) % n
    A = sp.csc_array((rng.normal(size=8 * m).round(4), (np.repeat(np.arange(m), 8), columns.ravel())), (m, n))
    P = sp.csc_array(sp.eye_array(n, k=-1) + 3 * sp.eye_array(n) + sp.eye_array(n, k=1)) * quadratic
    x = rng.uniform(0.5, 2, n) * (rng.random(n) < 0.4)
    kinds = rng.integers(3, size=m)  # an equality, an active row or a slack one
    prices = np.choose(kinds, [rng.normal(size=m), rng.uniform(0.5, 2, m), 0])
    q = rng.uniform(0.5, 2, n) * (x == 0) - P @ x - A.T @ prices
    upper = A @ x + (kinds == 2)
    return P, q, A, np.where(kinds == 0, upper, -np.inf), upper, 0.5 * x @ (P @ x) + q @ x


def mps(path: Path, n: int, quadratic: bool = False) -> File:
    P, q, A, lower, upper, optimum = _planted(n, quadratic)
    lines = ["NAME planted", "ROWS", " N cost"]
    lines += [f" {'E' if equal else 'L'} row{i}" for i, equal in enumerate(lower == upper)] + ["COLUMNS"]
    whole, rows = sp.vstack([q[None], A], format="csc").tocoo(), ["cost", *(f"row{i}" for i in range(n))]
    lines += [f" x{j} {rows[i]} {value}" for i, j, value in zip(*whole.coords, whole.data, strict=True)]
    lines += ["RHS", *(f" rhs row{i} {value}" for i, value in enumerate(upper))]
    if quadratic:
        half = sp.tril(P, format="csc").tocoo()
        lines += ["QUADOBJ", *(f" x{j} x{i} {v}" for i, j, v in zip(*half.coords, half.data, strict=True))]
    path.write_text("\n".join([*lines, "ENDATA\n"]))
    return File(path, checksum(q, A), optimum)


def qps(path: Path, n: int) -> File:
    return mps(path, n, quadratic=True)


def mat(path: Path, n: int) -> File:
    P, q, A, lower, upper, optimum = _planted(n, quadratic=True)
    limits = {"l": np.r_[lower.clip(-1e20), np.zeros(n)], "u": np.r_[upper, np.full(n, 1e20)]}
    rows = sp.vstack([A, sp.eye_array(n)], format="csc")
    scipy.io.savemat(path, {"P": P, "q": q, "r": 0, "A": rows} | limits, do_compression=True)
    return File(path, checksum(q, A), optimum)


def npz(path: Path, count: int) -> File:
    """A batch of projections onto one polytope, each from straight above a face."""
    rng = np.random.default_rng(count)
    G = rng.normal(size=(60, 30))
    G /= np.linalg.norm(G, axis=1, keepdims=True)
    x = G[rng.integers(60, size=count)]
    q = -x * rng.uniform(1, 3, (count, 1))
    np.savez(path, Q=np.eye(30), q=q, G=G, h=np.ones(60))
    return File(path, checksum(q, G), 0.5 + (q * x).sum() / count)


def cbf(path: Path, count: int) -> File:
    """The point nearest in sum to `count` others, which lie in opposite pairs around it."""
    offsets = np.random.default_rng(count).normal(size=(count // 2, 5))
    points = 1 + np.vstack([offsets, -offsets])
    entries = [f"{6 * k + i} {i - 1 if i else 5 + k} 1" for k in range(count) for i in range(6)]
    constants = [f"{6 * k + 1 + i} {-value}" for (k, i), value in np.ndenumerate(points)]
    sections: list[list[object]] = [
        ["VER", 3],
        ["OBJSENSE", "MIN"],
        ["VAR", f"{5 + count} 1", f"F {5 + count}"],
        ["CON", f"{6 * count} {count}", *["Q 6"] * count],
        ["OBJACOORD", count, *(f"{5 + k} 1" for k in range(count))],
        ["ACOORD", len(entries), *entries],
        ["BCOORD", len(constants), *constants],
    ]
    path.write_text("\n\n".join("\n".join(map(str, lines)) for lines in sections) + "\n")
    return File(path, 7 * count, 2 * np.linalg.norm(offsets, axis=1).sum())


def sdpa(path: Path, count: int, order: int = 10) -> File:
    """The sum of the largest eigenvalues of `count` matrices."""
    upper = np.triu(np.random.default_rng(count).normal(size=(count, order, order)))
    lines = [str(count), str(count), f"{order} " * count, "1 " * count]
    lines += [f"0 {k + 1} {i + 1} {j + 1} {value}" for (k, i, j), value in np.ndenumerate(upper) if value]
    lines += [f"{k + 1} {k + 1} {i + 1} {i + 1} 1" for k in range(count) for i in range(order)]
    path.write_text("\n".join(lines) + "\n")
    return File(path, (1 + order) * count, np.linalg.eigvalsh(upper, "U")[:, -1].sum())


def table(path: Path, rows: int, columns: int, separator: str = ",", mark: str = ".") -> File:
    """Hourly loads under a time stamp."""
    loads = np.random.default_rng(rows).uniform(0, 500, (rows, columns)).round(4)
    hours = np.datetime64("2020-01-01T00:00") + np.arange(rows) * np.timedelta64(1, "h")
    lines = [separator.join(["time", *(f"x[{k}]" for k in range(columns))])]
    lines += [separator.join(map(str, [hour, *row])) for hour, row in zip(hours, loads.tolist(), strict=True)]
    path.write_text("\n".join(lines).replace(".", mark) + "\n")
    return File(path, checksum(loads))


def matpower(path: Path, buses: int) -> File:
    """A ring with a generator at every bus. The checksum is of the loads."""
    loads = np.random.default_rng(buses).uniform(0, 50, buses).round(2)
    rows = {
        "bus": "{k} 2 {load} 5 0 0 1 1 0 230 1 1.1 0.9",
        "gen": "{k} 0 0 30 -30 1 100 1 80 5",
        "branch": "{k} {next} 0.01 0.1 0.02 90 0 0 0 0 1 -30 30",
        "gencost": "2 0 0 3 0.02 12 50",
    }
    lines = ["function mpc = ring", "mpc.version = '2';", "mpc.baseMVA = 100;"]
    for name, row in rows.items():
        filled = (row.format(k=k, next=k % buses + 1, load=load) for k, load in enumerate(loads, 1))
        lines += [f"mpc.{name} = [", *(f"\t{text};".replace(" ", "\t") for text in filled), "];"]
    path.write_text("\n".join(lines) + "\n")
    return File(path, checksum(loads))
