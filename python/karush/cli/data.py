"""The instances that a command works on: those of `--data` and `--case`, or a sample."""

import sys
from pathlib import Path

import numpy as np

from karush import families
from karush._arrays import Array
from karush._family import Family
from karush._read.instances import read_instances
from karush.families._power import is_built_on

UNSEEN = 100
"""The instances that a report is on, unless the user gives them."""
USUAL_LOAD, IN_MW = 10, "If it is a table of MW, add --case"


def instances(family: Family, data: Path | None, case: Path | None = None, seed: int = 0) -> dict[str, Array]:
    """Those in `data`, or else a sample that `karush learn` does not train on. Gaps in loads are left out."""
    if case:
        return loads(family, data, case).complete().data
    if not data:
        return sampled(family, UNSEEN, [seed, 1])
    is_flow = family.name in families.FROM_CASES
    try:
        given = read_instances(data, family.parameters)
    except ValueError as error:
        raise ValueError(f"{error}. {IN_MW}" if is_flow else error) from None
    if is_flow and np.any(given.get("load", np.zeros(0)) > USUAL_LOAD):
        print(f"karush: {data} has loads of over {USUAL_LOAD} times the case's. {IN_MW}", file=sys.stderr)
    return given


def loads(family: Family, data: Path | None, case: Path) -> families.Loads:
    """The table of MW in `data`, for a power flow on `case`."""
    if not data:
        raise ValueError("--case goes with --data, a table of MW by bus")
    if not is_built_on(family, network := families.read_case(case)):
        raise ValueError(f"the family is not a power flow on {case}")
    return families.read_loads(data, network)


def sampled(family: Family, count: int, seed: list[int]) -> dict[str, Array]:
    if not family.parameters:
        return {}
    if family.name not in (*families.NAMES, *families.FROM_CASES):
        raise ValueError(f"--data is needed: an .npz or CSV file with {', '.join(family.parameters)}")
    return families.sample(family, count, np.random.default_rng(seed))
