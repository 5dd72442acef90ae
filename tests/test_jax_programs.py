"""JAX programs: transformations, every precision, custom rules, pytrees, Flax and Equinox."""

from itertools import islice

import equinox as eqx
import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from verdicts import blamed, fails, normal, passes, undecided

from benchmarks.jax_functions import SETTINGS, recurrent, variants
from gradvet import check


def array(*shape, seed=0, dtype="float32"):
    return jnp.asarray(normal(*shape, seed=seed), dtype)


def off(x, by=0.01):
    return x + by * (x - jax.lax.stop_gradient(x))


@pytest.mark.parametrize(
    ("setting", "name"),
    [
        *[("f64", name) for name in ("relu_mlp", "jitted_scan", "eigvalsh", "fft")],
        *[("f32", name) for name in ("scan", "cond", "solve", "qr")],
        *[("f32-x64", name) for name in ("softmax", "cholesky")],
        *[("f16", name) for name in ("standardize", "convolution")],
        *[("bf16", name) for name in ("attention", "jitted_scan")],
    ],
)
def test_a_right_function_passes_and_a_subtle_fault_fails(setting, name):
    dtype, x64, _ = SETTINGS[setting]
    with jax.enable_x64(x64):
        right, scaled = islice(variants(name, dtype), 2)
        passes(right.f, *right.args)
        assert blamed(fails(scaled.f, *scaled.args)) == {"args[0]"}


@pytest.mark.parametrize("wrap", [jax.jit, lambda f: f], ids=["jitted", "eager"])
def test_a_scan_is_not_compiled_again_for_each_probe(wrap):
    compiled = []

    def listen(event, duration, **_):
        compiled.extend([event] * event.endswith("backend_compile_duration"))

    def loss(xs, w):
        return recurrent(xs, w).sum()

    args = array(6, 3), array(3, 3, seed=1)
    passes(loss, *args)  # compiles the small operators that any check uses
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        report = passes(wrap(lambda xs, w: loss(xs, w)), *args)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert len(compiled) <= 8 < report.evaluations  # a few programs, in float32 and in float64


class TestValues:
    def test_numpy_arrays_given_to_a_jax_function(self):
        passes(jnp.sin, normal(5))
        fails(lambda x: jnp.sin(off(jnp.asarray(x))), normal(5))

    def test_a_python_float_given_to_a_jax_function(self):
        passes(jnp.sin, 0.5)

    def test_jax_grad_as_the_hand_written_gradient_of_float64_numpy_values(self):
        """With x64 off, JAX narrows them to float32 in silence."""

        def f(x):
            return jnp.sum(jnp.sin(x))

        passes(f, normal(5), grad=jax.grad(f))
        passes(jax.value_and_grad(f), array(5), grad=True)
        fails(f, normal(5), grad=jax.grad(lambda x: f(off(x))))

    def test_keys_static_values_and_integer_outputs(self):
        def f(x, key, old_key, size, name):
            noise = jax.random.normal(key, (size,)) * jax.random.uniform(old_key, (size,))
            return {name: jnp.tanh(x * noise), "best": x.argmax(), "key": jax.random.fold_in(key, 1)}

        passes(jax.jit(f, static_argnums=(3, 4)), array(4), jax.random.key(0), jax.random.PRNGKey(1), 4, "y")

    def test_python_control_flow_on_values(self):
        passes(lambda x: jnp.sin(x) if x[0] > 0 else jnp.cos(x), array(4))

    def test_a_scan_whose_carry_is_pinned_to_float32(self):
        passes(lambda xs: jax.lax.scan(lambda c, x: (jnp.sin(c + x), c), jnp.float32(0), xs), array(6))

    @pytest.mark.parametrize("f", [jnp.exp, jnp.abs, jnp.conj, lambda z: z * z.imag], ids=list("abcd"))
    def test_complex_values_in_the_convention_of_jax(self, f):
        z = array(4) + 1j * array(4, seed=1)
        passes(f, z, modes=("reverse", "forward"))
        conjugated = jax.custom_vjp(f)
        conjugated.defvjp(lambda z: (f(z), z), lambda z, u: (jax.vjp(f, z)[1](u)[0].conj(),))
        fails(conjugated, z)

    def test_mixed_dtypes(self):
        x, w = array(16, 8, dtype="bfloat16"), array(8, 4, seed=1)
        passes(lambda x, w: jnp.tanh(x @ w.astype(x.dtype) / 3), x, w)
        assert blamed(fails(lambda x, w: jnp.tanh(x @ off(w, 0.2).astype(x.dtype) / 3), x, w)) == {"args[1]"}


class TestRulings:
    def test_the_where_trap(self):
        x = jnp.array([-1.0, 4.0])
        assert fails(lambda x: jnp.where(x > 0, jnp.sqrt(x), x), x).findings[0].cause == "non-finite"

    def test_stop_gradient(self):
        fails(lambda x, y: x * jax.lax.stop_gradient(y), array(3), array(3, seed=1))

    def test_kinks_ties_and_flat_functions(self):
        passes(lambda x: jax.nn.relu(x) + jnp.abs(x) + x.max(), jnp.array([0.0, 2, 2, -1]))
        undecided(lambda x: jax.nn.softmax(x).sum(), array(5))

    def test_with_debug_nans_on(self):
        with jax.debug_nans(True):
            passes(jnp.log, jnp.array([1e-9, 2.0]))


def sine(slope=jnp.cos):
    rule = jax.custom_jvp(jnp.sin)
    rule.defjvp(lambda xs, ts: (jnp.sin(xs[0]), slope(xs[0]) * ts[0]))
    return rule


