"""MPS and QPS files."""

import csv
import gzip
import json

import highspy
import numpy as np
import pytest
import scipy.sparse

import karush
from karush.cli import run

# minimize x^2 + xy + 3/2 y^2 - 10x - 3y + 4  subject to  x + 2y <= 6,  1 <= 5y <= 7,  0 <= x <= 2,  y >= 0
SAMPLE = """NAME sample
ROWS
 N cost
 L cap
 E mix
COLUMNS
 x cost -10 cap 1
 y cost -3 cap 2
 y mix 5
RHS
 rhs cap 6 mix 7
 rhs cost -4
RANGES
 rng mix -6
BOUNDS
 UP bnd x 2
QUADOBJ
 x x 2
 x y 1
 y y 3
ENDATA
"""
OPTIMUM, POINT = -12 - 1 / 6, [2, 1 / 3]

FIXED = """NAME          with spaces
ROWS
 N  my cost
 G  row 1
COLUMNS
    x 1       my cost             2.   row 1               1.
    x 2       my cost             3.   row 1               1.
RHS
              row 1               4.
BOUNDS
 UP BND 1     x 1                 1.
ENDATA
"""


@pytest.fixture
def read(tmp_path):
    def read(text, *changes):
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "sample.qps").write_bytes(text.encode(errors="surrogateescape"))
        return karush.read(tmp_path / "sample.qps")

    return read


@pytest.mark.parametrize(
    "changes",
    [
        (),
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("\n", "  \n\n"),
        (" ", "\t"),
        ("\n ", "\n"),
        ("\n", "\n  "),
        (SAMPLE, SAMPLE.lower()),
        ("NAME", "\ufeff* Latin-1: \udce9\nNAME"),
        ("NAME sample\n", ""),
        ("ENDATA\n", "ENDATA"),
        ("mix 5", "mix 0.5D+1 $ a remark"),
        (" x ", " RHS ", "RHS x", "RHS RHS", " y ", " NAME ", "NAME y", "NAME NAME"),
        (" rhs ", " ", " rng ", " ", " bnd ", " "),
        ("QUADOBJ", "QSECTION cost"),
        ("QUADOBJ", "QMATRIX", " x y 1\n", " y x 1\n x y 1\n"),
        ("x y 1", "y x 1"),
        ("x x 2\n x y 1", "x x 2 y 1"),
        ("ROWS", "OBJSENSE\n MIN\nROWS"),
        (" L cap", " N spare\n L cap", "mix 5", "mix 5 spare 9", "cost -4", "cost -4 spare 1"),
        ("ROWS", "OBJNAME\n cost\nROWS\n N spare", "mix 5", "mix 5 spare 9"),
        ("COLUMNS", "COLUMNS\n m 'MARKER' 'INTORG'\n m 'MARKER' 'INTEND'"),
    ],
)
def test_other_spellings_give_the_same_answer(read, changes):
    solution = read(SAMPLE, *changes).solve()
    assert solution.value == pytest.approx(OPTIMUM)
    assert solution.x == pytest.approx(POINT)


def test_the_fixed_format_has_spaces_in_names(read):
    problem = read(FIXED)
    assert problem.names == ("x 1", "x 2")
    assert problem.solve().x == pytest.approx([1, 3])
    with pytest.raises(ValueError, match="line 11: the column 'x 3'"):
        read(FIXED, "BND 1     x 1", "BND 1     x 3")


@pytest.mark.parametrize(
    "sense",
    [
        ("ROWS", "OBJSENSE\n MAX\nROWS"),
        ("ROWS", "OBJSENSE MAXIMIZE\nROWS"),
        ("NAME", "OBJSENSE\nmax\nNAME"),
        ("ENDATA", "OBJSENSE\n MAX\nENDATA"),
        ("NAME", "*SENSE:Maximize\nNAME"),
    ],
)
def test_a_maximum_and_its_gradient(read, sense):
    negated = ("cost -", "cost ", "x x 2\n x y 1\n y y 3", "x x -2\n x y -1\n y y -3")
    solution = read(SAMPLE, *negated, *sense).solve()
    assert solution.value == pytest.approx(-OPTIMUM)
    assert solution.x == pytest.approx(POINT)
    step = read(SAMPLE, *negated, *sense, "bnd x 2", "bnd x 2.000001").solve().value - solution.value
    assert solution.vjp(value=1.0)["ub"][0] == pytest.approx(step / 1e-6, rel=1e-5)


