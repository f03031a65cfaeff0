"""The Conic Benchmark Format (Friberg, 2016), versions 1 to 4."""

import re
from pathlib import Path

import numpy as np
import scipy.sparse

from karush._arrays import Array
from karush._read.cbf_cones import LEAST, ROW_BY_ROW, ROW_BY_ROW_COST, WEIGHTED, Cone, restate
from karush._read.conic import MOST, Membership, most_for, packed, triangle
from karush._read.lines import Lines, Table
from karush._read.problem import Problem
from karush._read.source import open_text, quoted

COORDINATES = {
    "OBJACOORD": ("VAR",),
    "OBJFCOORD": ("PSDVAR", "row", "column"),
    "ACOORD": ("CON", "VAR"),
    "FCOORD": ("CON", "PSDVAR", "row", "column"),
    "BCOORD": ("CON",),
    "HCOORD": ("PSDCON", "VAR", "row", "column"),
    "DCOORD": ("PSDCON", "row", "column"),
}
"""What the indices on the lines of each section count."""
NOUNS = {"VAR": "variable", "CON": "constraint", "PSDVAR": "matrix variable", "PSDCON": "matrix constraint"}
MOST_ENTRIES = 2**32
_WEIGHTED = re.compile(r"@(\d+):(.*)")


def read_problem(path: Path) -> Problem:
    with open_text(path, "CBF") as text:
        return _File(Lines(line.partition("#")[0] for line in text), most_for(text)).problem()


