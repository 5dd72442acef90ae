"""Cases in other processes: crashes, hangs, executors, and what a worker takes over from its parent."""

import ctypes
import importlib
import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from distributed import Client, LocalCluster

import gradvet

SLOPE = 2
REGISTERED = """
import torch

@torch.library.custom_op("gradvet_tests::double", mutates_args=())
def double(x: torch.Tensor) -> torch.Tensor:
    return 2 * x

double.register_autograd(lambda ctx, g: 3 * g)
"""


def total(x):
    return (x * x).sum()


def slope(x):
    return SLOPE * x


def vector(n):
    return np.random.rand(n) + 0.5


def treacherous(x):
    if len(x) == 2:
        ctypes.string_at(0)
    if len(x) == 3:
        time.sleep(600)
    if len(x) == 4:
        os._exit(7)
    return total(x)


@contextmanager
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 1, "threads_per_worker": 2}
    with LocalCluster(**options) as local, Client(local) as client:
        yield client.get_executor()


@contextmanager
def own():
    yield None


EXECUTORS = {
    "own": own,
    "threads": lambda: ThreadPoolExecutor(2),
    "processes": lambda: ProcessPoolExecutor(2, multiprocessing.get_context("spawn")),
    "dask": cluster,
}


@pytest.mark.parametrize("name", EXECUTORS)
def test_a_crash_or_a_hang_costs_its_case_alone(name):
    with EXECUTORS[name]() as executor:
        result = gradvet.sweep(treacherous, vector, n=range(1, 8), grad=slope, timeout=3, executor=executor)
        assert executor is None or executor.submit(abs, -1).result() == 1
    cases = {case.choice["n"]: case for case in result.cases}
    assert [cases[n].status for n in range(1, 8)] == ["pass", "crashed", "hung", "crashed", "pass", "pass", "pass"]
    assert "Segmentation fault" in cases[2].detail and "in treacherous" in cases[3].detail and "7" in cases[4].detail
    assert (result.verdict, result.smallest) == ("inconclusive", {"n": 2})


def test_threads_do_not_share_the_generators_that_checks_rewind():
    def dropout(x):
        time.sleep(0.001)
        return x * (np.random.rand(len(x)) + 1)

    with ThreadPoolExecutor(3) as executor:
        result = gradvet.sweep(dropout, vector, n=range(1, 13), vjp=lambda u, x: dropout(u), executor=executor)
    assert result and not result.notes


def test_a_worker_sees_a_patched_global_and_then_its_undoing(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(globals(), "SLOPE", 3)
        assert gradvet.sweep(total, vector, n=[2], grad=slope).verdict == "fail"
    assert gradvet.sweep(total, vector, n=[2], grad=slope)


def test_a_second_sweep_finds_the_worker_still_running():
    def make_args(n):
        return vector(n) if n == 1 else {}[os.getpid()]

    first, second = (gradvet.sweep(total, make_args, n=[1, 2], grad=slope, workers=1).cases[0] for _ in range(2))
    assert first.detail == second.detail != f"KeyError: {os.getpid()}"


def test_a_module_that_cannot_be_pickled_is_imported_afresh_after_an_edit(tmp_path, monkeypatch):
    source = "import threading\nLOCK = threading.Lock()\ndef grad(x):\n    with LOCK:\n        return {} * x\n"
    source += "import numpy as np\ndef f(x):\n    return (x * x).sum()\ndef make(n):\n    return np.ones(n)\n"
    monkeypatch.syspath_prepend(tmp_path)
    results = []
    for factor in ("3", "2.0"):
        (tmp_path / "locked_ops.py").write_text(source.format(factor))
        monkeypatch.delitem(sys.modules, "locked_ops", raising=False)
        ops = importlib.import_module("locked_ops")
        results.append(gradvet.sweep(ops.f, ops.make, n=[2], grad=ops.grad))
    assert [(result.verdict, result.notes) for result in results] == [("fail", []), ("pass", [])]


def test_params_stay_the_arrays_that_an_unpicklable_function_closes_over(tmp_path, monkeypatch):
    source = "import threading, torch\nLOCK, W = threading.Lock(), torch.ones(2, requires_grad=True)\n"
    source += "def f(x):\n    with LOCK:\n        return x * W * W.detach()\n"
    source += "def make(n):\n    return torch.ones(n)\n"
    (tmp_path / "closed_ops.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    ops = importlib.import_module("closed_ops")
    result = gradvet.sweep(ops.f, ops.make, n=[2], params=[ops.W])
    assert result.verdict == "fail" and "in this process" in result.notes[0]


def test_params_stay_joined_to_their_views():
    theta = np.ones(4)
    weight = theta[:2]
    result = gradvet.sweep(
        lambda x: x @ weight, vector, n=[2], params=[theta], grad=lambda x: (weight.copy(), [np.r_[x, 0, 0]])
    )
    assert result and "views" in result.notes[0]


def test_what_no_worker_can_run_runs_here_and_says_so():
    lock, parent = threading.Lock(), os.getpid()
    for f in (lambda x: lock and total(x), lambda x: {parent: total(x)}[os.getpid()]):
        result = gradvet.sweep(f, vector, n=[1, 2], grad=slope)
        assert result and "in this process" in result.notes[0]


def test_a_custom_operator_is_imported_by_name(tmp_path, monkeypatch):
    (tmp_path / "registered_ops.py").write_text(REGISTERED)
    monkeypatch.syspath_prepend(tmp_path)
    ops = importlib.import_module("registered_ops")
    result = gradvet.sweep(ops.double, lambda n: ops.torch.rand(n), n=[2])
    assert (result.verdict, result.notes) == ("fail", [])


def test_a_worker_takes_over_a_custom_vjp_and_double_precision():
    @jax.custom_vjp
    def sine(x):
        return jnp.sin(x)

    sine.defvjp(lambda x: (sine(x), x), lambda x, g: (g * jnp.cos(x),))
    with jax.enable_x64(True):
        result = gradvet.sweep(jax.jit(sine), lambda n: jnp.ones(n), n=[2])
    assert result.resolution < 1e-6 and not result.notes
