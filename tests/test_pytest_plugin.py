"""The plugin, as its entry point loads it in a pytest of its own."""

import os
import subprocess
import sys

import pytest

CHECKS = """
import numpy as np, pytest, gradvet

X = np.linspace(1.0, 2.0, 5)

def square(x):
    return (x * x).sum()

gradvet.check(square, X, grad=2 * X)

@pytest.mark.parametrize("label", ["<script>", "b"])
def test_right(label):
    gradvet.assert_grads(square, X, grad=2 * X)

def test_wrong():
    gradvet.assert_grads(square, X, grad=3 * X)

def test_plain_assert():
    assert gradvet.check(square, X, grad=-2 * X, seed=99)

def test_flat():
    assert gradvet.check(lambda x: 0 * x.sum(), X, grad=0 * X).verdict == "inconclusive"

def test_raises():
    gradvet.check(lambda x: 1 // 0, X, grad=X)
"""


def run(folder, source, *flags):
    (folder / "test_it.py").write_text(source)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-W", "error", *flags]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("workers", [(), ("-n", "2")], ids=["alone", "xdist"])
def test_a_run_is_counted_shown_and_collected(tmp_path, workers):
    done = run(tmp_path, CHECKS, "--gradvet-report=out/page.html", "--gradvet-seed=5", *workers)
    assert done.returncode == 1, done.stdout + done.stderr
    assert "gradvet: 3 passed, 2 failed, 1 inconclusive (seed 5)" in done.stdout
    assert "seed=5" in done.stdout and "seed=99" in done.stdout and "ZeroDivisionError" in done.stdout
    assert "calls/check.py" not in done.stdout and "subject/" not in done.stdout
    page = (tmp_path / "out" / "page.html").read_text()
    assert page.count("<details") == 6 and "test_it.py::test_wrong" in page
    assert "<script" not in page and "test_right[&lt;script&gt;]" in page
    assert page.index("test_wrong") < page.index("test_flat") < page.index("test_right")


def test_a_run_without_checks_pays_nothing(tmp_path):
    source = """if True:
        import sys
        def test_it():
            ours = {name for name in sys.modules if name.split(".")[0] in ("gradvet", "numpy", "rich", "matplotlib")}
            assert ours == {"gradvet", "gradvet.hooks", "gradvet.runners", "gradvet.runners.pytest_plugin"}"""
    done = run(tmp_path, source, "-p", "no:jaxtyping")
    assert done.returncode == 0, done.stdout
    assert "gradvet:" not in done.stdout


@pytest.mark.parametrize("flag", ["--gradvet-seed=-1", "--gradvet-report=.", "--gradvet-report=test_it.py"])
def test_a_wrong_flag_is_refused_before_any_test_runs(tmp_path, flag):
    done = run(tmp_path, CHECKS, flag)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert flag.split("=")[0] in done.stderr and "Traceback" not in done.stderr
