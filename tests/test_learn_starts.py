"""The primal-dual iteration, the warm start, the race between them, and training that is cut short."""

import copy

import numpy as np
import pytest
from test_learn import TARGET, constrained_family, instances, optima

import karush
from karush import Status, families
from nonlinear_workloads import WORKLOADS

OURS = ["primal_dual", "warm_start"]


@pytest.fixture(scope="module", params=OURS)
def solver(request):
    return karush.learn(constrained_family(), instances(300, 0), request.param, epochs=8)


def test_the_prediction_is_near_the_known_optimum_and_solve_is_on_it(solver):
    X = instances(50, 1)["x"]
    np.testing.assert_allclose(solver.predict({"x": X}), optima(X), atol=2e-3)
    np.testing.assert_allclose(copy.deepcopy(solver).solve({"x": X}).x, optima(X), atol=1e-9)


def test_its_multipliers_leave_the_exact_solver_little_to_do(solver):
    data = instances(50, 1)
    assert solver.solve(data).iterations.max() <= 2 < solver.family.solve(data).iterations.min()


def test_a_wild_instance_gets_the_cold_solvers_answer_or_its_status(solver):
    data = {"x": [[40, 1.9], [-7, 9], [0, -5], [np.nan, 0], [np.inf, 0], [0, 1e300]]}
    ours, cold = solver.solve(data, on_failure="nan"), solver.family.solve(data, on_failure="nan")
    assert ours.status[:4].tolist() == [Status.SOLVED, Status.SOLVED, Status.INFEASIBLE, Status.INVALID]
    assert ours.status.tolist() == cold.status.tolist()
    np.testing.assert_allclose(ours.x, cold.x, atol=1e-7)
    assert solver.evaluate({"x": [[0, 0], [0, -5]]}).fallback_rate == 0.5


@pytest.mark.parametrize("method", [*OURS, "switch"])
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (3e7, -1e9)])
def test_the_objectives_scale_and_offset_do_not_matter(method, scale, offset):
    def predictions(scale, offset):
        family = karush.Family(
            4,
            {"x": 2},
            lambda y, x: scale * np.cosh(y - TARGET).sum() + offset,
            lambda y, x: y[:2] ** 3 + y[2:] - x,
        )
        return karush.learn(family, instances(60, 0), method, epochs=2).predict(instances(20, 1))

    np.testing.assert_allclose(predictions(scale, offset), predictions(1, 0), atol=2e-3)


def test_primal_dual_is_sound_in_any_units():
    size, rows = np.full(4, 1e3), np.array([1e-6, 1e4])
    family = karush.Family(
        4,
        {"x": 2},
        lambda y, x: ((y / size - TARGET) ** 2).sum(),
        lambda y, x: rows * (y[:2] + y[2:] - size[:2] * x),
    )
    solver, unseen = karush.learn(family, instances(90, 0), "primal_dual", epochs=6), instances(20, 1)
    np.testing.assert_allclose(solver.predict(unseen) / size, family.solve(unseen).x / size, atol=1e-3)


def test_primal_dual_stays_inside_the_domain():
    family = karush.Family(3, {"x": 3}, lambda y, x: (x * y - 0.01 * np.log(y)).sum(), start=0.5)
    data = {"x": np.random.default_rng(0).uniform(0.5, 1, (60, 3))}
    y = karush.learn(family, data, "primal_dual", epochs=5).predict(data)
    assert y.min() > 0 and np.median(abs(y * data["x"] / 0.01 - 1)) < 0.01


def test_a_warm_start_keeps_off_a_bound_where_the_objective_is_undefined():
    family = karush.Family(
        9, {"x": 9}, lambda y, x: y @ (np.log(y) - x), None, lambda y, x: y.sum() - 1, lb=0
    )
    data = {"x": 2 * np.random.default_rng(0).normal(size=(200, 9))}
    assert karush.learn(family, data, "warm_start", epochs=2).predict(data).min() > 0


