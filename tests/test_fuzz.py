"""Each fuzz target for a moment, without the guidance of coverage."""

from random import Random

import numpy as np
import pytest

import karush
from targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_are_accepted_and_mutants_are_accepted_or_refused(name, tmp_path):
    target, random = TARGETS[name], Random(0)
    seeds = target.seeds(tmp_path)
    assert all(target.check(seed, tmp_path) for seed in seeds)
    outcomes = {target.check(target.mutate(random.choice(seeds), random), tmp_path) for _ in range(100)}
    assert outcomes == {True, False}


def test_an_infinite_start_is_a_status():
    family = karush.Family(1, {"x": ()}, lambda y, x: np.cosh(y), start=lambda x: 1 / x)
    assert not family.solve({"x": 0.0}, on_failure="nan").ok


def test_a_denormal_cost_is_a_status():
    Q = [[3e-319, 0], [8e-317, 3e-319]]
    assert not karush.solve_qp(Q, [-2, 1], [[1, 1]], [1], on_failure="nan").ok
