"""Every text format, saved as editors and other programs save it."""

import gzip
import pickle
from pathlib import Path

import pytest

import karush
from karush._read.instances import read_instances

SEEDS = Path(__file__).parents[1] / "fuzz" / "seeds"


def problem(path):
    read = karush.read(path)
    return read.inputs, read.offset, read.maximize


def search(solve):
    return lambda path: solve(path, sweeps=1).assignment


READERS = {
    "free.qps": problem,
    "matrices.cbf": problem,
    "cones.cbf": problem,
    "blocks.dat-s": problem,
    "case.m": karush.families.read_case,
    "weighted.txt": search(karush.maxcut),
    "plain.cnf": search(karush.maxsat),
    "top.wcnf": search(karush.maxsat),
    "modern.wcnf": search(karush.maxsat),
    "named.csv": lambda path: read_instances(path, {"x": (2,)}),
}
VARIANTS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "tabs": lambda text: text.replace(" ", "\t").replace(",", "\t").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", " \n\n").replace("... \n", "...")).encode(),
    "unterminated": lambda text: text.rstrip().encode(),
    "upper case": lambda text: text.upper().encode(),
    "lower case": lambda text: text.lower().encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}
TABLES = {
    "semicolons": lambda text: text.replace(",", ";").encode(),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ",").encode(),
    "title": lambda text: f"Loads of 2024,\n{text}".encode(),
}
CASES = [(name, kind) for name in READERS for kind in VARIANTS] + [("named.csv", kind) for kind in TABLES]


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_a_variant_gives_the_same_result(name, kind, tmp_path):
    (tmp_path / name).write_bytes((VARIANTS | TABLES)[kind]((SEEDS / name).read_text()))
    assert pickle.dumps(READERS[name](tmp_path / name)) == pickle.dumps(READERS[name](SEEDS / name))


@pytest.mark.parametrize("name", READERS)
def test_utf_16_is_named_as_the_cause(name, tmp_path):
    (tmp_path / name).write_text((SEEDS / name).read_text(), "utf-16")
    with pytest.raises(ValueError, match="not UTF-8"):
        READERS[name](tmp_path / name)
