"""CuPy, which needs an NVIDIA GPU."""

import shutil

import pytest

import gradvet
from gradvet import adapters, conformance

pytestmark = pytest.mark.skipif(shutil.which("nvidia-smi") is None, reason="CuPy needs an NVIDIA GPU")


@pytest.fixture
def cupy():
    import cupy

    return cupy


def test_the_adapter_conforms(cupy):
    conformance.verify("cupy", ["float64", "float32", "float16", "complex64"])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_right_gradient_passes_and_one_percent_off_fails(cupy, dtype):
    x = cupy.linspace(-2, 2, 1000, dtype=dtype)
    assert gradvet.check(lambda x: cupy.sin(x).sum(), x, grad=cupy.cos).verdict == "pass"
    assert gradvet.check(lambda x: cupy.sin(x).sum(), x, grad=lambda x: 1.01 * cupy.cos(x)).verdict == "fail"


def test_vectors_stay_on_the_device(cupy):
    assert isinstance(adapters.named("cupy").read(cupy.ones((2, 3))), cupy.ndarray)
