"""What a layer is built from, checked before any work is done."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from karush._convex.compiler.canonical import dual_variables
from karush._convex.parameter import Limit, Parameter
from karush._sparse import is_scipy_sparse


def check_problem(problem: Any) -> None:
    if not isinstance(problem, cp.Problem):
        raise TypeError(f"problem must be a cvxpy.Problem, not {type(problem).__name__}")
    if not problem.variables() or not problem.parameters():
        raise ValueError("a layer needs a problem with variables and parameters")
    for variable in problem.variables():
        if variable.attributes["integer"] or variable.attributes["boolean"]:
            raise ValueError(f"{variable.name()} is an integer or boolean variable, and has no derivative")
    if any(isinstance(constraint, cp.FiniteSet) for constraint in problem.constraints):
        raise ValueError("FiniteSet takes integer variables, which have no derivative")
    for constraint in problem.constraints:
        if isinstance(constraint, cp.PowCone3D | cp.PowConeND) and constraint.alpha.parameters():
            raise ValueError(f"the problem is not DPP: the exponent of {_short(constraint)} has a parameter")
    for leaf in (*problem.variables(), *problem.parameters(), *problem.constants()):
        if leaf.is_complex():
            raise ValueError(f"{_short(leaf)} is complex; state its real and imaginary parts instead")


def check_rules(problem: Any, gp: bool) -> None:
    rules, parts = "dgp" if gp else "dcp", [problem.objective, *problem.constraints]
    if problem.is_dpp(rules, quad_form_dpp="qp"):
        return
    for part in parts:
        if not getattr(part, f"is_{rules}")():
            hint = "; for a geometric program pass gp=True" if not gp and problem.is_dgp() else ""
            raise ValueError(
                f"the problem is not {rules.upper()}, so not DPP, because of {_short(part)}{hint}"
            )
    wrong = [part for part in problem.constraints if not getattr(part, f"is_{rules}")(dpp=True)]
    raise ValueError(
        f"the problem is not DPP, because of {_short((wrong or parts)[0])}. A product may have parameters in"
        " only one factor, which must be affine in them; pass any other function of them as a new parameter"
    )


def check_parameters(problem: Any, parameters: Sequence[Any]) -> None:
    _check_list("parameters", parameters, cp.Parameter, "CVXPY parameters")
    listed, own = Counter(p.id for p in parameters), {p.id for p in problem.parameters()}
    for parameter in (*parameters, *problem.parameters()):
        if parameter.id not in own:
            raise ValueError(f"parameters has {parameter.name()}, which is not in the problem")
        if (count := listed[parameter.id]) != 1:
            raise ValueError(f"parameters must list the problem's {parameter.name()} once, not {count} times")
        if parameter.ndim > 2 and any(parameter.attributes[name] for name in ("symmetric", "PSD", "NSD")):
            raise ValueError(
                f"{parameter.name()} is a stack of symmetric matrices, which CVXPY cannot canonicalize;"
                " use a parameter for each, or batch axes"
            )


def checked_outputs(problem: Any, variables: Sequence[Any]) -> list[Any]:
    """The variables and dual variables to return. A constraint stands for its dual variable."""
    _check_list("variables", variables, (cp.Variable, cp.Constraint), "CVXPY variables or constraints")
    if not variables:
        raise ValueError("variables must list at least one variable or constraint")
    known = {variable.id for variable in (*problem.variables(), *dual_variables(problem.constraints))}
    outputs = []
    for given in variables:
        output, *others = given.dual_variables if isinstance(given, cp.Constraint) else [given]
        if others:
            raise ValueError(
                f"{_short(given)} has several dual variables; list them, from its dual_variables"
            )
        if output.id not in known:
            raise ValueError(f"variables has {_short(given)}, which is not in the problem")
        outputs.append(output)
    return outputs


def _check_list(name: str, given: Any, kinds: Any, noun: str) -> None:
    if not isinstance(given, list | tuple):
        raise TypeError(f"{name} must be a list of {noun}, not {type(given).__name__}")
    for entry in given:
        if not isinstance(entry, kinds):
            raise TypeError(f"{name} must be a list of {noun}, but has one {type(entry).__name__}")


def _short(part: Any) -> str:
    text = " ".join(str(part).split())
    return text if len(text) <= 120 else text[:120] + "..."


def describe(parameter: Any, place: int, logged: bool) -> Parameter:
    """The parameter's name in messages, its shape and its attributes."""
    attributes, limits = parameter.attributes, []
    if logged:
        limits.append(Limit("positive", np.less_equal, 0))
    if attributes["nonneg"] or attributes["pos"]:
        limits.append(Limit("positive" if attributes["pos"] else "nonnegative", np.less, 0))
    if attributes["nonpos"] or attributes["neg"]:
        limits.append(Limit("negative" if attributes["neg"] else "nonpositive", np.greater, 0))
    for bound, wrong in zip(parameter.bounds or (), (np.less, np.greater), strict=False):
        if not isinstance(bound, cp.Expression):
            limits.append(Limit("within its bounds", wrong, _widened(bound, wrong is np.less)))
    unused = ~np.eye(parameter.shape[0], dtype=bool) if attributes["diag"] else None
    if parameter.sparse_idx is not None:
        unused = np.ones(parameter.shape, bool)
        unused[parameter.sparse_idx] = False
    definite = int(attributes["PSD"]) - int(attributes["NSD"])
    symmetric = bool(definite or attributes["symmetric"])
    name = f"parameter {place} ({parameter.name()})"
    return Parameter(name, tuple(map(int, parameter.shape)), tuple(limits), symmetric, definite, unused)


def _widened(bound: Any, lower: bool) -> Any:
    """A bound that its own value still meets after rounding to float32."""
    exact = np.asarray(bound.toarray() if is_scipy_sparse(bound) else bound, np.float64)
    with np.errstate(over="ignore"):
        return (np.minimum if lower else np.maximum)(exact, exact.astype(np.float32))
