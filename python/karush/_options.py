"""Numeric options, checked so that an error names them."""

import operator
from numbers import Real
from typing import Any

MOST_ITERATIONS = 2**31 - 1


def integer(name: str, value: Any, least: int = 0, most: int = 2**64 - 1) -> int:
    """`value`, if it is an integer in this range."""
    if type(value) is not int:
        if not hasattr(value, "__index__") or getattr(value, "shape", None):
            raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
        value = operator.index(value)
    if not least <= value <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {value}")
    return int(value)


def number(name: str, value: Any) -> float:
    """`value`, if it is a finite number that is not negative."""
    if type(value) is not float and not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not 0 <= float(value) < float("inf"):
        raise ValueError(f"{name} must be finite and not negative, not {value}")
    return float(value)


def limits(precision: str, tol: Any, max_iter: Any) -> tuple[float, int | None]:
    """The `tol` and `max_iter` of a convex solver, as far as Rust needs before it checks their values."""
    if tol is None:
        tol = 1e-6 if precision == "float32" else 1e-8  # float32 data is itself only that consistent
    steps = None if max_iter is None else integer("max_iter", max_iter, most=MOST_ITERATIONS)
    return number("tol", tol), steps
