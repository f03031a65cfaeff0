import gzip
import json

import pytest

import karush

# A triangle with a repeated edge, a loop and an isolated vertex. Its best cut parts vertex 2 from 1 and 3.
GRAPH = "4 5\n1 2 2\n2 3 1.5\n1 3 -1\n2 1 1\n3 3 9\n"
# The best assignment makes only variable 2 true, and falsifies 3 and the empty clause's 2.
FORMULA = "c weights\np wcnf 2 5 100\n100 -1 -2 0\n3 1 0\n5 2 0\n2 0\n7 1 -1 0\n"

SAVED = {
    "clean": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "spacious": lambda text: ("\n" + text.replace(" ", " \t").replace("\n", " \n\n ")).encode(),
    "unterminated": lambda text: text.strip().encode(),
    "latin comment": lambda text: ("c caf\xe9\n" + text).encode("latin-1"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture
def write(tmp_path):
    def write(content, name="input"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(write, save):
    cut = karush.maxcut(write(save(GRAPH)), sweeps=20)
    assert cut.value == 4.5 and len(cut.assignment) == 4
    answer = karush.maxsat(write(save(FORMULA)), sweeps=20)
    assert answer.value == 5 and answer.assignment.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (GRAPH.replace(" ", ",") + ",,\n", 4.5),
        ("# title\n" + GRAPH.replace(" ", "; "), 4.5),
        ("3 2\n1 2\n2 3\n", 2),
    ],
)
def test_other_edge_lists(write, text, value):
    assert karush.maxcut(write(text), sweeps=20).value == value


@pytest.mark.parametrize(
    ("text", "value", "variables"),
    [
        ("p cnf 3 3\n1 0 -1 0 1\n2\n0\n", 1, 3),
        ("p cnf 1 2\n 1 0\n-1 0\n%\n0\n\n", 1, 1),
        ("p wcnf 1 2\n100 1 0\n200 -1 0\n", 100, 1),
        ("h -1 -4 0\n3 1 0\n2.5 4 0\n", 2.5, 4),
        (FORMULA.upper(), 5, 2),
        (f"p wcnf 1 2 {2**63}\n{2**63} 1 0\n{2**63 - 1} -1 0\n", 2.0**63, 1),
        ("p cnf 0 0\n", 0, 0),
    ],
)
def test_each_dimacs_format(write, text, value, variables):
    answer = karush.maxsat(write(text), sweeps=20)
    assert answer.ok and answer.value == value and len(answer.assignment) == variables


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("3 2\n1 2 1\n2 4 1\n", "line 3: vertex 4 is out of range"),
        ("3 1\r\n\r\n0 1 1\r\n", "line 3: vertex 0 is out of range"),
        ("3 3\n1 2 1\n2 3 1\n", "line 3: the file is truncated: it ends after 2 of 3"),
        ("3 2\n1 2 1\n2 3", "line 3: either every edge has a weight"),
        ("3 1\n1 2 1\n2 3 1\n", "line 3: there are more edges"),
        ("3 1\n1 2 0,5\n", "line 2: "),
        ("3 1\n1 2 nan\n", "line 2: a weight is NaN"),
        ("1 2 1\n2 3 1\n", "line 1: expected the header"),
        ("1000000000000 1\n1 2 1\n", "line 1: 1000000000000 vertices are past the limit"),
        ("2 1000000000000\n1 2 1\n", "line 1: 1000000000000 edges are past the limit"),
        ("", "no header"),
        (GRAPH.encode("utf-16"), "not UTF-8"),
        (gzip.compress(GRAPH.encode())[:-10], "gzip data is truncated"),
        (gzip.compress(b" " * 2**26, 1), "a line is past the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_bad_edge_list_is_refused_with_the_cause(write, content, message):
    with pytest.raises(ValueError, match=message):
        karush.maxcut(write(content))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p cnf 2 2\n1 0\n-3 0\n", "line 3: literal -3 is out of range"),
        ("p cnf 2 3\n1 0\n2 0\n", "line 3: the file is truncated: it ends after 2 of 3"),
        ("p cnf 2 2\n1 0\n2 -1", "line 3: the file is truncated"),
        ("p cnf 2 1\n1 0\n2 0\n", "line 3: there are more clauses"),
        ("p cnf 2 1\n1 x 0\n", 'line 2: expected a literal, not "x"'),
        ("p cnf 2 1\n1 0\n%\n2 0\n", "line 4: .* follows the `%`"),
        ("p cnf 1000000000000 1\n1 0\n", "line 1: 1000000000000 variables are past the limit"),
        ("p edge 2 1\n", "line 1: expected the header"),
        ("h 1 0\n2 1\n3 2 0\n", "line 2: the clause does not end with 0"),
        ("h 1000000000000 0\n", "line 1: variable 1000000000000 is past the limit"),
        ("-2 1 0\n", "line 1: expected a weight"),
        ("c nothing\n", "no header and no clauses"),
    ],
)
def test_a_bad_formula_is_refused_with_the_cause(write, text, message):
    with pytest.raises(ValueError, match=message):
        karush.maxsat(write(text))


@pytest.mark.parametrize("name", ["formula.cnf", "formula.dimacs", "formula"])
def test_a_cnf_file_needs_its_header(write, name):
    with pytest.raises(ValueError, match="p cnf"):
        karush.maxsat(write("1 2 0\n", name))
    assert karush.maxsat(write("3 2 0\n4 -2 0\n", "formula.WCNF"), sweeps=5).value == 3


def test_the_commands_print_json_or_a_table(write, command):
    run = command("maxcut", write(GRAPH), "--time-limit", 0.5, "--seed", 1, "--json")
    printed = json.loads(run.stdout)
    assert run.returncode == 0 and printed["status"] == "optimal"
    assert printed["value"] == printed["bound"] == 4.5 and printed["assignment"][:3] in ([0, 1, 0], [1, 0, 1])
    run = command("maxsat", write(FORMULA, "[bold]a.wcnf"), "--sweeps", 20)
    assert run.returncode == 0 and "[bold]a.wcnf" in run.stdout and "falsified weight  5" in run.stdout


def test_exit_statuses(write, command):
    run = command("maxsat", write("h 1 0\nh -1 0\n"), "--sweeps", 20, "--json")
    printed = json.loads(run.stdout)
    assert (run.returncode, printed["status"], printed["value"], printed["violated"]) == (
        1,
        "violated",
        None,
        1,
    )
    run = command("maxcut", write("2 1\n1 3 1\n"))
    assert (run.returncode, run.stdout) == (2, "") and "line 2" in run.stderr
    assert command("maxcut", write("").with_name("missing")).returncode == 2