def test_primal_dual_finds_a_well_that_descent_misses():
    """From zero, the slope leads to the well at -1. Those past 4 are deeper."""
    family = karush.Family(
        2, {"x": ()}, lambda y, x: (y[1] - x) ** 2 + np.sin(y[0]) + 0.02 * (y[0] - 12) ** 2
    )
    data = {"x": np.linspace(1, 2, 40)}
    assert karush.learn(family, data, "primal_dual", epochs=3).predict(data)[:, 0].min() > 4


def test_a_warm_start_keeps_to_one_side_of_an_obstacle():
    """The mean of two ways round a disc goes through it."""
    workload, rng = WORKLOADS["obstacle_mpc"](), np.random.default_rng(0)
    family, seen, unseen = workload.traced(), workload.sample(rng, 400), workload.sample(rng, 100)

    def depth_inside(basins):
        y = karush.learn(family, seen, "warm_start", epochs=10, basins=basins).predict(unseen)
        return family.evaluate(y, unseen).inequalities.max(1).clip(0).mean()

    assert depth_inside(4) < depth_inside(1) / 3


def test_the_report_says_what_was_gained():
    family = families.builtin("switch-sin-constraints")
    solver = karush.learn(family, families.sample(family, 400), epochs=5)
    report = solver.evaluate(families.sample(family, 40, seed=1))
    assert [entrant.start for entrant in solver.race[:2]] == [
        "cold",
        "warm_start",
    ] and report.race == solver.race
    winner = next(entrant for entrant in solver.race if entrant.start == report.start)
    assert winner.qualified and winner.seconds <= solver.race[0].seconds
    assert abs(report.certified_gap) < 1e-3 and 0 < report.median_seconds <= report.p99_seconds
    assert report.gain == pytest.approx(report.reference_seconds / report.solve_seconds)
    saved = report.reference_seconds - report.solve_seconds
    assert report.break_even == (np.ceil(report.training_seconds / saved) if saved > 0 else None)


def test_the_race_can_go_to_no_learning():
    """A network this wide takes far longer than the solve."""
    family, rng = karush.Family(1, {"x": 4000}, lambda y, x: (y[0] - x[0]) ** 2), np.random.default_rng(0)
    data = {"x": rng.normal(size=(60, 4000))}
    solver = copy.deepcopy(karush.learn(family, data, epochs=1))
    report = solver.evaluate(data)
    assert (solver.start, report.gain, report.break_even) == ("cold", 1, None) and "does not pay" in str(
        report
    )
    np.testing.assert_allclose(solver.solve(data).x, data["x"][:, :1], atol=1e-9)


def test_a_family_with_no_solution_is_named():
    with pytest.raises(ValueError, match=r"no solution to learn from.*infeasible"):
        karush.learn(constrained_family(), {"x": np.tile([0, -5.0], (9, 1))})


@pytest.mark.parametrize("method", OURS)
def test_training_that_diverges_returns_to_its_best_weights(method):
    family, data, unseen = constrained_family(), instances(90, 0), instances(20, 1)
    solver = karush.learn(family, data, method, learning_rate=1, batch=4, epochs=8)
    assert abs(solver.predict(unseen) - optima(unseen["x"])).max() < 0.05


def test_a_time_limit_ends_training():
    epochs = []
    karush.learn(constrained_family(), instances(90, 0), time_limit=0.3, epochs=10**9, progress=epochs.append)
    assert 0 < len(epochs) < 10**6


@pytest.mark.parametrize("method", [*OURS, "switch"])
def test_a_resumed_run_equals_an_unbroken_one(method, tmp_path):
    family, data, path = constrained_family(), instances(60, 0), tmp_path / "run.safetensors"

    def stop(epoch):
        if epoch.number == 2:
            raise KeyboardInterrupt

    with pytest.raises(karush.Interrupted) as caught:
        karush.learn(family, data, method, epochs=4, checkpoint=path, progress=stop)
    assert np.array_equal(karush.load(path).predict(data), caught.value.solver.predict(data))
    epochs = []
    resumed = karush.learn(family, data, method, epochs=4, checkpoint=path, progress=epochs.append)
    assert [epoch.number for epoch in epochs] == [3, 4]
    assert np.array_equal(resumed.predict(data), karush.learn(family, data, method, epochs=4).predict(data))


