"""The MATPOWER reader and the power flow families, against published optima and the admittance matrix."""

import csv
import gzip
import json

import numpy as np
import pytest

from karush import Status, families

CASE = """function mpc = four
mpc.version = '2';
mpc.baseMVA = 50;
%	bus_i	type	Pd	Qd	Gs	Bs	area	Vm	Va	baseKV	zone	Vmax	Vmin
mpc.bus = [
	10	3	0	0	0	0	1	1	5	230	1	1.1	0.9;
	7	2	20	5	1	2	1	1	0	230	1	1.1	0.9;
	30	1	70	15	0	-3	1	1	0	230	1	1.05	0.95; % it's the town
	4	4	500	0	0	0	1	1	0	230	1	1.1	0.9;
];
mpc.gen = [
	10	0	0	Inf	-Inf	1	100	1	200	0;
	7	0	0	40	-40	1	100	1	100	5;
	30	0	0	40	-40	1	100	0	100	0;
	4	0	0	40	-40	1	100	1	900	1;
];
mpc.branch = [
	10	7	0.01	0.1	0.02	0	0	0	0	0	1	-360	360;
	10	30	0.02	0.15	0.03	35	0	0	1.04	-3	1	-30	30;
	7	30	0.015	0.12	0	80	0	0	0.97	0	1	0	0;
	10	30	0.001	0.01	0	0	0	0	0	0	0	-30	30;
	30	4	0.01	0.1	0	0	0	0	0	0	1	-30	30;
];
mpc.gencost = [
	2	0	0	3	0.01	10	100	0;
	2	0	0	2	30	7	0	0;
	1	0	0	2	0	0	100	1;
	2	0	0	4	1	1	1	1000;
];
mpc.bus_name = {
	'North; 50% {of it}';
};
"""
NOMINAL = {"load": np.ones(4)}


