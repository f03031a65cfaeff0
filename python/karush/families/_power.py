"""Optimal power flow on a MATPOWER case. Powers are per unit of the case's base, and angles in radians."""

import os
from typing import Any, Literal, TypeAlias

import numpy as np

from karush._arrays import Array
from karush._family import Family
from karush._read.matpower import Case, read_case

Source: TypeAlias = Case | str | os.PathLike[str]

_REFERENCE, _ISOLATED = 3, 4


def as_case(case: Source) -> Case:
    return case if isinstance(case, Case) else read_case(case)


def is_built_on(family: Family, case: Case) -> bool:
    """Whether `family` is a power flow with the buses, the number of generators and the demand of `case`."""
    buses, kinds = len(case.bus), {"dcopf": 1, "acopf": 2}.get(family.name or "", 0)
    if (family.parameters, family.variables) != ({"load": (buses,)}, kinds * (buses + len(case.gen))):
        return False
    idle, loaded = family.evaluate(np.ones(family.variables), {"load": np.indices((2, buses))[0]}).equalities
    return np.allclose(case.base * (loaded - idle)[:buses], (case.bus["type"] != _ISOLATED) * case.bus["Pd"])


def acopf(case: Source) -> Family:
    """AC optimal power flow in polar form. The parameter `load` multiplies each bus's demand.

    The variables are every bus's angle, every bus's voltage, then every generator's real and its reactive
    power. The equalities are every bus's real balance, then its reactive one. The inequalities are the
    ratings at the from ends and at the to ends, then the upper and the lower limits on angle differences.
    """
    grid = _Grid(case)
    bus, gen, line, base = grid.case.bus, grid.case.gen, grid.line, grid.case.base
    admittance = 1 / (line["r"] + 1j * line["x"])
    g, b, charging = admittance.real, admittance.imag, line["b"] / 2
    ends = np.cumsum([len(bus), len(bus), len(gen)])

    def flows(y: Any) -> tuple[Any, Any, Any, Any]:
        """The real and reactive power into each branch at its from end, then at its to end."""
        angle, volt, _, _ = np.split(y, ends)
        near, far = volt[grid.source] / grid.tap, volt[grid.sink]
        turn = grid.differences(angle) - grid.shift
        cos, sin = near * far * np.cos(turn), near * far * np.sin(turn)
        return (
            g * (near**2 - cos) - b * sin,
            b * cos - g * sin - (b + charging) * near**2,
            g * (far**2 - cos) + b * sin,
            b * cos + g * sin - (b + charging) * far**2,
        )

    def balance(y: Any, load: Any) -> Any:
        (_, volt, pg, qg), (pf, qf, pt, qt) = np.split(y, ends), flows(y)
        return [
            grid.balance(load * bus["Pd"] + bus["Gs"] * volt**2, pf, pt, pg),
            grid.balance(load * bus["Qd"] - bus["Bs"] * volt**2, qf, qt, qg),
        ]

    def limits(y: Any, load: Any) -> Any:
        pf, qf, pt, qt = (flow[grid.rated] / grid.rating for flow in flows(y))
        return [pf**2 + qf**2 - 1, pt**2 + qt**2 - 1, *grid.angle_limits(y)]

    def objective(y: Any, load: Any) -> Any:
        _, _, pg, qg = np.split(y, ends)
        return grid.cost(grid.case.real_cost, pg) + grid.cost(grid.case.reactive_cost, qg)

    volts = np.where(grid.live, [bus["Vmin"], bus["Vmax"]], 1)
    powers = (np.where(grid.running, [gen[f"{kind}min"], gen[f"{kind}max"]], 0) / base for kind in "PQ")
    lb, ub = np.hstack([grid.angle_bounds, volts, *powers])
    flat = np.r_[grid.flat_angles, np.ones(len(bus)), np.zeros(2 * len(gen))]
    start = _middle(lb, ub, flat)
    return Family(len(lb), {"load": len(bus)}, objective, limits, balance, lb, ub, start, name="acopf")


