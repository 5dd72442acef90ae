"""Naming the faulty operator of a PyTorch program."""

import cProfile
import inspect
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional

import gradvet
from benchmarks import operators_blame


def randn(*shape, dtype=torch.float64, seed=0):
    return torch.randn(*shape, dtype=dtype, generator=torch.Generator().manual_seed(seed))


def operator(f, *args, **options):
    report = gradvet.check(f, *args, **options)
    assert report.verdict == "fail"
    return report.findings[0].operator


def line_of(f, text):
    lines, first = inspect.getsourcelines(f)
    return f"test_operator_torch.py:{first + next(i for i, line in enumerate(lines) if text in line)}"


class Sine(torch.autograd.Function):
    """Its gradient is right only if `spoil` changes nothing."""

    @staticmethod
    def forward(ctx, x, spoil):
        ctx.save_for_backward(x)
        ctx.save_for_forward(x)
        ctx.spoil = spoil
        return x.sin()

    @staticmethod
    def backward(ctx, u):
        return ctx.spoil(u) * ctx.saved_tensors[0].cos().conj(), None


def right(u):
    return u


def off(u):
    return u * 1.05


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("seed", [1, 3, 5])
def test_a_fault_deep_in_a_network_is_named_with_its_line(dtype, seed):
    assert operators_blame.outcome(operators_blame.torch_report(operators_blame.drawn(seed), dtype)) == "named"


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.complex128])
def test_of_two_calls_of_one_class_the_faulty_one_is_named(dtype):
    def f(x):
        x = Sine.apply(x, right).tanh()
        x = Sine.apply(x, lambda u: 2 * u)
        return Sine.apply(x / 2, right)

    assert operator(f, randn(4, 5, dtype=dtype) / 2) == f"SineBackward, called at {line_of(f, '2 * u')}"


def test_a_function_checked_directly_has_no_line():
    assert operator(Sine.apply, randn(5), off) == "SineBackward"


def test_operators_that_call_nothing_in_torch_are_told_apart():
    class Outer(torch.autograd.Function):
        @staticmethod
        def forward(x):
            return torch.from_numpy(np.exp(x.detach().numpy())), torch.tensor(3)

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(output[0])

        @staticmethod
        def backward(ctx, u, _):
            return u * ctx.saved_tensors[0]

    assert operator(lambda x: Outer.apply(Sine.apply(Outer.apply(x)[0], off))[0], randn(6)).startswith("Sine")


def test_a_library_operator_is_named():
    @torch.library.custom_op("gradvet_tests::cube", mutates_args=())
    def cube(x: torch.Tensor) -> torch.Tensor:
        return x**3

    cube.register_autograd(
        lambda ctx, u: 2 * u * ctx.x**2, setup_context=lambda ctx, inputs, output: setattr(ctx, "x", inputs[0])
    )

    def f(x):
        return cube(x.tanh()).exp()

    found = operator(f, randn(6))
    assert "cube" in found
    assert found.endswith(line_of(f, "cube"))


def test_modules_dropout_masks_and_writes_in_place_do_not_confuse_it():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.block = torch.nn.TransformerEncoderLayer(8, 2, 16, dropout=0.1, batch_first=True)
            self.norm = torch.nn.BatchNorm1d(3)

        def forward(self, x):
            h = self.norm(self.block(x)).clone()
            h[:, 0] = h[:, 1] * 2
            h[:, 2].mul_(3)
            h = Sine.apply(h.relu_(), off)
            scores = (h @ h.mT).masked_fill(torch.eye(3, dtype=torch.bool), -torch.inf)
            return functional.softmax(scores - scores.amax(-1, keepdim=True).detach(), -1)

    with torch.random.fork_rng():
        torch.manual_seed(0)
        assert operator(Model(), randn(2, 3, 8, dtype=torch.float32)).endswith(line_of(Model, "Sine"))


def test_two_errors_that_cancel_are_not_blamed_for_a_third():
    def f(x):
        x = Sine.apply(x, torch.neg)
        x = Sine.apply(x, off)
        return Sine.apply(x, torch.neg)

    assert operator(f, randn(7)).endswith(line_of(f, "off"))


def test_the_built_in_that_makes_a_nan_is_named():
    def f(x):
        root = (2 * x).sqrt()
        return torch.where(x > 0, root, x).tanh()

    assert operator(f, torch.tensor([1.0, -1.0])) == f"sqrt (SqrtBackward0), called at {line_of(f, 'sqrt')}"


