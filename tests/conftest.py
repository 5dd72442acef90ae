"""Settings and fixtures for every test file."""

import os

import pytest
import torch
from hypothesis import settings

# Triton reads this when it is imported, which PyTorch may do in any test.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

settings.register_profile("gradvet", derandomize=True, deadline=None, database=None)
settings.load_profile("gradvet")


@pytest.fixture
def x64():
    """JAX with float64, for this test alone."""
    import jax

    with jax.enable_x64(True):
        yield
