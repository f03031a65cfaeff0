"""Optimization inside machine learning: differentiate through a solver, or learn one."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from karush import families as families
    from karush._api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """Imports what is first named, so that the command line starts without NumPy."""
        if name in ("cvxpy", "families", "jax", "torch"):
            return importlib.import_module(f"karush.{name}")
        if not name.startswith("_") or name in ("__all__", "__version__"):
            api = importlib.import_module("karush._api")
            globals().update({public: getattr(api, public) for public in api.__all__})
            globals()["__all__"] = [*api.__all__, "families"]
        if name not in globals():
            raise AttributeError(f"module 'karush' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return __getattr__("__all__")
