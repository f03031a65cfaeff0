import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "examples"))


@pytest.fixture
def public_data():
    """The folder of public problem sets that KARUSH_DATA names."""
    if not os.environ.get("KARUSH_DATA"):
        pytest.skip("KARUSH_DATA is not set")
    return Path(os.environ["KARUSH_DATA"])


@pytest.fixture
def command():
    """Runs the command line, as a user would."""

    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "karush", *map(str, arguments)], capture_output=True, text=True
        )

    return run


@pytest.fixture
def ctrl_c():
    """Sends Ctrl-C after some seconds. A shell's background job starts with that signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda seconds: threading.Timer(seconds, signal.raise_signal, [signal.SIGINT]).start()
    signal.signal(signal.SIGINT, before)
