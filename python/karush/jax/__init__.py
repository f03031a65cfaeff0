"""Karush's layers for JAX."""

try:
    import jax  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("karush.jax needs JAX: pip install 'karush[jax]'") from error

from karush.jax._cone import ConeLayer, solve_cone
from karush.jax._convex import ConvexLayer
from karush.jax._family import FamilyLayer
from karush.jax._qp import QPLayer, solve_qp
from karush.jax._satnet import SATNet

CvxpyLayer = ConvexLayer
"""The name that cvxpylayers gives it."""

__all__ = [
    "ConeLayer",
    "ConvexLayer",
    "CvxpyLayer",
    "FamilyLayer",
    "QPLayer",
    "SATNet",
    "solve_cone",
    "solve_qp",
]
