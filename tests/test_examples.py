"""Each example, run briefly through its own command line."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest

import karush
import prices

torch = pytest.importorskip("torch")
EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Checks that the example drew a picture, and returns the numbers of each line that it printed."""

    def run(name, *arguments, picture=None):
        monkeypatch.setattr(sys, "argv", [name, "--out", *map(str, (tmp_path, *arguments))])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        assert matplotlib.image.imread(tmp_path / f"{picture or name}.png").std() > 0.05
        lines = (re.split(r"\s{2,}", line.strip()) for line in capsys.readouterr().out.splitlines())
        return {
            label: [float(c.rstrip("%")) for c in cells if re.fullmatch(r"[-+.\de]+%?", c)]
            for label, *cells in lines
        }

    threads = torch.get_num_threads()
    yield run
    torch.set_num_threads(threads)


def test_polytope(run):
    before, after = run("polytope")["held-out"]
    assert after < before / 20


def test_safety_filter(run):
    table = run("safety_filter", "--steps", 30)
    crashed, arrived, unanswered, violated = zip(
        table["hard rows"], table["soft rows"], table["soft, trained"], strict=True
    )
    assert crashed[0] > 5 and crashed[1:] == (0, 0)
    assert unanswered == (violated[1], 0, 0)  # soft rows are violated just where hard ones have no answer
    assert arrived[1] < 50 and arrived[2] > 90


def test_imitation(run):
    pytest.importorskip("jax")
    table = run("imitation", "--steps", 300)
    assert table["learned MPC"][0] < 1e-3 and table["learned MPC"][2] < table["network"][2]


def test_shortest_path(run):
    table = run("shortest_path", "--epochs", 6)
    assert 0 < table["smoothed LP"][1] < 0.9 * table["least squares"][1]


def test_portfolio(run):
    table = run("portfolio", "--steps", 150)
    assert table["end to end"][2] > table["least variance"][2] + 1
    assert table["least variance"][1] < table["equal weights"][1]


def test_portfolio_on_a_file(run, tmp_path, capsys):
    values, path = prices.generate(np.random.default_rng(0), 200, 3).values, tmp_path / "prices.csv"
    np.savetxt(path, values, delimiter=";", header=r"$\oops$;B;C", comments="")
    earned = (values[1:] / values[:-1] - 1)[139:].mean()
    assert run("portfolio", path, "--steps", 5)["equal weights"][0] == pytest.approx(1e4 * earned, abs=0.01)
    np.savetxt(path, values[:50], delimiter=";", header="A;B;C", comments="")
    with pytest.raises(SystemExit, match="2"):
        run("portfolio", path)
    assert "120 rows of prices are needed, and it has 50" in capsys.readouterr().err


def test_the_portfolio_never_sees_the_future():
    import portfolio

    returns, weights = 0.01 * torch.from_numpy(np.random.default_rng(0).normal(size=(150, 3))), []
    for changed in (returns, torch.cat([returns[:120], -returns[120:]])):
        torch.manual_seed(0)
        weights.append(portfolio.strategies(changed, 100, steps=5)["end to end"])
    torch.testing.assert_close(weights[0][:21], weights[1][:21])
    assert not torch.allclose(weights[0][21], weights[1][21])


def test_switch_l2o(run, tmp_path):
    table = run("switch_l2o", "--epochs", 3)
    assert table["gap"][0] < 0.5
    solver, data = (
        karush.load(tmp_path / "switch_l2o.safetensors"),
        {"x": np.linspace(-1, 1, 500).reshape(10, 50)},
    )
    assert solver.family.name == "Problem (8)" and solver.evaluate(data).mean_violation < 0.1


def test_paper_tables(run, tmp_path, monkeypatch):
    arguments = "--quick", "--reference", "karush", "--problems", 10
    lines = list(run("paper_tables", *arguments, picture="paper_figure_3"))
    rows = {cells[0]: cells[1:] for cells in (line[2:-2].split(" | ") for line in lines if line[:1] == "|")}
    assert len(rows) == 2 + 9 and rows["Switch-L2O, slack 0.1"][4] == "0.0257 / 0.0070 / 0.177"
    assert float(rows["DC3, penalty 5"][0]) < 1 and float(rows["DC3, penalty 5"][2]) < 1e-3
    monkeypatch.delattr(karush, "learn")  # finished runs are not repeated
    assert list(run("paper_tables", *arguments, picture="paper_figure_3")) == lines


def test_the_papers_problems_are_the_built_in_ones():
    from paper_problems import Problem

    for equation, name in [(8, "switch-qp"), (9, "switch-sin"), (10, "switch-sin-constraints")]:
        problem = Problem(equation)
        y, x = np.random.default_rng(0).normal(size=(3, 100)), problem.sample(3, [0])
        values = karush.families.builtin(name).evaluate(y, {"x": x})
        np.testing.assert_allclose(problem.objective(y), values.objective)
        np.testing.assert_allclose(problem.inequalities(y, x), values.inequalities)


def test_obstacle_mpc(run):
    table = run("obstacle_mpc", "--steps", 40)
    (_, cold_iterations, *_), (solved, iterations, _, clearance, distance) = table["cold"], table["warm"]
    assert solved > 98 and iterations < cold_iterations / 2 and clearance > 0 and distance < 0.5


def test_equilibrium(run):
    before, after = run("equilibrium", "--steps", 80)["held-out accuracy"]
    assert before < 70 and after > 90


def test_parity(run):
    error, _, _ = run("parity", "--bits", 6)["6 bits"]
    assert error == 0


def test_sudoku(run):
    pytest.importorskip("sklearn")
    tasks, models = ["permuted", "visual", "unlabelled"], ["convnetmask", "satnet"]
    small = ["--boards", 9, "--epochs", 1]
    table = run("sudoku", *small, "--tasks", *tasks, "--models", *models, picture="sudoku_visual")
    assert {f"{task} {model}" for task in tasks for model in models} <= set(table)


def test_dispatch(run, tmp_path):
    solved, infeasible, _, invalid, stuck = run("dispatch", "--weeks", 1)["hours"]
    assert solved > 130 and infeasible > 0 and (invalid, stuck) == (6, 0)
    loads, dispatch = (
        np.genfromtxt(tmp_path / f"{name}.csv", delimiter=",")[1:] for name in ("forecast", "dispatch")
    )
    losses = dispatch[:, 3:6].sum(1) / loads[:, 1:].sum(1) - 1
    assert np.sum((losses > 0) & (losses < 0.04)) == solved


def test_constrained_attention(run):
    pytest.importorskip("cvxpy")
    error, zeros = run("constrained_attention", "--steps", 60)["constrained"]
    assert error < 0.1 and zeros > 50