class TestCustomRules:
    @pytest.mark.parametrize("modes", [("reverse",), ("forward",)])
    def test_custom_jvp(self, modes):
        passes(sine(), array(5), modes=modes, order=3)
        fails(sine(lambda x: 1.01 * jnp.cos(x)), array(5), modes=modes)
        passes(sine(lambda x: jnp.cos(off(x))), array(5), modes=modes)
        fails(sine(lambda x: jnp.cos(off(x))), array(5), modes=modes, order=2)

    def test_a_forward_rule_that_computes_another_function_fails(self):
        f = jax.custom_vjp(jnp.sin)
        f.defvjp(lambda x: (jnp.tanh(x), x), lambda x, u: (u / jnp.cosh(x) ** 2,))
        fails(f, array(5))

    def test_a_backward_rule_of_the_wrong_shape_fails(self):
        f = jax.custom_vjp(lambda x: jnp.sum(x))
        f.defvjp(lambda x: (jnp.sum(x), None), lambda _, u: (u,))
        assert "shape" in str(fails(f, array(5)))

    def test_a_rule_around_a_host_callback(self):
        def host(g, x):
            return jax.pure_callback(g, jax.ShapeDtypeStruct(x.shape, jnp.float32), x)

        f = jax.custom_vjp(lambda x: host(np.sin, x))
        f.defvjp(lambda x: (f(x), x), lambda x, u: (u * host(np.cos, x),))
        passes(f, array(5))

    def test_a_while_loop_has_forward_mode_alone(self):
        def f(x):
            return jax.lax.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, jnp.sin(s[1])), (0, x))[1]

        passes(f, array(4), modes="forward")
        with pytest.raises(ValueError, match="while_loop"):
            check(f, array(4))


class Linen(linen.Module):
    @linen.compact
    def __call__(self, x):
        x = linen.BatchNorm(use_running_average=False)(linen.Dense(5)(x))
        return linen.Dense(2)(linen.Dropout(0.2, deterministic=False)(linen.gelu(x)))


class Nnx(nnx.Module):
    def __init__(self, by):
        rngs = nnx.Rngs(0)
        self.linear, self.by = nnx.Linear(3, 5, rngs=rngs), by
        self.norm, self.dropout = nnx.BatchNorm(5, rngs=rngs), nnx.Dropout(0.2, rngs=rngs)

    def __call__(self, x):
        return self.dropout(self.norm(jnp.tanh(x @ off(self.linear.kernel[...], self.by) + self.linear.bias[...])))


class TestModels:
    def test_flax_linen(self):
        x, key = array(8, 3), jax.random.key(0)
        variables = Linen().init(key, x)

        def apply(variables, x, by):
            params = jax.tree.map(lambda p: p, variables["params"])
            params["Dense_1"]["kernel"] = off(params["Dense_1"]["kernel"], by)
            return Linen().apply({**variables, "params": params}, x, rngs={"dropout": key}, mutable="batch_stats")

        passes(apply, variables, x, kwargs={"by": 0})
        assert blamed(fails(apply, variables, x, kwargs={"by": 0.02})) == {"args[0]['params']['Dense_1']['kernel']"}

    @pytest.mark.parametrize("as_f", [True, False], ids=["as f", "as an argument"])
    def test_flax_nnx(self, as_f):
        def call(model):
            return (model, array(8, 3)) if as_f else (lambda model, x: model(x), model, array(8, 3))

        def state(model):
            return repr(jax.tree.leaves(nnx.state(model)))

        model = Nnx(0)
        before = state(model)
        passes(*call(model))
        assert state(model) == before
        (path,) = blamed(fails(*call(Nnx(0.02))))
        assert "kernel" in path

    def test_equinox(self):
        model = eqx.nn.MLP(3, 2, 6, 2, jax.nn.gelu, key=jax.random.key(0))

        @eqx.filter_jit
        def loss(model, x, by):
            model = eqx.tree_at(lambda m: m.layers[1].weight, model, replace_fn=lambda w: off(w, by))
            return jnp.mean(jax.vmap(model)(x) ** 2)

        passes(loss, model, array(8, 3), kwargs={"by": 0})
        assert blamed(fails(loss, model, array(8, 3), kwargs={"by": 0.02})) == {"args[0].layers[1].weight"}

    def test_an_equinox_model_as_f_has_its_parameters_checked(self):
        class Gain(eqx.Module):
            weight: jax.Array

            def __call__(self, x):
                return jnp.sin(x * off(self.weight))

        passes(eqx.nn.Linear(3, 2, key=jax.random.key(0)), array(3))
        (path,) = blamed(fails(Gain(array(3, seed=1)), array(3)))
        assert "weight" in path

    def test_a_registered_pytree(self):
        @jax.tree_util.register_pytree_node_class
        class Box:
            def __init__(self, value, label):
                self.value, self.label = value, label

            def tree_flatten(self):
                return (self.value,), self.label

            @classmethod
            def tree_unflatten(cls, label, children):
                return cls(*children, label)

        passes(lambda box: Box(jnp.sin(box.value), box.label), Box(array(3), "a"))
        fails(lambda box: Box(jnp.sin(off(box.value)), box.label), Box(array(3), "a"))


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jitted"])
def test_an_output_under_stop_gradient_is_unchecked_unless_an_input_feeds_nothing_else(wrap):
    x = jnp.linspace(-1, 2, 12)
    assert (
        "output[1]" in passes(wrap(lambda x: (jnp.sin(x), jax.lax.stop_gradient(x.sum()))), x, modes="both").unchecked
    )
    fails(wrap(lambda x, y: (jnp.sin(x), jax.lax.stop_gradient(y.sum()))), x, x + 1)
