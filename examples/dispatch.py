"""A learned dispatcher for a small power network, from a CSV file of hourly loads to one of MW and prices.

It makes up a year of loads, with a cold spell that the network cannot serve and some hours without readings.
It learns from the odd weeks, and dispatches the even ones. Every answer is certified by the exact solver.
"""

import csv
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import karush
from common import options, positive, print_table, save
from karush import Status, families

NETWORK = """
mpc.baseMVA = 100;
%          bus type  Pd  Qd  Gs  Bs  area Vm Va  kV  zone Vmax Vmin
mpc.bus = [1   3     0   0   0   0   1    1  0   230 1    1.06 0.94
           2   2     40  10  0   0   1    1  0   230 1    1.06 0.94
           3   2     0   0   0   0   1    1  0   230 1    1.06 0.94
           4   1     110 30  0   0   1    1  0   230 1    1.06 0.94
           5   1     90  25  0   10  1    1  0   230 1    1.06 0.94
           6   1     60  20  0   0   1    1  0   230 1    1.06 0.94];
%          bus Pg Qg Qmax Qmin Vg MVA on Pmax Pmin
mpc.gen = [1   0  0  120  -80  1  100 1  220  20
           2   0  0  90   -60  1  100 1  120  10
           3   0  0  70   -50  1  100 1  80   0];
mpc.gencost = [2 0 0 3 0.02 18 0; 2 0 0 3 0.06 26 0; 2 0 0 3 0.2 45 0];
%             from to r     x    b    MVA       tap shift on angles
mpc.branch = [1    2  0.01  0.06 0.03 100 0 0   0   0     1  -30 30
              1    4  0.015 0.08 0.03 120 0 0   0   0     1  -30 30
              2    4  0.02  0.1  0.02 70  0 0   0   0     1  -30 30
              2    5  0.015 0.09 0.02 110 0 0   0   0     1  -30 30
              3    6  0.01  0.06 0.02 100 0 0   0   0     1  -30 30
              4    5  0.03  0.15 0.02 50  0 0   0   0     1  -30 30
              5    6  0.02  0.1  0.02 70  0 0   0   0     1  -30 30];
"""
WEEK = 7 * 24


def write_loads(path: Path, case: families.Case, hours: np.typing.NDArray[np.int_], seed: int) -> None:
    """MW by bus: high by day and in winter, higher still on 12 January, and unknown on two mornings."""
    buses, day = case.bus[case.bus["Pd"] > 0], hours // 24
    level = (
        0.8 - 0.2 * np.cos(np.pi * (hours - 4) / 12) + 0.1 * np.cos(2 * np.pi * day / 365) + 0.5 * (day == 11)
    )
    noise = np.random.default_rng(seed).normal(1, 0.04, (len(hours), len(buses)))
    megawatts = (level[:, None] * noise * buses["Pd"]).round(2).astype(str)
    megawatts[(day % 7 == 2) & (day < 14) & (hours % 24 < 6)] = ""
    with path.open("w", newline="") as file:
        rows = np.c_[(np.datetime64("2030-01-01T00:00") + 60 * hours).astype(str), megawatts]
        csv.writer(file).writerows([["time", *(f"bus {bus:.0f} (MW)" for bus in buses["bus_i"])], *rows])


def draw(dispatch: families.Dispatch) -> Figure:
    figure = Figure(figsize=(9, 5), layout="constrained")
    power, price = figure.subplots(2, sharex=True)
    power.stackplot(range(WEEK), dispatch.power[:WEEK].T, labels=["base load", "mid merit", "peaker"])
    power.set(title="The first week dispatched, blank where a reading or a solution is missing", ylabel="MW")
    power.legend(loc="lower left")
    price.plot(dispatch.price[:WEEK], linewidth=1)
    price.set(xlabel="hour", ylabel="price at each bus, $/MWh")
    return figure


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--weeks", type=positive, default=26, help="of each kind (default: 26)")
    args = parser.parse_args()
    (args.out / "network.m").write_text(NETWORK)
    case = families.read_case(args.out / "network.m")
    hours = np.arange(2 * args.weeks * WEEK).reshape(-1, 2, WEEK)
    write_loads(args.out / "past.csv", case, hours[:, 0].ravel(), args.seed)
    write_loads(args.out / "forecast.csv", case, hours[:, 1].ravel(), args.seed + 1)

    past = families.read_loads(args.out / "past.csv", case).complete()
    solver = karush.learn(families.acopf(case), past.data, seed=args.seed)
    solver.save(args.out / "dispatcher.safetensors")

    solver = karush.load(args.out / "dispatcher.safetensors")
    forecast = families.read_loads(args.out / "forecast.csv", case)
    print(solver.evaluate(forecast.complete().data))
    dispatch = families.Dispatch(case, solver.solve(forecast.data, on_failure="nan"))
    dispatch.save(args.out / "dispatch.csv", forecast.labels)
    print_table({"hours": {status.name.lower(): str(np.sum(dispatch.status == status)) for status in Status}})
    save(draw(dispatch), args.out / "dispatch.png")


if __name__ == "__main__":
    main()
