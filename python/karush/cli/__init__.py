"""The `karush` command. Exit status: 0 solved, 1 not solved, 2 bad input."""

import importlib
import sys
from typing import Annotated

import typer

NOT_SOLVED, BAD_INPUT = 1, 2

COMMANDS = {
    "solve": ("solve", "Solve the problems in a file, or the instances in --data with a saved solver."),
    "learn": ("learn", "Learn a solver for a family of problems, and report on unseen instances."),
    "evaluate": ("evaluate", "Measure a saved solver against the exact solver's cold start."),
    "maxcut": ("discrete", "Find a heavy cut of a graph, and prove a limit on the weight of any."),
    "maxsat": ("discrete", "Falsify little weight of a formula, and prove how little is possible."),
}
"""The module that has a function of each name, and what it does."""


def application(arguments: list[str]) -> typer.Typer:
    """Lists every command, but imports only those among `arguments`."""
    app = typer.Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback()(_root)
    for name, (module, summary) in COMMANDS.items():
        loaded = importlib.import_module(f"{__name__}.{module}") if name in arguments else None
        app.command(name, help=summary, short_help=summary)(getattr(loaded, name) if loaded else lambda: None)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from karush._native import __version__

        print(f"karush {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Solve optimization problems, and learn solvers for families of them."""


def main() -> None:
    """Runs the command line, and turns errors into a message and an exit status."""
    try:
        application(sys.argv[1:])(prog_name="karush")
    except Exception as error:
        from karush._status import SolveError

        unsolved = isinstance(error, SolveError | ArithmeticError)
        if not (unsolved or isinstance(error, ValueError | TypeError | OSError | MemoryError | ImportError)):
            raise
        print(f"karush: {error}", file=sys.stderr)
        sys.exit(NOT_SOLVED if unsolved else BAD_INPUT)
