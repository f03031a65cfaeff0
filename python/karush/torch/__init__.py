"""Karush's layers for PyTorch."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("karush.torch needs PyTorch: pip install 'karush[torch]'") from error

from karush.torch._cone import ConeLayer, solve_cone
from karush.torch._convex import ConvexLayer
from karush.torch._family import FamilyLayer
from karush.torch._implicit import fixed_point, root
from karush.torch._qp import QPLayer, solve_qp
from karush.torch._satnet import SATNet

CvxpyLayer = ConvexLayer
"""The name that cvxpylayers gives it."""

__all__ = [
    "ConeLayer",
    "ConvexLayer",
    "CvxpyLayer",
    "FamilyLayer",
    "QPLayer",
    "SATNet",
    "fixed_point",
    "root",
    "solve_cone",
    "solve_qp",
]
