"""`karush learn`."""

import itertools
import math
import runpy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

import karush
from karush._arrays import Array
from karush._family.batches import separate, take
from karush._read.source import suffix
from karush.cli.data import UNSEEN, instances, sampled
from karush.cli.evaluate import present
from karush.cli.paths import check_outputs

SAMPLED = 3000
"""The instances of a built-in family to learn from, unless the user gives some."""
MAX_ENTRIES = 1 << 27
"""Of data with more entries than this, a random part is learned from."""


def learn(
    family: str,
    data: Path | None,
    case: Path | None,
    out: Path | None,
    plot: Path | None,
    seed: int,
    checkpoint: Path | None,
    as_json: bool,
    **options: Any,
) -> bool:
    """`options` go to `karush.learn`."""
    source, _, name = family.rpartition(":")
    source = source or (str(case) if case and name in karush.families.FROM_CASES else "")
    check_outputs(
        {"--out": out, "--plot": plot, "--checkpoint": checkpoint},
        [data, case, Path(source) if source else None],
    )
    if not source and name.endswith(".py"):
        raise ValueError(f"name the family in the file too, as in {name}:family")
    problems = _from_file(Path(source), name) if source else karush.families.builtin(name)
    if data or case:
        seen, unseen = _split(problems, instances(problems, data, case), seed)
    else:
        seen, unseen = sampled(problems, SAMPLED, [seed, 0]), instances(problems, None, seed=seed)
    try:
        with _progress_bar() as progress:
            solver = karush.learn(
                problems, seen, seed=seed, checkpoint=checkpoint, progress=progress, **options
            )
    except karush.Interrupted as stop:
        _keep(stop.solver, out, checkpoint)
        raise
    if out:
        solver.save(out)
    present(
        solver.evaluate(unseen), plot, as_json, {"model": str(out or "not saved: --out names a file for it")}
    )
    return True


def _keep(solver: karush.Solver, out: Path | None, checkpoint: Path | None) -> None:
    """Saves a solver whose training was cut short, but not over an older one, which may be better."""
    if out:
        names = (out.with_stem(f"{out.stem}-interrupted{k or ''}") for k in itertools.count())
        out = next(name for name in itertools.chain([out], names) if not name.exists())
        solver.save(out)
        print(f"karush: interrupted; the best solver so far is in {out}", file=sys.stderr)
    if checkpoint:
        print(f"karush: the same command resumes from {checkpoint}", file=sys.stderr)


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
    shared, varying = separate(family, data)
    most = max(2 * UNSEEN, count * MAX_ENTRIES // max(1, sum(array.size for array in varying.values())))
    order = np.random.default_rng(seed).choice(count, min(count, most), replace=False)
    held = min(math.ceil(count / 5), UNSEEN)
    # Training checks its own part, but would number the instances differently from the file.
    for name, array in data.items():
        if array.size and np.isnan(array.min()):
            raise ValueError(
                f"{name} holds NaN at index {tuple(map(int, np.unravel_index(array.argmin(), array.shape)))}"
            )
    seen, unseen = (shared | take(family, varying, batch, part) for part in (order[held:], order[:held]))
    return seen, unseen


@contextmanager
def _progress_bar() -> Iterator[Callable[[karush.Epoch], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("training", total=None)

        def show(epoch: karush.Epoch) -> None:
            text = f"{epoch.method}: objective {epoch.objective:.4g}, violation {epoch.violation:.4f}"
            bar.update(task, completed=epoch.number, total=epoch.total, description=text)

        yield show
