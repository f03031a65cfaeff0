"""From a CVXPY problem to the program that a layer runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from karush._convex.affine import Affine, Block
from karush._convex.compiler.canonical import Canonical, dual_variables
from karush._convex.compiler.declared import (
    check_parameters,
    check_problem,
    check_rules,
    checked_outputs,
    describe,
)
from karush._convex.compiler.form import Form
from karush._convex.compiler.parametric import Parametric
from karush._convex.compiler.quadratic import as_quadratic
from karush._convex.compiler.restate import restate
from karush._convex.compiler.squares import defer_squares, substitute_squares
from karush._convex.compiler.theta import MATRICES, Theta
from karush._convex.program import Program
from karush._qp.operation import INPUTS
from karush._solution import Dual

Outputs = Mapping[int, tuple[Parametric, int]]
"""By the place of one of the solver's outputs, the matrix that multiplies it, and its length."""


def compile_problem(
    problem: Any, parameters: Sequence[Any], variables: Sequence[Any], gp: bool, backend: str | None
) -> Program:
    check_problem(problem)
    restated = problem if gp else restate(problem)
    check_rules(restated, gp)
    check_parameters(problem, parameters)
    outputs, own = checked_outputs(problem, variables), {variable.id for variable in problem.variables()}
    primal = list({output.id: output for output in outputs if output.id in own}.values())

    canonical = Canonical(problem, restated, gp, backend)
    logged = [k for k, parameter in enumerate(parameters) if canonical.is_logged(parameter)]
    described = [describe(parameter, k, k in logged) for k, parameter in enumerate(parameters)]
    sources = [(parameter, False) for parameter in parameters] + [(parameters[k], True) for k in logged]
    form, recovered = canonical.form(sources, primal)
    del canonical  # it is as large as the form
    for output in outputs:
        if output.id not in own | recovered:
            raise ValueError(f"CVXPY does not recover the dual variable {output.name()}")
    known = [[v for v in each.dual_variables if v.id in recovered] for each in problem.constraints]
    theta = Theta([described[k] for k in (*range(len(parameters)), *logged)])

    def program(form: Form, fallback: Program | None) -> Program:
        form, inputs, duals = _for_solver(form)
        data, patterns = theta.data(inputs, form.is_polyhedral)
        results = _results(primal, {0: (form.primal, form.A.shape[1])})
        results |= _results(dual_variables(problem.constraints), duals)
        return Program(
            parameters=described,
            logged=logged,
            cones=None if form.is_polyhedral else form.cones,
            patterns=patterns,
            constant_matrices=not any(inputs[name].slot.any() for name in MATRICES if inputs.get(name)),
            data=data,
            offset=(theta.vector(form.left), theta.vector(form.right)),
            sense=-1.0 if isinstance(problem.objective, cp.Maximize) else 1.0,
            variables=[results[output.id] for output in outputs],
            duals=[results[variable.id] for parts in known for variable in parts],
            dual_counts=[len(parts) for parts in known],
            exponentiated=[*(gp and output.id in own for output in outputs), gp],
            fallback=fallback,
        )

    form = substitute_squares(form)
    whole, deferred = program(form, None), defer_squares(form)
    return program(deferred, whole) if deferred else whole


def _for_solver(form: Form) -> tuple[Form, dict[str, Any], Outputs]:
    """The form that is solved, its solver's inputs in order, and the way from its multipliers."""
    if not form.is_polyhedral:
        inputs = {"Q": form.Q if len(form.Q.row) else None, "q": form.q, "A": form.A, "b": form.b}
        return form, _squared(form) | inputs, {3: (form.dual, form.A.shape[0])}
    form, given, duals = as_quadratic(form)
    given |= {"q": form.q} | ({"Q": form.Q} if len(form.Q.row) else {})
    lengths = {
        name: given[limit].shape[0]
        for name, limit in zip(Dual._fields, ("b", "h", "lb", "ub"), strict=True)
        if name in duals
    }
    places = {2 + Dual._fields.index(name): (duals[name], lengths[name]) for name in duals}
    return form, _squared(form) | {name: given.get(name) for name in INPUTS}, places


def _squared(form: Form) -> dict[str, Any]:
    return dict(zip("Mc", form.squared or (), strict=False))


def _results(variables: Sequence[Any], outputs: Outputs) -> dict[int, Affine]:
    """The map to each variable, by its id. The rows of the matrices hold them all, end to end."""
    matrices, results, end = {k: matrix.constant() for k, (matrix, _) in outputs.items()}, {}, 0
    for variable in variables:
        start, end = end, end + variable.size
        parts = {k: Parametric.of(matrix[start:end]) for k, matrix in matrices.items()}
        blocks = {
            k: Block((outputs[k][1],), p.row, p.column, p.weight) for k, p in parts.items() if len(p.row)
        }
        results[variable.id] = Affine(np.zeros(variable.shape), blocks)
    return results
