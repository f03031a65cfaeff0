"""Rules for NumPy's elementwise functions."""

import math
from functools import partial
from typing import Any

import numpy as np

from karush._trace.array import UFUNCS, Traced, lift, rule
from karush._trace.tape import Tape

_UNARY = (
    "negative absolute sign sqrt exp expm1 log log1p sin cos tan arcsin arccos arctan sinh cosh tanh "
    "arcsinh arccosh expit"
)
_BINARY = "add subtract multiply divide maximum arctan2"


def _unary(name: str, a: Traced) -> Traced:
    return Traced.of(a.tape, a.tape.record("unary", (name, a.node()), a.size), a.shape)


def _binary(name: str, a: Traced, b: Traced) -> Traced:
    shape = a.shape if b.shape in (a.shape, ()) else np.broadcast_shapes(a.shape, b.shape)
    size = math.prod(shape)
    nodes = [x.node() if x.size in (1, size) else a.tape.node(np.broadcast_to(x.ids, shape)) for x in (a, b)]
    return Traced.of(a.tape, a.tape.record("binary", (name, *nodes), size), shape)


def _power(base: Traced, exponent: Traced) -> Any:
    """Squares are products, which are faster and let a quadratic program be seen as one."""
    if exponent.ndim == 0 and exponent.node() == base.tape.number(2):
        return _square(base)
    return _binary("power", base, exponent)


def _square(a: Traced) -> Any:
    known = a.tape.squares.get(a.node())
    return a * a if known is None else Traced.of(a.tape, known, a.shape)


def _logaddexp(a: Traced, b: Traced) -> Any:
    """With `u = a - m` and `v = b - m`, it is `m + log1p(exp(u + v) - expm1(u) expm1(v))`.

    That holds for any `m`, so the kink of `m = max(a, b)` cancels in every derivative, and no digit is lost.
    """
    for one, other in [(a, b), (b, a)]:
        if one.ndim == 0 and one.node() == a.tape.number(0):
            return _unary("softplus", other)
    larger = np.maximum(a, b)
    u, v = a - larger, b - larger
    return larger + np.log1p(np.exp(u + v) - np.expm1(u) * np.expm1(v))


@rule(np.clip)
def _clip(
    tape: Tape, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    clipped = lift(tape, a).copy()
    for limit, function in [(a_min, np.maximum), (min, np.maximum), (a_max, np.minimum), (max, np.minimum)]:
        clipped = clipped if limit is None else function(clipped, limit)
    return clipped


UFUNCS.update({name: partial(_unary, name) for name in _UNARY.split()})
UFUNCS.update({name: partial(_binary, name) for name in _BINARY.split()})
UFUNCS.update(
    power=_power,
    float_power=_power,
    positive=lambda a: a.copy(),
    conjugate=lambda a: a.copy(),
    fabs=abs,
    square=_square,
    reciprocal=lambda a: 1 / a,
    minimum=lambda a, b: -np.maximum(-a, -b),
    hypot=lambda a, b: np.sqrt(a * a + b * b),
    exp2=lambda a: np.exp(math.log(2) * a),
    log2=lambda a: np.log(a) / math.log(2),
    log10=lambda a: np.log(a) / math.log(10),
    logaddexp=_logaddexp,
    logit=lambda a: np.log(a) - np.log1p(-a),
    arctanh=lambda a: (np.log1p(a) - np.log1p(-a)) / 2,
    log_expit=lambda a: -_unary("softplus", -a),
    deg2rad=lambda a: a * (math.pi / 180),
    radians=lambda a: a * (math.pi / 180),
    rad2deg=lambda a: a * (180 / math.pi),
    degrees=lambda a: a * (180 / math.pi),
)
