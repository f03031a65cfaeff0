"""States a polyhedral program as the QP layer takes it: with soft rows and bounds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from karush._arrays import Array
from karush._convex.compiler.form import Form
from karush._convex.compiler.parametric import Parametric


class Quadratic(NamedTuple):
    form: Form
    inputs: dict[str, Parametric]
    """Those of `karush.solve_qp` that it has, but for the cost."""
    duals: dict[str, Parametric]
    """Times each kind of multiplier, its share of the caller's dual variables."""


def as_quadratic(form: Form) -> Quadratic:
    form, (soft_rows, soft_limits, prices) = _without_maxima(form)
    A, b, n = form.A, form.b, form.A.shape[1]
    equal = np.arange(A.shape[0]) < form.cones.zero
    general, inputs, duals = ~equal, {}, {}
    if equal.any():
        inputs["A"], inputs["b"], duals["eq"] = A.rows(equal), b.rows(equal), form.dual.columns(equal)

    single = A.only((general & (A.row_counts() == 1))[A.row] & (A.slot == 0) & np.isfinite(A.weight))
    for name, sign in (("lb", -1), ("ub", 1)):
        side = single.only(sign * single.weight > 0)
        side = side.only(np.unique(side.column, return_index=True)[1])  # a second bound stays a row
        if len(side.row):
            absent = np.where(side.T.row_counts() > 0, 0.0, sign * np.inf)[:, None]
            inputs[name] = (b.rows(side.row) * (1 / side.weight)).spread(side.column, n) + Parametric.of(
                absent
            )
            duals[name] = (form.dual.T.rows(side.row) * (sign / side.weight)).spread(side.column, n).T
            general[side.row] = False

    if hard := int(general.sum()):
        duals["ineq"] = form.dual.columns(general)
    if hard + prices.shape[0]:
        inputs["G"] = Parametric.stack(A.rows(general), soft_rows)
        inputs["h"] = Parametric.stack(b.rows(general), soft_limits)
    if prices.shape[0]:
        inputs["soft"] = Parametric.stack(Parametric.of(np.full((hard, 1), np.inf)), prices)
    return Quadratic(form, inputs, duals)


def _without_maxima(form: Form) -> tuple[Form, tuple[Parametric, Parametric, Parametric]]:
    """Replaces each variable that is the larger of two expressions, as for `abs`, `pos` and `norm1`.

    With `t >= f(x)` and `t >= g(x)`, the cost `c t` is `c f(x) + c max(0, g(x) - f(x))`: a linear term, and a
    soft row of price `c`. Returns the rows, their limits and their prices too.
    """
    first, second = _maxima(form)
    columns, others = first.column, np.isin(np.arange(form.A.shape[1]), first.column, invert=True)
    (f, f_limit), (g, g_limit) = (
        (form.A.rows(side.row) * (1 / abs(side.weight)), form.b.rows(side.row) * (1 / abs(side.weight)))
        for side in (first, second)
    )
    prices = form.q.rows(columns) * -np.sign(first.weight)
    soft = (g + f * -1).columns(others).merged(), (g_limit + f_limit * -1).merged(), prices
    if len(columns):
        form = replace(form, q=form.q + f.T @ prices).with_offset(prices, f_limit * -1)
        form = form.without(np.concatenate([first.row, second.row]), columns)
    return form, soft


def _maxima(form: Form) -> tuple[Parametric, Parametric]:
    """The two terms of `A` for each such variable. The first is in the shorter row."""
    A, b = form.A, form.b
    finite = (b.only(~np.isfinite(b.weight)).row_counts() == 0) & (np.arange(A.shape[0]) >= form.cones.zero)
    linear = (form.auxiliary >= 0) & (form.Q.row_counts() == 0) & (A.T.row_counts() == 2)
    terms = A.only(linear[A.column] & (form.unread_rows() & finite)[A.row] & (A.slot == 0))
    terms = terms.only(_signs(terms)[terms.column] != 0)
    terms = terms.only(terms.row_counts()[terms.row] == 1)
    terms = terms.only(_signs(terms)[terms.column] != 0)
    order = np.lexsort((A.row_counts()[terms.row], terms.column))
    first, second = terms.only(order[0::2]), terms.only(order[1::2])
    affine = ~(form.q.varies()[first.column] & A.varies()[first.row])
    return first.only(affine), second.only(affine)


def _signs(terms: Parametric) -> Array:
    """For each column with two terms of one sign, that sign. Zero for the others."""
    return np.trunc(np.bincount(terms.column, np.sign(terms.weight), terms.shape[1]) / 2)
