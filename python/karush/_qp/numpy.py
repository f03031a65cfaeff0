"""`karush.solve_qp` and `karush.QP`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from karush import _native
from karush._arrays import FLOAT64, Array, as_array, as_float64, result_dtype
from karush._qp import operation
from karush._qp.operation import INPUTS, MATRICES, OPTIONS, Certificate, QPSolution, Setup
from karush._solution import Dual
from karush._sparse import Pattern, is_scipy_sparse, split_sparse
from karush._status import OnFailure


class _Operand(NamedTuple):
    """One input, ready for Rust."""

    given: Any
    pattern: Pattern | None
    values: Array


def _operand(name: str, given: Any) -> _Operand:
    pattern, values = (None, given) if type(given) is np.ndarray else split_sparse(given)
    if pattern is not None and name not in ("Q", "G", "A"):
        raise TypeError(f"{name} must be dense: only Q, G and A may be sparse")
    array = as_float64(as_array(name, values))
    assert array is not None
    return _Operand(given if pattern is None or is_scipy_sparse(given) else values, pattern, array)


class _Record(NamedTuple):
    """What a solve must remember for its derivative."""

    setup: Setup
    operands: dict[str, _Operand]
    watched: list[Array]
    """The arrays that the caller could change, and their fingerprint."""
    fingerprint: int


@dataclass(slots=True, eq=False)
class NumpyQPSolution(QPSolution[Array]):
    """The solutions of a batch of QPs, which can be differentiated without a framework."""

    _record: _Record = field(repr=False)

    def vjp(
        self,
        x: ArrayLike | None = None,
        *,
        value: ArrayLike | None = None,
        dual: Dual[Any] | Mapping[str, ArrayLike] | None = None,
        violation: ArrayLike | None = None,
        wrt: Iterable[str] | None = None,
    ) -> dict[str, Any]:
        """The gradient of `sum(x * sol.x) + sum(value * sol.value) + ...` for each input, by name.

        Each weight broadcasts to its output's shape; `dual` maps `"eq"`, `"ineq"`, `"lb"` or `"ub"` to
        one. Each gradient has its input's shape, so a shared input gets the sum over the batch.
        `wrt` limits the work to some inputs.
        """
        setup, operands, watched, fingerprint = self._record
        if _native.fingerprint(watched) != fingerprint:
            raise ValueError("an input or a result was modified in place after the solve; solve again")
        names = list(operands if wrt is None else [wrt] if isinstance(wrt, str) else wrt)
        duals = dual._asdict() if isinstance(dual, Dual) else dict(dual or {})
        if unknown := [*(set(names) - set(operands)), *(set(duals) - set(Dual._fields))]:
            raise ValueError(f"{unknown[0]!r} is neither an input of this problem nor a kind of multiplier")
        weights = {"x": x, "value": value, **{k: duals.get(k) for k in Dual._fields}, "violation": violation}
        outputs = operation.differentiable(self)
        cotangents = [_weight(*item, output) for item, output in zip(weights.items(), outputs, strict=True)]
        wanted = [name in names for name in INPUTS]
        arrays = _values(operands)
        gradients = operation.vjp(setup, arrays, outputs, self.status, self.contact, cotangents, wanted)
        return {name: _like(operands[name].given, gradients[INPUTS.index(name)]) for name in names}


def _weight(name: str, weight: ArrayLike | None, output: Array) -> Array | None:
    if weight is None:
        return None
    array = as_array(f"the weight on {name}", weight)
    try:
        return np.broadcast_to(array, output.shape)
    except ValueError:
        raise ValueError(f"the weight on {name} has shape {array.shape}, not {output.shape}") from None


def _like(given: Any, gradient: Any) -> Any:
    """A gradient in the precision and the sparse format of its input."""
    gradient = gradient.astype(result_dtype([given]), copy=False)
    if not is_scipy_sparse(given):
        return gradient
    entries = given.tocoo()
    return type(entries)((gradient, entries.coords), shape=entries.shape).asformat(given.format)


def _values(operands: dict[str, _Operand]) -> list[Array | None]:
    return [operands[name].values if name in operands else None for name in INPUTS]


def _solve(
    constants: dict[str, _Operand],
    given: dict[str, Any],
    warm: Any,
    cache: _native.Cache | None,
    options: dict[str, Any],
) -> NumpyQPSolution:
    varying = {name: _operand(name, value) for name, value in given.items() if value is not None}
    operands = constants | varying
    dtype = result_dtype([operand.given for operand in operands.values()])
    patterns = [operands[name].pattern if name in operands else None for name in ("Q", "G", "A")]
    setup = operation.make_setup(patterns, dtype, cache, **options)
    contact = operation.warm_contact(warm)
    s = operation.solve(setup, _values(operands), None if contact is None else np.asarray(contact))
    watched = [operand.values for operand in varying.values()]
    if dtype is not FLOAT64:
        s.x, s.value, s.residual, s.violation = (
            a.astype(dtype) for a in (s.x, s.value, s.residual, s.violation)
        )
        s.dual = Dual(*(array.astype(dtype) for array in s.dual))
        s.certificate = s.certificate and Certificate(*s.certificate)
    else:
        watched.append(s.x)
    record = _Record(setup, operands, watched, _native.fingerprint(watched))
    return NumpyQPSolution(
        s.x, s.value, s.dual, s.status, s.residual, s.iterations, s.method,
        s.violation, s.contact, s.certificate, record,
    )  # fmt: skip


def solve_qp(
    Q: Any,
    q: ArrayLike,
    G: Any = None,
    h: ArrayLike | None = None,
    A: Any = None,
    b: ArrayLike | None = None,
    lb: ArrayLike | None = None,
    ub: ArrayLike | None = None,
    *,
    soft: ArrayLike | None = None,
    smooth: float = 0.0,
    warm: QPSolution[Any] | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    on_failure: OnFailure = "raise",
) -> NumpyQPSolution:
    """Minimize `1/2 x'Qx + q'x` subject to `Gx <= h`, `Ax = b` and `lb <= x <= ub`.

    Leading axes, written `...`, are batch axes and broadcast. An input without them is shared.
    `Q`, `G` and `A` may be SciPy sparse matrices or `karush.Sparse`.

    Args:
        Q: `(..., n, n)`, positive semidefinite. Only its symmetric part counts. `None` is an LP.
        q: `(..., n)`.
        G: `(..., m, n)`.
        h: `(..., m)`. An infinite entry switches its row off.
        A: `(..., p, n)`.
        b: `(..., p)`.
        lb: `(..., n)` or a scalar.
        ub: `(..., n)` or a scalar.
        soft: `(..., m)` or a scalar: the price per unit of violating each row of `G`. Infinite is hard.
        smooth: The weight of a logarithmic barrier, which makes `x` a smooth function of the inputs.
        warm: The solution of a nearby problem, to start from.
        tol: The relative error in the optimality conditions that counts as solved: 1e-8 by
            default, and 1e-6 for float32 inputs.
        max_iter: The most steps for one instance.
        on_failure: `"raise"` a `SolveError`, or fill a failed instance's outputs with `"nan"` or `"zero"`.
    """
    given = dict(zip(INPUTS, (Q, q, G, h, A, b, lb, ub, soft), strict=True))
    options = dict(zip(OPTIONS, (smooth, tol, max_iter, on_failure), strict=True))
    return _solve({}, given, warm, None, options)


class QP:
    """A QP whose constant inputs are copied and prepared once.

    It takes any inputs and options of `karush.solve_qp` by name; `solve` takes the rest.
    """

    def __init__(self, **constants: Any) -> None:
        operation.check_names(constants)
        self._options = {name: constants.pop(name) for name in OPTIONS if name in constants}
        self._constants = {
            name: _frozen(name, value) for name, value in constants.items() if value is not None
        }
        self._constant_cache, self._checked_cache = _native.Cache("constant"), _native.Cache("checked")

    def solve(self, *, warm: QPSolution[Any] | None = None, **given: Any) -> NumpyQPSolution:
        """Solves with the remaining inputs. An option given here overrides the one given before."""
        operation.check_names(given, self._constants)
        options = self._options | {name: given.pop(name) for name in OPTIONS if name in given}
        constant = not any(INPUTS[k] in given for k in MATRICES)
        cache = self._constant_cache if constant else self._checked_cache
        return _solve(self._constants, given, warm, cache, options)


def _frozen(name: str, given: Any) -> _Operand:
    """An input that later changes by the caller cannot reach."""
    given, pattern, values = _operand(name, given)
    return _Operand(given.copy() if is_scipy_sparse(given) else given, pattern, values.copy())