def dcopf(case: Source, model: Literal["pglib", "matpower"] = "pglib") -> Family:
    """DC optimal power flow. The parameter `load` multiplies each bus's demand.

    The variables are every bus's angle, then every generator's power. The equalities are every bus's balance.
    The inequalities are the ratings forward and backward, then the upper and the lower limits on angle
    differences.

    Args:
        case: A case, or the path of its file.
        model: `"pglib"`, behind that library's published results, takes `x / (r^2 + x^2)` as a branch's
            susceptance and ignores taps and shifts. `"matpower"` takes `1 / (x tap)` and applies shifts.
    """
    if not isinstance(model, str) or model not in ("pglib", "matpower"):
        raise ValueError(f"model must be 'pglib' or 'matpower', not {model!r}")
    grid = _Grid(case)
    bus, gen, r, x = grid.case.bus, grid.case.gen, grid.line["r"], grid.line["x"]
    if model == "matpower" and not x.all():
        raise ValueError("a branch in service has no reactance, which MATPOWER's DC model divides by")
    susceptance, shift = (x / (r**2 + x**2), 0) if model == "pglib" else (1 / (x * grid.tap), grid.shift)

    def flows(y: Any) -> Any:
        return susceptance * (grid.differences(y) - shift)

    def balance(y: Any, load: Any) -> Any:
        return grid.balance(load * bus["Pd"] + bus["Gs"], flows(y), -flows(y), y[len(bus) :])

    def limits(y: Any, load: Any) -> Any:
        rated = flows(y)[grid.rated]
        return [rated - grid.rating, -rated - grid.rating, *grid.angle_limits(y)]

    def objective(y: Any, load: Any) -> Any:
        return grid.cost(grid.case.real_cost, y[len(bus) :])

    powers = np.where(grid.running, [gen["Pmin"], gen["Pmax"]], 0) / grid.case.base
    lb, ub = np.hstack([grid.angle_bounds, powers])
    start = _middle(lb, ub, np.r_[grid.flat_angles, np.zeros(len(gen))])
    return Family(len(lb), {"load": len(bus)}, objective, limits, balance, lb, ub, start, name="dcopf")


class _Grid:
    """What is in service, and how it connects. The buses and generators that are not keep their places."""

    def __init__(self, source: Source) -> None:
        self.case = case = as_case(source)
        self.live = case.bus["type"] != _ISOLATED
        sites, sources, sinks = map(case.rows_of, (case.gen["bus"], case.branch["fbus"], case.branch["tbus"]))
        self.running = (case.gen["status"] > 0) & self.live[sites]
        closed = (case.branch["status"] != 0) & self.live[sources] & self.live[sinks]
        self.line, self.source, self.sink = case.branch[closed], sources[closed], sinks[closed]
        self.tap = np.where(self.line["ratio"] == 0, 1, self.line["ratio"])
        self.shift = np.radians(self.line["angle"])
        self.rated = (self.line["rateA"] > 0) & np.isfinite(self.line["rateA"])
        self.rating = self.line["rateA"][self.rated] / case.base
        self._at_site, self._at_source, self._at_sink = map(self._incidence, (sites, self.source, self.sink))
        self.flat_angles, self.angle_bounds = self._references()

    def _incidence(self, buses: Array) -> Any:
        from scipy.sparse import coo_array

        count = len(buses)
        return coo_array((np.ones(count), (buses, np.arange(count))), shape=(len(self.live), count))

    def _references(self) -> tuple[Array, Array]:
        """A first angle for each bus, and bounds that hold the reference buses, or else one bus an island."""
        from scipy.sparse.csgraph import connected_components

        _, islands = connected_components(self._at_source @ self._at_sink.T, directed=False)
        fixed, given = self.case.bus["type"] == _REFERENCE, np.radians(self.case.bus["Va"])
        order = np.argsort(~fixed, kind="stable")
        leaders = order[np.unique(islands[order], return_index=True)[1]]
        fixed[leaders] = True
        return given[leaders][islands], np.where(fixed, given, [[-np.inf], [np.inf]])

    def differences(self, angle: Any) -> Any:
        return angle[self.source] - angle[self.sink]

    def angle_limits(self, angle: Any) -> list[Any]:
        """A limit of 360 degrees or more is none, and so are two limits of zero."""
        least, most, turn = self.line["angmin"], self.line["angmax"], self.differences(angle)
        given = (least != 0) | (most != 0)
        upper, lower = given & (most < 360), given & (least > -360)
        return [turn[upper] - np.radians(most[upper]), np.radians(least[lower]) - turn[lower]]

    def balance(self, demand: Any, at_source: Any, at_sink: Any, supply: Any) -> Any:
        """What leaves each bus, less what is generated there. `demand` is in MW or MVAr."""
        leaving = self._at_source @ at_source + self._at_sink @ at_sink
        return self.live / self.case.base * demand + leaving - self._at_site @ supply

    def cost(self, coefficients: Array, power: Any) -> Any:
        """In $/h, by Horner's rule."""
        columns, total = coefficients[self.running].T, 0
        for column in columns[np.logical_or.accumulate(columns.any(axis=1))]:
            total = total * (self.case.base * power[self.running]) + column
        return np.sum(total)


def _middle(lb: Array, ub: Array, otherwise: Array) -> Array:
    both = np.isfinite(lb) & np.isfinite(ub)
    return np.where(both, np.where(both, lb, 0) / 2 + np.where(both, ub, 0) / 2, otherwise)
