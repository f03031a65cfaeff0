"""The `karush` command. Each command is a function that returns whether it solved what it was given."""

import gc
import importlib
import sys
from collections.abc import Sequence

from karush.cli.arguments import parser

SOLVED, NOT_SOLVED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130


def main() -> None:
    status = run(sys.argv[1:])
    gc.freeze()  # a last collection would take longer than most solves
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Runs a command line, and turns errors into a message and an exit status."""
    options = vars(parser().parse_args(arguments))
    if options.pop("version"):
        from karush._native import __version__

        print(f"karush {__version__}")
        return SOLVED
    if (name := options.pop("command")) is None:
        parser().print_help(sys.stderr)
        return BAD_INPUT
    from karush._status import SolveError

    try:
        command = getattr(importlib.import_module(f"{__name__}.{options.pop('module')}"), name)
        return SOLVED if command(**options) else NOT_SOLVED
    except KeyboardInterrupt:
        return INTERRUPTED
    except (SolveError, ArithmeticError, ValueError, TypeError, OSError, MemoryError, ImportError) as error:
        print(f"karush: {error}", file=sys.stderr)
        return NOT_SOLVED if isinstance(error, SolveError | ArithmeticError) else BAD_INPUT
