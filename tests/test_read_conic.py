"""CBF and SDPA files. Clarabel solves what was read, so the readers are judged on their own."""

import csv
import gzip
import json
import math

import clarabel
import numpy as np
import pytest
import scipy.sparse

import karush

# min 2 X00 + X01 + X10 + 2 X11 + x0 + 1/2  over  X, x >= 0,  tr X = 1,  [[x0, 1], [1, x1]] >= 0,  x1 <= 4
CBF = """# A matrix variable and a matrix constraint.
VER
3

OBJSENSE
MIN

PSDVAR
1
2

VAR
2 1
L+ 2

PSDCON
1
2

CON
2 2
L= 1
L- 1

OBJFCOORD
3
0 0 0 2.0
0 1 0 1.0
0 1 1 2.0

OBJACOORD
1
0 1.0

OBJBCOORD
0.5

FCOORD
2
0 0 0 0 1.0
0 0 1 1 1.0

ACOORD
1
1 1 1.0

BCOORD
2
0 -1.0
1 -4.0

HCOORD
2
0 0 0 0 1.0
0 1 1 1 1.0

DCOORD
1
0 1 0 1.0
"""

# min x1 + x2  over  [[x1, 1], [1, x2]] >= 0,  x1 >= 2,  x2 >= -7
SDPA = """"A matrix block and a diagonal one, {2, -2}"
* Another comment.
2 = mDIM
2 = nBLOCK
(2, -2) = bLOCKsTRUCT
{1.0, +1.0}
0 1 1 2 -1.0
0 2 1 1 2.0
0 2 2 2 -7.0
1 1 1 1 1.0
1 2 1 1 1.0
2 1 2 2 1.0
2 2 2 2 1.0
"""


def optimum(problem):
    q, A, b, cones = problem.inputs.values()
    kinds = [
        clarabel.ZeroConeT(cones.zero),
        clarabel.NonnegativeConeT(cones.nonnegative),
        *map(clarabel.SecondOrderConeT, cones.second_order),
        *map(clarabel.PSDTriangleConeT, cones.psd),
        *[clarabel.ExponentialConeT()] * cones.exponential,
        *map(clarabel.PowerConeT, cones.power),
    ]
    settings = clarabel.DefaultSettings()
    settings.verbose = settings.chordal_decomposition_enable = False
    Q = scipy.sparse.csc_matrix((len(q), len(q)))
    answer = clarabel.DefaultSolver(Q, q, scipy.sparse.csc_matrix(A), b, kinds, settings).solve()
    assert "Solved" in str(answer.status)
    return (-1 if problem.maximize else 1) * answer.obj_val + problem.offset


@pytest.fixture
def read(tmp_path):
    def run(text, name="problem.cbf"):
        content = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return karush.read(tmp_path / name)

    return run


SPELLINGS = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t "),
    "lower": str.lower,
    "blank lines": lambda text: text.replace("\n", "\n \n"),
    "no last line end": str.rstrip,
    "fortran": lambda text: text.replace("1.0", "1.0D0"),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_every_section_in_every_spelling(read, spell):
    assert optimum(read(spell(CBF), "A.CBF.gz")) == pytest.approx(1.75)
    assert optimum(read(spell(SDPA), "a.dat-s")) == pytest.approx(2.5)


def test_either_triangle_and_headers_over_several_lines(read):
    assert optimum(read(CBF.replace("0 1 0 1.0", "0 0 1 1.0"))) == pytest.approx(1.75)
    text = SDPA.replace("0 1 1 2", "0 1 2 1").replace(", +", ",\n+").replace("2 = mDIM", "2 variables")
    assert optimum(read(text, "a.sdpa.gz")) == pytest.approx(2.5)


def extreme(cone, point, sense, side):
    """A file that moves the entry `None` of a point as far as the cone allows, as variables or as rows."""
    n, free = len(point), point.index(None)
    fixed = [(j, value) for j, value in enumerate(point) if value is not None]
    lines = ["VER", 4, "POWCONES", "2 5", 2, 1, 3, 3, 1, 2, 5, "POW*CONES", "2 5", 2, 3, 1, 3, 1, 2, 5]
    lines += ["OBJSENSE", sense, "VAR"]
    if side == "VAR":
        lines += [f"{n} 1", f"{cone} {n}", "CON", f"{n - 1} 1", f"L= {n - 1}", "OBJACOORD", 1, f"{free} 1"]
        lines += ["ACOORD", n - 1, *(f"{i} {j} -1" for i, (j, _) in enumerate(fixed))]
        lines += ["BCOORD", n - 1, *(f"{i} {value}" for i, (_, value) in enumerate(fixed))]
    else:
        lines += ["1 1", "F 1", "CON", f"{n} 1", f"{cone} {n}", "OBJACOORD", 1, "0 1"]
        lines += ["ACOORD", 1, f"{free} 0 1", "BCOORD", n - 1, *(f"{j} {value}" for j, value in fixed)]
    return "\n".join(map(str, lines))


