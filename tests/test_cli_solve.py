"""`karush solve` on .npz files."""

import csv
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import scipy.sparse

import karush
from karush._read import FORMATS
from karush.cli import arguments

PROBLEM = {"P": 2 * np.eye(2), "q": [-2.0, -4.0], "G": [[1.0, 1.0]], "h": [1.0]}  # x = (0, 1)


def saved(tmp_path, name="problem.npz", **changes):
    np.savez(tmp_path / name, **(PROBLEM | changes))
    return tmp_path / name


def test_json_and_the_solution_file(command, tmp_path):
    result = command("solve", saved(tmp_path, A=None, b=None), "--json", "--out", tmp_path / "answer.npz")
    assert (result.returncode, result.stderr) == (0, "")
    report = json.loads(result.stdout)
    assert (report["status"], report["objective"]) == ("solved", pytest.approx(-3))
    answer = np.load(tmp_path / "answer.npz")
    assert answer["x"] == pytest.approx([0, 1])
    assert answer["dual_ineq"] == pytest.approx([2])


def test_the_table_keeps_a_name_that_looks_like_markup(command, tmp_path):
    result = command("solve", saved(tmp_path, "[red]plan.npz"))
    assert "[red]plan.npz" in result.stdout
    assert result.stdout.split()[1:5] == ["status", "solved", "objective", "-3"]


def test_a_batch_with_a_failure_exits_with_one(command, tmp_path):
    result = command("solve", saved(tmp_path, lb=[[0, 0], [1, 1]]), "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["status"], report["statuses"]) == (
        1,
        "infeasible",
        ["solved", "infeasible"],
    )
    assert report["objective"] == [pytest.approx(-3), None]


def test_bad_input_exits_with_two_and_keeps_the_file(command, tmp_path):
    problem = saved(tmp_path)
    for words, cause in [
        ([tmp_path / "absent.npz"], "absent.npz"),
        ([problem, "--out", problem], "overwrite"),
    ]:
        result = command("solve", *words)
        assert (result.returncode, result.stdout) == (2, "")
        assert cause in result.stderr
        assert "Traceback" not in result.stderr
    assert karush.read(problem).solve().value == pytest.approx(-3)


class Tripwire:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"lb": np.array(Tripwire())}, "lb holds pickled objects"),
        ({"P": scipy.sparse.eye(2, format="csc")}, "P holds pickled objects"),
        ({"q": None}, "no linear cost"),
        ({"Q": np.eye(2)}, "both P and Q"),
        ({"lower": [0, 0]}, "unknown array 'lower'"),
        ({"q": ["a", "b"]}, "q must hold real numbers"),
    ],
)
def test_a_wrong_archive_is_refused_with_the_cause(tmp_path, changes, cause):
    with pytest.raises(ValueError, match=cause):
        karush.read(saved(tmp_path, **changes))


def test_every_truncation_is_refused(tmp_path):
    path = saved(tmp_path)
    whole = path.read_bytes()
    for length in range(0, len(whole), 13):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"problem\.npz"):
            karush.read(path)


@pytest.mark.parametrize(
    ("descr", "shape"), [("<f8", (10**13,)), ("<f8", (0, 2**63)), ("<f8", (-1, 0)), ((), (0,)), ("<f8", [0])]
)
def test_a_false_header_is_refused_before_allocating(tmp_path, descr, shape):
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive, archive.open("q.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": descr, "fortran_order": False, "shape": shape})
    with pytest.raises(ValueError, match="cut short"):
        karush.read(tmp_path / "huge.npz")


def test_robot_problems_reach_their_references(public_data):
    with (public_data / "mpc" / "reference.csv").open() as table:
        references = {row["name"]: float(row["objective"]) for row in csv.DictReader(table)}
    assert len(references) == 47
    for name, objective in references.items():
        solution = karush.read(public_data / "mpc" / f"{name}.npz").solve()
        assert solution.value == pytest.approx(objective, rel=1e-6), name


@pytest.mark.parametrize(
    ("words", "unused"),
    [(["learn", "--help"], {"numpy", "rich"}), (["solve", "problem.npz"], {"scipy", "rich", "karush._api"})],
)
def test_the_command_imports_only_what_it_uses(tmp_path, words, unused):
    saved(tmp_path)
    script = "import atexit, sys, karush.cli; atexit.register(lambda: print(*sys.modules)); karush.cli.main()"
    result = subprocess.run([sys.executable, "-c", script, *words], cwd=tmp_path, capture_output=True)
    modules = set(result.stdout.decode().split())
    assert (result.returncode, "karush.cli" in modules, unused & modules) == (0, True, set())


def test_the_help_names_every_format_and_family():
    assert arguments.FORMATS.split(", ") == list(FORMATS)
    assert arguments.FAMILIES.split(", ") == list(karush.families.NAMES)
