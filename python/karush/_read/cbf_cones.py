"""The cones that a CBF file can name (Friberg, 2016; version 4), in those of `karush.solve_cone`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from karush._read.conic import Membership, Sum, triangle

LEAST = {
    **dict.fromkeys(("F", "L+", "L-", "L="), 0),
    **dict.fromkeys(("Q", "SVECPSD", "ONENORM", "INFNORM"), 1),
    **dict.fromkeys(("QR", "GMEAN", "GMEAN*", "GMEANABS", "GMEANABS*"), 2),
    **dict.fromkeys(("EXP", "EXP*"), 3),
}
"""The least length of each cone that takes no weights."""
WEIGHTED = {"POW": "POWCONES", "POWH": "POWCONES", "POW*": "POW*CONES", "POWH*": "POW*CONES"}
"""The section that holds the weights of each of the others."""
ROW_BY_ROW = ("ONENORM", "INFNORM", "GMEAN", "GMEAN*", "GMEANABS", "GMEANABS*")
"""These become a cone for each entry."""
ROW_BY_ROW_COST = 30
"""How many rows such an entry counts for in the limit on size."""


class Cone(NamedTuple):
    name: str
    length: int
    weights: Sequence[float] = ()

    def fits(self) -> bool:
        """Whether a cone of this name can have this length."""
        if self.name in WEIGHTED:
            rest = self.length - len(self.weights)
            return rest == 1 if self.name.startswith("POWH") else rest >= 0
        if self.name == "SVECPSD" and triangle(math.isqrt(2 * self.length)) != self.length:
            return False
        return self.length == 3 if self.name.startswith("EXP") else self.length >= LEAST[self.name]


def restate(cone: Cone, start: int, into: Membership) -> None:
    """States that the slots from `start` on lie in the cone."""
    x = range(start, start + cone.length)
    match cone.name:
        case "F":
            pass
        case "L=":
            into.run("zero", x)
        case "L+" | "L-":
            into.run("nonnegative", x, 1 if cone.name == "L+" else -1)
        case "Q":
            _norm(into, [{x[0]: 1.0}], x[1:])
        case "QR":  # 2uv = ((u + v)^2 - (u - v)^2) / 2
            half = math.sqrt(0.5)
            _norm(into, [{x[0]: half, x[1]: half}, {x[0]: half, x[1]: -half}], x[2:])
        case "EXP":  # x0 >= x1 exp(x2 / x1)
            into.sums("exponential", {x[2]: 1.0}, {x[1]: 1.0}, {x[0]: 1.0})
        case "EXP*":  # x0 >= -x2 exp(x1 / x2 - 1)
            into.sums("exponential", {x[2]: 1.0, x[1]: -1.0}, {x[2]: -1.0}, {x[0]: 1.0})
        case "SVECPSD":  # the lower triangle by columns
            order = math.isqrt(2 * cone.length)
            diagonal = [start + k * order - triangle(k - 1) for k in range(order)]
            into.sums("psd", *({diagonal[i] + j - i: 1.0} for j in range(order) for i in range(j + 1)))
            into.psd.append(order)
        case "INFNORM":
            into.run("nonnegative", x[:1])
            for slot in x[1:]:
                into.absolute({x[0]: 1.0}, {slot: 1.0})
        case "ONENORM":
            sizes = [into.variable() for _ in x[1:]]
            for size, slot in zip(sizes, x[1:], strict=True):
                into.absolute({size: 1.0}, {slot: 1.0})
            into.sums("nonnegative", {x[0]: 1.0} | dict.fromkeys(sizes, -1.0))
        case _:
            _mean(into, cone.name, cone.weights or [1.0] * (cone.length - 1), x)


def _norm(into: Membership, first: list[Sum], rest: range) -> None:
    if (length := len(first) + len(rest)) == 1:
        return into.sums("nonnegative", *first)
    into.sums("second_order", *first)
    into.run("second_order", rest)
    into.second_order.append(length)


def _mean(into: Membership, name: str, weights: Sequence[float], x: range) -> None:
    """A geometric mean of the first slots is above the norm of the rest, or above the last one.

    The dual cones divide each base by its share of the weights.
    """
    dual, total, rest = name.endswith("*"), math.fsum(weights), x[len(weights) :]
    bases = [{slot: total / weight if dual else 1.0} for slot, weight in zip(x, weights, strict=False)]
    if not rest:
        return into.run("nonnegative", x)
    below = {rest[0]: 1.0}
    if name in ("GMEAN*", "POWH*"):
        into.run("nonnegative", rest, -1)
    elif name in ("GMEAN", "POWH"):
        below = {into.variable(): 1.0}
        into.sums("nonnegative", below | {rest[0]: -1.0})
    elif len(rest) > 1:
        below = {into.variable(): 1.0}
        _norm(into, [below], rest)
    into.power(bases, weights, below)