@pytest.mark.parametrize("side", ["VAR", "CON"])
@pytest.mark.parametrize(
    ("cone", "point", "sense", "expected"),
    [
        ("L+", [2, None], "MIN", 0),
        ("L-", [-2, None], "MAX", 0),
        ("L=", [0, None], "MAX", 0),
        ("Q", [None], "MIN", 0),
        ("Q", [None, 3, -4], "MIN", 5),
        ("QR", [None, 2, 3, -4], "MIN", 25 / 4),
        ("EXP", [None, 2, 3], "MIN", 2 * math.exp(3 / 2)),
        ("EXP*", [None, 2, -3], "MIN", 3 * math.exp(-2 / 3 - 1)),
        ("@0:POW", [2, 3, None], "MIN", -(2**0.25) * 3**0.75),
        ("@0:POW*", [2, 3, None], "MAX", (2 / 0.75) ** 0.75 * (3 / 0.25) ** 0.25),
        ("@1:POW", [2, 3, 4, 1, None], "MAX", math.sqrt((2 * 3**2 * 4**5) ** (2 / 8) - 1)),
        ("@1:POW*", [2, 3, 4, 1, None], "MAX", math.sqrt((16 * 12**2 * 6.4**5) ** (2 / 8) - 1)),
        ("@0:POWH", [None, 3, -5], "MIN", 0),
        ("@0:POWH*", [2, 3, None], "MAX", 0),
        ("GMEAN", [2, 4, 8, None], "MAX", 4),
        ("GMEAN*", [2, 4, 8, None], "MIN", -12),
        ("GMEANABS", [2, None], "MIN", -2),
        ("GMEANABS*", [2, 8, None], "MAX", 8),
        ("ONENORM", [None, 3, -4], "MIN", 7),
        ("INFNORM", [None, 3, -4], "MIN", 4),
        ("SVECPSD", [None, 2**0.5, 2 * 2**0.5, 2, 0, 8], "MIN", 1 / 2 + 4 / 8),
    ],
)
def test_each_cone_has_the_boundary_of_its_definition(read, cone, point, sense, expected, side):
    assert optimum(read(extreme(cone, point, sense, side))) == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("VER\n3", "VER\n5", "line 3: '5' is outside the limits 1 to 4"),
        ("VER\n3\n", "", "line 3: the file must start with the keyword VER"),
        ("OBJSENSE\nMIN\n", "", "without OBJSENSE"),
        ("MIN", "LEAST", "line 6: expected MIN or MAX"),
        ("PSDCON\n", "INT\n1\n0\nPSDCON\n", "line 17: integer variables are not supported"),
        ("DCOORD", "CHANGE\nDCOORD", "line 57: CHANGE starts another problem"),
        ("DCOORD", "HCOORD", "line 57: HCOORD comes a second time"),
        ("L+ 2", "L+ 3", "line 14: VAR announces 2 variables, and its cones have 3"),
        ("L+ 2", "EXP 2", "line 14: the cone EXP cannot have length 2"),
        ("L+ 2", "@0:POW 2", "line 14: no POWCONES section before this line has an entry 0"),
        ("L+ 2", "LL 2", "line 14: 'LL' is not a cone"),
        ("OBJSENSE", "POWCONES\n1 2\n2\n1\n0\nOBJSENSE", "line 9: the weights of a power cone must be"),
        ("1 -4.0", "2 -4.0", "line 50: there is no constraint 2: there are 2, numbered from 0"),
        ("1 -4.0", "0 -4.0", "line 50: this entry was given before"),
        ("1 -4.0", "1 -4,0", "line 50: '-4,0' is not a finite number"),
        ("1 -4.0", "1 nan", "line 50: 'nan' is not a finite number"),
        ("1 -4.0", "1.5 -4.0", "line 50: '1.5' is not a whole number"),
        ("0 1 1 2.0", "0 0 1 2.0", "line 29: this entry was given before"),
        ("0 1 1 2.0", "0 2 1 2.0", "line 29: there is no row 2"),
        ("BCOORD\n2", "BCOORD\n1", "line 50: expected a keyword"),
        ("BCOORD\n2", "BCOORD\n3", "line 52: expected 'constraint value', not 'HCOORD'"),
        ("DCOORD\n1", "DCOORD\n4000000000", "line 59: the file ends here, without 4000000000 lines"),
        ("PSDVAR\n1\n2", "PSDVAR\n1\n100000", "line 10: that makes 5000050000 scalar variables"),
        ("2 1\nL+ 2", "99999999999 1\nL+ 99999999999", "line 13: '99999999999' is outside the limits"),
        ("2 1\nL+ 2", "29000000 1\nL+ 29000000", "the limit is 1000000 for a file of this size"),
        (CBF, "", "it is empty"),
    ],
)
def test_a_faulty_cbf_file_is_refused_with_its_line(read, old, new, cause):
    with pytest.raises(ValueError, match=f"problem.cbf is not a usable CBF file: .*{cause}"):
        read(CBF.replace(old, new, 1))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("* Another", "Another", "line 2: expected the number of variables"),
        ("(2, -2)", "(2, 0)", "line 5: a block has size 0"),
        ("(2, -2)", "(2, -2, 1)", "line 5: expected 2 block sizes"),
        ("(2, -2)", "(100000, -2)", "line 5: the blocks have 5000050000 entries"),
        ("{1.0, +1.0}", "{1,0 1,0}", "line 6: expected 2 costs"),
        ("{1.0, +1.0}", "{1.0}", "line 7: expected 2 costs"),
        ("0 2 2 2", "0 2 1 2", "line 9: the block is diagonal"),
        ("0 2 2 2", "0 1 2 1", "line 9: this entry was given before"),
        ("0 2 2 2", "3 2 2 2", "line 9: there is no matrix 3"),
        ("0 2 2 2", "0 0 2 2", "line 9: there is no block 0: there are 2, numbered from 1"),
        ("0 2 2 2", "0 1 2 3", "line 9: there is no column 3"),
        ("-7.0", "-7,0", "line 9: expected 'matrix block row column value'"),
        ("2 2 2 2 1.0", "2 2 2 2 1.0\n*INTEGER\n*1", "line 14: integer variables are not supported"),
        (SDPA[SDPA.index("0 1 1 2") :], "", "without any entry"),
    ],
)
def test_a_faulty_sdpa_file_is_refused_with_its_line(read, old, new, cause):
    with pytest.raises(ValueError, match=f"not a usable SDPA file: .*{cause}"):
        read(SDPA.replace(old, new, 1), "a.dat-s")


