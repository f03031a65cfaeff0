"""Opening a file that may be gzipped, within limits on what it unpacks to."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

MAX_BYTES = 1 << 34
MAX_RATIO = 100
SMALL_TEXT, SMALL_ARRAYS = 1 << 26, 1 << 30
"""Up to these sizes any ratio passes. Arrays get more, since a dense identity matrix packs 1000-fold."""
CHUNK = 1 << 18


def suffix(path: Path) -> str:
    """The suffix in lower case, before any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def quoted(text: str) -> str:
    """Text from a file, made short and safe for a message."""
    return repr(text if len(text) <= 60 else text[:60] + "...")


class Allowance:
    """Counts the bytes that a file unpacks to, and refuses a decompression bomb."""

    def __init__(self, path: Path, small: int = SMALL_ARRAYS) -> None:
        size = path.stat().st_size
        self._limit = max(size, min(max(small, MAX_RATIO * size), MAX_BYTES))
        self._spent = 0

    def spend(self, size: int) -> None:
        self._spent += size
        if self._spent > self._limit:
            raise ValueError(f"it unpacks to more than {self._limit} bytes, the limit for a file of its size")


@contextmanager
def open_bytes(path: Path, kind: str, small: int = SMALL_ARRAYS) -> Iterator[IO[bytes]]:
    """The unpacked content, seekable. A `ValueError` from the block is raised again with the file's name."""
    try:
        with path.open("rb") as file, np.errstate(over="raise", invalid="ignore"):
            if file.peek(2).startswith(b"\x1f\x8b"):
                with _unpacked(file, Allowance(path, small)) as unpacked:
                    yield unpacked
            else:
                yield file
    except ValueError as error:
        raise ValueError(f"{path} is not a usable {kind} file: {error}") from None
    except FloatingPointError:
        raise ValueError(f"{path} holds numbers so large that they overflow") from None


@contextmanager
def open_text(path: Path, kind: str) -> Iterator[IO[str]]:
    """As `open_bytes`, for UTF-8. Other bytes are kept as escapes, so they do no harm in a comment."""
    with (
        open_bytes(path, kind, SMALL_TEXT) as file,
        io.TextIOWrapper(file, encoding="utf-8-sig", errors="backslashreplace") as text,
    ):
        if "\0" in text.read(100):
            raise ValueError("it is not UTF-8 text; save it as that")
        text.seek(0)
        yield text


@contextmanager
def _unpacked(file: IO[bytes], allowance: Allowance) -> Iterator[IO[bytes]]:
    """Measures the content before storing any: the size that gzip records cannot be trusted."""
    import gzip
    import shutil
    import tempfile

    with gzip.open(file) as packed, tempfile.TemporaryFile() as unpacked:
        try:
            while chunk := packed.read(CHUNK):
                allowance.spend(len(chunk))
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"its gzip packing is damaged or cut short ({error})") from None
        packed.seek(0)
        shutil.copyfileobj(packed, unpacked, CHUNK)
        unpacked.seek(0)
        yield unpacked
