"""A family's instances from a table."""

import numpy as np
import pytest

from karush._read.instances import read_instances

X = [[0.5, -1.25, 3.0], [4.0, 0.75, -6.5]]


def read(tmp_path, text, shapes):
    (tmp_path / "data.csv").write_bytes(text.encode())
    return {name: array.tolist() for name, array in read_instances(tmp_path / "data.csv", shapes).items()}


@pytest.mark.parametrize(
    "text",
    [
        "x[0],x[1],x[2]\n0.5,-1.25,3\n4,0.75,-6.5\n",
        "X_3,X_1,X_2\n3,0.5,-1.25\n-6.5,4,0.75\n",
        "\ufeffMy loads\r\n\r\nx0;x1;x2\r\n0,5;-1,25;3\r\n;;\r\n4;0,75;-6,5\r\n",
        "hour,day,x 2,x 5,x 14\n1,2024-01-02,0.5,-1.25,3\n2,2024-01-02,4,0.75,-6.5\n",
        "day,north,south,east\n2024-01-02,0.5,-1.25,3\n2024-01-03,4,0.75,-6.5\n",
        "5.000000000000000000e-01,-1.25e+00,3e+00\n4e+00,7.5e-01,-6.5e+00\n",
        "# x0,x1,x2\n0.5,-1.25,3\n4,0.75,-6.5\n",
        "day,101,205,330\n2024-01-02,0.5,-1.25,3\n2024-01-03,4,0.75,-6.5\n",
        "5e-01 -1.25e+00 3e+00\n4e+00 7.5e-01 -6.5e+00\n",
        "x0,x1,x2,X0\nMW,MW,MW,MW\n0.5,-1.25,3,9\n4,0.75,-6.5,9\nSource: meters,,,\n",
        "day,x0,x1,x2\n,-,-,-\n2024-01-02,0.5,-1.25,3\n2024-01-03,4,0.75,-6.5\n",
        "A title\n0.5\t-1.25\t3\n4\t0.75\t-6.5\n",
        "0,1,2\n0.5,-1.25,3\n4,0.75,-6.5\n",
        ",0,1,2\n0,0.5,-1.25,3\n1,4,0.75,-6.5\n",
    ],
)
def test_one_vector_reads_the_same_however_it_is_saved(tmp_path, text):
    assert read(tmp_path, text, {"x": (3,)}) == {"x": X}


def test_names_tell_parameters_apart(tmp_path):
    text = 'q1,Q_1_0,Q_0_0,"Q[0,1]",Q_1_1,q0,q2,q2top\n1,2,3,4,5,6,7,8\n'
    found = read(tmp_path, text, {"Q": (2, 2), "q": (3,), "q2top": ()})
    assert found == {"Q": [[[3, 4], [2, 5]]], "q": [[6, 1, 7]], "q2top": [8]}
    assert read(tmp_path, "a1,a2,a3,a4\n1.5,2,3,4\n", {"A": (2, 2)}) == {"A": [[[1.5, 2], [3, 4]]]}


@pytest.mark.parametrize(
    ("text", "missing"),
    [
        ("x0,x1\n1.5,\n3,4\n5,6\n", [1]),
        ("1.5,\n3,4\n5,6\n", [1]),
        ("id,x0,x1\nmon,,\ntue,3,4\nwed,5,6\n", [0, 1]),
        ("id,x0,x1\nmon,1.5,2\ntue,3,4\nwed,,\n", [4, 5]),
        ("x0,x1\nNA,NA\n3,4\nNA,\n", [0, 1, 4, 5]),
        ("nan,nan\n3,4\n5,6\n", [0, 1]),
    ],
)
def test_a_row_with_missing_values_keeps_its_place(tmp_path, text, missing):
    expected = np.array([1.5, 2, 3, 4, 5, 6])
    expected[missing] = np.nan
    np.testing.assert_array_equal(read(tmp_path, text, {"x": (2,)})["x"], expected.reshape(3, 2))


