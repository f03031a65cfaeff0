"""SDPA's sparse format: minimize `c'x` subject to `x_1 F_1 + ... + x_m F_m - F_0` semidefinite."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path

import numpy as np
import scipy.sparse

from karush._read.conic import MOST, Membership, most_for, packed, triangle
from karush._read.lines import Lines
from karush._read.problem import Problem
from karush._read.source import open_text, quoted

EXTENSIONS = {"*INTEGER": "integer variables", "*RANK1": "constraints on the rank"}
"""Sections that SCIP-SDP writes as comments. To skip them would be to solve another problem."""

_SPACES = str.maketrans(",(){}", "     ")
_REMARK = re.compile(r'["*=]')


def read_problem(path: Path) -> Problem:
    with open_text(path, "SDPA") as text:
        return _problem(Lines(_without_remarks(text)), most_for(text))


def _without_remarks(texts: Iterable[str]) -> Iterator[str]:
    for line, text in enumerate(texts, 1):
        if remark := _REMARK.search(text):
            if extension := EXTENSIONS.get(text.strip().upper().rstrip("*")):
                raise ValueError(f"line {line}: {extension} are not supported")
            text = text[: remark.start()]
        yield text.translate(_SPACES)


def _header(lines: Lines, form: str, count: int) -> Iterator[str]:
    """`count` numbers, on one line or several. Words may follow them."""
    while count:
        fields = lines.fields(form)
        numbers = list(takewhile(lambda field: field[0] in "+-.0123456789", fields))
        if not numbers or len(numbers) > count:
            raise lines.error(f"expected {form}, not {quoted(' '.join(fields))}")
        count -= len(numbers)
        yield from numbers


def _block_sizes(lines: Lines, most: int) -> tuple[list[int], list[int]]:
    """Each block's size, which is negative if it is diagonal, and the rows that it takes."""
    count = _count(lines, "blocks")
    sizes = [lines.integer(size, -MOST, MOST) for size in _header(lines, f"{count} block sizes", count)]
    lengths = [triangle(size) if size > 0 else -size for size in sizes]
    if 0 in sizes:
        raise lines.error("a block has size 0")
    if (rows := sum(lengths)) > most:
        raise lines.error(f"the blocks have {rows} entries, and the limit is {most} for a file of this size")
    return sizes, lengths


def _count(lines: Lines, what: str) -> int:
    return lines.integer(next(_header(lines, f"the number of {what}", 1)), 1, MOST)


def _problem(lines: Lines, most: int) -> Problem:
    variables = _count(lines, "variables")
    sizes, lengths = _block_sizes(lines, most)
    count, rows = len(sizes), sum(lengths)
    cost = np.array([lines.number(text) for text in _header(lines, f"{variables} costs", variables)])

    table = lines.table(("matrix", "block", "row", "column"))
    matrix, block, row, column = table.indices
    if not len(matrix):
        raise lines.error("the file ends here, without any entry of a matrix")
    table.check_range(matrix, "matrix", 0, variables + 1)
    table.check_range(block, "block", 1, count)
    size = np.array(sizes)[block - 1]
    table.check_range(row, "row", 1, abs(size))
    table.check_range(column, "column", 1, abs(size))
    table.refuse((size < 0) & (row != column), "the block is diagonal, and this entry is not on its diagonal")
    starts = np.cumsum([0, *lengths])
    place, weight = packed(row - 1, column - 1)
    slot = starts[block - 1] + np.where(size < 0, row - 1, place)
    table.check_distinct(matrix, slot)

    cones = Membership(rows)
    for order, start, end in zip(sizes, starts, starts[1:], strict=False):
        cones.run("psd" if order > 1 else "nonnegative", range(start, end))
    cones.psd = [order for order in sizes if order > 1]
    matrices = scipy.sparse.csc_array((weight * table.values, (slot, matrix)), shape=(rows, variables + 1))
    return Problem(cones.inputs(cost, matrices[:, 1:], -matrices[:, [0]].toarray()[:, 0]))
