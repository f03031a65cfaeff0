"""The CVXPY layer on the arrays of any framework."""

import importlib
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from karush._convex.guarded import GuardedOperation
from karush._convex.operation import ConvexOperation
from karush._convex.program import Options
from karush._convex.solution import ConvexSolution
from karush._convex.solver_args import own_options
from karush._operation import Adapter


class Layer:
    """A compiled problem with its options. It keeps no object of CVXPY's, so it pickles and copies freely.

    A subclass names its framework's `adapter`, and the module that has its `log`, `exp` and `where`.
    """

    def __init__(
        self,
        problem: Any,
        parameters: Sequence[Any],
        variables: Sequence[Any],
        solver: str | None = None,
        gp: bool = False,
        verbose: bool = False,
        canon_backend: str | None = None,
        solver_args: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        """Compiles the problem.

        Args:
            problem: A CVXPY problem that is DPP.
            parameters: All of its parameters, in the order in which calls give their values.
            variables: What a call returns: variables, constraints, or a constraint's `dual_variables`.
            solver: The name of a solver of cvxpylayers. Like `verbose`, it has no effect.
            gp: Whether the problem is a geometric program.
            canon_backend: CVXPY's backend for canonicalization.
            solver_args: The options as cvxpylayers takes them. Those of its solvers have no effect.
            options: `tol`, `max_iter`, `on_failure` and, for a QP, `smooth`, as for `karush.solve_qp`.
        """
        importlib.import_module("karush.cvxpy")  # it says how to install CVXPY
        from karush._convex.compiler import compile_problem

        super().__init__()
        for name, given in (("solver", solver), ("canon_backend", canon_backend)):
            if not isinstance(given, str | None):
                raise TypeError(f"{name} must be a name or None, not {type(given).__name__}")
        self._options = own_options(solver_args, options)
        self._program = compile_problem(problem, parameters, variables, bool(gp), canon_backend)
        self._program.solver("float64", Options(**self._options))  # refuses an option that cannot apply

    def _framework(self) -> tuple[Adapter, Any]:
        raise NotImplementedError

    def forward(
        self,
        *values: Any,
        solver_args: Mapping[str, Any] | None = None,
        warm_start: bool = False,
        warm: ConvexSolution[Any] | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        """The variables at the optimum, given a value for each parameter. Leading axes are batch axes.

        The solve starts from the solution `warm`, or with `warm_start` from the layer's last such call.
        An option given here overrides the one given before.
        """
        outputs = self._solve(values, False, warm_start, warm, own_options(solver_args, options))
        return self._natural(outputs[: len(self._program.variables)])

    def solve(
        self,
        *values: Any,
        solver_args: Mapping[str, Any] | None = None,
        warm_start: bool = False,
        warm: ConvexSolution[Any] | None = None,
        **options: Any,
    ) -> ConvexSolution[Any]:
        """As a call, with the optimal value, every multiplier and the statuses too."""
        program = self._program
        outputs = iter(self._solve(values, True, warm_start, warm, own_options(solver_args, options)))
        variables = list(islice(outputs, len(program.variables)))
        duals = [tuple(islice(outputs, count)) for count in program.dual_counts]
        *variables, value = self._natural([*variables, next(outputs)])
        inner, start = program.read(list(outputs))
        dual = tuple([parts[0] if len(parts) == 1 else parts for parts in duals])
        reports = inner.status, inner.residual, inner.iterations, inner.method_code
        return ConvexSolution(tuple(variables), value, dual, *reports, start)

    def _solve(
        self, values: Sequence[Any], whole: bool, remembers: bool, warm: Any, options: dict[str, Any]
    ) -> Sequence[Any]:
        program, (adapter, functions) = self._program, self._framework()
        if len(values) != len(program.parameters):
            names = ", ".join([parameter.name for parameter in program.parameters])
            raise ValueError(f"the layer takes a value for each of {names}, but was given {len(values)}")
        inputs = []
        for parameter, value in zip(program.parameters, values, strict=True):
            inputs.append(adapter.array(parameter.name, value))
            parameter.check_shape(tuple(inputs[-1].shape))
        for k in program.logged:  # `where` keeps a NaN from reaching the gradient
            inputs.append(functions.log(functions.where(inputs[k] > 0, inputs[k], float("nan"))))
        inputs += self._start(warm)
        precision, chosen = adapter.precision(values), Options(**{**self._options, **options})
        kind = GuardedOperation if program.fallback else ConvexOperation
        operation = kind(program, whole, bool(remembers), precision, *chosen)
        return adapter.solve(operation, inputs, precision)

    def _start(self, warm: Any) -> Sequence[Any]:
        length, (adapter, _) = self._program.start_length, self._framework()
        if warm is None:
            return [None] * length
        if not isinstance(warm, ConvexSolution) or len(warm.start) != length:
            raise TypeError(f"warm must be a result of this layer's solve, not {type(warm).__name__}")
        return [adapter.array("warm", array) for array in warm.start]

    def _natural(self, outputs: Sequence[Any]) -> tuple[Any, ...]:
        """Undoes the logarithms of a geometric program."""
        exp, pairs = self._framework()[1].exp, zip(outputs, self._program.exponentiated, strict=False)
        return tuple([exp(output) if logarithm else output for output, logarithm in pairs])

    def _description(self) -> str:
        program = self._program
        shapes = [f"{parameter.name}: {parameter.shape}" for parameter in program.parameters]
        options = [f"{name}={value!r}" for name, value in self._options.items()]
        return ", ".join([*shapes, "a QP" if program.cones is None else "a cone program", *options])