class _File:
    """The sections of a file. The variables are the scalars and then the matrices, and so are the rows."""

    def __init__(self, lines: Lines, most: int) -> None:
        self._lines, self._most = lines, most
        self._maximize, self._offset, self._row_by_row = False, 0.0, 0
        self._weights: dict[str, list[list[float]]] = {"POWCONES": [], "POW*CONES": []}
        self._cones: dict[str, list[Cone]] = {"VAR": [], "CON": []}
        self._orders: dict[str, list[int]] = {"PSDVAR": [], "PSDCON": []}
        self._sizes = dict.fromkeys(NOUNS, 0)
        self._tables: dict[str, Table] = {}

        if [field.upper() for field in lines.fields("the keyword VER")] != ["VER"]:
            raise lines.error("the file must start with the keyword VER")
        lines.integers("the version", 1, 1, 4)
        seen = {"VER"}
        for fields in lines:
            if (keyword := " ".join(fields).upper()) in seen:
                raise lines.error(f"{keyword} comes a second time")
            seen.add(keyword)
            self._section(keyword)
        if "OBJSENSE" not in seen:
            raise lines.error("the file ends here, without OBJSENSE")
        if not self._sizes["VAR"] + self._sizes["PSDVAR"]:
            raise lines.error("the file ends here, without any variable")

    def _section(self, keyword: str) -> None:
        lines = self._lines
        if keyword in COORDINATES:
            (count,) = lines.integers("the number of entries", 1, 0, MOST_ENTRIES)
            names = [NOUNS.get(index, index).replace(" ", "-") for index in COORDINATES[keyword]]
            self._tables[keyword] = lines.table(names, count)
        elif keyword in self._cones:
            self._read_cones(keyword)
        elif keyword in self._orders:
            (count,) = lines.integers("the number of matrices", 1, 0, MOST)
            for _ in range(count):
                self._orders[keyword] += lines.integers("the order of a matrix", 1, 1, MOST)
                self._grow(keyword, triangle(self._orders[keyword][-1]))
        elif keyword in self._weights:
            self._read_weights(keyword)
        elif keyword == "OBJSENSE":
            (sense,) = lines.fields("MIN or MAX", 1)
            if sense.upper() not in ("MIN", "MAX"):
                raise lines.error(f"expected MIN or MAX, not {quoted(sense)}")
            self._maximize = sense.upper() == "MAX"
        elif keyword == "OBJBCOORD":
            self._offset = lines.number(*lines.fields("the objective's constant", 1))
        elif keyword == "INT":
            if lines.integers("the number of integer variables", 1, 0, MOST) != [0]:
                raise lines.error("integer variables are not supported; remove INT to solve the relaxation")
        elif keyword == "CHANGE":
            raise lines.error("CHANGE starts another problem; give each its own file")
        else:
            raise lines.error(f"expected a keyword, not {quoted(keyword)}; is the count before it right?")

    def _grow(self, keyword: str, size: int) -> None:
        self._sizes[keyword] += size
        side = keyword.removeprefix("PSD")
        if (total := self._sizes[side] + self._sizes["PSD" + side]) > self._most:
            limit = f"the limit is {self._most} for a file of this size"
            raise self._lines.error(f"that makes {total} scalar {NOUNS[side]}s, and {limit}")

    def _read_weights(self, keyword: str) -> None:
        lines, lists = self._lines, self._weights[keyword]
        count, total = lines.integers("the numbers of cones and of weights", 2, 0, MOST)
        for _ in range(count):
            (length,) = lines.integers("a number of weights", 1, 1, MOST)
            lists.append([lines.number(*lines.fields("a weight", 1)) for _ in range(length)])
            if min(lists[-1]) <= 0:
                raise lines.error("the weights of a power cone must be positive")
        if (found := sum(map(len, lists))) != total:
            raise lines.error(f"{keyword} announces {total} weights, and has {found}")

    def _read_cones(self, keyword: str) -> None:
        lines = self._lines
        size, count = lines.integers(f"the numbers of {NOUNS[keyword]}s and of cones", 2, 0, MOST)
        self._grow(keyword, size)
        self._cones[keyword] = cones = [self._read_cone() for _ in range(count)]
        if (found := sum(cone.length for cone in cones)) != size:
            raise lines.error(f"{keyword} announces {size} {NOUNS[keyword]}s, and its cones have {found}")

    def _read_cone(self) -> Cone:
        lines = self._lines
        name, length = lines.fields("a cone and its length", 2)
        cone = Cone(name.upper(), lines.integer(length, 0, MOST))
        if (match := _WEIGHTED.fullmatch(cone.name)) and match[2] in WEIGHTED:
            lists = self._weights[WEIGHTED[match[2]]]
            if (index := lines.integer(match[1], 0, MOST)) >= len(lists):
                raise lines.error(f"no {WEIGHTED[match[2]]} section before this line has an entry {index}")
            cone = Cone(match[2], cone.length, lists[index])
        elif cone.name not in LEAST:
            raise lines.error(f"{quoted(name)} is not a cone of the format")
        if not cone.fits():
            raise lines.error(f"the cone {name} cannot have length {cone.length}")
        self._row_by_row += cone.length if cone.name in (*ROW_BY_ROW, "SVECPSD") else 0
        self._row_by_row += len(cone.weights) if len(cone.weights) > 2 else 0
        if self._row_by_row > (most := self._most // ROW_BY_ROW_COST):
            raise lines.error(f"cones such as {name} may have {most} entries in a file of this size")
        return cone

    def problem(self) -> Problem:
        """The slots are the variables, the rows and the objective; the last column is the constant."""
        n, m = (self._sizes[side] + self._sizes["PSD" + side] for side in ("VAR", "CON"))
        own = np.arange(n)
        entries = [(own, own, np.ones(n)), *(self._entries(keyword, n, m) for keyword in self._tables)]
        slots, columns, values = map(np.concatenate, zip(*entries, strict=True))
        whole = scipy.sparse.csc_array((values, (slots, columns)), shape=(n + m + 1, n + 1))

        cones, start = Membership(n + m), 0
        for side in ("VAR", "CON"):
            for cone in self._cones[side]:
                restate(cone, start, cones)
                start += cone.length
            for order in self._orders["PSD" + side]:
                cones.run("psd", range(start, start := start + triangle(order)))
                cones.psd.append(order)
        cost = whole[[-1], :-1].toarray()[0] * (-1.0 if self._maximize else 1.0)
        inputs = cones.inputs(cost, whole[:-1, :-1], whole[:-1, [-1]].toarray()[:, 0])
        return Problem(inputs, self._offset, self._maximize)

    def _entries(self, keyword: str, n: int, m: int) -> tuple[Array, Array, Array]:
        """The slots, columns and values that a section gives."""
        table = self._tables[keyword]
        indices, values = dict(zip(COORDINATES[keyword], table.indices, strict=True)), table.values
        places = {"CON": np.full(len(values), m), "VAR": np.full(len(values), n)}
        for side in places:
            if side in indices:
                table.check_range(indices[side], NOUNS[side], 0, self._sizes[side])
                places[side] = indices[side]
            elif (matrix := indices.get(name := "PSD" + side)) is not None:
                orders = np.array(self._orders[name], np.int64)
                table.check_range(matrix, NOUNS[name], 0, len(orders))
                table.check_range(indices["row"], "row", 0, orders[matrix])
                table.check_range(indices["column"], "column", 0, orders[matrix])
                place, weight = packed(indices["row"], indices["column"])
                starts = self._sizes[side] + np.cumsum(triangle(orders)) - triangle(orders)
                places[side], values = starts[matrix] + place, weight * values
        table.check_distinct(*places.values())
        return n + places["CON"], places["VAR"], values
