"""The files that a command is told to write."""

from pathlib import Path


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
