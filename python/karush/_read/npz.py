"""NumPy `.npz` archives. Nothing in them is ever unpickled."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np
from numpy.lib import format as npy

from karush import _spool
from karush._arrays import Array
from karush._read.problem import Problem
from karush._read.source import CHUNK, Allowance, open_bytes

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

NAMES = {"P": "Q", "Q": "Q", "q": "q", "G": "G", "h": "h", "A": "A", "b": "b", "lb": "lb", "ub": "ub"}
NONE_BYTES = 256
"""More than a pickled `None` takes."""


def read_arrays(path: Path) -> dict[str, Array]:
    """The numeric arrays of an archive, a large one in a temporary file.

    A saved `None` is left out, and recognised by its header alone.
    """
    import zipfile  # it is slow to load, as is pickletools

    with open_bytes(path, ".npz") as file:
        with _as_damage():
            archive = zipfile.ZipFile(file)
        members = archive.infolist()
        Allowance(path).spend(sum(member.file_size for member in members))
        arrays = {m.filename.removesuffix(".npy"): _read_member(archive, m) for m in members}
    return {name: array for name, array in arrays.items() if array is not None}


@contextmanager
def _as_damage() -> Iterator[None]:
    """zipfile, NumPy and pickletools report damage as many kinds of exception."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"it is damaged or cut short ({str(error)[:200]})") from None


def _read_member(archive: "ZipFile", member: "ZipInfo") -> Array | None:
    name = member.filename.removesuffix(".npy")
    with _as_damage():
        file = archive.open(member)
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, by_columns, dtype = read_header(file)
        if dtype.hasobject and shape == () and _holds_none(file.read(NONE_BYTES + 1)):
            return None
    if dtype.hasobject:
        raise ValueError(f"{name} holds pickled objects, which are never loaded; save a numeric array")
    if dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, not {dtype}")
    if math.prod(shape) * dtype.itemsize != member.file_size - file.tell():
        raise ValueError(f"{name} is cut short of its shape {shape}, or longer")
    with _as_damage():
        return _filled(_spool.empty(shape, dtype, "F" if by_columns else "C"), file)


def _filled(array: Array, file: IO[bytes]) -> Array:
    content = array.reshape(-1, order="A").view(np.uint8).data
    for first in range(0, len(content), CHUNK):
        content[first : first + CHUNK] = file.read(CHUNK)
    return array


def _holds_none(pickled: bytes) -> bool:
    """Whether a pickled array holds only `None`. Its opcodes are listed, never run.

    A saved SciPy matrix has the same header, and must not pass for an absent one.
    """
    import pickletools

    if len(pickled) > NONE_BYTES:
        return False
    opcodes = [op.name for op, _, _ in pickletools.genops(pickled) if op.name not in ("BINPUT", "MEMOIZE")]
    return opcodes[-6:] == ["EMPTY_LIST", "NONE", "APPEND", "TUPLE", "BUILD", "STOP"]


def read_npz(path: Path) -> Problem:
    """Arrays `Q` (or `P`), `q`, `G`, `h`, `A`, `b`, `lb` and `ub`, of which only `q` is required."""
    arrays = read_arrays(path)
    if unknown := [name for name in arrays if name not in NAMES]:
        raise ValueError(f"{path} holds the unknown array {unknown[0]!r}; the names are {', '.join(NAMES)}")
    if "P" in arrays and "Q" in arrays:
        raise ValueError(f"{path} holds both P and Q, which are two names for the quadratic cost")
    if "q" not in arrays:
        raise ValueError(f"{path} holds no linear cost q")
    return Problem({NAMES[name]: np.asarray(array) for name, array in arrays.items()})
