"""Restates the terms of an objective that CVXPY would misjudge, or in which it would freeze a parameter."""

import operator
from typing import Any

import cvxpy as cp
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.elementwise.power import Power


def restate(problem: Any) -> Any:
    """The same problem, with any new variables defined by constraints after its own."""
    definitions: list[Any] = []
    cost = _restated(problem.objective.expr, True, definitions)
    if cost is problem.objective.expr:
        return problem
    return cp.Problem(type(problem.objective)(cost), [*problem.constraints, *definitions])


def _restated(node: Any, outermost: bool, definitions: list[Any]) -> Any:
    """A node is `outermost` if only affine atoms are above it. There, a square goes into the cost matrix."""
    if not node.args or not node.parameters():
        return node
    if isinstance(node.args[0], cp.Problem):
        raise ValueError("the problem is not DPP: partial_optimize holds a parameter")
    args = [_restated(arg, outermost and isinstance(node, AffAtom), definitions) for arg in node.args]
    if isinstance(node, cp.QuadForm):
        if args[1].parameters() and not outermost:
            raise ValueError(
                "the problem is not DPP: a quad_form with a parameter as its matrix is in an atom"
            )
        if not args[1].parameters():  # with a parameter in the vector, CVXPY would deny that it is DPP
            args[0] = _as_variable(args[0], definitions)
    elif isinstance(node, Power) and node.is_constant() and node.p_used in (1, 2):  # it would be evaluated
        squares = cp.sum_squares(cp.reshape(args[0], (1, node.size), "F"), axis=0)
        return args[0] if node.p_used == 1 else cp.reshape(squares, node.shape, "F")
    return node if all(map(operator.is_, args, node.args)) else node.copy(args)


def _as_variable(expression: Any, definitions: list[Any]) -> Any:
    variable = cp.Variable(expression.shape)
    if not (expression.parameters() and (definition := variable == expression).is_dpp()):
        return expression
    definitions.append(definition)
    return variable
