"""Models that earlier releases saved. Never write these files again: they stand for those that users hold."""

from pathlib import Path

import numpy as np
import pytest

import karush

DATA = {"x": [[0.25, -0.125], [-0.375, 0.5]], "top": [0.2, 0.4]}
OPTIMA = [[0.4472136, -0.2562206, 0.1312206], [0.24160642, -0.4, 0.9]]
PREDICTED_WHEN_SAVED = {
    "switch": [[0.519999, -0.268319, 0.256785], [0.232288, -0.4, 0.831388]],
    "twin": [[0.042131, 0.006497, 0.023965], [0.068847, 0.038249, 0.087562]],
    "dc3": [[0.372342, -0.20539, 0.08039], [0.473442, -0.4, 0.9]],
    "warm_start": [[0.42211, -0.258263, 0.132733], [0.252492, -0.4, 0.912228]],
    "primal_dual": [[0.44897, -0.260283, 0.153632], [0.244462, -0.4, 0.921243]],  # it is a checkpoint
}


@pytest.mark.parametrize("method", PREDICTED_WHEN_SAVED)
def test_a_file_of_format_2_still_opens(method):
    solver = karush.load(Path(__file__).parent / f"model_v2_{method}.safetensors")
    assert (solver.method, solver.family.parameters) == (method, {"x": (2,), "top": ()})
    np.testing.assert_allclose(solver.predict(DATA), PREDICTED_WHEN_SAVED[method], atol=1e-5)
    np.testing.assert_allclose(solver.solve(DATA).x, OPTIMA, atol=1e-6)
