"""The modules of the package import each other one way."""

import ast
import graphlib
from pathlib import Path

import karush

PACKAGE = Path(karush.__file__).parent
PARTS = {path.stem for path in PACKAGE.iterdir()}


def imported_parts(path):
    """The modules and folders at the top of the package that a file imports, even inside a function."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "karush":
            yield from PARTS & {f"{node.module}.{alias.name}".split(".")[1] for alias in node.names}


def test_no_part_imports_one_that_imports_it():
    uses = {part: set() for part in PARTS}
    for path in PACKAGE.rglob("*.py"):
        part = Path(path.relative_to(PACKAGE).parts[0]).stem
        uses[part] |= set(imported_parts(path)) - {part}
    order = list(graphlib.TopologicalSorter(uses).static_order())  # it raises on a cycle, and names it
    assert order.index("_qp") < order.index("torch")
