import os
import subprocess
import sys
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
