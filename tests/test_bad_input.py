"""Spoils each argument of each public call in turn. What has no meaning must be refused by name."""

import re

import numpy as np
import pytest
import torch
from public_calls import CALLS

import karush

NOT_FINITE = {"nan", "inf", "-inf"}
BORDERLINE = {"None", "no entries", "no instances", "scalar", "huge", "fraction", "zero"}
"""These may be taken or refused, and a refusal may blame the argument that they disagree with."""

MEANINGFUL = {
    **dict.fromkeys(["h", "ub", "soft", "weights", "time_limit"], ("inf",)),
    **dict.fromkeys(["name", "solver", "path", "checkpoint"], ("text",)),
    "lb": ["-inf"],
    "on_failure": ["nan"],
    "start": NOT_FINITE,  # only a hint, which the solver may pass over
    "z0": ["longer", "many axes"],
}
PASSES_ON = r"vjp|jvp|evaluate|predict|batch_shape"
"""Calls that, like arithmetic, carry an entry that is not finite into their result."""
ALSO_CALLED = {
    **dict.fromkeys(["path", "case", "checkpoint"], "PathLike|text"),
    "values": "Q",
    "data": "parameter",
    "dual": "multiplier",
    "wrt": "input|parameter",
    "name": "family",
    "graph": "weight|text",
    "weights": "weight",
    "clauses": "text|file",
    "hard": "clauses?",
    "solver_args": "option",
    "canon_backend": "backend",
    "parameters": "keyword",
    "p": "not finite",
}
"""Other words by which an error may point to an argument."""


def spoiled(good):
    """Replacements for an argument, by label."""
    others = {"text": "text", "object": object(), "mapping": {"k": 1}, "complex": 1j, "None": None}
    others |= {"ragged": [[1.0], [1.0, 2.0]], "no entries": []}
    if not isinstance(good, np.ndarray | torch.Tensor):
        numbers = {"nan": np.nan, "inf": np.inf, "negative": -1, "huge": 2**70, "fraction": 0.5, "zero": 0}
        return others | numbers | {"array": np.full(3, 1.5)}
    like, good = torch.tensor if isinstance(good, torch.Tensor) else np.array, np.asarray(good)
    arrays = {"no instances": np.zeros((0, *good.shape)), "complex array": good + 1j}
    arrays["many axes"] = good.reshape((1,) * 40 + good.shape)
    arrays["longer"] = np.ones((*good.shape[:-1], 9))
    for label, entry in {"nan": np.nan, "inf": np.inf, "-inf": -np.inf, "huge": 1e38}.items():
        arrays[label] = good.copy()
        arrays[label].flat[0] = entry
    return others | {label: like(array) for label, array in arrays.items()} | {"scalar": 1.0}


def is_finite(result):
    if isinstance(result, tuple):
        return all(map(is_finite, result))
    result = getattr(result, "x", result)
    result = result.detach() if isinstance(result, torch.Tensor) else result
    return not hasattr(result, "dtype") or np.isfinite(np.asarray(result)).all()


def fault(name, function, arguments, argument, label):
    """What is wrong with the way that the call meets a spoiled argument, if anything."""
    passes_on = re.search(PASSES_ON, name) and label in NOT_FINITE | {"huge"}
    may_take = label in BORDERLINE or label in MEANINGFUL.get(argument, ()) or passes_on
    try:
        result = function(**arguments)
    except karush.SolveError:
        return None if may_take or label in NOT_FINITE else "is reported as a failure to solve"
    except (TypeError, ValueError, OSError) as error:
        message = " ".join([str(error), *getattr(error, "__notes__", [])])
        named = re.search(rf"\b({argument}|{ALSO_CALLED.get(argument, argument)})\b", message)
        return None if named or label in BORDERLINE else f"is not named in {message!r}"
    except RuntimeWarning:  # NumPy's own, for a result that float32 cannot hold
        return None if label == "huge" else "warns"
    except BaseException as error:  # a panic is no Exception
        return f"raises {error!r}"
    if not may_take:
        return "is taken"
    return None if passes_on or is_finite(result) else "gives a result that is not finite"


@pytest.mark.parametrize("name", CALLS)
def test_bad_arguments_are_refused_by_name(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function, arguments = CALLS[name]()
    assert is_finite(function(**arguments))
    faults = [
        f"{argument} = {label} {found}"
        for argument, good in arguments.items()
        for label, bad in spoiled(good).items()
        if (found := fault(name, function, arguments | {argument: bad}, argument, label))
    ]
    assert not faults, "\n".join(faults)
