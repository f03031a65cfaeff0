from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

_Arrays: TypeAlias = Sequence[NDArray[Any] | None]

__version__: str

def set_num_threads(threads: int) -> None: ...
def get_num_threads() -> int: ...
def fingerprint(arrays: Sequence[NDArray[Any]]) -> int: ...

class Cache:
    def __init__(self, reuse: Literal["once", "checked", "constant"]) -> None: ...

def qp_solve(setup: tuple[Any, ...], inputs: _Arrays, warm: NDArray[Any] | None) -> tuple[Any, ...]: ...
def qp_vjp(
    setup: tuple[Any, ...], inputs: _Arrays, at: tuple[Any, ...], cotangents: _Arrays, wanted: Sequence[bool]
) -> list[NDArray[Any] | None]: ...
