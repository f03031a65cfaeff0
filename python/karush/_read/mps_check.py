"""Checks every line of an MPS file, and writes it again in the one spelling that HiGHS is sure to read.

Left alone, HiGHS minimizes under `OBJSENSE MAXIMIZE`, ignores `OBJNAME`, makes a new variable of a misspelled
name, merges sets of right-hand sides, doubles a `QUADOBJ` entry given in both triangles and drops tiny
coefficients, all without failing.
"""

import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, TypeAlias

from karush._read.source import quoted

Entry: TypeAlias = tuple[int, int, float]
Fields: TypeAlias = list[str]

INFINITY = 1e20
"""A bound or right-hand side this large is infinite."""
TINY = 1e-12
"""HiGHS drops matrix entries this small, so they are kept aside."""

PREAMBLE = ("NAME", "OBJSENSE", "OBJNAME")
QUADRATIC = ("QUADOBJ", "QMATRIX", "QSECTION")
UNSUPPORTED = {
    "QCMATRIX": "quadratic constraints",
    "CSECTION": "cones",
    "SOS": "special ordered sets",
    "SETS": "special ordered sets",
    "INDICATORS": "indicator constraints",
}
KEYWORDS = {*PREAMBLE, "ROWS", "COLUMNS", "RHS", "RANGES", "BOUNDS", *QUADRATIC, "ENDATA", *UNSUPPORTED}
WITH_ARGUMENT = (*PREAMBLE, "QSECTION", "QCMATRIX", "CSECTION")
SENSES = {stem + end: stem == "MAX" for stem in ("MIN", "MAX") for end in ("", "IMIZE", "IMISE")}
BOUND_SIDES = {"LO": "L", "MI": "L", "UP": "U", "PL": "U", "FX": "LU", "FR": "LU"}
DISCRETE = dict.fromkeys(("BV", "LI", "UI", "SI"), "an integer") | {"SC": "a semi-continuous"}
OBJECTIVE, FREE = -1, -2
"""In place of a constraint's index."""

_FIXED = re.compile(r" (.{2}) (.{8})  (.{8})  (.{14}) (.{8})  (.*)")


def respell(text: IO[str], copy: Path) -> "Checker":
    """Tries the free format, then the fixed one, whose names may hold spaces. The later error counts."""
    failures = []
    for split in (str.split, _fixed_fields):
        text.seek(0)
        with copy.open("w", encoding="ascii") as out:
            checker = Checker(split, out.write)
            try:
                checker.read(text)
            except ValueError as error:
                failures.append((checker.line, checker.blamed or checker.line, error))
            else:
                return checker
    _, line, cause = max(failures, key=lambda failure: failure[0])
    raise ValueError(f"line {line}: {cause}" if line else "it is empty")


def _fixed_fields(line: str) -> Fields:
    if not (match := _FIXED.match(line.rstrip().ljust(49))):
        raise ValueError("the fields are not in the columns of the fixed format")
    return [field.strip() for field in match.groups() if field.strip()]


def _number(text: str, finite: bool = True) -> float:
    try:
        value = float(text.lower().replace("d", "e"))  # Fortran writes 1D3
    except ValueError:
        value = math.nan
    if math.isnan(value) or "_" in text:
        raise ValueError(f"{quoted(text)} is not a number")
    if finite and math.isinf(value):
        raise ValueError(f"the coefficient {quoted(text)} is infinite")
    return value


def _limit(text: str, sides: str) -> float:
    """A lower (L) or upper (U) limit, or both, which may be infinite only where that lifts it."""
    value = _number(text, finite=False)
    if (value >= INFINITY and "L" in sides) or (value <= -INFINITY and "U" in sides):
        raise ValueError(f"the limit {quoted(text)} counts as infinite, so nothing can meet it")
    return value


def _expect(fields: Fields, counts: tuple[int, ...], form: str) -> None:
    if len(fields) not in counts:
        raise ValueError(f"expected {form}, not {quoted(' '.join(fields))}")


