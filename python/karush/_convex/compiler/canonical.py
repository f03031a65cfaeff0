"""CVXPY's own canonical form of a problem, with the parameters left open."""

import copy
from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse
from cvxpy.reductions.chain import Chain
from cvxpy.reductions.cvx_attr2constr import recover_value_for_leaf
from cvxpy.reductions.dcp2cone.cone_matrix_stuffing import ConeMatrixStuffing
from cvxpy.reductions.dgp2dcp.dgp2dcp import Dgp2Dcp
from cvxpy.reductions.solution import failure_solution
from cvxpy.reductions.solvers.solving_chain import resolve_and_build_chain
from cvxpy.utilities.replace_quad_forms import replace_quad_forms

from karush._arrays import Array
from karush._convex.compiler.form import Form
from karush._convex.compiler.parametric import Parametric
from karush._sparse import is_scipy_sparse
from karush.cvxpy._solver import Solver, cones_of, duals_by_id


class _Target(Solver):
    BOUNDED_VARIABLES = False


class _Stuffing(ConeMatrixStuffing):  # type: ignore[misc]
    """Keeps the cost sparse. CVXPY's own has a dense array of variables by parameters on the way."""

    def stuffed_objective(self, problem: Any, extractor: Any) -> tuple[None, Any, Any]:
        n, objective = extractor.x_length, cp.Minimize(problem.objective.expr.copy())
        # Each quadratic form becomes a variable after the others, whose linear cost is then its weight.
        forms, wider = replace_quad_forms(objective, {}), copy.copy(extractor)
        wider.id_map = dict(extractor.id_map)
        for key, (*_, form) in forms.items():
            wider.id_map[key], wider.x_length = wider.x_length, wider.x_length + form.size
        linear = _terms(wider.affine(objective.expr), 1).T
        self.q, self.offset = linear.rows(np.arange(n)), linear.rows(np.array([wider.x_length]))
        parts = [_weighted(form, linear, wider.id_map[key], extractor) for key, (*_, form) in forms.items()]
        self.Q = Parametric.of(scipy.sparse.coo_array((n, n))).sum(*parts)
        return None, None, cp.Variable(n)


