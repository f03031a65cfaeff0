"""The options, setup, tables and pictures that the examples share."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

from karush._files import atomic_write


def options(description: str | None) -> argparse.ArgumentParser:
    """A parser of `--seed` and `--out`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=natural, default=0, help="seeds all that is random (default: 0)")
    parser.add_argument("--out", type=_folder, default="out", help="the folder for results (default: out)")
    return parser


def start_torch(seed: int) -> None:
    """Seeds PyTorch and keeps it to one thread, which is faster on tensors this small."""
    import torch

    torch.manual_seed(seed)
    torch.set_num_threads(1)


def print_table(rows: dict[str, dict[str, str]]) -> None:
    """A line for each row, under the names of its figures."""
    names = {name: name for name in next(iter(rows.values()))}
    for label, row in {"": names, **rows}.items():
        print(f"{label:<18}" + "".join(f"{text:>14}" for text in row.values()))


def save(figure: Figure, path: Path) -> None:
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=130)
    print(f"wrote {path}")


def natural(text: str) -> int:
    """The type of an option that counts."""
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a non-negative integer")
    return int(text)


def positive(text: str) -> int:
    """The type of an option that counts from 1."""
    if natural(text) == 0:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def _folder(name: str) -> Path:
    try:
        Path(name).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot make the folder {name}: {error.strerror}") from None
    return Path(name)
