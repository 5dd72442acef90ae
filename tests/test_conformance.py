"""Every built-in adapter passes the shipped suite, and a third party's can be registered and tested."""

import os
import subprocess
import sys
import textwrap

import autograd.numpy as anp
import pytest

from gradvet import adapters, conformance

EVERYWHERE = ["float64", "float32", "float16", "complex64"]
OPTIONS = {  # CuPy's run is with its other tests, which need a GPU
    "numpy": {"dtypes": [*EVERYWHERE, "complex128"]},
    "autograd": {"dtypes": [*EVERYWHERE, "complex128"], "square": anp.square},
    "torch": {"dtypes": [*EVERYWHERE, "bfloat16"]},
    "jax": {"dtypes": [*EVERYWHERE, "bfloat16"]},
    "tensorflow": {"dtypes": [*EVERYWHERE, "bfloat16"]},
    "mlx": {"dtypes": [*EVERYWHERE, "bfloat16"]},
}

FRAMEWORK = """
import numpy as np

class Array:
    def __init__(self, data):
        self.data = np.array(data)
        self.dtype, self.shape = self.data.dtype, self.data.shape

    def __add__(self, other):
        return Array(self.data + other.data)

    def __mul__(self, other):
        return Array(self.data * (other.data if isinstance(other, Array) else other))
"""
ADAPTER = """
import tiny
from gradvet.adapters.base import Adapter
from gradvet.adapters.numpy import flat_reals, shaped

class Tiny(Adapter):
    name = "tiny"
    owns = staticmethod(lambda value: isinstance(value, tiny.Array))
    read = staticmethod(lambda array: flat_reals(array.data))
    write = staticmethod(lambda values, like: tiny.Array(shaped(values, like.dtype, like.shape)))
    cast = staticmethod(lambda array, dtype: tiny.Array(array.data.astype(dtype)))
    copies = staticmethod(lambda arrays: [tiny.Array(array.data) for array in arrays])
    adopt = staticmethod(tiny.Array)

class ByColumn(Tiny):
    read = staticmethod(lambda array: flat_reals(array.data.T))
"""


@pytest.mark.parametrize("framework", sorted(set(adapters.BUILT_IN) - {"cupy"}))
def test_a_built_in_adapter_conforms(framework):
    conformance.verify(framework, **OPTIONS[framework])


@pytest.fixture
def installed(tmp_path):
    """Runs a script with a distribution on its path, laid out as an installer leaves it."""

    def run(adapter, script):
        (tmp_path / "tiny.py").write_text(FRAMEWORK)
        (tmp_path / "gradvet_tiny.py").write_text(ADAPTER)
        (info := tmp_path / "gradvet_tiny-1.0.dist-info").mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: gradvet-tiny\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[gradvet.adapters]\ntiny = gradvet_tiny:{adapter}\n")
        command = [sys.executable, "-c", textwrap.dedent(script)]
        return subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True)

    return run


def test_a_third_partys_adapter_is_loaded_only_once_its_framework_is(installed):
    script = """
        import sys, gradvet, gradvet.conformance
        gradvet.assert_grads(lambda x: x * x, 2.0, grad=lambda x: 2 * x)
        print("gradvet_tiny" in sys.modules)
        import tiny
        for k in (2, 2.02):
            print(gradvet.check(lambda x: x * x, tiny.Array([1.0, 3.0]), vjp=lambda u, x: u * x * k).verdict)
        gradvet.conformance.verify("tiny")
    """
    done = installed("Tiny", script)
    assert (done.stdout.split(), done.stderr, done.returncode) == (["False", "pass", "fail"], "", 0)


def test_a_faulty_adapter_does_not_conform(installed):
    done = installed("ByColumn", "from gradvet.conformance import verify; verify('tiny')")
    assert "the adapter for tiny does not conform" in done.stderr
    assert "reading-float32" in done.stderr


def test_an_unknown_framework_or_dtype_is_named():
    with pytest.raises(ValueError, match="no adapter for the framework 'nope'"):
        conformance.verify("nope")
    with pytest.raises(ValueError, match="dtypes: 'int8'"):
        conformance.verify("numpy", "int8")
