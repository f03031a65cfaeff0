import csv
import itertools
from fractions import Fraction

import numpy as np
import pytest

import karush


def random_clauses(rng, n, count, lengths):
    return [
        (rng.integers(1, n + 1, length) * rng.choice([-1, 1], length)).tolist()
        for length in rng.choice(lengths, count)
    ]


def falsified(clauses, weights, assignments):
    total = np.zeros(assignments.shape[:-1])
    for clause, weight in zip(clauses, weights, strict=True):
        holds = np.any([assignments[..., abs(literal) - 1] == (literal > 0) for literal in clause], axis=0)
        total += np.where(holds, 0, weight)
    return total


@pytest.mark.parametrize("lengths", [[1, 2], [2], [3], [1, 2, 3, 4, 9]], ids=str)
@pytest.mark.parametrize("kind", ["unit", "integer", "real", "partial"])
def test_small_formulas_against_enumeration(lengths, kind):
    """Repeated literals and tautologies are among the random clauses."""
    for seed in range(8):
        rng, n = np.random.default_rng(seed), 3 + seed
        clauses = random_clauses(rng, n, 7 * n, lengths)
        weights = {
            "unit": np.ones(7 * n),
            "integer": rng.integers(0, 1000, 7 * n),
            "real": np.exp(3 * rng.standard_normal(7 * n)),
            "partial": np.where(rng.random(7 * n) < 0.15, np.inf, rng.integers(1, 9, 7 * n)),
        }[kind]
        best = falsified(clauses, weights, np.array(list(itertools.product([0, 1], repeat=n)))).min()
        answer = karush.maxsat(clauses, weights, variables=n, sweeps=400, seed=seed)
        assert answer.value == falsified(clauses, weights, answer.assignment) == pytest.approx(best)
        assert 0 <= answer.bound <= best
        assert answer.ok == np.isfinite(best)


def test_the_relaxation_of_short_clauses_is_tight_and_rounds_well():
    clauses = random_clauses(np.random.default_rng(0), 60, 600, [2])
    answer = karush.maxsat(clauses, sweeps=500)
    assert answer.bound == pytest.approx(answer.relaxation.value, rel=1e-5)
    assert 0.8 * answer.value <= answer.bound <= answer.value
    assert answer.relaxation.vectors.shape[0] == 61
    rounded = falsified(clauses, np.ones(600), answer.relaxation.round(500))
    assert 600 - rounded.mean() >= 0.878 * (600 - answer.relaxation.value)


def test_a_planted_assignment_of_hard_clauses_is_found_and_ends_the_search():
    rng = np.random.default_rng(0)
    planted, clauses = rng.integers(0, 2, 200), random_clauses(rng, 200, 950, [3])
    hard = [clause for clause in clauses if falsified([clause], [1], planted) == 0]
    answer = karush.maxsat([], hard=hard, time_limit=1e6)
    assert answer.optimal and falsified(hard, np.ones(len(hard)), answer.assignment) == 0


def test_hard_clauses_outweigh_any_soft_one():
    answer = karush.maxsat([[1], [2]], [1e30, 1.0], hard=[[-1]], sweeps=50)
    assert answer.ok and answer.assignment.tolist() == [0, 1]


def test_violated_hard_clauses_are_no_success():
    answer = karush.maxsat([[2]], hard=[[1], [-1]], sweeps=50)
    assert (answer.ok, answer.optimal, answer.violated, answer.value) == (False, False, 1, np.inf)


def test_empty_and_tautological_clauses():
    answer = karush.maxsat([[], [1, -1], [2, 2], [-3]], [4, 5, 6, 0], time_limit=1e6)
    assert (answer.value, answer.bound, answer.optimal, len(answer.assignment)) == (4, 4, True, 3)
    impossible = karush.maxsat([[1], [-1]], hard=[[]], time_limit=1e6)
    assert (impossible.ok, impossible.bound) == (False, np.inf)
    assert karush.maxsat([], time_limit=1e6).assignment.shape == (0,)


