"""The options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of a table.")]
DataOption = Annotated[
    Path | None,
    typer.Option(
        help="Instances: an .npz file with an array for each parameter, or a CSV file with a row each."
    ),
]
CaseOption = Annotated[
    Path | None, typer.Option(help="A power flow's MATPOWER case. --data is then a table of MW by bus.")
]
RayOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Share the work among a Ray cluster; local starts one.")
]
PlotOption = Annotated[
    Path | None, typer.Option(help="Draw gap and violation against iteration in this file.")
]


def check_outputs(outputs: dict[str, Path | None], inputs: list[Path | None]) -> None:
    """Refuses, before the work, the files that could not or should not be written after it."""
    taken = {path.resolve() for path in inputs if path}
    for option, path in outputs.items():
        if path is None:
            continue
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(f"{option} must name a file in a folder that exists, not {path}")
        if any(
            path.resolve() == other or (path.exists() and other.exists() and path.samefile(other))
            for other in taken
        ):
            raise ValueError(f"{option} would overwrite {path}")
        if option == "--plot" and path.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise ValueError(f"--plot must end in .png, .svg or .pdf, not {path}")
        taken.add(path.resolve())