@pytest.fixture
def saved(tmp_path):
    def save(text=CASE, name="case.m"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


def test_ac_flow_meets_the_admittance_matrix_with_taps_shifts_and_outages(saved):
    solution = families.acopf(saved()).solve(NOMINAL)
    angle, volt, pg, qg = solution.x.reshape(4, 4)
    V, Y, flows = (volt * np.exp(1j * angle))[:3], np.diag([0, 1 + 2j, -3j]) / 50, []
    for ends, z, charging, ratio in [
        ([0, 1], 0.01 + 0.1j, 0.02, 1),
        ([0, 2], 0.02 + 0.15j, 0.03, 1.04 * np.exp(-3j * np.pi / 180)),
        ([1, 2], 0.015 + 0.12j, 0, 0.97),
    ]:
        own = 1 / z + 0.5j * charging
        block = np.array([[own / abs(ratio) ** 2, -1 / z / np.conj(ratio)], [-1 / z / ratio, own]])
        Y[np.ix_(ends, ends)] += block
        flows.append(50 * abs(V[ends] * np.conj(block @ V[ends])).max())
    generated = 50 * (pg + 1j * qg)
    np.testing.assert_allclose(50 * V * np.conj(Y @ V), generated[:3] - [0, 20 + 5j, 70 + 15j], atol=1e-6)
    assert flows[1] == pytest.approx(35) and flows[2] < 80
    assert not generated[2:].any() and angle[0] == np.radians(5) and solution.dual.ineq.shape == (6,)
    first, second = generated.real[:2]
    assert solution.value == pytest.approx(0.01 * first**2 + 10 * first + 100 + 30 * second + 7)


@pytest.mark.parametrize("model", ["pglib", "matpower"])
def test_dc_flow_by_hand(saved, model):
    """The cheap generator gives as much as the rating of the second branch lets through."""
    r, x = np.array([0.01, 0.02, 0.015]), np.array([0.1, 0.15, 0.12])
    reactance, shift = ((r**2 + x**2) / x, 0) if model == "pglib" else (x * [1, 1.04, 0.97], np.radians(-3))
    around = (35 * reactance[1] + 50 * shift - 35 * reactance[2]) / reactance[0]
    solution = families.dcopf(saved(), model).solve(NOMINAL)
    np.testing.assert_allclose(50 * solution.x[4:], [35 + around, 56 - around, 0, 0], atol=1e-7)


def test_an_island_needs_no_reference_bus(saved):
    text = CASE.replace("4	4	500", "4	2	2").replace(
        "0	0	0	0	1	-30	30;\n]", "0	0	0	0	0	-30	30;\n]"
    )
    apart, together = (families.acopf(saved(case)).solve(NOMINAL).value for case in (text, CASE))
    assert apart - together == pytest.approx(8 + 4 + 2 + 1000)


def test_reactive_costs_count(saved):
    priced = CASE.replace("1000;\n]", "1000;\n" + "2 0 0 1 2.5 0 0 0;\n" * 4 + "]")
    values = [families.acopf(saved(case)).solve(NOMINAL).value for case in (priced, CASE)]
    assert values[0] - values[1] == pytest.approx(5)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CASE.replace("\n", "\r\n"),
        CASE.replace("\n", "\r"),
        CASE.replace(";\n\t", "\n\n\t").replace("mpc", "grid") + "end\n",
        CASE.replace("[\n\t", "[")
        .replace(";\n\t", "; ")
        .replace("0	0", "0, 0")
        .replace("% it's the town", ""),
        CASE.replace("230", "... base\n230").replace("Inf", "inf").replace("0.015", "1.5E-2"),
        CASE.replace("mpc.gen =", "%{\nmpc.baseMVA = 1;\n%}\nmpc.dcline = [10 7 0];\nmpc.gen ="),
        CASE.replace("town", "ville é").encode("latin-1"),
        gzip.compress(CASE.encode()),
    ],
    ids=range(8),
)
def test_a_case_reads_the_same_however_it_is_saved(saved, text):
    plain, other = families.read_case(saved()), families.read_case(saved(text, "other.m"))
    for name, table in vars(plain).items():
        np.testing.assert_array_equal(getattr(other, name), table)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (
            "2	0	0	2	30",
            "1	0	0	2	30",
            "row 2 of mpc.gencost has a piecewise linear cost",
        ),
        ("2	0	0	2	30", "3	0	0	2	30", "unknown cost model"),
        ("2	0	0	2	30", "2	0	0	9	30", "coefficients that it counts"),
        ("	2	0	0	4	1	1	1	1000;\n", "", "each of 4 generators"),
        ("mpc.gencost", "mpc.other", "no mpc.gencost"),
        ("mpc.gen =", "mpc.bus(:, 3) = mpc.bus(:, 3) / 1e3;\nmpc.gen =", "line 11.*Code is not run"),
        ("= 50;", "= 100 / 2;", "line 3.*Code is not run"),
        ("= 50;", "= 0;", "baseMVA"),
        ("];\nmpc.gen =", "]';\nmpc.gen =", "line 5"),
        ("mpc.gen =", "mpc.dcline = [10 7 1];\nmpc.gen =", "DC lines"),
        ("1.05	0.95", "1,05	0,95", "row 3 of mpc.bus seems to have decimal commas"),
        ("1.05	0.95", "1.05", "row 3 of mpc.bus has 12 columns"),
        ("1.05	0.95", "0.95	1.05", "Vmin <= Vmax"),
        ("	70	", "	NaN	", "Pd that is not finite"),
        ("	70	", "	lots	", "other than a number.*lots"),
        ("	7	2	20", "	10	2	20", "repeats a bus number"),
        ("	7	30	0.015", "	7	31	0.015", "bus 31 is used"),
        ("0.015	0.12", "0	0", "row 3 of mpc.branch has no impedance"),
        (
            "40	-40	1	100	1	100	5",
            "0	-40	1	100	1	0	-9",
            "dispatchable load",
        ),
        (CASE[400:], "", "line 11"),
        (CASE, "", "no mpc.baseMVA"),
    ],
    ids=range(21),
)
def test_what_cannot_be_read_is_named(saved, old, new, named):
    assert old in CASE
    with pytest.raises(ValueError, match=f"case.m is not a usable MATPOWER file.*{named}"):
        families.acopf(saved(CASE.replace(old, new)))


def test_too_much_load_is_infeasible(saved):
    for family in (families.acopf(saved()), families.dcopf(saved())):
        solution = family.solve({"load": np.outer([0.5, 3], np.ones(4))}, on_failure="nan")
        assert solution.status.tolist() == [Status.SOLVED, Status.INFEASIBLE]


def test_the_command_line_builds_a_family_on_a_case(saved, command):
    result = command("learn", f"{saved()}:dcopf", "--epochs", 1, "--json")
    assert result.returncode == 0 and json.loads(result.stdout)["unsolved"] == 0, result.stderr
    assert "acopf or dcopf" in command("learn", f"{saved()}:flow").stderr


