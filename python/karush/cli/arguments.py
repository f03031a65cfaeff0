"""The commands and their options. Nothing here loads NumPy, so help and usage errors come at once."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

FORMATS = ".mps, .qps, .mat, .npz, .cbf, .dat-s, .sdpa"
FAMILIES = "switch-qp, switch-sin, switch-sin-constraints, dc3-qp, dc3-nonconvex"


def parser() -> ArgumentParser:
    """Its result has the `module` and the name of a `command`, and that function's arguments."""
    about = "Solve optimization problems, and learn solvers for families of them."
    root = ArgumentParser("karush", description=about, allow_abbrev=False)
    root.add_argument("--version", action="store_true", help="Print the version.")
    commands = root.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    for name, (module, declare, about) in _COMMANDS.items():
        command = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        command.set_defaults(module=module)
        declare(command)
        command.add_argument("--json", action="store_true", dest="as_json", help="Print one JSON object.")
    return root


def _solve(command: ArgumentParser) -> None:
    _file(command, "file", f"A problem file ({FORMATS}), or a saved solver.")
    _instances(command)
    _file(command, "--out", "Write the solution and statuses to this .npz or .csv file.")
    command.add_argument("--tol", type=float, help="The relative error that counts as solved.")
    command.add_argument("--max-iter", type=int, help="The most steps for one instance.")
    _ray(command)


def _learn(command: ArgumentParser) -> None:
    add = command.add_argument
    add("family", metavar="FAMILY", help=f"One of {FAMILIES}; case.m:acopf or case.m:dcopf; or file.py:name.")
    _instances(command)
    add("--method", default="auto", help="auto (the default), warm_start, primal_dual, switch, twin or dc3.")
    _file(command, "--out", "Save the solver in this .safetensors file.")
    _plot(command)
    _seed(command, "The same seed gives the same solver.")
    add("--time-limit", type=float, metavar="SECONDS", help="60 for auto, else none.")
    _file(command, "--checkpoint", "Keep the state of training here, and resume.")
    _ray(command)
    add("--slack", type=float, help="The violation that switch tolerates; 0.1.")
    add("--penalty", type=float, help="The weight that dc3 gives violations; 5.")
    add("--epochs", type=int, help="How long to train; each method has a default.")


def _evaluate(command: ArgumentParser) -> None:
    _file(command, "model", "A saved solver.", "MODEL")
    _instances(command)
    _plot(command)
    _seed(command, "Draws a built-in family's instances, without --data.")


def _maxcut(command: ArgumentParser) -> None:
    _search(command, "A Gset edge list, which may be gzipped.")


def _maxsat(command: ArgumentParser) -> None:
    _search(command, "A DIMACS CNF or WCNF file, which may be gzipped.")


_COMMANDS: dict[str, tuple[str, Callable[[ArgumentParser], None], str]] = {
    "solve": (
        "solve",
        _solve,
        "Solve the problems in a file, or instances with a saved solver.",
    ),
    "learn": ("learn", _learn, "Learn a solver for a family of problems, and report on unseen instances."),
    "evaluate": ("evaluate", _evaluate, "Measure a saved solver against the exact solver's cold start."),
    "maxcut": ("discrete", _maxcut, "Find a heavy cut of a graph, and prove a limit on the weight of any."),
    "maxsat": ("discrete", _maxsat, "Falsify little weight of a formula, and prove how little is possible."),
}


def _file(command: ArgumentParser, name: str, about: str, shown: str = "FILE") -> None:
    command.add_argument(name, type=Path, metavar=shown, help=about)


def _instances(command: ArgumentParser) -> None:
    _file(
        command, "--data", "Instances: an .npz file with an array per parameter, or a table with a row each."
    )
    _file(command, "--case", "A power flow's MATPOWER case. --data is then a table of MW by bus.")


def _plot(command: ArgumentParser) -> None:
    _file(command, "--plot", "Draw gap and violation against iteration in this file.")


def _ray(command: ArgumentParser) -> None:
    command.add_argument(
        "--ray", metavar="ADDRESS", help="Share the work among a Ray cluster; local starts one."
    )


def _seed(command: ArgumentParser, about: str) -> None:
    def seed(text: str) -> int:
        if int(text) < 0:
            raise ArgumentTypeError(f"must not be negative, but is {text}")
        return int(text)

    command.add_argument("--seed", type=seed, default=0, help=about)


def _search(command: ArgumentParser, about_file: str) -> None:
    add = command.add_argument
    _file(command, "file", about_file)
    add("--time-limit", type=float, metavar="SECONDS", help="The time to spend. 2 without --sweeps.")
    add("--sweeps", type=int, help="A fixed amount of search, which repeats exactly. 0 is plain rounding.")
    _seed(command, "Seeds all that is random.")
