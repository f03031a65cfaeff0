"""Every way of saving replaces a file whole or not at all."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import karush
from karush._files import atomic_write

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it needs signals and permissions")

MODEL = Path(__file__).parent / "model_v2_dc3.safetensors"
# The kernel kills the process once it writes byte 100 of a file. As under SIGKILL, nothing cleans up.
KILLED = """
import resource, signal, sys
import numpy as np
import karush
from karush.cli import run

solver, path = karush.load(sys.argv[1]), sys.argv[2]
data = {{"x": np.zeros((9, 2)), "top": 0.5}}
np.savez("problem.npz", Q=np.eye(50), q=np.ones(50))
{save}
open("before", "wb").write(open(path, "rb").read())
sys.dont_write_bytecode = True
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
{save}
"""
COMMAND = "run(['solve', 'problem.npz', '--out', path])"
SAVES = {
    "model.safetensors": "solver.save(path)",
    "checkpoint.safetensors": "karush.learn(solver.family, data, 'dc3', epochs=1, checkpoint=path)",
    "answers.npz": COMMAND,
    "answers.csv": COMMAND,
    "plot.png": "solver.evaluate(data).plot(path)",
}


@pytest.mark.parametrize("name", SAVES)
def test_a_save_that_is_killed_leaves_the_old_file(name, tmp_path):
    script = KILLED.format(save=SAVES[name])
    result = subprocess.run([sys.executable, "-c", script, MODEL, name], cwd=tmp_path, capture_output=True)
    assert result.returncode == -signal.SIGXFSZ, result.stderr
    assert (tmp_path / name).read_bytes() == (tmp_path / "before").read_bytes()
    assert [draft.stat().st_size for draft in tmp_path.glob(".*")] == [100]


def from_python(path):
    with atomic_write(path) as file:
        file.write(b"new")


@pytest.mark.parametrize("save", [from_python, lambda path: karush.load(MODEL).save(path)])
def test_permissions_links_and_special_files_are_kept(save, tmp_path):
    private, link, pipe = (tmp_path / name for name in ("private", "link", "pipe"))
    private.touch(0o600)
    link.symlink_to(private)
    save(link)
    assert link.is_symlink() and private.stat().st_size and private.stat().st_mode & 0o777 == 0o600
    os.mkfifo(pipe)
    with pytest.raises(OSError, match=r"pipe.*not a regular file"):
        save(pipe)
