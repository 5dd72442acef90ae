"""Saving a failure, and running it again."""

import collections
import dataclasses
import enum
import json
import pickle
import random
import subprocess
import sys
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
import tensorflow as tf
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gradvet

Pair = collections.namedtuple("Pair", "left right")
X = np.linspace(1.0, 2.0, 6)


@dataclasses.dataclass(frozen=True)
class Config:
    scale: float
    mask: object


class Mode(enum.Enum):
    FAST = 1


def leaky(x):
    """The square, with half of its gradient."""
    return x * x.detach()


def jax_leaky(x):
    return x * jax.lax.stop_gradient(x)


def square(x):
    return (x * x).sum()


def tensor(*shape, dtype=torch.float64):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0)).add(1).to(dtype)


def first_call(path, f, **options):
    """The replay's report, and what `f` got when the replay first called it."""
    seen = []

    def spy(*args, **kwargs):
        seen.append((args, kwargs))
        return f(*args, **kwargs)

    return gradvet.replay(path, spy, **options), *seen[0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "failure.gradvet"


@pytest.fixture
def saved(path):
    return gradvet.check(square, X, grad=3 * X).save(path)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64, torch.complex64])
def test_a_replay_gives_the_same_report(path, dtype):
    report = gradvet.check(leaky, tensor(4, 5, dtype=dtype), seed=7)
    assert report.verdict == "fail"
    again = gradvet.replay(report.save(path), leaky)
    assert again.to_json() == report.to_json()
    assert again.inputs[0].dtype == str(dtype).removeprefix("torch.")


def test_a_mended_function_passes_and_options_can_be_replaced(path):
    gradvet.check(leaky, tensor(3), seed=7).save(path)
    assert gradvet.replay(path, torch.square)
    assert gradvet.replay(path, leaky, seed=8).seed == 8


def test_the_inputs_are_those_at_the_time_of_the_check(path):
    x = tensor(3)
    report = gradvet.check(leaky, x)
    x.zero_()
    _, (found,), _ = first_call(report.save(path), leaky)
    assert torch.equal(found, tensor(3))


def test_layouts_and_requires_grad_survive(path):
    def f(a, b, c, d):
        return leaky(a) * b + c * d

    args = tensor(5, 8).T[1::2].requires_grad_(), tensor(1, 5).expand(4, 5), tensor(4, 5).bool(), tensor(4, 10)[:, ::2]
    report = gradvet.check(f, *args)
    again, found, _ = first_call(report.save(path), f)
    assert again.unchecked == report.unchecked and "args[1]" in again.unchecked
    for ours, theirs in zip(args, found, strict=True):
        assert torch.equal(ours, theirs) and ours.stride() == theirs.stride() and ours.dtype == theirs.dtype


@pytest.mark.parametrize("x", [np.asfortranarray(X.reshape(2, 3)), X[::-2], X.astype(np.float32), np.float64(2)])
def test_numpy_layouts_survive(path, x):
    gradvet.check(square, x, grad=lambda x: x).save(path)
    _, (found,), _ = first_call(path, square, grad=lambda x: x)
    assert np.array_equal(found, x) and (type(found), found.dtype, found.strides) == (type(x), x.dtype, x.strides)


def test_containers_and_other_leaves_survive(path):
    def f(nest, *others, **kwargs):
        return leaky(nest["w"].left)

    others = (None, True, 10**30, "é\n", b"\0", 1j, -np.inf, ..., slice(1, None), range(3), {1}, Mode.FAST, [(1,), []])
    kwargs = {
        "dtype": torch.half,
        "size": torch.Size([2]),
        "on": torch.device("cpu"),
        "kind": np.int8,
        "by": {(1, 2): 3},
    }
    gradvet.check(f, {"w": Pair(tensor(2), Config(0.1, "m"))}, *others, kwargs=kwargs).save(path)
    _, (nest, *found), found_kwargs = first_call(path, f)
    assert type(nest["w"]) is Pair and nest["w"].right == Config(0.1, "m")
    assert repr((tuple(found), found_kwargs)) == repr((others, kwargs))


