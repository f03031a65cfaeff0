"""MATPOWER case files, version 2. They are MATLAB programs, of which only tables of numbers are read."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from karush._arrays import Array
from karush._read.source import open_text

MAX_CHARACTERS = 1 << 28
LARGEST = 1e100
"""Past this, or below its inverse, a number could overflow in the equations."""

_COLUMNS = {
    "bus": "bus_i type Pd Qd Gs Bs area Vm Va baseKV zone Vmax Vmin",
    "gen": "bus Pg Qg Qmax Qmin Vg mBase status Pmax Pmin Pc1 Pc2",
    "branch": "fbus tbus r x b rateA rateB rateC ratio angle status angmin angmax",
}
_OPTIONAL = {"bus": 0, "gen": 2, "branch": 2}
"""How many of a table's last columns may be left out. They are then zero."""
_FINITE = {
    "bus": "bus_i type Pd Qd Gs Bs Va",
    "gen": "bus status",
    "branch": "fbus tbus r x b ratio angle status",
}
_LIMITS = {"bus": ["V"], "gen": ["P", "Q"], "branch": ["ang"]}
_UNSUPPORTED = {
    "dcline": "DC lines",
    "storage": "storage",
    "switch": "switches",
    "A": "extra linear constraints",
    "N": "extra costs",
}

_REQUIRED = ("baseMVA", "bus", "gen", "branch", "gencost")
_FIELDS = {name.lower(): name for name in (*_REQUIRED, *_UNSUPPORTED)}
"""A field in other letter case counts, unless it is also given in its own."""

_BLOCK_COMMENT = re.compile(r"^[ \t]*%\{[ \t]*$(?:.*?^[ \t]*%\}[ \t]*$|.*)", re.M | re.S)
_TEXT_OR_COMMENT = re.compile(r"""(?=['"%#.])(?:(?<![\w\])])('[^'\n]*'|"[^"\n]*")|[%#].*|(\.\.\..*\n?))""")
_CONTINUED = "\v"
"""Replaces a continuation: blank to the tables, but still counted as a line."""
_STATEMENT = re.compile(
    r"(?:function\b.*|end\w*|return"
    r"|(?P<owner>\w+)\.(?P<name>[\w.]+)\s*=\s*"
    r"(?P<value>\[[^\]]*\]|\{[^}]*\}|''|[\w.+-]+))(?=[ \t]*(?:[;,\n]|\Z))",
    re.IGNORECASE,
)
_GAP = re.compile(r"[\s;,]*")


@dataclass(frozen=True, eq=False)
class Case:
    """A power network. The tables are structured arrays, with the column names of the file's own headings."""

    base: float
    """In MVA."""
    bus: Array
    gen: Array
    branch: Array
    real_cost: Array
    """For each generator, the coefficients of its cost in $/h as a polynomial in MW, the highest first."""
    reactive_cost: Array
    """The same in MVAr."""

    def rows_of(self, numbers: Array) -> Array:
        """The rows of `bus` that have these bus numbers."""
        order = np.argsort(self.bus["bus_i"])
        rows: Array = order[np.searchsorted(self.bus["bus_i"][order], numbers).clip(max=len(order) - 1)]
        if (unknown := self.bus["bus_i"][rows] != numbers).any():
            raise ValueError(f"bus {numbers[unknown][0]:g} is used, but is not in mpc.bus")
        return rows


def read_case(path: str | os.PathLike[str]) -> Case:
    """The case in a MATPOWER `.m` file, which may be gzipped. Nothing in it is run.

    What is malformed or not supported, such as piecewise linear costs, is a `ValueError` that names it.
    """
    with open_text(Path(path), "MATPOWER") as file:
        text = file.read(MAX_CHARACTERS + 1)
        if len(text) > MAX_CHARACTERS:
            raise ValueError(f"it is past the limit of {MAX_CHARACTERS} characters")
        return _case(_assignments(text))


def _assignments(text: str) -> dict[str, str]:
    """What each field of the case is set to."""
    text = _BLOCK_COMMENT.sub(lambda block: "\n" * block[0].count("\n"), text)
    text = _TEXT_OR_COMMENT.sub(lambda found: "''" if found[1] else _CONTINUED if found[2] else "", text)
    fields, owners, end = {}, set(), 0
    while (gap := _GAP.match(text, end)) and (start := gap.end()) < len(text):
        if not (statement := _STATEMENT.match(text, start)):
            line = 1 + text.count("\n", 0, start) + text.count(_CONTINUED, 0, start)
            code = text[start : start + 40].partition("\n")[0]
            raise ValueError(
                f"line {line}, {code!r}, is not a whole table or number assigned to a field. "
                "Code is not run: save the case with MATPOWER's savecase"
            )
        fields[statement["name"] or ""], end = statement["value"], statement.end()
        owners.add(statement["owner"])
    if len(owners := owners - {None}) > 1:
        raise ValueError(
            f"it sets fields of both {' and '.join(sorted(owners)[:2])}; keep one case in a file"
        )
    return {_FIELDS.get(name.lower(), name): value for name, value in fields.items()} | fields