def test_fixed_work_repeats_on_any_number_of_threads():
    clauses, before = (
        np.array(random_clauses(np.random.default_rng(0), 300, 1150, [3])),
        karush.get_num_threads(),
    )
    answers = []
    try:
        for threads in (1, 3, 8):
            karush.set_num_threads(threads)
            answers.append(karush.maxsat(clauses, sweeps=2000, seed=3).assignment.tobytes())
    finally:
        karush.set_num_threads(before)
    assert len(set(answers)) == 1


@pytest.mark.parametrize(
    ("clauses", "options", "message"),
    [
        ([[1], [2, 0]], {}, "clause 1: 0 is not a literal"),
        ([[1.5]], {}, "integers"),
        ([1, 2], {}, "lists"),
        ([[10**12]], {}, "past the limit"),
        ([[-(2**63)]], {}, "past the limit"),
        ([[1]], {"weights": [-1]}, "weight is -1"),
        ([[1]], {"weights": [np.nan]}, "weight is NaN"),
        ([[1]], {"weights": [1, 2]}, "one for each clause"),
        ([[3]], {"variables": 2}, "variable 3"),
        ("formula.cnf", {"weights": [1]}, "its own weights"),
    ],
)
def test_bad_input_is_named(clauses, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        karush.maxsat(clauses, **options)


def test_public_instances_reach_their_proven_optima(public_data):
    with (public_data / "maxsat" / "reference.csv").open() as table:
        for row in csv.DictReader(table):
            sweeps = 40_000 if row["file"].startswith("ram") else 3000  # the Ramsey instances are hardest
            answer = karush.maxsat(public_data / "maxsat" / row["file"], sweeps=sweeps)
            assert answer.bound <= answer.value == int(row["optimal_cost"]), row["file"]
            assert len(answer.assignment) == int(row["variables"])


def test_the_bound_is_rounded_outward():
    answer = karush.maxsat([[], [], []], [0.1] * 3, sweeps=5)
    assert answer.optimal and 0.29 < Fraction(answer.bound) <= 3 * Fraction(0.1)


def test_a_mapping_is_not_mistaken_for_its_keys():
    with pytest.raises(TypeError, match="mapping"):
        karush.maxsat({(1,): 3, (-1,): 4})


def test_a_small_formula_is_settled_long_before_its_limit():
    every = (np.arange(2**12)[:, None] >> np.arange(12)) & 1
    for seed, share in enumerate([0, 0, 0.1, 0.2, 0.9]):
        rng = np.random.default_rng(seed)
        clauses = random_clauses(rng, 12, 90, [1, 2, 3, 3, 3, 5])
        weights = np.where(rng.random(90) < share, np.inf, rng.integers(1, 99, 90))
        answer, best = (
            karush.maxsat(clauses, weights, time_limit=1e6),
            falsified(clauses, weights, every).min(),
        )
        assert answer.value == best and (answer.optimal if best < np.inf else answer.bound == np.inf)


@pytest.mark.parametrize("heavy", [1e9, 1e13])
def test_heavy_clauses_are_as_good_as_hard_ones(heavy):
    rng = np.random.default_rng(0)
    light, firm = random_clauses(rng, 80, 800, [2]), random_clauses(rng, 80, 30, [2])
    hard = karush.maxsat(light, hard=firm, sweeps=1000)
    soft = karush.maxsat(light + firm, [1] * 800 + [heavy] * 30, sweeps=1000)
    assert 0.95 * hard.bound <= soft.bound <= soft.value <= hard.value + 1


def test_the_bound_holds_among_subnormal_weights():
    every = (np.arange(2**6)[:, None] >> np.arange(6)) & 1
    for seed in range(30):
        rng = np.random.default_rng(seed)
        clauses, weights = random_clauses(rng, 6, 25, [1, 2]), 5e-324 * rng.integers(1, 9, 25)
        answer = karush.maxsat(clauses, weights, variables=6, sweeps=50)
        assert answer.bound <= answer.value == falsified(clauses, weights, every).min()
