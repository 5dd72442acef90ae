"""Naming the faulty operator of a JAX program."""

import inspect
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gradvet
from benchmarks import operators_blame

X = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)


def operator(f, *args, **options):
    report = gradvet.check(f, *map(jnp.asarray, args), **options)
    assert report.verdict == "fail"
    return report.findings[0].operator


def line_of(f, text):
    lines, first = inspect.getsourcelines(f)
    return f"test_operator_jax.py:{first + next(i for i, line in enumerate(lines) if text in line)}"


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def sine(x, factor):
    return jnp.sin(x)


sine.defvjp(lambda x, factor: (jnp.sin(x), x), lambda factor, x, u: (u * jnp.cos(x) * factor,))


@jax.custom_jvp
def cube(x):
    return x**3


cube.defjvps(lambda t, y, x: 2.9 * x**2 * t)


def block(x):
    x = sine(jax.nn.softmax(x), 1.0)
    x = sine(jax.nn.relu(x - 0.2) + x, 1.05)
    return sine(jnp.tanh(x), 1.0)


@pytest.mark.parametrize(("dtype", "seed"), [("float64", 1), ("float32", 2)])
def test_a_fault_deep_in_a_network_is_named_with_its_line(dtype, seed):
    assert operators_blame.outcome(operators_blame.jax_report(operators_blame.drawn(seed), dtype)) == "named"


@pytest.mark.parametrize(
    "f",
    [
        pytest.param(block, id="plain"),
        pytest.param(jax.jit(lambda x: jax.jit(block)(x * 2)), id="jit"),
        pytest.param(jax.vmap(block), id="vmap"),
        pytest.param(jax.checkpoint(block), id="checkpoint"),
        pytest.param(lambda x: jax.lax.cond(x.sum() < 100, block, jnp.exp, x), id="cond"),
        pytest.param(lambda x: jax.lax.scan(lambda c, r: (block(c + r), c), x[0], x, reverse=True), id="scan"),
        pytest.param(lambda x: jax.lax.fori_loop(0, 3, lambda i, c: block(c) + c, x), id="fori_loop"),
        pytest.param(lambda x: block(x) * jax.random.normal(jax.random.key(0), x.shape), id="random"),
    ],
)
def test_the_faulty_call_is_found_under_a_transformation(f):
    assert operator(f, X) == f"sine (custom_vjp), called at {line_of(block, '1.05')}"


def test_complex_values():
    def f(z):
        z = sine(z * z / 4, 1.0)
        return jnp.abs(sine(z, 1j))

    assert operator(f, X + 1j * X[::-1]).endswith(line_of(f, "1j"))


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_a_custom_jvp_is_named(mode):
    assert operator(lambda x: jnp.sin(cube(jnp.tanh(x))), X, modes=mode).startswith("cube (custom_jvp), called at")


def test_a_rule_made_by_a_librarys_decorator_has_the_users_name():
    @jax.custom_gradient
    def doubled(x):
        return jnp.sin(x), lambda u: 2 * u * jnp.cos(x)

    @eqx.filter_custom_vjp
    def filtered(x):
        return jnp.sin(x)

    filtered.def_fwd(lambda _, x: (jnp.sin(x), None))
    filtered.def_bwd(lambda _, u, perturbed, x: 2 * u * jnp.cos(x))
    assert operator(lambda x: doubled(x * 2), X).startswith("doubled (custom_vjp), called at test_operator_jax.py")
    assert operator(jax.vmap(filtered), X).startswith("filtered (custom_vjp)")


def test_stop_gradient_is_named():
    def f(x):
        scale = jax.lax.stop_gradient(jnp.cos(x))
        return jax.nn.softmax(x * scale)

    assert operator(f, X) == f"stop_gradient, called at {line_of(f, 'stop_gradient')}"


def test_the_built_in_that_makes_a_nan_is_named():
    def f(x):
        root = jnp.sqrt(2 * x)
        return jnp.tanh(jnp.where(x > 0, root, x))

    assert operator(f, X) == f"sqrt, called at {line_of(f, 'sqrt')}"


def test_a_rule_that_returns_the_wrong_shape_is_named():
    @jax.custom_vjp
    def short(x):
        return x

    short.defvjp(lambda x: (x, None), lambda _, u: (u[0],))
    assert operator(lambda x: jnp.exp(short(sine(x, 1.0))), X).startswith("short (custom_vjp)")


def test_a_long_scan_is_named_as_a_whole():
    found = operator(lambda x: jax.lax.fori_loop(0, 5000, lambda i, c: c + sine(c, 2.0) / 5000, x), X)
    assert found.startswith("an operator inside scan, called at")


def test_a_function_that_cannot_be_traced_fails_without_a_name():
    assert operator(lambda x: block(x) if x.sum() < 100 else x, X) is None
