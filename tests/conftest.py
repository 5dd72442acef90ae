"""Fixtures that every test file can use."""

import pytest
from hypothesis import settings

settings.register_profile("gradvet", derandomize=True, deadline=None, database=None)
settings.load_profile("gradvet")


@pytest.fixture
def x64():
    """JAX with float64, for this test alone."""
    import jax

    with jax.enable_x64(True):
        yield