def test_every_pglib_case_reaches_its_published_objectives(public_data):
    rows = list(csv.DictReader((public_data / "pglib_opf" / "reference.csv").read_text().splitlines()))
    assert rows
    for row in rows:
        case = families.read_case(public_data / "pglib_opf" / f"{row['name']}.m")
        data = {"load": np.ones(len(case.bus))}
        assert f"{families.acopf(case).solve(data).value:.4e}" == row["ac_published"]
        dc = families.dcopf(case).solve(data, on_failure="nan")
        if row["dc_computed"] == "infeasible":
            assert dc.status == Status.INFEASIBLE
        else:
            assert dc.value == pytest.approx(float(row["dc_computed"]), rel=1e-7)


def test_a_second_structure_does_not_overwrite_the_case(tmp_path):
    (tmp_path / "two.m").write_text(CASE + "old.baseMVA = 10;\n")
    with pytest.raises(ValueError, match="both mpc and old"):
        families.read_case(tmp_path / "two.m")


LOADS = """when;Bus 30 (MW);total;bus_4;7
2030-01-01 00:00;35,5;9;1;10
=1+1;;9;1;10
2030-01-01 02:00;700;9;1;10
"""


def test_loads_are_matched_to_buses_by_number(saved):
    loads = families.read_loads(saved(LOADS, "loads.csv"), saved())
    expected = [[1, 0.5, 35.5 / 70, 0.002], [1, 0.5, np.nan, 0.002], [1, 0.5, 10, 0.002]]
    np.testing.assert_allclose(loads.data["load"], expected)
    assert loads.complete().labels == {"when": ["2030-01-01 00:00", "2030-01-01 02:00"]}


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("(MW)", "(kW)", "named 'bus 30'"),
        ("total", "bus 5", "does not have"),
        ("total", "node 7", "name one bus"),
        ("total", "bus 10", "bus 10 has load"),
    ],
)
def test_loads_that_do_not_fit_the_case_are_named(saved, old, new, named):
    with pytest.raises(ValueError, match=named):
        families.read_loads(saved(LOADS.replace(old, new), "loads.csv"), saved())


@pytest.mark.parametrize("build", [families.acopf, families.dcopf])
def test_a_dispatch_meets_the_load_at_its_marginal_price(saved, build):
    case = saved(CASE.replace("70\t15", "70\t0"))
    load = np.array([[1, 0.5, 0.5, 1], [1, 0.5, 0.5 + 1e-4 / 70, 1], [1, 1, 10, 1]])
    dispatch = families.Dispatch(case, build(case).solve({"load": load}, on_failure="zero"))
    assert 46 <= dispatch.power[0].sum() + 1e-6 < 48 and np.isnan(dispatch.power[2]).all()
    assert dispatch.price[0, 2] == pytest.approx((dispatch.cost[1] - dispatch.cost[0]) / 1e-4, rel=1e-3)


def test_the_command_line_goes_from_loads_to_a_dispatch(saved, command, tmp_path):
    given = ["--case", saved(), "--data", saved(LOADS + "2030-01-01 03:00;30;9;1;12\n" * 2, "loads.csv")]
    model, out = tmp_path / "model.safetensors", tmp_path / "dispatch.csv"
    learned = command("learn", "acopf", *given, "--epochs", 1, "--out", model)
    assert learned.returncode == 0, learned.stderr
    assert command("solve", model, *given, "--out", out).returncode == 1
    first, gap, peak, *_ = csv.DictReader(out.read_text().splitlines())
    assert (gap["when"], gap["status"], peak["status"], peak["cost ($/h)"]) == (
        "'=1+1",
        "invalid",
        "infeasible",
        "",
    )
    assert float(first["generator 2 at bus 7 (MW)"]) == pytest.approx(5)
    saved(CASE.replace("70\t15", "71\t15"))
    assert "not a power flow on" in command("evaluate", model, *given).stderr


@pytest.mark.parametrize("number", ["1e155", "1e-320"])
def test_a_number_that_would_overflow_is_refused(saved, number):
    with pytest.raises(ValueError, match=r"row 3 of mpc\.branch has a number above"):
        families.read_case(saved(CASE.replace("0.015", number)))