@pytest.mark.parametrize(
    ("text", "shapes", "named"),
    [
        ("x0,x1\n1,2\n", {"x": (3,)}, "needs 3 columns, not 2"),
        ("x0,x1\n1,2\n", {"x": (2,), "top": ()}, "top"),
        ("x0,x[0]\n1,2\n", {"x": (2,)}, "one entry"),
        ("x7,x2\n1,2\n", {"x": (2,)}, "do not count"),
        ("id,a,b\n1,2,3\n", {"x": (2,)}, "3 columns of numbers"),
        ("1.5,2,3\n", {"x": (2,), "top": ()}, "must name"),
        ("0,1,2\n3,4,5\n", {"x": (3,)}, "may number the columns"),
        ("101,205,330\n3.5,4,5\n", {"x": (3,)}, "may number the columns"),
        ("x0,x1\n1,2\n3,4\n5,six\n", {"x": (2,)}, "'six' .line 4"),
        ("x0,x1\n5%,5%\n3,4\n5,6\n", {"x": (2,)}, "'5%' .line 2"),
        ("#DIV/0!,#REF!\n3,4\n5,6\n", {"x": (2,)}, "'#DIV/0!' .line 1"),
        ("about 1,2.5\n3.5,4\n5,6\n", {"x": (2,)}, "neither names nor data: 'about 1'"),
        ("1,2,3\n1.5,2.5,3.5\n", {"x": (3,)}, "may number the columns"),
        (",a\n0,1.5\n", {"x": (2,)}, "1 columns of numbers"),
        (f"x{' 1' * 99}!,a\n1,2\n", {"x": (3,)}, "2 columns of numbers"),
        ("1,5 2,5\n3,5 4,5\n5,5 6,5\n", {"x": (2,)}, "decimal commas between spaces"),
        ("1.5 2.5 3.5\n4.5 5.5 6.5\n7.5 8.5 9.5\n1.5  3.5\n", {"x": (3,)}, "line 4 has 2 cells"),
        ("AB,c\n1,2\n", {"ab": (), "Ab": ()}, "may belong"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, text, shapes, named):
    with pytest.raises(ValueError, match=f"data.csv.*{named}"):
        read(tmp_path, text, shapes)


@pytest.mark.parametrize(
    ("head", "row", "value"),
    [
        ("x0,x1\n1.5,2\n", "1e3,", 1000),
        ("x0,x1\n1.5,2\n", '"1,000.5",n/a', 1000.5),
        ("x0;x1\n1,5;2\n", "2,25;NA", 2.25),
        ("x0;x1\n1,5;2\n", "1.000;", 1000),
        ("Title\nday\tx0\tx1\n", "2024-01-02\t-3\t", -3),
        ("day,x0,x1\n", "Total,1,2\n", "line 42, 'Total', seems to sum up"),
        ("x0;x1\n1;2\n", "1.000;", "may be 1 or 1000"),
        ("x0;x1\n1,5;2\n", "2.5;", "decimal comma, but"),
        ("x0,x1\n1.5,2\n", "1,2,3", "line 43 has 3 cells"),
        ("101,205\n1,2\n", "1.5,2", "may number the columns"),
    ],
)
def test_a_late_row_is_read_as_carefully_as_an_early_one(tmp_path, head, row, value):
    last = head.splitlines()[-1].replace("day", "2024-01-01").replace("x", "")
    text = head + 40 * f"{last}\n" + row
    if isinstance(value, str):
        with pytest.raises(ValueError, match=value):
            read(tmp_path, text, {"x": (2,)})
    else:
        np.testing.assert_equal(read(tmp_path, text, {"x": (2,)})["x"][-1], [value, np.nan])


def test_a_number_among_the_first_labels_does_not_make_the_names_an_instance(tmp_path):
    rows = "".join(f"{label},0.5,1.5,2.5\n" for label in ["A17", "2041", "B22", "C3", "D4"])
    assert read(tmp_path, f"sku,0,1,2\n{rows}", {"x": (3,)}) == {"x": [[0.5, 1.5, 2.5]] * 5}
