"""Cone programs that are built around a known solution, and a known derivative."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from karush import Cones
from workloads import Array

STEP = 1e-6


@dataclass(frozen=True)
class Planted:
    cones: Cones
    inputs: dict[str, Array]
    x: Array
    changes: dict[str, Array]
    """A change of `q` and `b`, which need a gradient."""
    x_change: Array
    """How `x` follows it."""


def packed(matrices: Array) -> Array:
    columns, rows = np.tril_indices(matrices.shape[-1])
    return np.asarray(matrices[..., rows, columns] * np.where(rows == columns, 1, np.sqrt(2)))


def touching(kind: str, size: float, numbers: Array) -> tuple[Array, Array, Sequence[float]]:
    """A slack on a cone's boundary and the dual against it, both smooth in `numbers`; and a way inward."""
    if kind == "nonnegative":
        return 0 * numbers, np.ones_like(numbers), [1]
    if kind == "second_order":
        one, unit = np.ones((len(numbers), 1)), numbers / np.linalg.norm(numbers, axis=1, keepdims=True)
        return np.c_[one, unit], np.c_[one, -unit], [1] + [0] * numbers.shape[1]
    if kind == "psd":
        order = int(size)
        basis = np.linalg.qr(numbers.reshape(-1, order, order))[0] * np.linspace(0.7, 1.4, order)
        left, right = np.split(basis, [order // 2], axis=2)
        return packed(left @ left.mT), packed(right @ right.mT), list(packed(np.eye(order)))
    ratio, one = numbers[:, :1], np.ones((len(numbers), 1))
    if kind == "exponential":
        return np.c_[ratio, one, np.exp(ratio)], np.c_[-one, ratio - 1, np.exp(-ratio)], [0, 0, 1]
    x, z = np.exp(ratio), np.exp(size * ratio)
    return np.c_[x, one, z], np.c_[size * z / x, (1 - size) * z, -one], [1, 1, 0]


def complementary(cones: Cones, batch: int, active: float, moved: float) -> tuple[Array, Array]:
    """Slacks and duals, of which this share touch, as a smooth function of `moved`."""
    rng = np.random.default_rng(1)
    blocks: list[tuple[str, float, int]] = [("nonnegative", 1, 1)] * cones.nonnegative
    blocks += [("second_order", size, size - 1) for size in cones.second_order]
    blocks += [("psd", order, order**2) for order in cones.psd]
    blocks += [("exponential", 3, 1)] * cones.exponential + [("power", a, 1) for a in cones.power]
    slacks, duals = [np.zeros((batch, cones.zero))], [rng.normal(size=(batch, cones.zero))]
    for kind, size, count in blocks:
        start, direction = 0.7 * rng.normal(size=(2, batch, count))
        slack, dual, inward = touching(kind, size, start + moved * direction)
        held, lengths = rng.uniform(size=(batch, 1)) < active, rng.uniform(0.5, 2, (2, batch, 1))
        slacks.append((lengths[0] + moved) * (slack + ~held * np.array(inward)))
        duals.append((lengths[1] - moved) * dual * held)
    return np.concatenate(slacks, axis=1), np.concatenate(duals, axis=1)


def planted(
    cones: Cones, n: int, batch: int, active: float = 0.5, condition: float = 10, shared: bool = True
) -> Planted:
    """A dense problem, in which `Q` has this condition number. Its matrices are `shared`, or batched."""
    rng, lead = np.random.default_rng(0), () if shared else (batch,)
    m = complementary(cones, 1, active, 0)[0].shape[1]
    basis = np.linalg.qr(rng.normal(size=(*lead, n, n)))[0] * np.geomspace(1, condition**-0.5, n)
    Q, A = basis @ basis.mT, rng.normal(size=(*lead, m, n)) / np.sqrt(n)
    Q, (x, x_change) = 0.5 * (Q + Q.mT), rng.normal(size=(2, batch, n))

    def vectors(moved: float) -> dict[str, Array]:
        (slack, dual), point = complementary(cones, batch, active, moved), (x + moved * x_change)[..., None]
        return {"q": -(Q @ point + A.mT @ dual[..., None])[..., 0], "b": (A @ point)[..., 0] + slack}

    here, ahead, behind = map(vectors, (0, STEP, -STEP))
    changes = {name: (ahead[name] - behind[name]) / (2 * STEP) for name in "qb"}
    return Planted(cones, {"Q": Q, "q": here["q"], "A": A, "b": here["b"]}, x, changes, x_change)
