"""Small seeded QPs in which every input matters."""

import numpy as np

KINDS = ("plain", "soft", "smooth", "soft_smooth", "smooth_lp", "singular")


def random_qp(seed=0, n=5, m=4, p=2, batch=(3,), shared="", kind="plain"):
    """The inputs to vary, and the other arguments, of a feasible QP. Those in `shared` have no batch axes."""
    rng = np.random.default_rng(seed)

    def draw(name, *shape):
        return rng.normal(size=shape if name in shared.split() else batch + shape)

    root, G, A = draw("Q", n, n - 1 if kind == "singular" else n), draw("G", m, n), draw("A", p, n)
    skew = draw("Q", n, n)
    inputs = {
        "Q": root @ root.swapaxes(-1, -2)
        + 0.1 * (skew - skew.swapaxes(-1, -2))
        + 0.3 * np.eye(n) * (kind != "singular"),
        "q": 8 * draw("q", n),
        "G": G,
        "h": 0.3 + 0.3 * np.abs(draw("h", m)),
        "A": A,
        "b": 0.03 * draw("b", p),
        "lb": -0.4 - 0.5 * np.abs(draw("lb", n)),
        "ub": 0.4 + 0.5 * np.abs(draw("ub", n)),
    }
    if "soft" in kind:
        inputs["soft"] = 0.3 + 3 * draw("soft", m) ** 2
    options = {"smooth": 0.3} if "smooth" in kind else {}
    if kind in ("smooth_lp", "singular"):  # any change of such a Q could make it nonconvex
        Q = inputs.pop("Q")
        options["Q"] = Q if kind == "singular" else None
    return inputs, options


def outputs(solution):
    """The fields that have derivatives."""
    return (solution.x, solution.value, *solution.dual, solution.violation)
