"""The `solver_args` of a program that was written for cvxpylayers."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from karush._convex.program import Options

_TUNING = {
    "diffcp": "solve_method mode n_jobs_forward n_jobs_backward warm_start warm_starts raise_on_error",
    "SCS": "eps eps_abs eps_rel eps_infeas max_iters alpha scale adaptive_scale normalize rho_x use_indirect"
    " linear_solver acceleration_lookback acceleration_interval time_limit_secs",
    "ECOS": "abstol reltol feastol abstol_inacc reltol_inacc feastol_inacc nitref",
    "Clarabel": "tol_gap_abs tol_gap_rel tol_feas tol_infeas_abs tol_infeas_rel tol_ktratio max_threads"
    " max_step_fraction equilibrate_enable presolve_enable direct_solve_method chordal_decomposition_enable"
    " static_regularization_enable static_regularization_constant iterative_refinement_enable",
    "Moreau": "solver device device_id batch_size enable_grad auto_tune ipm_settings active_set_settings"
    " time_limit verbose",
}
FOREIGN = frozenset(" ".join(_TUNING.values()).split())
"""Settings that tune another solver's method. They mean nothing to Karush's, and are let through."""


def own_options(solver_args: Mapping[str, Any] | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """Karush's options from both, the keywords first."""
    if not isinstance(solver_args, Mapping | None):
        raise TypeError(f"solver_args must be a dict or None, not {type(solver_args).__name__}")
    own = {name: value for name, value in (solver_args or {}).items() if name not in FOREIGN}
    own.update(options)
    for name, value in own.items():
        if name not in Options._fields:
            raise TypeError(f"unknown option {name!r}; the options are {', '.join(Options._fields)}")
        if not isinstance(value, str | Real | None):
            expected = "a name" if name == "on_failure" else "a number"
            raise TypeError(f"{name} must be {expected}, not {type(value).__name__}")
    return own