def under_no_grad(x):
    with torch.no_grad():
        return x.exp()


@pytest.mark.parametrize(
    ("cut", "name"),
    [
        (lambda x: x.detach(), "detach"),
        (lambda x: x.data, "data"),
        (lambda x: x.sum().item(), "item"),
        (lambda x: torch.from_numpy(np.sin(x.detach().numpy())), "numpy"),
        (under_no_grad, "exp under no_grad"),
    ],
)
def test_the_call_that_cuts_the_graph_is_named(cut, name):
    found = operator(lambda x: (x.sin() * (cut(x.cos()) + torch.zeros_like(x))).tanh(), randn(5))
    assert found.split(", called at test_operator_torch.py:")[0] in {name, "detach" if name == "numpy" else name}


def test_a_detached_result_is_named():
    assert operator(lambda x: x.sin().detach() * 2, randn(5)).startswith("detach, called at")


def test_a_hook_that_changes_a_gradient_is_named():
    def f(x):
        h = x.sin()
        h.register_hook(lambda g: g / 2)
        return h.exp()

    assert operator(f, randn(5)) == f"register_hook, called at {line_of(f, 'register_hook')}"


def test_a_write_behind_the_graphs_back_is_not_blamed_on_the_next_operator():
    def f(x):
        h = x.sin()
        h.data.mul_(2)
        return h.exp()

    assert operator(f, randn(5)) is None


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda u: u.as_strided(u.shape, (u.shape[1], 1)), id="strides"),
        pytest.param(lambda u: u.view(-1).view(u.shape) if u.is_contiguous() else 1 / 0, id="raises"),
        pytest.param(lambda u: u.mul_(2) / 2, id="overwrites"),
        pytest.param(lambda u: u[:2, None], id="shape"),
    ],
)
def test_a_broken_contract_is_named(spoil):
    class Spoilt(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, u: spoil(u))

    assert operator(lambda x: Spoilt.apply(Sine.apply(x, right)), randn(4, 5)).startswith("SpoiltBackward")


def test_an_operator_that_mixes_up_frozen_inputs_is_named():
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            return a * b

        @staticmethod
        def backward(ctx, u):
            a, b = ctx.saved_tensors
            return (u * b, u * a) if ctx.needs_input_grad[0] else (None, None)

    assert operator(lambda a, b: Product.apply(a.sin(), b.cos()).exp(), randn(5), randn(5, seed=1)).startswith("Prod")


def test_a_wrong_forward_rule_is_named():
    class Tangent(Sine):
        jvp = staticmethod(lambda ctx, t, _: ctx.spoil(t) * ctx.saved_tensors[0].cos())
        backward = staticmethod(lambda ctx, u: (u * ctx.saved_tensors[0].cos(), None))

    def f(x):
        x = Tangent.apply(x.exp(), off)
        return Tangent.apply(x.tanh(), right)

    assert operator(f, randn(5), modes="forward") == f"Tangent.jvp, called at {line_of(f, 'off')}"


def test_a_backward_that_is_wrong_when_differentiated_again_is_named():
    def f(x):
        x = Sine.apply(x.exp(), right).tanh()
        x = Sine.apply(x, torch.detach)
        return Sine.apply(x * x, right)

    assert operator(f, randn(5), order=2) == f"SineBackward, called at {line_of(f, 'detach')}"


def test_compiled_code_is_taken_apart_without_compiling_again():
    graphs = []
    f = torch.compile(lambda x: Sine.apply(x.exp(), off).tanh(), backend=lambda g, _: graphs.append(g) or g.forward)
    f(randn(5).requires_grad_())
    before = len(graphs)
    assert operator(f, randn(5)).startswith("SineBackward")
    assert len(graphs) == before


def test_a_hand_written_gradient_has_no_operator():
    assert operator(lambda x: x.sin().sum(), randn(5), grad=lambda x: 2 * x.cos()) is None


def test_nothing_is_left_behind_and_a_users_profiler_stays():
    def f(x):
        return Sine.apply(x.exp(), off).tanh()

    before = sys.getprofile()
    assert operator(f, randn(5)).startswith("SineBackward")
    assert sys.getprofile() is before
    assert not torch.overrides.has_torch_function((randn(1),))
    with cProfile.Profile():
        during = sys.getprofile()
        found = operator(f, randn(5))
        assert sys.getprofile() is during
    assert found.startswith("SineBackward")