def test_ctrl_c_keeps_the_best_solver(ctrl_c):
    def progress(epoch):
        if epoch.number == 1:
            ctrl_c(0.1)

    with pytest.raises(KeyboardInterrupt) as caught:
        karush.learn(constrained_family(), instances(90, 0), epochs=10**9, progress=progress)
    unseen = instances(5, 1)
    np.testing.assert_allclose(caught.value.solver.solve(unseen).x, optima(unseen["x"]), atol=1e-9)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "other seed"),
        ({"data": instances(30, 1)}, "other data"),
        ({"width": 8}, "other settings"),
        ({"family": karush.Family(1, {"x": 2}, lambda y, x: y @ y)}, "other functions"),
    ],
)
def test_a_checkpoint_of_another_run_is_refused_and_kept(change, named, tmp_path):
    path = tmp_path / "run.safetensors"
    run = {"family": constrained_family(), "data": instances(30, 0), "method": "warm_start", "epochs": 1}
    karush.learn(**run, checkpoint=path).save(tmp_path / "plain.safetensors")
    content = path.read_bytes()
    with pytest.raises(ValueError, match=named):
        karush.learn(**run | change, checkpoint=path)
    with pytest.raises(ValueError, match="not a checkpoint"):
        karush.learn(**run, checkpoint=tmp_path / "plain.safetensors")
    assert path.read_bytes() == content


def test_a_guess_on_a_bound_at_a_maximum_is_not_called_solved():
    family = karush.Family(1, {"s": ()}, lambda y, s: s * y[0] ** 2 + y[0] ** 4, lb=0)
    solver = karush.learn(family, {"s": np.linspace(1, 2, 30)}, "warm_start", epochs=1)
    np.testing.assert_allclose(solver.solve({"s": [-4, 1]}).value, [-4, 0], atol=1e-7)


@pytest.mark.parametrize("absent", [np.inf, 1e20])
def test_a_limit_may_be_absent_in_some_instances(absent):
    family, X = (
        karush.Family(2, {"x": 2}, lambda y, x: np.cosh(y - 0.2).sum(), lambda y, x: y - x),
        instances(400, 0)["x"],
    )
    X[::7, 0] = absent
    assert (
        abs(karush.learn(family, {"x": X}, "warm_start").predict({"x": X}) - X.clip(None, 0.2)).mean() < 0.01
    )


def test_the_gap_is_absolute_where_the_optimum_and_the_start_are_both_zero():
    family = karush.Family(2, {"x": ()}, lambda y, x: y[1], lambda y, x: np.cosh(y[0] - x) - 1 - y[1])
    data = {"x": np.linspace(0.2, 1, 60)}
    report = karush.learn(family, data, "warm_start", epochs=2).evaluate(data)
    assert abs(report.gap) < 1e-4 and abs(report.certified_gap) < 1e-9


def test_a_run_that_had_no_time_to_label_begins_again_with_more(tmp_path):
    run = {"family": constrained_family(), "data": instances(200, 0), "method": "warm_start", "epochs": 3}
    karush.learn(**run, time_limit=1e-9, checkpoint=tmp_path / "run")
    resumed = karush.learn(**run, checkpoint=tmp_path / "run")
    assert np.array_equal(resumed.predict(run["data"]), karush.learn(**run).predict(run["data"]))


def test_the_race_goes_on_when_its_first_method_does_not_fit():
    """`warm_start` would need more weights than it may have."""
    family = karush.Family(1, {"x": 600_000}, lambda y, x: np.cosh(y[0] - x[0]))
    data = {"x": np.random.default_rng(0).random((4, 600_000))}
    solver = karush.learn(family, data, epochs=1, time_limit=0.2)
    assert [entrant.start for entrant in solver.race] == ["cold", "primal_dual"]
    np.testing.assert_allclose(solver.solve(data).x, data["x"][:, :1], atol=1e-7)
