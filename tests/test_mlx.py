"""MLX."""

import mlx.core as mx
import numpy as np
import pytest
from mlx import nn
from mlx.utils import tree_flatten

import gradvet

X = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)


def sine(factor, forward_factor=1.0):
    f = mx.custom_function(lambda x: mx.sin(x))
    f.vjp(lambda x, u, _: u * mx.cos(x) * factor)
    f.jvp(lambda x, t: t * mx.cos(x) * forward_factor)
    return f


def model(factor):
    mx.random.seed(0)
    return nn.Sequential(nn.Linear(3, 5), sine(factor), nn.BatchNorm(5), nn.Dropout(0.3), nn.Linear(5, 2))


def values(module):
    return {name: array.tolist() for name, array in tree_flatten(module.parameters())}


@pytest.mark.parametrize("x", [mx.array(X), mx.array(X).astype(mx.float64), mx.array(0.5), X], ids=str)
def test_a_right_gradient_passes_and_one_percent_off_fails(x):
    assert gradvet.check(lambda x: sine(1.0)(mx.array(x)), x).verdict == "pass"
    assert gradvet.check(lambda x: sine(1.01)(mx.array(x)), x).verdict == "fail"


def test_forward_mode_has_its_own_rule():
    assert gradvet.check(sine(1.0, 1.01), mx.array(X))
    assert gradvet.check(sine(1.0), mx.array(X), modes="forward")
    assert gradvet.check(sine(1.0, 1.01), mx.array(X), modes="forward").verdict == "fail"


def test_second_order():
    once = mx.custom_function(lambda x: mx.sin(x))
    once.vjp(lambda x, u, _: u * mx.stop_gradient(mx.cos(x)))
    assert gradvet.check(once, mx.array(X))
    assert gradvet.check(once, mx.array(X), order=2).verdict == "fail"
    assert gradvet.check(nn.Linear(3, 2), mx.array(X), order=2)


def test_an_argument_that_f_overwrites_is_left_alone():
    def f(x):
        x *= 2
        x[0] = x[1]
        return mx.sin(x)

    x = mx.array(X)
    assert gradvet.check(f, x)
    np.testing.assert_array_equal(x, X)


@pytest.mark.parametrize("way", ["module", "params", "argument"])
def test_a_module_in_training_keeps_its_weights_statistics_and_random_stream(way):
    def report(net):
        before, key = values(net), mx.random.state[0].tolist()
        if way == "argument":
            found = gradvet.check(lambda m, x: m(x), net, mx.array(X))
        else:
            found = gradvet.check(*((net, mx.array(X)) if way == "module" else (lambda: net(mx.array(X)),)), params=net)
        assert (values(net), mx.random.state[0].tolist()) == (before, key)
        return found

    assert report(model(1.0)).verdict == "pass"
    wrong = report(model(1.01))
    assert wrong.verdict == "fail"
    assert not any("4" in finding.path for finding in wrong.findings)


def test_frozen_parameters_are_left_out():
    net = nn.Sequential(nn.Conv2d(1, 1, 2), sine(1.01))
    net.freeze(keys="bias")
    report = gradvet.check(lambda: net(mx.array(X)[None, :, :, None]), params=net)
    assert [finding.path for finding in report.findings] == ["params['layers.0.weight']"]


def test_closed_over_arrays():
    w = {"w": mx.array(X)}
    assert gradvet.check(lambda: sine(1.0)(w["w"]), params=w, modes=("reverse", "forward"))
    assert gradvet.check(lambda: sine(1.01)(w["w"]), params=w).verdict == "fail"
    np.testing.assert_array_equal(w["w"], X)
