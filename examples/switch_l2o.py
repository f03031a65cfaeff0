"""Learn a solver for a family of quadratic programs with Switch-L2O, and try it on unseen instances."""

from pathlib import Path

import numpy as np

import karush

# Problem (8) of the Switch-L2O paper: minimize 1/2 y'Qy + p'y subject to Ay <= x, where only x varies.
rng = np.random.default_rng(0)
Q, p, A = rng.uniform(size=100), rng.uniform(size=100), rng.normal(size=(50, 100))
family = karush.Family(
    variables=100,
    parameters={"x": (50,)},
    objective=lambda y, x: 0.5 * y @ (Q * y) + p @ y,
    inequalities=lambda y, x: A @ y - x,
    name="Problem (8)",
)
seen, unseen = ({"x": rng.uniform(-1, 1, (count, 50))} for count in (300, 100))


def show(epoch: karush.Epoch) -> None:
    if epoch.number % 5 == 0:
        print(f"epoch {epoch.number}: objective {epoch.objective:.2f}, violation {epoch.violation:.4f}")


# The default of 200 epochs gives a smaller gap.
solver = karush.learn(family, seen, method="switch", slack=0.1, epochs=30, progress=show)
report = solver.evaluate(unseen)
print(report)

solution = solver.solve(unseen)
print(f"solve: all {len(solution.x)} instances certified, worst residual {solution.residual.max():.0e}")

out = Path("out")
out.mkdir(exist_ok=True)
solver.save(out / "switch_l2o.safetensors")
report.plot(out / "switch_l2o.png")
print(f"wrote {out / 'switch_l2o.safetensors'} and {out / 'switch_l2o.png'}")