def test_solve_sees_a_change_to_the_inputs(read):
    problem = read(SAMPLE)
    problem.inputs["Q"].data *= 1000
    assert problem.solve().x[0] == pytest.approx(0, abs=1e-8)


def test_a_failure_keeps_its_fill_despite_the_offset(read):
    solution = read(SAMPLE, "cap 6", "cap -1").solve(on_failure="zero")
    assert (solution.status, solution.value) == (karush.Status.INFEASIBLE, 0)


def interval(read, rows="", rhs="", ranges="", bounds=""):
    """The least and the greatest feasible value of a lone variable."""
    entry = " x r 1\n" if rows else ""
    text = (
        f"ROWS\n N c\n{rows}\nCOLUMNS\n x c 1\n{entry}RHS\n{rhs}\nRANGES\n{ranges}\nBOUNDS\n{bounds}\nENDATA"
    )
    ends = [read(f"OBJSENSE {sense}\n{text}").solve(on_failure="nan") for sense in ("MIN", "MAX")]
    assert all(end.status in (karush.Status.SOLVED, karush.Status.UNBOUNDED) for end in ends)
    return [end.value if end.ok else sign * np.inf for sign, end in zip((-1, 1), ends, strict=True)]


@pytest.mark.parametrize(
    ("kind", "width", "expected"),
    [
        *[("L", width, [3, 5]) for width in (2, -2)],
        *[("G", width, [5, 7]) for width in (2, -2)],
        ("E", 2, [5, 7]),
        ("E", -2, [3, 5]),
        ("L", 0, [5, 5]),
        ("E", 1e30, [5, np.inf]),
    ],
)
def test_ranges(read, kind, width, expected):
    assert interval(read, f" {kind} r", " s r 5", f" s r {width}", " FR b x") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ("", [0, np.inf]),
        (" MI b x", [-np.inf, np.inf]),
        (" MI b x 0\n UP b x -2", [-np.inf, -2]),
        (" UP b x -2\n LO b x -3", [-3, -2]),
        (" PL b x\n LO b x 1", [1, np.inf]),
        (" LO b x -1e30\n UP b x Infinity", [-np.inf, np.inf]),
        (" FX b x -4", [-4, -4]),
        (" UP b x 0", [0, 0]),
    ],
)
def test_bounds(read, bounds, expected):
    assert interval(read, bounds=bounds) == pytest.approx(expected)


