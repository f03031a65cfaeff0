"""Classic small nonlinear programs, written from their published formulas.

`hsN` is problem N of Hock and Schittkowski, *Test Examples for Nonlinear Programming Codes* (1981), from its
own start. The others are standard examples of what defeats a line search, a constraint qualification or a
feasibility phase.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import cos, exp, inf, log, pi, sin, sqrt

from nonlinear_workloads import Workload

Function = Callable[..., Any]
ROOT2 = sqrt(2)


@dataclass(frozen=True)
class Classic:
    """Minimize `f` subject to `g >= 0`, `c = 0` and the bounds. Functions take one argument per variable."""

    start: Sequence[float]
    optimum: float | None
    """None if the problem is infeasible."""
    f: Function
    g: Function | None = None
    c: Function | None = None
    lb: Any = -inf
    ub: Any = inf

    def workload(self) -> Workload:
        f, g, c, size = self.f, self.g, self.c, len(self.start)
        return Workload(
            size,
            {},
            lambda rng, count: {},
            lambda y: f(*y),
            None if g is None else lambda y: [-row for row in g(*y)],
            None if c is None else lambda y: c(*y),
            np.full(size, self.lb, float),
            np.full(size, self.ub, float),
            lambda: np.array(self.start, float),
        )

    def is_reached(self, value: float) -> bool:
        return self.optimum is not None and abs(value - self.optimum) <= 1e-5 * max(1, abs(self.optimum))


def rosenbrock(a: Any, b: Any) -> Any:
    return 100 * (b - a**2) ** 2 + (1 - a) ** 2


def hs25(a: Any, b: Any, c: Any) -> Any:
    shares = np.arange(1, 100) / 100
    return sum((exp(-((25 + (-50 * log(s)) ** (2 / 3) - b) ** c) / a) - s) ** 2 for s in shares.tolist())


def hs38(a: Any, b: Any, c: Any, d: Any) -> Any:
    coupling = 10.1 * ((b - 1) ** 2 + (d - 1) ** 2) + 19.8 * (b - 1) * (d - 1)
    return rosenbrock(a, b) + 90 * (d - c**2) ** 2 + (1 - c) ** 2 + coupling


def hs62(a: Any, b: Any, c: Any) -> Any:
    first = 255 * log((a + b + c + 0.03) / (0.09 * a + b + c + 0.03))
    second = 280 * log((b + c + 0.03) / (0.07 * b + c + 0.03))
    return -32.174 * (first + second + 290 * log((c + 0.03) / (0.13 * c + 0.03)))


def hs74(margin: float, optimum: float) -> Classic:
    return Classic(
        [0, 0, 0, 0],
        optimum,
        lambda a, b, c, d: 3 * a + 1e-6 * a**3 + 2 * b + 2e-6 / 3 * b**3,
        lambda a, b, c, d: [d - c + margin, c - d + margin],
        lambda a, b, c, d: [
            1000 * sin(-c - 0.25) + 1000 * sin(-d - 0.25) + 894.8 - a,
            1000 * sin(c - 0.25) + 1000 * sin(c - d - 0.25) + 894.8 - b,
            1000 * sin(d - 0.25) + 1000 * sin(d - c - 0.25) + 1294.8,
        ],
        [0, 0, -margin, -margin],
        [1200, 1200, margin, margin],
    )


def hs78_equalities(a: Any, b: Any, c: Any, d: Any, e: Any) -> Any:
    return [a**2 + b**2 + c**2 + d**2 + e**2 - 10, b * c - 5 * d * e, a**3 + b**3 + 1]


def hs100(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any) -> Any:
    first = (a - 10) ** 2 + 5 * (b - 12) ** 2 + c**4 + 3 * (d - 11) ** 2
    return first + 10 * e**6 + 7 * f**2 + g**4 - 4 * f * g - 10 * f - 8 * g


def hs104(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, h: Any) -> Any:
    return 0.4 * a**0.67 * g**-0.67 + 0.4 * b**0.67 * h**-0.67 + 10 - a - b


def hs111(*x: Any) -> Any:
    energies = [-6.089, -17.164, -34.054, -5.914, -24.721, -14.986, -24.1, -10.708, -26.662, -22.179]
    total = log(sum(exp(entry) for entry in x))
    return sum(exp(entry) * (energy + entry - total) for entry, energy in zip(x, energies, strict=True))


def elements(x: Sequence[Any]) -> Any:
    return [
        x[0] + 2 * x[1] + 2 * x[2] + x[5] + x[9] - 2,
        x[3] + 2 * x[4] + x[5] + x[6] - 1,
        x[2] + x[6] + x[7] + 2 * x[8] + x[9] - 1,
    ]


PROBLEMS = {
    "hs1": Classic([-2, 1], 0, rosenbrock, lb=[-inf, -1.5]),
    "hs3": Classic([10, 1], 0, lambda a, b: b + 1e-5 * (b - a) ** 2, lb=[-inf, 0]),
    "hs5": Classic(
        [0, 0],
        -sqrt(3) / 2 - pi / 3,
        lambda a, b: sin(a + b) + (a - b) ** 2 - 1.5 * a + 2.5 * b + 1,
        lb=[-1.5, -3],
        ub=[4, 3],
    ),
    "hs6": Classic([-1.2, 1], 0, lambda a, b: (1 - a) ** 2, c=lambda a, b: [10 * (b - a**2)]),
    "hs7": Classic(
        [2, 2], -sqrt(3), lambda a, b: log(1 + a**2) - b, c=lambda a, b: [(1 + a**2) ** 2 + b**2 - 4]
    ),
    "hs8": Classic([2, 1], -1, lambda a, b: -1, c=lambda a, b: [a**2 + b**2 - 25, a * b - 9]),
    "hs9": Classic(
        [0, 0], -0.5, lambda a, b: sin(pi * a / 12) * cos(pi * b / 16), c=lambda a, b: [4 * a - 3 * b]
    ),
    "hs10": Classic([-10, 10], -1, lambda a, b: a - b, lambda a, b: [-3 * a**2 + 2 * a * b - b**2 + 1]),
    "hs13": Classic([-2, -2], 1, lambda a, b: (a - 2) ** 2 + b**2, lambda a, b: [(1 - a) ** 3 - b], lb=0),
    "hs15": Classic([-2, 1], 306.5, rosenbrock, lambda a, b: [a * b - 1, a + b**2], ub=[0.5, inf]),
    "hs16": Classic(
        [-2, 1], 0.25, rosenbrock, lambda a, b: [a + b**2, a**2 + b], lb=[-0.5, -inf], ub=[0.5, 1]
    ),
    "hs17": Classic([-2, 1], 1, rosenbrock, lambda a, b: [b**2 - a, a**2 - b], lb=[-0.5, -inf], ub=[0.5, 1]),
    "hs18": Classic(
        [2, 2],
        5,
        lambda a, b: 0.01 * a**2 + b**2,
        lambda a, b: [a * b - 25, a**2 + b**2 - 25],
        lb=[2, 0],
        ub=50,
    ),
    "hs19": Classic(
        [20.1, 5.84],
        -6961.81381,
        lambda a, b: (a - 10) ** 3 + (b - 20) ** 3,
        lambda a, b: [(a - 5) ** 2 + (b - 5) ** 2 - 100, 82.81 - (b - 5) ** 2 - (a - 6) ** 2],
        lb=[13, 0],
        ub=100,
    ),
    "hs23": Classic(
        [3, 1],
        2,
        lambda a, b: a**2 + b**2,
        lambda a, b: [a + b - 1, a**2 + b**2 - 1, 9 * a**2 + b**2 - 9, a**2 - b, b**2 - a],
        lb=-50,
        ub=50,
    ),
    "hs25": Classic([100, 12.5, 3], 0, hs25, lb=[0.1, 0, 0], ub=[100, 25.6, 5]),
    "hs26": Classic(
        [-2.6, 2, 2],
        0,
        lambda a, b, c: (a - b) ** 2 + (b - c) ** 4,
        c=lambda a, b, c: [(1 + b**2) * a + c**4 - 3],
    ),
    "hs27": Classic(
        [2, 2, 2],
        0.04,
        lambda a, b, c: 0.01 * (a - 1) ** 2 + (b - a**2) ** 2,
        c=lambda a, b, c: [a + c**2 + 1],
    ),
    "hs29": Classic(
        [1, 1, 1], -16 * ROOT2, lambda a, b, c: -a * b * c, lambda a, b, c: [48 - a**2 - 2 * b**2 - 4 * c**2]
    ),
    "hs30": Classic(
        [1, 1, 1],
        1,
        lambda a, b, c: a**2 + b**2 + c**2,
        lambda a, b, c: [a**2 + b**2 - 1],
        lb=[1, -10, -10],
        ub=10,
    ),
    "hs32": Classic(
        [0.1, 0.7, 0.2],
        1,
        lambda a, b, c: (a + 3 * b + c) ** 2 + 4 * (a - b) ** 2,
        lambda a, b, c: [6 * b + 4 * c - a**3 - 3],
        lambda a, b, c: [1 - a - b - c],
        lb=0,
    ),
    "hs33": Classic(
        [0, 0, 3],
        ROOT2 - 6,
        lambda a, b, c: (a - 1) * (a - 2) * (a - 3) + c,
        lambda a, b, c: [c**2 - a**2 - b**2, a**2 + b**2 + c**2 - 4],
        lb=0,
        ub=[inf, inf, 5],
    ),
    "hs34": Classic(
        [0, 1.05, 2.9],
        -log(log(10)),
        lambda a, b, c: -a,
        lambda a, b, c: [b - exp(a), c - exp(b)],
        lb=0,
        ub=[100, 100, 10],
    ),
    "hs38": Classic([-3, -1, -3, -1], 0, hs38, lb=-10, ub=10),
    "hs39": Classic(
        [2, 2, 2, 2], -1, lambda a, b, c, d: -a, c=lambda a, b, c, d: [b - a**3 - c**2, a**2 - b - d**2]
    ),
    "hs40": Classic(
        [0.8] * 4,
        -0.25,
        lambda a, b, c, d: -a * b * c * d,
        c=lambda a, b, c, d: [a**3 + b**2 - 1, a**2 * d - c, d**2 - b],
    ),
    "hs44": Classic(
        [0] * 4,
        -15,
        lambda a, b, c, d: a - b - c - a * c + a * d + b * c - b * d,
        lambda a, b, c, d: [
            8 - a - 2 * b,
            12 - 4 * a - b,
            12 - 3 * a - 4 * b,
            8 - 2 * c - d,
            8 - c - 2 * d,
            5 - c - d,
        ],
        lb=0,
    ),
    "hs46": Classic(
        [ROOT2 / 2, 1.75, 0.5, 2, 2],
        0,
        lambda a, b, c, d, e: (a - b) ** 2 + (c - 1) ** 2 + (d - 1) ** 4 + (e - 1) ** 6,
        c=lambda a, b, c, d, e: [a**2 * d + sin(d - e) - 1, b + c**4 * d**2 - 2],
    ),
    "hs49": Classic(
        [10, 7, 2, -3, 0.8],
        0,
        lambda a, b, c, d, e: (a - b) ** 2 + (c - 1) ** 2 + (d - 1) ** 4 + (e - 1) ** 6,
        c=lambda a, b, c, d, e: [a + b + c + 4 * d - 7, c + 5 * e - 6],
    ),
    "hs56": Classic(
        [1, 1, 1, 0.50973968, 0.50973968, 0.50973968, 0.98511078],
        -3.456,
        lambda a, b, c, *_: -a * b * c,
        c=lambda a, b, c, d, e, f, g: [
            a - 4.2 * sin(d) ** 2,
            b - 4.2 * sin(e) ** 2,
            c - 4.2 * sin(f) ** 2,
            a + 2 * b + 2 * c - 7.2 * sin(g) ** 2,
        ],
    ),
    "hs61": Classic(
        [0, 0, 0],
        -143.6461422,
        lambda a, b, c: 4 * a**2 + 2 * b**2 + 2 * c**2 - 33 * a + 16 * b - 24 * c,
        c=lambda a, b, c: [3 * a - 2 * b**2 - 7, 4 * a - c**2 - 11],
    ),
    "hs62": Classic([0.7, 0.2, 0.1], -26272.51448, hs62, c=lambda a, b, c: [a + b + c - 1], lb=0, ub=1),
    "hs63": Classic(
        [2, 2, 2],
        961.7151721,
        lambda a, b, c: 1000 - a**2 - 2 * b**2 - c**2 - a * b - a * c,
        c=lambda a, b, c: [8 * a + 14 * b + 7 * c - 56, a**2 + b**2 + c**2 - 25],
        lb=0,
    ),
    "hs64": Classic(
        [1, 1, 1],
        6299.842428,
        lambda a, b, c: 5 * a + 50000 / a + 20 * b + 72000 / b + 10 * c + 144000 / c,
        lambda a, b, c: [1 - 4 / a - 32 / b - 120 / c],
        lb=1e-5,
    ),
    "hs65": Classic(
        [-5, 5, 0],
        0.9535288567,
        lambda a, b, c: (a - b) ** 2 + (a + b - 10) ** 2 / 9 + (c - 5) ** 2,
        lambda a, b, c: [48 - a**2 - b**2 - c**2],
        lb=[-4.5, -4.5, -5],
        ub=[4.5, 4.5, 5],
    ),
    "hs71": Classic(
        [1, 5, 5, 1],
        17.0140173,
        lambda a, b, c, d: a * d * (a + b + c) + c,
        lambda a, b, c, d: [a * b * c * d - 25],
        lambda a, b, c, d: [a**2 + b**2 + c**2 + d**2 - 40],
        1,
        5,
    ),
    "hs72": Classic(
        [1] * 4,
        727.67937,
        lambda a, b, c, d: 1 + a + b + c + d,
        lambda a, b, c, d: [
            0.0401 - 4 / a - 2.25 / b - 1 / c - 0.25 / d,
            0.010085 - 0.16 / a - 0.36 / b - 0.64 / c - 0.64 / d,
        ],
        lb=0.001,
        ub=[4e5, 3e5, 2e5, 1e5],
    ),
    "hs74": hs74(0.55, 5126.4981),
    "hs75": hs74(0.48, 5174.4129),
    "hs77": Classic(
        [2] * 5,
        0.24150513,
        lambda a, b, c, d, e: (a - 1) ** 2 + (a - b) ** 2 + (c - 1) ** 2 + (d - 1) ** 4 + (e - 1) ** 6,
        c=lambda a, b, c, d, e: [a**2 * d + sin(d - e) - 2 * ROOT2, b + c**4 * d**2 - 8 - ROOT2],
    ),
    "hs78": Classic(
        [-2, 1.5, 2, -1, -1], -2.91970041, lambda a, b, c, d, e: a * b * c * d * e, c=hs78_equalities
    ),
    "hs81": Classic(
        [-2, 2, 2, -1, -1],
        0.0539498478,
        lambda a, b, c, d, e: exp(a * b * c * d * e) - 0.5 * (a**3 + b**3 + 1) ** 2,
        c=hs78_equalities,
        lb=[-2.3, -2.3, -3.2, -3.2, -3.2],
        ub=[2.3, 2.3, 3.2, 3.2, 3.2],
    ),
    "hs93": Classic(
        [5.54, 4.4, 12.02, 11.82, 0.702, 0.852],
        135.075961,
        lambda a, b, c, d, e, f: (
            a * d * (a + b + c) * (0.0204 + 0.0607 * e**2)
            + b * c * (a + 1.57 * b + d) * (0.0187 + 0.0437 * f**2)
        ),
        lambda a, b, c, d, e, f: [
            0.001 * a * b * c * d * e * f - 2.07,
            1 - 0.00062 * a * d * e**2 * (a + b + c) - 0.00058 * b * c * f**2 * (a + 1.57 * b + d),
        ],
        lb=0,
    ),
    "hs100": Classic(
        [1, 2, 0, 4, 0, 1, 1],
        680.6300573,
        hs100,
        lambda a, b, c, d, e, f, g: [
            127 - 2 * a**2 - 3 * b**4 - c - 4 * d**2 - 5 * e,
            282 - 7 * a - 3 * b - 10 * c**2 - d + e,
            196 - 23 * a - b**2 - 6 * f**2 + 8 * g,
            -4 * a**2 - b**2 + 3 * a * b - 2 * c**2 - 5 * f + 11 * g,
        ],
    ),
    "hs104": Classic(
        [6, 3, 0.4, 0.2, 6, 6, 1, 0.5],
        3.9511634396,
        hs104,
        lambda a, b, c, d, e, f, g, h: [
            1 - 0.0588 * e * g - 0.1 * a,
            1 - 0.0588 * f * h - 0.1 * a - 0.1 * b,
            1 - 4 * c / e - 2 * c**-0.71 / e - 0.0588 * c**-1.3 * g,
            1 - 4 * d / f - 2 * d**-0.71 / f - 0.0588 * d**-1.3 * h,
            hs104(a, b, c, d, e, f, g, h) - 1,
            4.2 - hs104(a, b, c, d, e, f, g, h),
        ],
        lb=0.1,
        ub=10,
    ),
    "hs106": Classic(
        [5000, 5000, 5000, 200, 350, 150, 225, 425],
        7049.248,
        lambda a, b, c, *_: a + b + c,
        lambda a, b, c, d, e, f, g, h: [
            1 - 0.0025 * (d + f),
            1 - 0.0025 * (e + g - d),
            1 - 0.01 * (h - e),
            a * f - 833.33252 * d - 100 * a + 83333.333,
            b * g - 1250 * e - b * d + 1250 * d,
            c * h - 1250000 - c * e + 2500 * e,
        ],
        lb=[100, 1000, 1000] + [10] * 5,
        ub=[10000] * 3 + [1000] * 5,
    ),
    "hs108": Classic(
        [1] * 9,
        -sqrt(3) / 2,
        lambda a, b, c, d, e, f, g, h, i: -0.5 * (a * d - b * c + c * i - e * i + e * h - f * g),
        lambda a, b, c, d, e, f, g, h, i: [
            1 - c**2 - d**2,
            1 - i**2,
            1 - e**2 - f**2,
            1 - a**2 - (b - i) ** 2,
            1 - (a - e) ** 2 - (b - f) ** 2,
            1 - (a - g) ** 2 - (b - h) ** 2,
            1 - (c - e) ** 2 - (d - f) ** 2,
            1 - (c - g) ** 2 - (d - h) ** 2,
            1 - g**2 - (h - i) ** 2,
            a * d - b * c,
            c * i,
            -e * i,
            e * h - f * g,
        ],
        lb=[-inf] * 8 + [0],
    ),
    "hs111": Classic(
        [-2.3] * 10, -47.76109026, hs111, c=lambda *x: elements([exp(entry) for entry in x]), lb=-100, ub=100
    ),
    "hs112": Classic(
        [0.1] * 10, -47.76109026, lambda *x: hs111(*map(log, x)), c=lambda *x: elements(x), lb=1e-6
    ),
    "maratos": Classic(
        [cos(1), sin(1)], -1, lambda a, b: 2 * (a**2 + b**2 - 1) - a, c=lambda a, b: [a**2 + b**2 - 1]
    ),
    "waechter_biegler": Classic(
        [-2, 1, 1], 1, lambda a, b, c: a, c=lambda a, b, c: [a**2 - b - 1, a - c - 0.5], lb=[-inf, 0, 0]
    ),
    "waechter_biegler_slackless": Classic([-3], 1, lambda a: a, lambda a: [a**2 - 1, a - 0.5]),
    "powell_badly_scaled": Classic(
        [0, 1], 0, lambda a, b: 0, c=lambda a, b: [1e4 * a * b - 1, exp(-a) + exp(-b) - 1.0001]
    ),
    "powell_singular": Classic(
        [3, -1, 0, 1],
        0,
        lambda a, b, c, d: (a + 10 * b) ** 2 + 5 * (c - d) ** 2 + (b - 2 * c) ** 4 + 10 * (a - d) ** 4,
    ),
    "brown_badly_scaled": Classic(
        [1, 1], 0, lambda a, b: (a - 1e6) ** 2 + (b - 2e-6) ** 2 + (a * b - 2) ** 2
    ),
    "complementarity": Classic(
        [0.5, 2], 1, lambda a, b: (a - 1) ** 2 + (b - 1) ** 2, lambda a, b: [-a * b], lb=0
    ),
    "vanishing_gradient": Classic([1, 1], 0, lambda a, b: (b - 1) ** 2, c=lambda a, b: [a**2, a**3]),
    "double_root": Classic([1], 0, lambda a: a, c=lambda a: [a**2]),
    "tangent_discs": Classic(
        [0.3, 0.4], 0, lambda a, b: a + b, lambda a, b: [1 - (a - 1) ** 2 - b**2, 1 - (a + 1) ** 2 - b**2]
    ),
    "cusp": Classic([1, 1], 0, lambda a, b: a, lambda a, b: [a**3 - b, b]),
    "repeated_rows": Classic(
        [2, 0.5, 1],
        -sqrt(3),
        lambda a, b, c: a + b + c,
        c=lambda a, b, c: [a**2 + b**2 + c**2 - 1, 3 * (a**2 + b**2 + c**2) - 3],
    ),
    "no_interior": Classic(
        [2, 1], -ROOT2, lambda a, b: a + b, lambda a, b: [1 - a**2 - b**2, a**2 + b**2 - 1]
    ),
    "weakly_active": Classic(
        [1, 2], 0, lambda a, b: a**2 + b**4 + b**2, lambda a, b: [sin(a), b + a], lb=-1, ub=3
    ),
    "infeasible_disc": Classic([1, 1], None, lambda a, b: a + b, lambda a, b: [-1 - a**2 - b**2]),
    "infeasible_discs": Classic(
        [0.5, 2], None, lambda a, b: b, lambda a, b: [1 - a**2 - b**2, 1 - (a - 3) ** 2 - b**2]
    ),
    "infeasible_isolated": Classic(
        [3, 2],
        None,
        lambda a, b: a + b,
        lambda a, b: [-(a**2) + b - 1, -(a**2) - b - 1, a - b**2 - 1, -a - b**2 - 1],
    ),
    "infeasible_exponential": Classic(
        [3, 2], None, lambda a, b: a + b, lambda a, b: [b - a**2 - 1, 0.3 * (1 - exp(b))]
    ),
    "infeasible_equalities": Classic(
        [1, 2], None, lambda a, b: a**2 + cos(b), c=lambda a, b: [a**2 + b**2 - 1, a + b - 2]
    ),
    "infeasible_box": Classic([0, 0], None, lambda a, b: exp(a - b), c=lambda a, b: [a * b - 2], lb=-1, ub=1),
}