def test_a_record_whose_class_is_gone_gets_a_stand_in(path):
    local = collections.namedtuple("Gone", "x")
    gradvet.check(lambda p: leaky(p.x), local(tensor(2))).save(path)
    assert gradvet.replay(path, lambda p: leaky(p.x)).findings[0].path == "args[0].x"


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.norm, self.drop = torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout(0.3)
        self.fc.bias.requires_grad_(False)
        self.double()

    def forward(self, x):
        return self.drop(leaky(self.norm(self.fc(x))))


@pytest.mark.parametrize("where", ["f", "args", "params"])
def test_a_module_is_lent_its_saved_state_and_the_random_state(path, where):
    def call(net):
        if where == "args":
            return (lambda x, net: net(x)), {"given": {"args[1]": net}}
        return (net, {}) if where == "f" else ((lambda x: net(x)), {"params": net})

    with torch.random.fork_rng():
        torch.manual_seed(1)
        net = Net()
        net.norm.eval().running_mean += 0.5
        f, options = call(net)
        report = gradvet.check(f, tensor(5, 3), *options.pop("given", {}).values(), **options)
        other = Net()
        before, generator = {k: v.clone() for k, v in other.state_dict().items()}, torch.get_rng_state()
        f, options = call(other)
        assert gradvet.replay(report.save(path), f, **options).to_json() == report.to_json()
        assert all(torch.equal(v, before[k]) for k, v in other.state_dict().items()) and other.norm.training
        assert torch.equal(generator, torch.get_rng_state())


def test_another_module_is_refused_by_name(path):
    gradvet.check(Net(), tensor(5, 3)).save(path)
    with pytest.raises(ValueError, match=r"params\['fc.weight'\] was saved as torch float64 \(4, 3\)"):
        gradvet.replay(path, Net().float())
    with pytest.raises(ValueError, match=r"had params\['fc.weight'\]"):
        gradvet.replay(path, leaky)


def test_generators_survive(path):
    def f(x, modern, plain, theirs):
        return leaky(x) * (
            modern.random() + plain.random() + np.random.rand() + random.random() + torch.rand((), generator=theirs)
        )

    report = gradvet.check(f, tensor(3), np.random.default_rng(1), random.Random(2), torch.Generator().manual_seed(3))
    np.random.rand(), random.random()
    assert gradvet.replay(report.save(path), f).to_json() == report.to_json()


@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
def test_jax_arrays_and_keys_survive(path, dtype):
    def f(x, key, scale):
        return jax_leaky(x) * jax.random.uniform(key, x.shape, x.dtype, 1, 2) * scale

    with jax.enable_x64(dtype == "float64"):
        report = gradvet.check(f, jnp.asarray(X, dtype), jax.random.key(5), jnp.asarray(2.0), wrt=0)
    assert gradvet.replay(report.save(path), f).to_json() == report.to_json()


@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
@pytest.mark.parametrize("framework", ["tensorflow", "mlx"])
def test_other_frameworks_need_only_their_adapter(path, framework, dtype):
    if framework == "mlx":
        x, index = mx.array(X.tolist(), getattr(mx, dtype)), mx.array([2, 1])
        take, cut = mx.take, mx.stop_gradient
    else:
        x, index = tf.constant(X, dtype), tf.constant([2, 1])
        take, cut = tf.gather, tf.stop_gradient

    def f(x, index):
        return take(x * cut(x), index)

    report = gradvet.check(f, x, index)
    assert gradvet.replay(report.save(path), f).to_json() == report.to_json()


def test_an_array_of_objects_is_asked_for_and_never_pickled(path):
    gradvet.check(lambda x, o: leaky(x), tensor(2), tf.constant(["a"])).save(path)
    assert gradvet.replay(path, lambda x, o: leaky(x), given={"args[1]": None}).verdict == "fail"


