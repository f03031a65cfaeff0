"""Karush inside somebody else's process: threads, forks, signals and imports."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from problems import random_qp

import karush


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=True
    ).stdout


def answer(seed=0):
    solution = karush.solve_qp(**random_qp(seed, n=20, m=20, batch=(200,), shared="G")[0])
    return np.r_[solution.x.ravel(), solution.vjp(solution.x)["G"].ravel()]


@pytest.fixture
def threads():
    before = karush.get_num_threads()
    yield karush.set_num_threads
    karush.set_num_threads(before)


def test_the_thread_count_changes_no_bit(threads):
    answers = [(threads(count), answer())[1] for count in (1, 2, 5)]
    assert_array_equal(answers[1:], answers[:-1])


def test_the_threads_within_one_large_instance_change_no_bit(threads):
    inputs, _ = random_qp(n=400, m=400, batch=())
    answers = [(threads(count), karush.solve_qp(**inputs).vjp(1.0)["q"])[1] for count in (1, 2, 5)]
    assert_array_equal(answers[1:], answers[:-1])


def test_python_threads_share_one_problem():
    inputs, _ = random_qp(n=20, m=20, batch=(64, 5), shared="Q G A h b lb ub")
    costs, qp = inputs.pop("q"), karush.QP(**inputs)
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda q: qp.solve(q=q).vjp(q)["G"], costs))
    assert_array_equal(together, [qp.solve(q=q).vjp(q)["G"] for q in costs])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_solves(threads):
    threads(2)
    expected = answer()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(answer).get(timeout=60), expected)


def test_ctrl_c_stops_a_batch_that_would_take_minutes(ctrl_c):
    inputs, _ = random_qp(n=300, m=300, batch=(), kind="smooth")
    inputs["q"] = np.broadcast_to(inputs["q"], (20_000, 300))
    ctrl_c(0.2)
    with pytest.raises(KeyboardInterrupt):
        karush.solve_qp(**inputs, smooth=0.1)
    assert_array_equal(answer(), answer())


def test_omp_num_threads_bounds_the_threads():
    assert python("import karush; print(karush.get_num_threads())", OMP_NUM_THREADS="3") == "3\n"


def test_the_processes_of_a_launcher_divide_the_cores():
    code = "import karush; print(karush.get_num_threads())"
    alone, *shares = (int(python(code, OMP_NUM_THREADS="", LOCAL_WORLD_SIZE=n)) for n in ("", "2", "9999"))
    assert shares == [max(1, alone // 2), 1]
    assert python(code, OMP_NUM_THREADS="3", LOCAL_WORLD_SIZE="2") == "3\n"


def test_importing_loads_no_framework():
    loaded = python("import sys, karush; print(*sys.modules)").split()
    assert not {"torch", "jax", "cvxpy", "matplotlib", "scipy", "rich"} & set(loaded)


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_missing_framework_says_what_to_install(framework):
    with pytest.raises(subprocess.CalledProcessError) as raised:
        python(f"import sys; sys.modules['{framework}'] = None; import karush.{framework}")
    assert f"pip install 'karush[{framework}]'" in raised.value.stderr


ON_TORCH = """
import multiprocessing, os, signal, threading, torch, karush.torch
torch.manual_seed(0)
G, q = torch.randn(40, 20), torch.randn(500, 20, requires_grad=True)
def answer(_=None):
    x = karush.torch.solve_qp(torch.eye(20), q, G, torch.ones(40)).x
    return x.tolist(), torch.autograd.grad(x.sum(), q)[0].tolist(), float(torch.ones(10**6).sum())
def threads(ours, theirs):
    karush.set_num_threads(ours), torch.set_num_threads(theirs)
threads(2, 2)
expected = answer()
names = [open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task")]
assert not any(name.startswith("karush") for name in names), "it started threads of its own"
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(answer).get(timeout=60) == expected
for counts in [(1, 2), (2, 1), (5, 2), (2, 5)]:
    threads(*counts)
    assert answer() == expected
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
try:
    slopes = torch.randn(300).expand(20_000, 300)
    karush.torch.solve_qp(torch.eye(300), slopes, torch.randn(300, 300), torch.ones(300), smooth=0.1)
except KeyboardInterrupt:
    print(answer() == expected)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="PyTorch's threads are borrowed only on Linux")
def test_on_the_threads_of_torch_answers_repeat_and_forks_and_ctrl_c_work():
    pytest.importorskip("torch")
    assert python(ON_TORCH) == "True\n"
