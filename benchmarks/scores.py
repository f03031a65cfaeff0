"""What the sweep measured, and how it stands against the peers."""

import math
import statistics
from collections.abc import Mapping
from typing import TypedDict

LAYER_TARGET = 10


class Timing(TypedDict):
    seconds: float
    error: float
    note: str


class Result(TypedDict):
    kind: str
    accuracy: float
    ours: dict[str, Timing]
    peers: dict[str, Timing]


def best_peer(result: Result) -> str | None:
    """The fastest peer that is right or, if none is, the fastest that finished."""
    finished = {name: t for name, t in result["peers"].items() if math.isfinite(t["seconds"])}
    right = {name: t for name, t in finished.items() if t["error"] <= result["accuracy"]}
    return min(right or finished, key=lambda name: finished[name]["seconds"], default=None)


def gains(result: Result) -> dict[str, float]:
    """How many times faster than the best peer each interface that gave the right answer is."""
    if (peer := best_peer(result)) is None:
        return {}
    seconds = result["peers"][peer]["seconds"]
    return {name: seconds / t["seconds"] for name, t in result["ours"].items() if name not in wrong(result)}


def wrong(result: Result) -> list[str]:
    return [name for name, t in result["ours"].items() if not t["error"] <= result["accuracy"]]


def describe(name: str, result: Result, verbose: bool) -> str:
    peer, gain = best_peer(result), gains(result)
    line = f"{name:<44}"
    if peer is None:
        line += f"{'no peer finished':>34}"
    else:
        inexact = "" if result["peers"][peer]["error"] <= result["accuracy"] else " (off)"
        line += f"{peer + inexact:>23}{1e3 * result['peers'][peer]['seconds']:>11.4g}"
    for interface, timing in result["ours"].items():
        line += f" | {interface} {1e3 * timing['seconds']:.3g}"
        if interface in gain:
            line += f" {gain[interface]:.2f}x SLOWER" if gain[interface] < 1 else f" {gain[interface]:.1f}x"
        elif interface in wrong(result):
            line += f" WRONG {timing['note'] or format(timing['error'], '.0e')}"
    for who, t in (result["ours"] | result["peers"]).items() if verbose else ():
        line += f"\n    {who:<24}{1e3 * t['seconds']:>11.4g} ms  error {t['error']:.0e}  {t['note']}"
    return line


def meets_targets(results: Mapping[str, Result]) -> bool:
    """Prints the geometric means by area and kind, and the cells that lose."""
    groups: dict[str, list[float]] = {}
    for name, result in results.items():
        for group in (f"{name.partition('/')[0]} {result['kind']}s", f"all {result['kind']}s"):
            groups.setdefault(group, []).extend(gains(result).values())
    for group, values in sorted(groups.items()):
        if values:
            mean = statistics.geometric_mean(values)
            print(f"{group:<20}{len(values):>4} timings: mean {mean:.1f}x, worst {min(values):.2f}x")
    slower = [f"{name} ({k})" for name, r in results.items() for k, gain in gains(r).items() if gain < 1]
    mistaken = [f"{name} ({k})" for name, r in results.items() for k in wrong(r)]
    print(f"Slower: {', '.join(slower) or 'none'}\nWrong: {', '.join(mistaken) or 'none'}")
    layers = groups.get("all layers")
    return not (slower or mistaken or (layers and statistics.geometric_mean(layers) < LAYER_TARGET))
