"""MATLAB files in the layout of the Maros-Meszaros set."""

import csv
import struct
import zlib

import numpy as np
import pytest
import scipy.io
from scipy.sparse import csc_array

import karush

# minimize x^2 + y^2 + 2x + 4y + 3  subject to  x + y >= 1,  a free row,  x <= 1/2
SAMPLE = {
    "P": csc_array(2 * np.eye(2)),
    "q": np.array([2, 4], np.uint8),
    "r": np.uint8(3),
    "A": csc_array([[1.0, 1], [1, -1], [1, 0], [0, 1]]),
    "l": [1, -1e20, -1e20, -np.inf],
    "u": [1e20, 1e20, 0.5, 1e20],
}


def saved(tmp_path, compress=False, **changes):
    variables = {name: value for name, value in (SAMPLE | changes).items() if value is not None}
    scipy.io.savemat(tmp_path / "sample.mat", variables, do_compression=compress)
    return tmp_path / "sample.mat"


@pytest.mark.parametrize("changes", [{}, {"compress": True, "n": 2, "m": 4}, {"P": 2 * np.eye(2)}])
def test_the_last_rows_are_bounds(tmp_path, changes):
    problem = karush.read(saved(tmp_path, **changes))
    assert (problem.inputs["G"].shape, problem.inputs["ub"].tolist()) == ((1, 2), [0.5, np.inf])
    assert problem.solve().value == pytest.approx(6.5)


def test_other_last_rows_stay_rows_and_unsigned_limits_are_negated(tmp_path):
    path = saved(tmp_path, P=[], A=[[1, 1], [1, -1]], l=np.uint8([2, 0]), u=np.uint8([5, 0]))
    assert karush.read(path).solve().x == pytest.approx([1, 1])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"l": None, "r": None}, "holds no r, l"),
        ({"lb": [0, 0]}, "unknown variable 'lb'"),
        ({"q": [1j, 2]}, "'q' is not an array of real numbers"),
        ({"q": {"field": 1}}, "'q' is not an array of real numbers"),
        ({"q": np.eye(2)}, "q must be a full vector"),
        ({"q": [1, 2, 3]}, "P has shape"),
        ({"q": [1, np.inf]}, "must be finite"),
        ({"u": [1, 2]}, "have 4, 2 and 1 entries"),
        ({"n": 1e15}, "n is not 2"),
        ({"A": csc_array((2**31 - 1, 2))}, "A has shape"),
        ({"l": [np.nan, 0, 0, 0]}, "l holds NaN"),
        ({"l": [1e20, 0, 0, 0]}, "nothing can meet"),
        ({"P": [[2, 1], [0, 2]]}, "both triangles"),
        ({"P": csc_array(([1.0, 1], [0, 0], [0, 2, 2]), (2, 2))}, "P holds an entry twice"),
    ],
)
def test_wrong_variables_are_refused_with_the_cause(tmp_path, changes, cause):
    with pytest.raises(ValueError, match=cause):
        karush.read(saved(tmp_path, **changes))


def test_another_version_is_refused(tmp_path):
    (tmp_path / "new.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    with pytest.raises(ValueError, match="option -v7"):
        karush.read(tmp_path / "new.mat")


@pytest.mark.parametrize("compress", [False, True])
def test_every_truncation_is_refused(tmp_path, compress):
    path = saved(tmp_path, compress)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"sample\.mat"):
            karush.read(path)


@pytest.mark.parametrize("byte", [0, 0x7F, 0xFF])
def test_a_changed_byte_is_read_or_refused(tmp_path, byte):
    path = saved(tmp_path)
    whole = path.read_bytes()
    for at in range(128, len(whole)):
        path.write_bytes(whole[:at] + bytes([byte]) + whole[at + 1 :])
        try:
            assert karush.read(path).inputs["Q"].shape == (2, 2)
        except ValueError as error:
            assert "sample.mat" in str(error)


def test_a_bomb_is_refused(tmp_path):
    stream = zlib.compressobj()
    first, block = (stream.compress(bytes(1 << 20)) + stream.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    packed, path = first + 5000 * block, saved(tmp_path)
    path.write_bytes(path.read_bytes() + struct.pack("<II", 15, len(packed)) + packed)
    with pytest.raises(ValueError, match="unpacks to more than"):
        karush.read(path)


def test_public_problems_hold_the_same_function_and_limits(public_data):
    folder, rng = public_data / "maros_meszaros", np.random.default_rng(0)
    with (folder / "reference.csv").open() as table:
        references = list(csv.DictReader(table))
    assert len(references) == 103
    for row in references:
        path = folder / f"{row['name']}.mat"
        problem, raw, x = karush.read(path), scipy.io.loadmat(path), rng.normal(size=int(row["n"]))
        inputs, Ax = problem.inputs, raw["A"] @ x
        assert problem.offset == pytest.approx(float(row["constant_r"]))
        np.testing.assert_allclose(inputs["Q"] @ x + inputs["q"], raw["P"] @ x + raw["q"].ravel())
        slacks = [inputs["ub"] - x, x - inputs["lb"]]
        slacks += [inputs["h"] - inputs["G"] @ x] if "G" in inputs else []
        slacks += [sign * (inputs["b"] - inputs["A"] @ x) for sign in (1, -1) if "A" in inputs]
        ours, theirs = np.concatenate(slacks), np.concatenate([raw["u"].ravel() - Ax, Ax - raw["l"].ravel()])
        np.testing.assert_allclose(np.sort(ours[ours < 9e19]), np.sort(theirs[theirs < 9e19]), atol=1e-9)
        if (text := public_data / "qps" / f"{row['name']}.QPS").exists():
            assert problem.solve().value == pytest.approx(karush.read(text).solve().value, abs=1e-6, rel=1e-6)
