"""Small hard QPs whose values and gradients come from exact rational arithmetic.

Each line of the file is one case. `expect.w` weighs the solution; `expect.grad` holds the gradient of
`sum(w * x)` for each input that has a two-sided one. Any other gradient must merely be finite.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import karush

CASES = [
    json.loads(line) for line in (Path(__file__).parent / "qp_edge_cases.jsonl").read_text().splitlines()
]


def close(got, expected, tol, relative=False):
    expected = np.reshape(np.asarray(expected, float), np.shape(got))
    scale = np.abs(expected) if relative else np.abs(expected).max(initial=0)
    return np.all(np.abs(got - expected) <= tol * np.where(scale > 0, scale, 1))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_edge_case(case):
    dtype, expect = case.get("dtype", "float64"), case["expect"]
    tol = 1e-6 if dtype == "float32" else 1e-9
    inputs = {name: np.array(case[name], float).astype(dtype) for name in "QqGhAb" if name in case}
    if case.get("batch") == 0:
        inputs["q"] = inputs["q"].reshape(0, len(inputs["Q"]))
    sol = karush.solve_qp(**inputs, on_failure="nan")

    statuses = [karush.Status(status).name.lower() for status in sol.status.ravel()]
    assert statuses == list(np.ravel(expect["status"]))
    assert sol.x.dtype == dtype
    assert np.isnan(sol.x[~sol.ok]).all()
    for key, got in (("z", sol.x), ("objective", sol.value)):
        if key in expect:
            rows = [row for row in expect[key] if row is not None] if "batch" in case else expect[key]
            assert close(got[sol.ok], rows, tol, key == "z" and case.get("z_relative", False))

    weights = np.reshape(expect["w"], sol.x.shape) if "w" in expect else 1.0
    gradients = sol.vjp(weights)
    for name, gradient in gradients.items():
        assert gradient.shape == inputs[name].shape
        assert np.isfinite(gradient).all()
    for name, expected in expect.get("grad", {}).items():
        assert close(gradients[name], expected, tol), name