def test_no_coefficient_or_column_is_dropped(read):
    problem = read(
        SAMPLE, "cap 1\n", "cap 1e-15\n", "x y 1", "x y 2e-14", "cap 2", "cap 1e25", "RHS", " z cap 0\nRHS"
    )
    assert problem.inputs["G"].toarray()[0].tolist() == [1e-15, 1e25, 0]
    assert problem.inputs["Q"].toarray().tolist() == [[2, 2e-14, 0], [2e-14, 3, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (SAMPLE, "", "it is empty"),
        (SAMPLE, "Minimize\n x + y\nEnd", "line 1: 'Minimize' is not a known section"),
        (SAMPLE, "N\0A\0M\0E\0", "not UTF-8"),
        (SAMPLE, "ROWS\n N c\nCOLUMNS\nENDATA", "COLUMNS is empty"),
        (" y cost", " m 'MARKER' 'INTORG'\n y cost", "line 9: 'y' is an integer variable"),
        *[("UP bnd x 2", f"{kind} bnd x 2", "an integer variable") for kind in ("BV", "LI", "UI")],
        ("UP bnd", "SC bnd", "semi-continuous"),
        ("UP bnd", "XX bnd", "a bound's type"),
        ("QUADOBJ", "SOS\n S1 s\nQUADOBJ", "special ordered sets"),
        ("QUADOBJ", "QCMATRIX cap", "quadratic constraints"),
        ("QUADOBJ", "QSECTION cap", "quadratic constraints"),
        ("BOUNDS", "BONDS", "line 15: 'BONDS' is not a known section"),
        ("RHS", "ROWS", "repeats"),
        ("ROWS", "RHS", "COLUMNS must come before RHS"),
        ("ENDATA", "ENDATA\nNAME more", "follows ENDATA"),
        ("ROWS", "OBJSENSE\n UP\nROWS", "MIN or MAX"),
        ("ROWS", "OBJSENSE\nROWS", "OBJSENSE is empty"),
        ("ROWS", "OBJNAME cap\nROWS", "not a row of type N"),
        (" L cap", " X cap", "a row's type"),
        (" E mix", " E cap", "a second row"),
        *[
            ("mix 5", f"mix {text}", "line 9: .* is not a number")
            for text in ("5,5", "5x", "nan", "1_0", "5e")
        ],
        ("mix 5", "mix 1e999", "is infinite"),
        ("mix 7", "mix 1e30", "nothing can meet"),
        ("mix 5", "mix", "line 9: expected a column"),
        ("mix 5", "max 5", "the row 'max' is not in ROWS"),
        ("mix 5", "cap 5", "a second value for the row 'cap'"),
        ("y mix", "x mix", "not together"),
        ("rhs cost", "other cost", "two sets"),
        ("rng mix", "rng cost", "cannot have a range"),
        (
            "6 mix 7\n rhs cost -4\nRANGES",
            "1e30\nRANGES\n rng cap 1e30",
            "infinite limit cannot have a range",
        ),
        ("bnd x 2", "bnd z 2", "the column 'z' is not in COLUMNS"),
        ("bnd x 2", "bnd x 2\n FR bnd x", "a second upper bound"),
        ("bnd x 2", "bnd x -2", "line 16: 'x' has a negative upper bound"),
        ("x y 1", "x z 1", "the column 'z'"),
        ("x y 1", "x y 1\n x y 1", "a second value"),
        ("x y 1", "x y 1\n y x 1", "line 20: this entry mirrors that of line 19"),
        ("QUADOBJ", "QMATRIX", "line 19: QMATRIX must be symmetric"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(read, old, new, cause):
    with pytest.raises(ValueError, match=rf"sample\.qps is not a usable MPS file: .*{cause}"):
        read(SAMPLE, old, new)


def test_every_truncation_is_refused(read):
    for length in range(len(SAMPLE.rstrip())):
        with pytest.raises(ValueError, match=r"sample\.qps"):
            read(SAMPLE[:length])


@pytest.mark.parametrize("seed", range(10))
def test_what_highs_writes_has_the_optimum_that_it_finds(tmp_path, seed):
    rng, highs = np.random.default_rng(seed), highspy.Highs()
    highs.silent()
    point = rng.normal(size=8)
    highs.addVars(8, point - rng.choice([0, 1, 2], 8), point + rng.choice([0, 1, 2], 8))
    highs.changeColsCost(8, np.arange(8), rng.normal(size=8))
    rows = scipy.sparse.csr_array(rng.integers(-2, 3, (6, 8)).astype(float))
    lower, upper = (rows @ point + sign * rng.choice([0, 1, np.inf], 6) for sign in (-1, 1))
    highs.addRows(6, lower, upper, rows.nnz, rows.indptr, rows.indices, rows.data)
    highs.changeObjectiveOffset(rng.normal())
    (highs.maximize if seed % 2 else highs.minimize)()
    highs.writeModel(str(tmp_path / "written.mps"))
    assert karush.read(tmp_path / "written.mps").solve().value == pytest.approx(highs.getObjectiveValue())


def test_the_command_reads_a_gzipped_file(command, tmp_path):
    path = tmp_path / "SAMPLE.QPS.GZ"
    path.write_bytes(gzip.compress(SAMPLE.encode()))
    report = json.loads(command("solve", path, "--json", "--out", tmp_path / "x.npz").stdout)
    assert (report["objective"], report["names"]) == (pytest.approx(OPTIMUM), ["x", "y"])
    assert np.load(tmp_path / "x.npz")["names"].tolist() == ["x", "y"]
    result = command("solve", path, "--data", tmp_path / "x.npz")
    assert (result.returncode, "is a problem file" in result.stderr) == (2, True)


@pytest.mark.parametrize(("folder", "count"), [("qps", 21), ("netlib", 10)])
def test_public_problems_reach_their_references(public_data, folder, count, capsys):
    with (public_data / folder / "reference.csv").open() as table:
        references = list(csv.DictReader(table))
    assert len(references) == count
    for row in references:
        status = run(["solve", str(public_data / folder / row["file"]), "--json"])
        report = json.loads(capsys.readouterr().out)
        expected = (1, "infeasible", None)
        if row["objective"]:
            expected = (0, "solved", pytest.approx(float(row["objective"]), rel=1e-6, abs=1e-6))
        assert (status, report["status"], report["objective"]) == expected, row["file"]