def test_a_dense_row_that_a_cone_would_repeat_past_the_limit_is_refused(read):
    head = "VER\n4\nOBJSENSE\nMIN\nVAR\n50 1\nF 50\nCON\n50000 1\nINFNORM 50000\nACOORD\n50\n"
    with pytest.raises(ValueError, match="more than 4000000 entries to restate"):
        read(head + "".join(f"0 {j} 1\n" for j in range(50)))


def test_public_files_have_their_published_optima(public_data):
    for folder, end, small in [
        ("cblib", ".cbf.gz", lambda row: int(row["variables"]) < 2100),
        ("sdplib", ".dat-s", lambda row: int(row["largest_block"]) < 30 and "hinf" not in row["name"]),
    ]:
        for row in csv.DictReader((public_data / folder / "reference.csv").read_text().splitlines()):
            problem = karush.read(public_data / folder / (row["name"] + end))
            if small(row) and "infeasible" not in row["objective"]:
                assert optimum(problem) == pytest.approx(float(row["objective"]), rel=1e-5), row["name"]


@pytest.mark.parametrize(("text", "name", "value"), [(CBF, "a.cbf", 1.75), (SDPA, "a.dat-s", 2.5)])
def test_the_command_line_solves_both_formats(command, tmp_path, text, name, value):
    (tmp_path / name).write_text(text)
    result = command("solve", tmp_path / name, "--json", "--out", tmp_path / "answer.npz")
    report, answer = json.loads(result.stdout), np.load(tmp_path / "answer.npz")
    assert (result.returncode, report["status"], report["objective"]) == (0, "solved", pytest.approx(value))
    assert answer["slack"] @ answer["dual"] == pytest.approx(0, abs=1e-7)


def test_a_maximum_has_its_own_sign_in_the_value_and_both_derivatives(read):
    problem = read(
        "VER\n3\nOBJSENSE\nMAX\nVAR\n3 1\nQ 3\nCON\n1 1\nL= 1\n"
        "OBJACOORD\n2\n1 3\n2 4\nACOORD\n1\n0 0 1\nBCOORD\n1\n0 -2"
    )
    solution, b = problem.solve(), problem.inputs["b"]
    assert solution.value == pytest.approx(10)
    # The maximum is proportional to the limits.
    assert (solution.vjp(value=1.0)["b"] @ b, solution.jvp(b=b).value) == pytest.approx((10, 10))


def test_an_infeasible_file_exits_with_one(command, tmp_path):
    (tmp_path / "a.dat-s").write_text("1\n1\n2\n1\n0 1 1 2 1\n1 1 1 1 1\n1 1 2 2 -1\n")
    result = command("solve", tmp_path / "a.dat-s")
    assert result.returncode == 1 and "infeasible" in result.stdout


def test_an_entry_that_overflows_when_it_is_scaled_is_refused(tmp_path):
    (tmp_path / "huge.dat-s").write_text(SDPA.replace("-1.0", "1.7e308"))
    with pytest.raises(ValueError, match=r"huge\.dat-s.*so large that they overflow"):
        karush.read(tmp_path / "huge.dat-s")
