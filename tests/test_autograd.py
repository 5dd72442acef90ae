"""HIPS autograd."""

import autograd.numpy as anp
import numpy as np
import pytest
from autograd.extend import defjvp, defvjp, primitive

import gradvet

X = np.random.default_rng(0).normal(size=(4, 3))


def sine(rule):
    f = primitive(lambda x: np.sin(x))
    defvjp(f, lambda _, x: lambda u: rule(u * anp.cos(x)))
    defjvp(f, lambda t, _, x: rule(t * anp.cos(x)))
    return f


@pytest.mark.parametrize("mode", ["reverse", "forward"])
@pytest.mark.parametrize("x", [X, X.astype(np.float32), X + 1j * X[::-1], 0.5, [0.5, 2.0]], ids=range(5))
def test_a_right_gradient_passes_and_one_percent_off_fails(x, mode):
    assert gradvet.check(sine(lambda g: g), x, modes=mode).verdict == "pass"
    assert gradvet.check(sine(lambda g: g * 1.01), x, modes=mode).verdict == "fail"


def test_containers_and_other_arguments():
    def f(p, rows, name):
        return {"loss": anp.sum(anp.tanh(p["w"][rows] @ p["b"])), name: sine(lambda g: g * 1.01)(p["c"])}

    report = gradvet.check(f, {"w": X, "b": X[0], "c": X[1]}, np.array([0, 0, 2]), "extra")
    assert [finding.path for finding in report.findings] == ["args[0]['c']"]


def test_second_order():
    stop = primitive(lambda x: x)
    defvjp(stop, lambda _, x: anp.zeros_like)
    assert gradvet.check(sine(lambda g: g), X, order=2)
    assert gradvet.check(sine(stop), X)
    assert gradvet.check(sine(stop), X, order=2).verdict == "fail"


def test_a_gradient_of_the_wrong_shape_is_not_broadcast():
    total = primitive(lambda x: x.sum())
    defvjp(total, lambda _, x: lambda u: u)
    assert gradvet.check(total, X).findings[0].cause == "contract"


def test_a_hand_written_gradient_is_checked_instead():
    assert gradvet.check(lambda x: anp.sum(anp.sin(x)), X, grad=lambda x: 1.01 * np.cos(x)).verdict == "fail"


@pytest.mark.parametrize("f", [np.sin, lambda x: (x * x).sum(), lambda x: np.linalg.norm(x)])
def test_a_plain_numpy_function_still_needs_a_gradient(f):
    with pytest.raises(TypeError, match="no gradient to check"):
        gradvet.check(f, X)
