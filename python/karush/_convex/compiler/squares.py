"""Puts squares of affine expressions back into the cost.

CVXPY states `|Mx + c|^2` as `|r|^2` with a new variable and the equality `r = Mx + c`. That doubles a
projection, and makes its cost singular. Substituting for `r` undoes both. If `M` has
parameters, then `M'M` is not affine in them, and is left for each call to form.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse

from karush._arrays import Array
from karush._convex.compiler.form import Form
from karush._convex.compiler.parametric import Parametric

MOST_GROWTH, SMALL = 2, 200**2
"""`M'M` may have this many times the terms that it replaces, or this many terms."""
MOST_CONDITION = 1e3
"""`M'M` has the square of the condition number, and the answer would lose as many digits."""
MOST_DECOMPOSED = 1 << 21
"""The most entries of an `M` whose condition number is worth finding."""


def substitute_squares(form: Form) -> Form:
    rows, columns, pivots = _definitions(form)
    if not len(rows):
        return form
    # With `a r + Nx = b` in the defining rows, the old variables are `change @ x + shift`.
    n = form.A.shape[1]
    others = np.isin(np.arange(n), columns, invert=True)
    slopes = (form.A.rows(rows) * (-1 / pivots)).spread(columns, n)
    change = Parametric.of(scipy.sparse.diags_array(others.astype(float))) + slopes.only(
        others[slopes.column]
    )
    shift = (form.b.rows(rows) * (1 / pivots)).spread(columns, n)
    pull = form.Q @ shift
    form = form.with_offset(shift.rows(columns), (form.q + pull * 0.5).rows(columns))
    cost = change.T @ (change.T @ form.Q).T
    return replace(form, Q=cost, q=change.T @ (form.q + pull)).without(rows, columns)


def defer_squares(form: Form) -> Form | None:
    """The form with `M` set aside for each call to square, if that is dense and no wider than tall."""
    Q, n = form.Q, form.A.shape[1]
    plain = Q.only((Q.row_counts() == 1)[Q.row] & (Q.row == Q.column) & (Q.slot == 0) & (Q.weight > 0))
    weights = np.bincount(plain.row, plain.weight, n) * (form.q.merged().row_counts() == 0)
    lone = _residuals(form, form.A.only((form.auxiliary >= 0)[form.A.column]).row_counts() == 1)
    lone = lone.only((weights[lone.column] > 0) & (lone.slot == 0))
    width, others = n - len(lone.row), np.isin(np.arange(n), lone.column, invert=True)
    factors, slopes = np.sqrt(weights[lone.column]) / lone.weight, form.A.rows(lone.row).columns(others)
    is_dense = len(lone.row) * width <= MOST_GROWTH * len(slopes.row)
    if not (0 < width <= len(lone.row) and is_dense and slopes.slot.any()):
        return None
    M, c = slopes * -factors, form.b.rows(lone.row) * factors
    return replace(form.without(lone.row, lone.column).with_offset(c, c * 0.5), squared=(M, c))


def _residuals(form: Form, rows: Array) -> Parametric:
    """In these rows, the terms that define a squared variable of CVXPY's, which no other row has."""
    A, curved = form.A, form.Q.row_counts() > 0
    free = rows & form.unread_rows() & (np.arange(A.shape[0]) < form.cones.zero)
    lone = A.only(((A.T.row_counts() == 1) & (form.auxiliary >= 0) & curved)[A.column] & free[A.row])
    return lone.only(lone.row_counts()[lone.row] == 1)


def _definitions(form: Form) -> tuple[Array, Array, Array]:
    """The rows that define the variables worth substituting, those variables, and their coefficients."""
    A, lone = form.A, _residuals(form, ~form.A.varies())
    slopes = A.rows(lone.row).columns(np.isin(np.arange(A.shape[1]), lone.column, invert=True)).constant()
    cost, moves = form.Q.only(form.auxiliary[form.Q.row] >= 0), form.b.varies()[lone.row]

    groups, chosen = form.auxiliary[lone.column], np.zeros(len(lone.row), bool)
    for group in np.unique(groups):
        members, block = groups == group, cost.only(form.auxiliary[cost.row] == group)
        whole = members.sum() == np.count_nonzero(block.row_counts())
        if whole and not (block.slot.any() and moves[members].any()):
            own = block.rows(lone.column[members]).columns(lone.column[members])
            chosen[members] = _pays(own, slopes[members])
    return lone.row[chosen], lone.column[chosen], lone.weight[chosen]


def _pays(cost: Parametric, slopes: scipy.sparse.csr_array) -> bool:
    """Whether `slopes' cost slopes` is neither much larger nor much worse conditioned than its parts."""
    lengths, touched = np.diff(slopes.indptr).astype(float), np.unique(slopes.indices)
    if lengths.max() <= 1:
        return True
    terms = min(lengths[cost.row] @ lengths[cost.column], len(np.unique(cost.slot)) * len(touched) ** 2)
    if terms > max(SMALL, MOST_GROWTH * (slopes.nnz + len(cost.row))):
        return False
    if len(lengths) * len(touched) > MOST_DECOMPOSED or not np.isfinite(slopes.data).all():
        return False
    dense = slopes[:, touched].toarray()
    sizes = np.linalg.svd(dense / np.abs(dense).max(0), compute_uv=False)
    rank = np.count_nonzero(sizes > max(dense.shape) * np.finfo(float).eps * sizes[0])
    return bool(sizes[0] <= MOST_CONDITION * sizes[rank - 1])