def _case(fields: dict[str, str]) -> Case:
    for name in _REQUIRED:
        if name not in fields:
            raise ValueError(f"it has no mpc.{name}")
    for name, what in _UNSUPPORTED.items():
        table = _numbers(name, fields.get(name, ""))
        if table[:, 2:3].any() if name == "dcline" else table.size:  # a DC line may be out of service
            raise ValueError(f"mpc.{name} holds {what}, which are not supported")
    base = _numbers("baseMVA", fields["baseMVA"])
    if base.size != 1 or not 0 < base.item() < np.inf:
        raise ValueError("mpc.baseMVA must be one positive number")
    bus, gen, branch = (_table(name, fields[name]) for name in _COLUMNS)
    case = Case(
        base.item(), bus, gen, branch, *_costs(_numbers("gencost", fields["gencost"]), gen["status"] > 0)
    )
    _check(case)
    return case


def _numbers(name: str, value: str) -> Array:
    rows: list[list[float]] = []
    for line in re.split(r"[;\n]", value.strip("[]")):
        if not (words := line.replace(",", " ").split()):
            continue
        where = f"row {len(rows) + 1} of mpc.{name}"
        if "," in line and re.search(r"\d,\d", line) and re.search(r"\d\s+[-+]?\d", line):
            raise ValueError(f"{where} seems to have decimal commas; write decimal points")
        if rows and len(words) != len(rows[0]):
            raise ValueError(f"{where} has {len(words)} columns, but the first has {len(rows[0])}")
        try:
            rows.append(list(map(float, words)))
        except ValueError as error:
            raise ValueError(f"{where} holds something other than a number: {str(error)[:80]}") from None
    table = np.array(rows, ndmin=2) if rows else np.zeros((0, 0))
    extreme = ((abs(table) > LARGEST) & np.isfinite(table)) | ((abs(table) < 1 / LARGEST) & (table != 0))
    _refuse(name, extreme.any(axis=1), f"has a number above {LARGEST:g} or below {1 / LARGEST:g} in size")
    return table


def _table(name: str, value: str) -> Array:
    numbers, columns = _numbers(name, value), _COLUMNS[name].split()
    if len(numbers) and numbers.shape[1] < (least := len(columns) - _OPTIONAL[name]):
        raise ValueError(f"mpc.{name} has {numbers.shape[1]} columns, and needs {least}")
    padded = np.pad(numbers, [(0, 0), (0, len(columns))])[:, : len(columns)]
    table: Array = padded.copy().view([(column, np.float64) for column in columns])[:, 0]
    for column in _FINITE[name].split():
        _refuse(name, ~np.isfinite(table[column]), f"has a {column} that is not finite")
    used = table["type"] != 4 if name == "bus" else table["status"] > 0
    for kind in _LIMITS[name]:
        _refuse(
            name,
            used & ~(table[f"{kind}min"] <= table[f"{kind}max"]),
            f"does not have {kind}min <= {kind}max",
        )
    return table


def _costs(table: Array, running: Array) -> list[Array]:
    """The coefficients for real power and for reactive power, of the generators that are running."""
    if len(table) not in (len(running), 2 * len(running)) or table.shape[1] < 4:
        raise ValueError(
            f"mpc.gencost needs a row or two for each of {len(running)} generators, of 4 or more columns"
        )
    used, model, count = np.resize(running, len(table)), table[:, 0], table[:, 3]
    _refuse(
        "gencost",
        used & (model == 1),
        "has a piecewise linear cost (model 1); only polynomials (2) are supported",
    )
    _refuse("gencost", used & (model != 2), "has an unknown cost model; only polynomials (2) are supported")
    most = table.shape[1] - 4
    _refuse(
        "gencost", used & ~np.isin(count, range(most + 1)), "does not have the coefficients that it counts"
    )
    coefficients = np.zeros((2 * len(running), most))
    for row in np.flatnonzero(used):
        coefficients[row, most - int(count[row]) :] = table[row, 4 : 4 + int(count[row])]
    _refuse("gencost", ~np.isfinite(coefficients).all(axis=1), "has a coefficient that is not finite")
    return np.split(coefficients, 2)


def _check(case: Case) -> None:
    bus, gen, branch = case.bus, case.gen, case.branch
    if not len(bus):
        raise ValueError("mpc.bus is empty")
    repeated = np.ones(len(bus), bool)
    repeated[np.unique(bus["bus_i"], return_index=True)[1]] = False
    _refuse("bus", repeated, "repeats a bus number")
    _refuse("bus", ~np.isin(bus["type"], [1, 2, 3, 4]), "has a type other than 1, 2, 3 and 4")
    case.rows_of(np.r_[gen["bus"], branch["fbus"], branch["tbus"]])
    running, closed = gen["status"] > 0, branch["status"] != 0
    _refuse("branch", closed & (branch["r"] == 0) & (branch["x"] == 0), "has no impedance")
    _refuse("branch", closed & ~(branch["rateA"] >= 0), "has a rateA that is negative or NaN")
    _refuse("gen", running & (gen["Pc1"] != gen["Pc2"]), "has a capability curve, which is not supported")
    follows = (gen["Pmin"] < 0) & (gen["Pmax"] == 0) & ((gen["Qmin"] == 0) != (gen["Qmax"] == 0))
    _refuse(
        "gen", running & follows, "is a dispatchable load at a fixed power factor, which is not supported"
    )


def _refuse(name: str, wrong: Any, fault: str) -> None:
    if wrong.any():
        raise ValueError(f"row {wrong.argmax() + 1} of mpc.{name} {fault}")
