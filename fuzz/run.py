"""Fuzzes readers with libFuzzer, guided by the coverage of the Python code and of instrumented Rust.

A fault is an exception other than a deliberate refusal, a crash, or too much time or memory for one input.
Its input is kept in `FOLDER/TARGET/faults`, and the run goes on.
"""

import argparse
import ctypes
import hashlib
import importlib.util
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections import deque
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any

import atheris

if TYPE_CHECKING:
    from targets import Target

INPUT_SECONDS = 10
"""Of CPU time, so that a busy machine raises no false alarm."""
RESIDENT_BYTES, ADDRESS_BYTES = 1 << 30, 1 << 32


class Campaign:
    """One target's run. The fuzzer is a child process, which is started again whenever an input kills it."""

    def __init__(self, target: "Target", folder: Path, scratch: Path) -> None:
        self.target, self.folder, self.scratch = target, folder, scratch
        self.counts = multiprocessing.RawArray("q", 2)
        """The inputs that were refused, and those that were accepted."""
        self.seeds = target.seeds(scratch)
        self.accepted = deque(self.seeds, 200)
        """The latest. Most of the corpus is refused early, so these lead further."""
        for part in ("corpus", "faults"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(self.seeds):
            target.check(seed, scratch)  # which imports its reader
            (folder / "corpus" / f"seed{number}").write_bytes(seed)

    def run(self, seconds: float) -> float:
        """Returns the CPU time that was spent."""
        began = _children_seconds()
        while (spent := _children_seconds() - began) < seconds:
            child = multiprocessing.get_context("fork").Process(target=self._fuzz, args=[seconds - spent])
            child.start()
            child.join()
            if child.exitcode:
                self._keep(f"death{child.exitcode}", "")
        return spent

    def _fuzz(self, seconds: float) -> None:
        def test(content: bytes) -> None:
            if time.process_time() > seconds:
                os._exit(0)
            signal.setitimer(signal.ITIMER_PROF, INPUT_SECONDS)
            try:
                is_accepted = self.target.check(content, self.scratch)
                self.counts[is_accepted] += 1
                self.accepted.extend([content] * is_accepted)
            except Exception as error:
                cause = error.__context__ or error
                place = traceback.extract_tb(cause.__traceback__)[-1]
                self._keep(f"{type(cause).__name__}-{place.name}-{place.lineno}", traceback.format_exc())
            if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 > RESIDENT_BYTES:
                os._exit(2)

        resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_BYTES, ADDRESS_BYTES))
        options = ["-timeout=86400", "-rss_limit_mb=0", "-max_len=65536", "-print_funcs=0"]
        options += [f"-artifact_prefix={self.scratch}/"]
        atheris.Setup(["fuzz", str(self.folder / "corpus"), *options], test, custom_mutator=self._mutate)
        atheris.Fuzz()

    def _mutate(self, content: bytes, most: int, seed: int) -> Any:
        random = Random(seed)
        content = random.choice([content, random.choice(self.seeds), random.choice(self.accepted)])
        if random.random() < 0.3:
            return atheris.Mutate(content, min(most, len(content) + 100))
        return self.target.mutate(content, random)[:most]

    def _keep(self, kind: str, report: str) -> None:
        """Keeps the latest input, unless several of its kind are there."""
        faults, content = self.folder / "faults", (self.scratch / f"input{self.target.suffix}").read_bytes()
        if len(list(faults.glob(f"{kind}-*{self.target.suffix}"))) < 5:
            name = f"{kind}-{hashlib.sha1(content).hexdigest()[:8]}"
            (faults / f"{name}{self.target.suffix}").write_bytes(content)
            (faults / f"{name}.log").write_text(report)


def _children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _load_libfuzzer() -> None:
    """Instrumented Rust needs libFuzzer's symbols as it loads, and libFuzzer needs the mutator's."""
    mutator = importlib.util.find_spec("atheris.custom_mutator")
    assert mutator is not None
    for library in (mutator.origin, os.path.join(atheris.path(), "ubsan_with_fuzzer.so")):
        ctypes.CDLL(library, os.RTLD_GLOBAL | os.RTLD_LAZY)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help="all by default")
    parser.add_argument("--seconds", type=float, default=600, help="of CPU time for each target")
    parser.add_argument("--folder", type=Path, default=Path("target/fuzz"))
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    _load_libfuzzer()
    faults = 0
    with atheris.instrument_imports(include=["karush"]):
        from targets import TARGETS

        for name in arguments.targets or TARGETS:
            with tempfile.TemporaryDirectory() as scratch:
                campaign = Campaign(TARGETS[name], arguments.folder / name, Path(scratch))
                seconds = campaign.run(arguments.seconds)
            (refused, accepted), found = campaign.counts, len(list(campaign.folder.glob("faults/*.log")))
            print(
                f"{name}: {seconds:.0f} s, {refused} refused, {accepted} accepted, {found} faults", flush=True
            )
            faults += found
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
