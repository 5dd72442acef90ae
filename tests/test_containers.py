"""Arrays in less usual forms: subclasses, jagged tensors, namespaces, and objects that cannot be taken apart."""

from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.optimize import Bounds
from verdicts import blamed, fails, normal, off, passes, randn

from gradvet import check


class Box:
    def __init__(self, value):
        self.value = value


class Series:
    """Converts to an array, as pandas' objects do."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


def test_a_masked_array_keeps_its_mask():
    x = np.ma.masked_less(normal(20), 0)
    passes(lambda x: (x * x).sum(), x, grad=lambda x: 2 * x.filled(0))
    fails(lambda x: (x * x).sum(), x, grad=lambda x: 2 * x.data)


def test_results_that_convert_to_arrays():
    passes(lambda x: Series(np.sin(x)), normal(5), vjp=lambda u, x: Series(u * np.cos(x)))


def test_a_jagged_tensor_is_its_values():
    x = torch.nested.nested_tensor([randn(2, 3), randn(4, 3)], layout=torch.jagged)
    assert passes(torch.sin, x).inputs[0].path == "args[0].values()"


def test_a_meta_tensor_is_refused():
    with pytest.raises(TypeError, match="meta"):
        check(torch.sin, torch.ones(3, device="meta"))


def test_namespaces_and_deques_are_containers():
    given = SimpleNamespace(a=randn(3), rest=deque([randn(3, seed=1)]))
    assert blamed(fails(lambda n: n.a * off(n.rest[0]), given)) == {"args[0].rest[0]"}


def test_arrays_out_of_reach_are_listed():
    x = randn(3)
    report = passes(
        lambda x, box, w: (x * box.value * w, Box(2 * x)), x, Box(x), kwargs={"w": x.clone().requires_grad_()}
    )
    assert set(report.unchecked) == {"args[1].value", "kwargs['w']", "output[1].value"}


@pytest.mark.parametrize("form", ["arrays", "pairs"])
def test_bounds_by_entry(form):
    low = np.array([1.0, -2.0, 0.0])
    x = low + np.array([1e-9, 0.5, 3.0])
    domain = (low, None) if form == "arrays" else [(bound, None) for bound in low]

    def f(x):
        assert (x >= low).all()
        return np.sin(x).sum()

    passes(f, x, grad=np.cos, domain=domain)
    fails(f, x, grad=lambda x: 1.01 * np.cos(x), domain=domain)
    with pytest.raises(ValueError, match="outside their bounds"):
        check(f, x, grad=np.cos, domain=(low + 1, low + 9))


def test_scipys_bounds_may_fix_an_entry():
    report = passes(lambda x: np.sin(x).sum(), np.array([0.5, 2.0]), grad=np.cos, domain=Bounds([0, 2], [1, 2]))
    assert "fixed" in str(report)
