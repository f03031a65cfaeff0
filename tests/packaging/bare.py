"""Runs each solver, and asks for each extra, in an environment that has only Karush and what it requires."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import karush

POINTS = 2 * np.random.default_rng(0).normal(size=(20, 30))


def quadratic_programs():
    """Tiny ones run in lockstep, larger ones by active sets, and linear ones by the interior point."""
    for points in (POINTS[:, :3], POINTS):
        rotation = np.linalg.qr(np.cos(np.arange(points.shape[1] ** 2) ** 2).reshape(points.shape[1], -1))[0]
        eye = np.eye(len(rotation))
        for Q in (eye, np.tile(eye, (len(points), 1, 1))):
            solution = karush.solve_qp(Q, -points @ rotation, rotation, np.ones(len(eye)))
            assert_allclose(solution.x @ rotation.T, np.minimum(points, 1), atol=1e-7)
            assert_allclose(solution.vjp(value=1.0)["h"], -np.maximum(points - 1, 0).sum(0), atol=1e-6)
    assert_allclose(karush.solve_qp(None, POINTS, lb=-1, ub=1).x, -np.sign(POINTS), atol=1e-6)


def cone_programs():
    A, b, points = -np.eye(4, 3, k=-1), np.eye(4)[0], POINTS[:, :3]
    solution = karush.solve_cone(np.eye(3), -points, A, b, karush.Cones(second_order=[4]))
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    assert_allclose(solution.x, points / np.maximum(lengths, 1), atol=1e-6)
    assert_allclose(solution.vjp(2 * solution.x)["b"][0], 2 * (lengths > 1).sum(), atol=1e-4)
    least = karush.solve_cone(None, [-1.0], [[1.0], [0], [1]], [2, 2**0.5, 2], karush.Cones(psd=[2]))
    assert_allclose(least.x, 1, atol=1e-6)


def families_and_learning():
    family = karush.Family(
        3, {"x": (3,)}, lambda y, x: np.sum(np.exp(y) - np.exp(x) * y), inequalities=lambda y, x: y - 1
    )
    data, expected = {"x": POINTS[:, :3] / 2}, np.minimum(POINTS[:, :3] / 2, 1)
    assert_allclose(family.solve(data).x, expected, atol=1e-5)
    for method in ("switch", "twin", "dc3", "primal_dual", "warm_start"):
        assert_allclose(karush.learn(family, data, method, epochs=2).solve(data).x, expected, atol=1e-5)


def discrete_problems():
    assert karush.maxcut(np.eye(9, k=1) + np.eye(9, k=8), sweeps=100).value == 8  # an odd ring
    assert karush.maxsat([[1], [2], [-1, 3]], weights=[3, 5, 1], hard=[[-1, -2]], sweeps=100).value == 3
    layer = karush.SATNet(2, 1, seed=0)
    layer.S = np.array([[0.0], [1.0], [-1.0]])  # the two variables agree
    assert_allclose(layer([[0.9, 0], [0.2, 0]], [1, 0])[:, 1], [0.9, 0.2], atol=1e-3)


def missing_extras():
    uses = {extra: ["-c", f"import karush.{extra}"] for extra in ("torch", "jax", "cvxpy")}
    uses["ray"] = ["-m", "karush", "learn", "switch-qp", "--ray", "local"]
    for extra, arguments in uses.items():
        run = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
        assert run.returncode and run.stderr.endswith(f"pip install 'karush[{extra}]'\n"), run.stderr


if __name__ == "__main__":
    assert Path(karush.__file__).is_relative_to(sys.prefix), karush.__file__
    for check in (
        quadratic_programs,
        cone_programs,
        families_and_learning,
        discrete_problems,
        missing_extras,
    ):
        check()