class Checker:
    """One pass over a file. The copy names constraint `i` `r{i}` and column `j` `c{j}`, and has no sense."""

    def __init__(self, split: Callable[[str], Fields], write: Callable[[str], object]) -> None:
        self.line = 0
        self.blamed: int | None = None
        """The line at fault, if the fault showed only at the end of its section."""
        self.maximize = False
        self.columns: dict[str, int] = {}
        self.tiny_constraints: list[Entry] = []
        self.tiny_quadratic: list[Entry] = []
        self._split, self._write = split, write
        self._sections: list[str] = []
        self._objective: str | None = None
        self._rows: dict[str, int] = {}
        self._row_sides: list[str] = []
        self._integer = False
        self._set: str | None = None
        self._given: set[object] = set()
        """What the current section, or in COLUMNS the current column, has already given a value."""
        self._negative: dict[str, int] = {}
        self._quadratic: dict[tuple[str, str], tuple[float, int]] = {}

    def read(self, text: IO[str]) -> None:
        handle: Callable[[Fields], None] = self._outside
        for self.line, line in enumerate(text, 1):
            words = line.partition(" $ ")[0].split()
            if not words or words[0][0] == "*":
                self.maximize |= not self._sections and line.startswith("*SENSE:Max")  # as PuLP writes it
            elif self._is_header(line, words):
                handle = self._begin(words[0].upper(), words[1:])
            else:
                handle(words if self._split is str.split else self._split(line))
        if "ENDATA" not in self._sections:
            raise ValueError("the file ends without ENDATA, so it may be cut short")

    def _is_header(self, line: str, words: Fields) -> bool:
        """A row, column or set may be named like a section, but is never alone on its line."""
        word = words[0].upper()
        if word not in KEYWORDS:
            if len(words) == 1 and not line[0].isspace() and "ROWS" in self._sections:
                raise ValueError(f"{quoted(words[0])} is not a known section")
            return False
        return len(words) == 1 or (word in WITH_ARGUMENT and not (line[0].isspace() and self._sections))

    def _begin(self, section: str, arguments: Fields) -> Callable[[Fields], None]:
        """Closes the section before, and returns what handles this one's lines."""
        self._check_order(section)
        if section == "QSECTION" and arguments and self._row(" ".join(arguments)) != OBJECTIVE:
            raise ValueError("quadratic constraints are not supported")
        if self._sections:
            self._close(self._sections[-1])
        self._sections.append(section)
        self._set, self._given = None, set()
        handlers = {
            "OBJSENSE": self._sense,
            "OBJNAME": self._objective_name,
            "ROWS": self._row_line,
            "COLUMNS": self._column_line,
            "RHS": self._rhs_line,
            "RANGES": self._range_line,
            "BOUNDS": self._bound_line,
        } | dict.fromkeys(QUADRATIC, self._quadratic_line)
        if section in ("OBJSENSE", "OBJNAME") and arguments:
            handlers[section](arguments)
        if section == "ROWS":
            self._write("NAME problem\nROWS\n N objective\n")
        elif section not in PREAMBLE:
            self._write("QUADOBJ\n" if section in QUADRATIC else f"{section}\n")
        return handlers.get(section, self._outside)

    def _check_order(self, section: str) -> None:
        seen = self._sections
        if "ENDATA" in seen:
            raise ValueError(f"{section} follows ENDATA")
        if section in UNSUPPORTED:
            raise ValueError(f"{UNSUPPORTED[section]} ({section}) are not supported")
        if section in seen or (section in QUADRATIC and set(seen) & set(QUADRATIC)):
            raise ValueError(f"{section} repeats an earlier section")
        for earlier, later in (("NAME", "ROWS"), ("OBJNAME", "ROWS"), ("RHS", "RANGES")):
            if section == earlier and later in seen:
                raise ValueError(f"{earlier} must come before {later}")
        needed = "ROWS" if section == "COLUMNS" else "COLUMNS"
        if section not in (*PREAMBLE, "ROWS") and needed not in seen:
            raise ValueError(f"{needed} must come before {section}")

    def _close(self, section: str) -> None:
        if section in ("OBJSENSE", "OBJNAME") and not self._given:
            raise ValueError(f"{section} is empty")
        if section == "ROWS" and self._objective and self._rows.get(self._objective) != OBJECTIVE:
            raise ValueError(f"OBJNAME names {quoted(self._objective)}, which is not a row of type N")
        if section == "COLUMNS":
            if not self.columns:
                raise ValueError("COLUMNS is empty")
            self._finish_column()
        if section == "BOUNDS":
            self._check_negative_bounds()
        if section in QUADRATIC:
            self._write_quadratic(both_triangles=section == "QMATRIX")

    def _outside(self, fields: Fields) -> None:
        if "\0" in fields[0]:
            raise ValueError("this is not UTF-8 text")
        place = "follows ENDATA" if "ENDATA" in self._sections else "is not a known section"
        raise ValueError(f"{quoted(' '.join(fields))} {place}; a comment starts with *")

    def _once(self, key: object, what: str, name: str) -> None:
        if key in self._given:
            raise ValueError(f"a second {what} {quoted(name)}")
        self._given.add(key)

    def _row(self, name: str) -> int:
        if name not in self._rows:
            raise ValueError(f"the row {quoted(name)} is not in ROWS")
        return self._rows[name]

    def _column(self, name: str) -> int:
        if name not in self.columns:
            raise ValueError(f"the column {quoted(name)} is not in COLUMNS")
        return self.columns[name]

    def _sense(self, fields: Fields) -> None:
        word = " ".join(fields)
        if word.upper() not in SENSES:
            raise ValueError(f"OBJSENSE must be MIN or MAX, not {quoted(word)}")
        self._once("sense", "sense,", word)
        self.maximize = SENSES[word.upper()]

    def _objective_name(self, fields: Fields) -> None:
        self._objective = " ".join(fields)
        self._once("name", "objective,", self._objective)

    def _row_line(self, fields: Fields) -> None:
        _expect(fields, (2,), "a row's type and name")
        kind, name = fields[0].upper(), fields[1]
        if name in self._rows:
            raise ValueError(f"a second row is named {quoted(name)}")
        if kind == "N":
            self._objective = self._objective or name
            self._rows[name] = OBJECTIVE if name == self._objective else FREE
        elif kind in ("L", "G", "E"):
            self._rows[name] = len(self._row_sides)
            self._row_sides.append({"L": "U", "G": "L", "E": "LU"}[kind])
            self._write(f" {kind} r{self._rows[name]}\n")
        else:
            raise ValueError(f"a row's type is N, L, G or E, not {quoted(fields[0])}")

    def _pairs(self, fields: Fields) -> Iterator[tuple[int, str]]:
        """Each row, and its number as text."""
        for k in range(0, len(fields), 2):
            row = self._row(fields[k])
            self._once(fields[k], "value for the row", fields[k])
            yield row, fields[k + 1]

    def _column_line(self, fields: Fields) -> None:
        if len(fields) == 3 and fields[1].upper() == "'MARKER'":
            if fields[2].upper() not in ("'INTORG'", "'INTEND'"):
                raise ValueError(f"the marker {quoted(fields[2])} is not supported")
            self._integer = fields[2].upper() == "'INTORG'"
            return
        _expect(fields, (3, 5), "a column, then one or two rows, each with a number")
        name = fields[0]
        if self._integer:
            raise ValueError(f"{quoted(name)} is an integer variable; only continuous ones are supported")
        if name not in self.columns:
            self._finish_column()
            self.columns[name] = len(self.columns)
        column = self.columns[name]
        if column != len(self.columns) - 1:
            raise ValueError(f"the lines of the column {quoted(name)} are not together")
        for row, text in self._pairs(fields[1:]):
            value = _number(text)
            if row == OBJECTIVE:
                self._write(f" c{column} objective {value!r}\n")
            elif row != FREE and abs(value) > TINY:
                self._write(f" c{column} r{row} {value!r}\n")
            elif row != FREE and value:
                self.tiny_constraints.append((row, column, value))

    def _finish_column(self) -> None:
        """Gives each column a cost, so that one with no other entry is in the copy too."""
        if self.columns and self._objective not in self._given:
            self._write(f" c{len(self.columns) - 1} objective 0\n")
        self._given.clear()

    def _in_set(self, name: str) -> None:
        """A file may hold alternative sets, and solvers differ on which they use."""
        if self._set not in (None, name):
            section = self._sections[-1]
            raise ValueError(
                f"{section} holds two sets, {quoted(self._set or '')} and {quoted(name)}; keep one"
            )
        self._set = name

    def _set_pairs(self, fields: Fields) -> Iterator[tuple[int, str]]:
        _expect(fields, (2, 3, 4, 5), "a set's name, then one or two rows, each with a number")
        named = len(fields) % 2
        if not named:
            self._row(fields[0])  # more likely a missing number than a second set
        self._in_set(fields[0] if named else "")
        return self._pairs(fields[named:])

    def _rhs_line(self, fields: Fields) -> None:
        for row, text in self._set_pairs(fields):
            if row == OBJECTIVE:
                self._write(f" set objective {_number(text)!r}\n")
            elif row == FREE:
                _number(text, finite=False)
            else:
                self._write(f" set r{row} {_limit(text, self._row_sides[row])!r}\n")

    def _range_line(self, fields: Fields) -> None:
        for row, text in self._set_pairs(fields):
            if row in (OBJECTIVE, FREE):
                raise ValueError("a row of type N cannot have a range")
            self._write(f" set r{row} {_number(text, finite=False)!r}\n")

    def _bound_line(self, fields: Fields) -> None:
        kind = fields[0].upper()
        if kind in DISCRETE:
            raise ValueError(f"{kind} makes {DISCRETE[kind]} variable; only continuous ones are supported")
        if kind not in BOUND_SIDES:
            raise ValueError(f"a bound's type is one of {', '.join(BOUND_SIDES)}, not {quoted(fields[0])}")
        valued = kind in ("LO", "UP", "FX")
        _expect(fields, (3, 4) if valued else (2, 3, 4), "a bound's type, set, column and number")
        value = (
            _limit(fields[-1], BOUND_SIDES[kind] if valued else "") if valued or len(fields) == 4 else None
        )
        *group, name = fields[1:] if value is None else fields[1:-1]
        column = self._column(name)
        self._in_set("".join(group))
        for side in BOUND_SIDES[kind]:
            self._once((side, name), f"{'lower' if side == 'L' else 'upper'} bound on", name)
        if kind == "UP" and value is not None and value < 0:
            self._negative[name] = self.line
        self._write(f" {kind} set c{column} {value if valued else ''}\n")

    def _check_negative_bounds(self) -> None:
        for name, line in self._negative.items():
            if ("L", name) not in self._given:
                self.blamed = line
                raise ValueError(
                    f"{quoted(name)} has a negative upper bound and no lower one, which some solvers take "
                    "as 0 and others as minus infinity; add an MI or LO bound"
                )

    def _quadratic_line(self, fields: Fields) -> None:
        _expect(fields, (3, 5), "a column, then one or two columns, each with a number")
        self._column(fields[0])
        for other, text in zip(fields[1::2], fields[2::2], strict=True):
            self._column(other)
            if (fields[0], other) in self._quadratic:
                raise ValueError(f"a second value for the columns {quoted(fields[0])} and {quoted(other)}")
            self._quadratic[fields[0], other] = _number(text), self.line

    def _write_quadratic(self, both_triangles: bool) -> None:
        for (first, second), (value, line) in self._quadratic.items():
            i, j = self.columns[first], self.columns[second]
            mirror = self._quadratic.get((second, first)) if i != j else None
            if i != j and both_triangles and not math.isclose(value, mirror[0] if mirror else 0):
                self.blamed = line
                raise ValueError(
                    "QMATRIX must be symmetric, and this entry is not; QUADOBJ takes one triangle"
                )
            if mirror and not both_triangles:
                self.blamed = mirror[1]
                raise ValueError(f"this entry mirrors that of line {line}; only QMATRIX takes both triangles")
            if mirror and i < j:
                continue
            if abs(value) > TINY:
                self._write(f" c{min(i, j)} c{max(i, j)} {value!r}\n")
            elif value:
                self.tiny_quadratic.append((max(i, j), min(i, j), value))