def _terms(tensor: Any, height: int) -> Parametric:
    """CVXPY has a row for each entry of `[matrix | vector]` by columns, and a column for each slot."""
    entries = Parametric.of(tensor)
    entries = entries.only(entries.weight != 0)
    column, row = np.divmod(entries.row, max(height, 1))
    slot = (entries.column + 1) % tensor.shape[1]  # CVXPY has the constant last
    return Parametric((height, tensor.shape[0] // max(height, 1)), row, column, slot, entries.weight)


def _weighted(form: Any, linear: Parametric, place: int, extractor: Any) -> Parametric:
    """The share of `Q` for one quadratic form, whose entries have their weights in `linear` from `place`."""
    variable, length = form.args[0], form.args[0].size
    if form.P.parameters():
        alone = copy.copy(extractor)
        alone.id_map, alone.x_length = {}, 0
        matrix = _terms(alone.affine(form.P), length)
    else:
        value = form.P.value
        matrix = Parametric.of(value if is_scipy_sparse(value) else np.reshape(value, (length, length)))
    owner = np.arange(length) % form.size  # the entry of the form that each entry of the variable feeds
    for entry, block in enumerate(form.block_indices or ()):
        owner[block] = entry
    weights = linear.rows(place + np.arange(form.size))
    by_entry = scipy.sparse.csr_array(
        (weights.weight, (weights.row, weights.slot)), shape=(form.size, weights.slot.max(initial=0) + 1)
    )
    pairs = Parametric.of(by_entry[owner[matrix.row]])
    terms, first, n = matrix.only(pairs.row), extractor.id_map[variable.id], extractor.x_length
    slot = terms.slot + pairs.column  # in a DPP problem, one of the two is constant
    half = Parametric((n, n), terms.row + first, terms.column + first, slot, terms.weight * pairs.weight)
    return half + half.T


class Canonical:
    """Runs CVXPY's reductions once. The problem, its cache and its values are left as they were."""

    def __init__(self, problem: Any, restated: Any, gp: bool, backend: str | None) -> None:
        """`restated` is what is canonicalized: the problem, perhaps with more variables and constraints."""
        if backend == cp.settings.DIFFENGINE_CANON_BACKEND:
            raise ValueError(f"the {backend} backend does not leave parameters open; use COO, SCIPY or CPP")
        chain = resolve_and_build_chain(restated, _Target(), gp, enforce_dpp=True, canon_backend=backend)
        *before, stuffing, layout, _ = chain.reductions
        self._stuffing = _Stuffing(stuffing.quad_obj, stuffing.canon_backend)
        self._chain = Chain(reductions=[*before, self._stuffing, layout])
        self._program, self._inverse = self._chain.apply(restated)
        self._problem = problem
        self._logarithms = Chain(
            reductions=[s for s in before if isinstance(s, Dgp2Dcp)]
        ).compose_param_id_map()
        self._reduced = Chain(
            reductions=[s for s in before if not isinstance(s, Dgp2Dcp)]
        ).compose_param_id_map()
        self._variables = self._chain.compose_var_id_map()

    def is_logged(self, parameter: Any) -> bool:
        """Whether a geometric program reads the parameter's logarithm."""
        return parameter.id in self._logarithms

    def form(self, sources: Sequence[tuple[Any, bool]], variables: Sequence[Any]) -> tuple[Form, set[int]]:
        """The form, and the ids of the dual variables that CVXPY can recover.

        Its `theta` holds the `sources`, each a parameter or its logarithm. Its `primal` holds `variables`,
        and its `dual` all the constraints' dual variables, each flattened by rows.
        """
        program, stuffing, slots = self._program, self._stuffing, self._slots(sources)
        n, m = program.x.size, program.constr_size
        none = Parametric.of(scipy.sparse.coo_array((0, n + 1)))
        rows = _terms(program.A, m).substituted(slots) if m else none
        auxiliary = np.empty(n, np.int64)
        own = {self._final_id(variable) for variable in self._problem.variables()}
        for number, (key, first) in enumerate(program.var_id_to_col.items()):
            auxiliary[first : first + program.id_to_var[key].size] = -1 if key in own else number
        dual, recovered = self._dual()
        form = Form(
            Q=stuffing.Q.substituted(slots).merged(),
            q=stuffing.q.substituted(slots),
            A=rows.columns(np.arange(n)) * -1,
            b=rows.columns(np.array([n])),
            left=Parametric.of(np.ones((1, 1))),
            right=stuffing.offset.substituted(slots),
            cones=cones_of(program.cone_dims),
            primal=Parametric.stack(none.columns(np.arange(n)), *map(self._primal, variables)),
            dual=dual,
            auxiliary=auxiliary,
        )
        return form, recovered

    def _slots(self, sources: Sequence[tuple[Any, bool]]) -> Any:
        """CVXPY's `theta` from ours. It keeps one of two mirrored entries, which is their mean."""
        program, start, unseen = self._program, 1, dict(self._program.id_to_param)
        rows, columns = [np.zeros(1, np.int64)], [np.zeros(1, np.int64)]
        for parameter, logged in sources:
            (key,) = self._logarithms[parameter.id] if logged else [parameter.id]
            (key,) = self._reduced.get(key, [key])
            if unseen.pop(key, None) is not None:
                places = _places(parameter, program.id_to_param[key])
                rows.append(program.param_id_to_col[key] + 1 + places[places >= 0])
                columns.append(start + np.flatnonzero(places >= 0))
            start += parameter.size
        if unseen:
            names = ", ".join(parameter.name() for parameter in unseen.values())
            raise ValueError(
                f"CVXPY hides the parameter {names} inside an atom such as suppfunc; move it out"
            )
        row, column = np.concatenate(rows), np.concatenate(columns)
        shape = program.total_param_size + 1, start
        return scipy.sparse.csr_array((1 / np.bincount(row)[row], (row, column)), shape=shape)

    def _final_id(self, variable: Any) -> int:
        return int(self._variables.get(variable.id, [variable.id])[0])

    def _primal(self, variable: Any) -> Parametric:
        program, key = self._program, self._final_id(variable)
        places = _places(variable, program.id_to_var[key]) if variable.size else np.zeros(0, np.int64)
        row, first = np.flatnonzero(places >= 0), program.var_id_to_col.get(key, 0)
        shape = variable.size, program.x.size
        return Parametric(shape, row, first + places[row], np.zeros_like(row), np.ones(len(row)))

    def _dual(self) -> tuple[Parametric, set[int]]:
        """Reads the linear map off CVXPY's recovery of multipliers, by passing it ones and then indices.

        An entry takes from one multiplier, or for a rotated cone also from the first of a second-order cone.
        """
        dims, m = self._program.cone_dims, self._program.constr_size
        constraints = [constraint.copy() for constraint in self._problem.constraints]
        heads = np.isin(np.arange(m), dims.zero + dims.nonneg + np.cumsum([0, *dims.soc])[:-1])
        parts = []
        for probe in (~heads * 1.0, heads * 1.0)[: 1 + bool(dims.soc)]:
            weights, marked = (self._recover(constraints, y) for y in (probe, probe * np.arange(m)))
            row = np.flatnonzero(weights)
            column = np.rint(marked[row] / weights[row]).astype(np.int64)
            parts.append(Parametric((len(weights), m), row, column, np.zeros_like(row), weights[row]))
        pairs = zip(dual_variables(self._problem.constraints), dual_variables(constraints), strict=True)
        return Parametric.sum(*parts), {own.id for own, twin in pairs if twin.value is not None}

    def _recover(self, constraints: Sequence[Any], multipliers: Array) -> Array:
        duals = duals_by_id(multipliers, self._program.constraints)
        duals = self._chain.invert(failure_solution(cp.INFEASIBLE, {}, duals), self._inverse).dual_vars
        for own, twin in zip(self._problem.constraints, constraints, strict=True):
            if own.id in duals:
                twin.save_dual_value(duals[own.id])
        values = [
            np.zeros(v.size) if v.value is None else np.ravel(v.value) for v in dual_variables(constraints)
        ]
        return np.concatenate([np.zeros(0), *values])


def dual_variables(constraints: Sequence[Any]) -> list[Any]:
    return [variable for constraint in constraints for variable in constraint.dual_variables]


def _places(leaf: Any, lowered: Any) -> Array:
    """For each entry of a variable or parameter, by rows, its place in what CVXPY made of it, or -1."""
    numbers = np.arange(1.0, lowered.size + 1).reshape(lowered.shape, order="F")
    full = recover_value_for_leaf(leaf, numbers, project=False)
    return np.ravel(full.toarray() if is_scipy_sparse(full) else full).astype(np.int64) - 1
