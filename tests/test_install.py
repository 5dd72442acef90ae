"""Installed from a wheel or a git URL, outside the checkout and with no framework, the product works."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SUM_OF_SQUARES = """
import importlib.resources, importlib.util, sys
import numpy as np
import gradvet

assert gradvet.__file__.startswith(sys.prefix)
assert (importlib.resources.files("gradvet") / "py.typed").is_file()
assert not any(importlib.util.find_spec(name) for name in ("torch", "jax", "scipy", "matplotlib"))
x = np.array([1, -2, 3, 0.5], np.float32)
for gradient in (2 * x, np.zeros(4), np.full(4, np.nan), np.ones(3)):
    try:
        print(gradvet.check(lambda x: np.sum(x**2), x, grad=gradient).verdict)
    except ValueError:
        print("ValueError")
"""
OPERATORS = """
import numpy as np

def wave(x):
    return np.sin(x).sum()

def right(x):
    return np.cos(x)

def wrong(x):
    return 1.01 * np.cos(x)
"""
USERS_TESTS = """
import numpy as np
import gradvet
import ops

def test_right():
    gradvet.assert_grads(ops.wave, np.ones(3), grad=ops.right)

def test_wrong():
    gradvet.assert_grads(ops.wave, np.ones(3), grad=ops.wrong)
"""


def run(*command, cwd, status=0):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PYTEST"))}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def installed(folder, *requirements):
    """The `bin` folder of a new environment that holds only `requirements`."""
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=folder)
    run(sys.executable, "-m", "pip", "--python", "env/bin/python", "install", "--no-compile", *requirements, cwd=folder)
    return folder / "env" / "bin"


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the files that git would publish, as they now stand."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "test", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def from_wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--outdir", "dist", checkout, cwd=folder)  # by way of the source archive
    return installed(folder, *folder.glob("dist/*.whl"), "pytest")


@pytest.fixture(scope="module")
def from_git(checkout, tmp_path_factory):
    return installed(tmp_path_factory.mktemp("git"), f"git+{checkout.as_uri()}")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "ops.py").write_text(OPERATORS)
    (tmp_path / "test_ops.py").write_text(USERS_TESTS)
    return tmp_path


@pytest.mark.parametrize("source", ["from_wheel", "from_git"])
def test_the_sum_of_squares(source, request, tmp_path):
    output = run(request.getfixturevalue(source) / "python", "-c", SUM_OF_SQUARES, cwd=tmp_path)
    assert output.split() == ["pass", "fail", "fail", "ValueError"]


def test_the_demo(from_git, tmp_path):
    output = run(from_git / "python", ROOT / "examples" / "demo.py", cwd=tmp_path)
    assert output.index("PASS") < output.index("FAIL")


def test_the_command_line(from_wheel, project):
    command = from_wheel / "gradvet", "check", "ops.py:wave", "--arg", "f32[4,5]", "--grad"
    assert "PASS" in run(*command, "ops.py:right", cwd=project)
    assert "FAIL" in run(*command, "ops.py:wrong", cwd=project, status=1)


def test_the_pytest_plugin(from_wheel, project):
    output = run(from_wheel / "pytest", "--gradvet-seed=7", cwd=project, status=1)
    assert "1 failed, 1 passed" in output and "seed=7" in output


def test_a_feature_of_the_extra_says_what_to_install(from_wheel, project):
    code = "import gradvet, numpy, ops; print(gradvet.step_study(ops.wave, numpy.ones(3), grad=ops.right).to_html())"
    assert "gradvet[all]" in run(from_wheel / "python", "-c", code, cwd=project)
    arguments = "check", "ops.py:wave", "--grad", "right", "--inputs", "x.safetensors"
    (project / "x.safetensors").touch()
    (line,) = run(from_wheel / "gradvet", *arguments, cwd=project, status=2).splitlines()
    assert "gradvet[all]" in line
