"""`karush learn`."""

import math
import runpy
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import karush
from karush._arrays import Array
from karush._read.npz import read_arrays
from karush._read.source import suffix
from karush.cli.evaluate import UNSEEN, DataOption, PlotOption, check_outputs, instances, present, sampled
from karush.cli.output import JsonOption

SAMPLED = 300
"""As in the Switch-L2O paper: 200 to train on and 100 to validate."""


def learn(
    family: Annotated[
        str,
        typer.Argument(
            help=f"One of {', '.join(karush.families.NAMES)}; case.m:acopf or case.m:dcopf; or file.py:name."
        ),
    ],
    data: DataOption = None,
    method: Annotated[str, typer.Option(help="auto or switch.")] = "auto",
    out: Annotated[Path | None, typer.Option(help="Save the solver in this .safetensors file.")] = None,
    plot: PlotOption = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same solver.")] = 0,
    slack: Annotated[float | None, typer.Option(help="The violation that switch tolerates; 0.1.")] = None,
    epochs: Annotated[int | None, typer.Option(help="Each trains on up to 200 instances; 200.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Learn a solver for a family of problems, and report on instances that it has not seen."""
    source, _, name = family.rpartition(":")
    check_outputs({"--out": out, "--plot": plot}, [data, Path(source) if source else None])
    if not source and name.endswith(".py"):
        raise ValueError(f"name the family in the file too, as in {name}:family")
    problems = _from_file(Path(source), name) if source else karush.families.builtin(name)
    if data:
        seen, unseen = _split(problems, read_arrays(data), seed)
    else:
        seen, unseen = sampled(problems, SAMPLED, [seed, 0]), instances(problems, None, seed)
    began = time.perf_counter()
    with _progress_bar() as progress:
        solver = karush.learn(problems, seen, method, seed, slack=slack, epochs=epochs, progress=progress)
    seconds = time.perf_counter() - began
    if out:
        solver.save(out)
    rows = {
        "training": f"{seconds:.1f} s",
        "model": str(out) if out else "not saved: --out names a file for it",
    }
    present(solver.evaluate(unseen), plot, as_json, {"training_seconds": seconds}, rows)


def _from_file(path: Path, name: str) -> karush.Family:
    """Runs the user's file as a module. `name` is a family in it, or a function that returns one.

    A MATPOWER case is read instead, and `name` is the power flow to build on it.
    """
    if suffix(path) == ".m":
        if name not in karush.families.FROM_CASES:
            raise ValueError(f"a MATPOWER case gives {' or '.join(karush.families.FROM_CASES)}, not {name!r}")
        return karush.families.FROM_CASES[name](path)
    sys.path.insert(0, str(path.parent))
    try:
        with redirect_stdout(sys.stderr):
            found = runpy.run_path(str(path)).get(name)
            family = found() if callable(found) else found
    except Exception as error:
        raise ValueError(f"{path} failed: {type(error).__name__}: {error}") from error
    if not isinstance(family, karush.Family):
        raise ValueError(f"{path} has no karush.Family named {name!r}")
    return family


def _split(
    family: karush.Family, data: dict[str, Array], seed: int
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The instances to learn from, and a fifth, at most `UNSEEN`, to report on."""
    batch = family.batch_shape(data)
    count = math.prod(batch)
    if count < 2:
        raise ValueError(
            f"--data holds {count} instance(s), and one is needed to learn from and one to report on"
        )
    order, held = np.random.default_rng(seed).permutation(count), min(math.ceil(count / 5), UNSEEN)

    def part(chosen: Array) -> dict[str, Array]:
        index, shapes = np.unravel_index(chosen, batch), family.parameters
        varying = {name: array for name, array in data.items() if array.shape != shapes[name]}
        return data | {
            name: np.broadcast_to(array, batch + shapes[name])[index] for name, array in varying.items()
        }

    # Training checks its own part, but would number the instances differently from the file.
    for name, array in data.items():
        if np.isnan(array).any():
            raise ValueError(f"{name} holds NaN at index {tuple(np.argwhere(np.isnan(array))[0].tolist())}")
    return part(order[held:]), part(order[:held])


@contextmanager
def _progress_bar() -> Iterator[Callable[[karush.Epoch], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("training", total=None)

        def show(epoch: karush.Epoch) -> None:
            text = f"objective {epoch.objective:.4g}, violation {epoch.violation:.4f}"
            bar.update(task, completed=epoch.number, total=epoch.total, description=text)

        yield show