def test_an_equinox_model_gets_its_saved_leaves(path):
    def model(seed):
        return eqx.nn.MLP(2, 2, 3, 1, activation=jax_leaky, key=jax.random.key(seed))

    def apply(model, x):
        return model(x)

    report = gradvet.check(apply, model(0), jnp.ones(2))
    assert gradvet.replay(report.save(path), apply, given={"args[0]": model(1)}).to_json() == report.to_json()
    report = gradvet.check(model(0), jnp.ones(2))
    assert gradvet.replay(report.save(path), model(1)).to_json() == report.to_json()


def test_what_a_file_cannot_hold_is_asked_for(path):
    def f(x, g):
        return g(x)

    gradvet.check(f, X, square, grad=lambda x, g: x).save(path)
    with pytest.raises(TypeError, match=r"given=\{'args\[1\]'"):
        gradvet.replay(path, f)
    with pytest.raises(TypeError, match="had grad="):
        gradvet.replay(path, f, given={"args[1]": square})
    assert gradvet.replay(path, f, given={"args[1]": square}, grad=lambda x, g: 2 * x)


def rewritten(path, **changes):
    with np.load(path) as archive:
        members = dict(archive)
    manifest = json.loads(members["manifest"].tobytes()) | changes
    with path.open("wb") as file:
        np.savez(file, **members | {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)})
    return path


def test_nothing_that_the_file_names_is_imported(saved, tmp_path, monkeypatch):
    (tmp_path / "named_in_file.py").write_text("def f(x): ...")
    monkeypatch.syspath_prepend(tmp_path)
    rewritten(saved, function="named_in_file:f", kwargs=["dict", ["c", ["dataclass", "named_in_file:C", ["a", 1]]]])
    with pytest.raises(TypeError, match=r"needs f.*named_in_file:f"):
        gradvet.replay(saved)
    assert gradvet.replay(saved, lambda x, c: square(x) * c.a).verdict == "fail"
    assert "named_in_file" not in sys.modules


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "version 2.*upgrade"),
        ({"args": ["tuple", ["array", 99]]}, "is damaged"),
        ({"args": ["eval", "1"]}, "is damaged"),
        ({"layouts": 3}, "is damaged"),
    ],
)
def test_a_wrong_manifest_is_refused(saved, changes, message):
    with pytest.raises(ValueError, match=message):
        gradvet.replay(rewritten(saved, **changes), square)


@settings(derandomize=True, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck))
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_a_changed_or_cut_file_is_refused_or_unharmed(saved, place, flip):
    data = bytearray(saved.read_bytes())
    at = int(place * len(data))
    data[at] ^= flip
    (damaged := saved.with_name("damaged")).write_bytes(data if flip else data[:at])
    try:
        report = gradvet.replay(damaged, square)
    except ValueError as error:
        assert "is damaged" in str(error)
    else:
        assert report.to_json() == gradvet.replay(saved, square).to_json()


def test_a_pass_keeps_no_inputs(path):
    with pytest.raises(ValueError, match="does not pass"):
        gradvet.check(square, X, grad=2 * X).save(path)


def test_an_error_crosses_to_another_process_and_its_report_replays_there(path):
    with pytest.raises(gradvet.GradientError) as raised:
        gradvet.assert_grads(square, X, grad=3 * X)
    script = f"""if True:
        import pickle, sys, gradvet
        error = pickle.load(sys.stdin.buffer)
        square = lambda x: (x * x).sum()
        square.__name__ = "square"
        assert str(error) == str(gradvet.replay(error.report.save({str(path)!r}), square))
        pickle.dump(error, sys.stdout.buffer)"""
    done = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(raised.value), capture_output=True)
    assert done.returncode == 0, done.stderr
    assert str(pickle.loads(done.stdout)) == str(raised.value.report)


def test_a_version_1_file_still_opens():
    report, (x,), kwargs = first_call(
        Path(__file__).parent / "stored" / "failure-1.gradvet", lambda x, by: by * leaky(x)
    )
    assert (report.verdict, report.seed, kwargs) == ("fail", 3, {"by": 2.0})
    assert (x.dtype, x.stride(), x.tolist()) == (torch.bfloat16, (1, 3), [[1, 4], [2, 5], [3, 6]])
