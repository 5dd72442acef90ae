"""TensorFlow and Keras."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import gradvet

X = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)


def sine(factor):
    @tf.custom_gradient
    def f(x):
        return tf.sin(x), lambda u: u * tf.math.conj(tf.cos(x)) * factor

    return f


def paths(report):
    return [finding.path for finding in report.findings]


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)
    yield
    tf.random.set_seed(None)


@pytest.mark.parametrize(
    "x",
    [tf.constant(X), tf.constant(X, tf.float64), tf.constant(X + 1j * X[::-1]), tf.Variable(X), X, tf.constant(0.5)],
    ids=["float32", "float64", "complex", "variable", "numpy", "scalar"],
)
def test_a_right_gradient_passes_and_one_percent_off_fails(x):
    assert gradvet.check(sine(1.0), x).verdict == "pass"
    assert gradvet.check(sine(1.01), x).verdict == "fail"


@pytest.mark.parametrize("compiled", [False, True])
def test_a_tf_function_is_checked_without_tracing_it_for_each_probe(compiled):
    right = tf.function(lambda x: sine(1.0)(x) * 2, jit_compile=compiled)
    assert gradvet.check(right, tf.Variable(X))
    assert right.experimental_get_tracing_count() <= 2  # one for each precision
    assert gradvet.check(tf.function(lambda x: sine(1.01)(x) * 2, jit_compile=compiled), X).verdict == "fail"


def test_a_variable_that_f_writes_into_is_left_alone():
    def f(v):
        y = tf.sin(v)
        v.assign_add(tf.ones_like(v))
        return y

    v = tf.Variable(X)
    assert gradvet.check(f, v)
    np.testing.assert_array_equal(v, X)


@pytest.mark.parametrize(("factor", "wrong"), [(1.0, []), (1.01, ["params[0]"])])
def test_a_custom_gradient_for_closed_over_variables(factor, wrong):
    w = tf.Variable(X[0])

    @tf.custom_gradient
    def f(x):
        return x * w, lambda u, variables: (u * w, [tf.reduce_sum(u * x, 0) * factor])

    report = gradvet.check(f, tf.constant(X), params=[w])
    assert (paths(report), bool(report)) == (wrong, not wrong)
    np.testing.assert_array_equal(w, X[0])


def test_a_tensor_is_refused_as_params():
    w = tf.constant(X)
    with pytest.raises(TypeError, match=r"params: a tf\.Tensor"):
        gradvet.check(lambda: tf.sin(w), params=[w])


def test_indexed_slices_with_repeated_rows():
    rows = tf.constant([0, 2, 2])
    assert gradvet.check(tf.gather, tf.Variable(X), rows)
    assert gradvet.check(lambda w, i: tf.gather(sine(1.01)(w), i), tf.constant(X), rows).verdict == "fail"


def test_sparse_and_ragged_arguments():
    assert gradvet.check(tf.sparse.sparse_dense_matmul, tf.sparse.from_dense(X * (X > 0)), tf.constant(X.T))
    assert gradvet.check(lambda r: tf.sin(r), tf.RaggedTensor.from_row_lengths(X[0], [2, 1]))


def model(factor):
    layers = [keras.layers.Dense(5, name="first"), keras.layers.Activation(sine(factor))]
    layers += [keras.layers.BatchNormalization(), keras.layers.Dropout(0.3), keras.layers.Dense(2, name="last")]
    return keras.Sequential([keras.Input((3,)), *layers], name="net")


@pytest.mark.parametrize("way", ["model", "closure", "tf.function", "variables"])
def test_a_keras_model_in_training_keeps_its_weights_statistics_and_seeds(way):
    def report(net):
        before = [v.numpy() for v in net.variables]
        call = tf.function(lambda x: net(x, training=True)) if way == "tf.function" else lambda x: net(x, training=True)
        if way == "model":
            found = gradvet.check(net, X, kwargs={"training": True})
        else:
            found = gradvet.check(call, tf.constant(X), params=net.trainable_variables if way == "variables" else net)
        for variable, value in zip(net.variables, before, strict=True):
            np.testing.assert_array_equal(variable.numpy(), value)
        return found

    assert report(model(1.0)).verdict == "pass"
    if way == "tf.function":  # eager calls of a model are slow
        wrong = report(model(1.01))
        assert wrong.verdict == "fail"
        assert not any("last" in path for path in paths(wrong))


def test_a_tf_module_with_a_keras_layer_inside():
    class Module(tf.Module):
        def __init__(self):
            self.scale, self.layer = tf.Variable(2.0), keras.layers.Dense(2, name="inner")
            self.layer.build((None, 3))

        def __call__(self):
            return self.scale * sine(1.01)(self.layer(X))

    assert sorted(paths(gradvet.check(Module()))) == ["params['inner/bias']", "params['inner/kernel']"]


def test_a_layer_with_no_weights_yet_is_refused():
    with pytest.raises(ValueError, match="call it once"):
        gradvet.check(keras.layers.Dense(2), X)
    assert gradvet.check(keras.layers.Lambda(tf.sin), X)


@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize(
    "draw",
    [
        lambda: tf.random.normal(X.shape),
        lambda: keras.random.normal(X.shape),
        lambda: tf.random.get_global_generator().normal(X.shape),
    ],
    ids=["tf.random", "keras.random", "generator"],
)
def test_random_numbers_are_replayed(draw, seed):
    tf.random.set_seed(seed)
    assert gradvet.check(lambda x: sine(1.0)(x) * draw(), tf.constant(X))
    assert gradvet.check(lambda x: sine(1.01)(x) * draw(), tf.constant(X)).verdict == "fail"
    assert tf.compat.v1.get_seed(None)[0] == seed


def test_the_random_stream_goes_on_as_if_there_had_been_no_check():
    def draws(between):
        tf.random.set_seed(5)
        first = tf.random.normal([2])
        between()
        return np.array([first, tf.random.normal([2]), tf.random.normal([2])])

    checked = draws(lambda: gradvet.assert_grads(lambda x: tf.nn.dropout(x, 0.3), tf.constant(X)))
    np.testing.assert_array_equal(checked, draws(lambda: None))


def test_forward_mode():
    assert gradvet.check(tf.tanh, tf.Variable(X), modes="forward")
    # Outside a tf.function, TensorFlow's forward mode does not use a custom gradient.
    assert gradvet.check(tf.function(sine(1.01)), tf.constant(X), modes="forward").verdict == "fail"


def test_second_order():
    @tf.custom_gradient
    def once(x):
        return tf.sin(x), lambda u: u * tf.stop_gradient(tf.cos(x))

    x = tf.constant(X, tf.float64)
    assert gradvet.check(sine(1.0), x, order=2)
    assert gradvet.check(once, x)
    assert gradvet.check(once, x, order=2).verdict == "fail"


def test_an_output_with_no_gradient_is_unchecked_and_a_cut_input_fails():
    report = gradvet.check(lambda x: (tf.sin(x), tf.stop_gradient(x)), tf.constant(X))
    assert report
    assert "output[1]" in report.unchecked
    assert paths(gradvet.check(lambda x, y: x * tf.stop_gradient(y), tf.constant(X), tf.constant(X))) == ["args[1]"]


def test_a_gradient_of_the_wrong_shape_fails():
    f = tf.custom_gradient(lambda x: (x * 1, lambda u: u[:1]))
    assert gradvet.check(f, tf.constant(X)).findings[0].cause == "contract"
