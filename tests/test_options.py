"""Each option of `check`, the ways to hand over a derivative, and the messages for wrong use."""

import math
import time

import numpy as np
import pytest
import torch
from verdicts import blamed, fails, normal, off, passes, randn, tensor, undecided

import gradvet
from gradvet import check


def wave(x):
    return np.sin(x).sum()


def second_is_wrong(a, b, c):
    return a.sin() * off(b) + c.exp()


THREE = tuple(randn(4, seed=seed) for seed in range(3))


class TestTheCalls:
    def test_assert_grads_raises_unless_the_verdict_is_pass(self):
        gradvet.assert_grads(wave, normal(3), grad=np.cos)
        with pytest.raises(gradvet.GradientError, match=r"args\[0\]") as caught:
            gradvet.assert_grads(wave, normal(3), grad=np.sin)
        assert isinstance(caught.value, AssertionError)
        with pytest.raises(gradvet.GradientError):
            gradvet.assert_grads(lambda x: x.softmax(0).sum(), randn(3))

    def test_a_finding_holds_both_values_at_its_entry(self):
        x = normal(3, 4)
        wrong = np.cos(x)
        wrong[2, 1] += 0.5
        (finding,) = fails(wave, x, grad=wrong).findings
        assert (finding.path, finding.index) == ("args[0]", (2, 1))
        assert finding.analytic == pytest.approx(wrong[2, 1])
        assert finding.numeric == pytest.approx(np.cos(x[2, 1]), abs=10 * finding.uncertainty + 1e-12)

    def test_evaluations_counts_the_calls(self):
        calls = []
        report = passes(lambda x: calls.append(0) or wave(x), normal(3), grad=lambda x: calls.append(0) or np.cos(x))
        assert len(calls) / 2 <= report.evaluations <= len(calls)

    def test_a_check_inside_a_check(self):
        def f(x):
            passes(wave, normal(2), grad=np.cos)
            return x.sin()

        passes(f, randn(3))

    @pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
    def test_under_a_mode_that_turns_gradients_off(self, mode):
        with mode():
            passes(torch.sin, randn(3))
            fails(lambda x: off(x).sin(), randn(3))
            assert not torch.is_grad_enabled()


class TestWhichInputs:
    @pytest.mark.parametrize("wrt", [0, (0, 2), [0, 2], -1, range(0, 3, 2), np.int64(0), "args[0]", ("args[2]", 0)])
    def test_wrt_leaves_the_wrong_one_out(self, wrt):
        passes(second_is_wrong, *THREE, wrt=wrt)

    @pytest.mark.parametrize("wrt", [1, (0, 1), "args[1]", " args[ 1 ] ", -2, "args"])
    def test_wrt_takes_the_wrong_one_in(self, wrt):
        assert blamed(fails(second_is_wrong, *THREE, wrt=wrt)) == {"args[1]"}

    def test_wrt_reaches_into_containers(self):
        def f(x, p):
            return x * p["w"] + off(p["b"])

        args = THREE[0], {"w": THREE[1], "b": THREE[2]}
        passes(f, *args, wrt="args[1]['w']")
        passes(f, *args, wrt='args[1]["w"]')
        assert blamed(fails(f, *args, wrt=1)) == {"args[1]['b']"}

    def test_a_path_is_no_prefix_of_a_longer_index(self):
        passes(lambda *xs: sum(xs[:10]).sin() + off(xs[10]), *[randn(2, seed=i) for i in range(11)], wrt="args[1]")

    def test_requires_grad_chooses_and_the_rest_is_listed(self):
        a, b, c = THREE
        report = passes(second_is_wrong, a.clone().requires_grad_(), b, c)
        assert {"args[1]", "args[2]"} <= set(report.unchecked)

    def test_wrt_overrules_requires_grad(self):
        a, b, c = THREE
        fails(second_is_wrong, a.clone().requires_grad_(), b, c, wrt=1)

    def test_other_values_ride_along(self):
        def f(x, index, mask, name, nothing, flag, count, kind):
            assert (name, nothing, flag, count, kind) == ("a", None, True, 3, torch.float64)
            return x[index] * mask * count

        passes(
            f, randn(4), torch.tensor([0, 0, 3]), torch.tensor([True, False, True]), "a", None, True, 3, torch.float64
        )

    def test_a_python_float_beside_tensors_stays_a_float(self):
        passes(torch.nn.functional.leaky_relu, randn(5), 0.2)

    def test_kwargs_are_passed_and_never_perturbed(self):
        scale = randn(4, seed=1)

        def f(x, *, scale, seed):
            assert torch.equal(scale, randn(4, seed=seed))
            return x * scale.detach()

        passes(f, randn(4), kwargs={"scale": scale, "seed": 1})

    def test_empty_and_zero_dimensional_arrays(self):
        passes(lambda a, b: a.exp() + b.sum(), tensor(0.3), torch.zeros(0, 3, dtype=torch.float64))
        fails(lambda a, b: off(a).exp() + b.sum(), tensor(0.3), torch.zeros(0, 3, dtype=torch.float64))

    def test_outputs_of_every_kind(self):
        def f(x, wrap):
            return {"y": [x.sin(), (wrap(x).exp(),)], "index": x.argmax(), "name": "a", "none": None, "empty": x[:0]}

        passes(f, randn(4), lambda x: x)
        fails(f, randn(4), off)

    def test_an_output_whose_size_depends_on_the_values(self):
        x = tensor([1, -2, 0, 1e-9, 3])
        passes(lambda x: x[x > 0].square(), x)
        fails(lambda x: off(x)[x > 0].square(), x)


class TestHandWritten:
    def test_grad_as_a_function_a_value_a_list_or_true(self):
        x = normal(4)
        for factor, expect in ((1, passes), (1.001, fails)):
            expect(wave, x, grad=lambda x, k=factor: k * np.cos(x))
            expect(wave, x, grad=factor * np.cos(x))
            expect(wave, x, grad=list(factor * np.cos(x)))
            expect(lambda x, k=factor: (wave(x), k * np.cos(x)), x, grad=True)

    @pytest.mark.parametrize("x", [0.7, np.float64(0.7), np.float32(0.7), np.array(0.7)], ids=repr)
    def test_a_scalar_argument(self, x):
        passes(math.sin, x, grad=math.cos)
        fails(math.sin, x, grad=math.sin)

    def test_a_list_of_floats(self):
        passes(lambda x: x[0] * x[1] ** 2, [1.5, -2.0], grad=lambda x: [x[1] ** 2, 2 * x[0] * x[1]])
        passes(lambda x: x[0] * x[1] ** 2, [1.5, -2.0], grad=lambda x: np.array([x[1] ** 2, 2 * x[0] * x[1]]))

    def test_several_arguments(self):
        a, b = normal(3), normal(3, seed=1)
        passes(np.dot, a, b, grad=lambda a, b: (b, a))
        passes(np.dot, a, b, grad=lambda a, b: b, wrt=0)
        passes(np.dot, a, b, grad=lambda a, b: (b, a), wrt=1)
        assert blamed(fails(np.dot, a, b, grad=lambda a, b: (b, b))) == {"args[1]"}

    def test_a_gradient_shaped_like_its_container(self):
        p = {"w": normal(3), "b": normal(3, seed=1)}
        passes(lambda p: p["w"] @ p["b"], p, grad=lambda p: {"b": p["w"], "w": p["b"]})
        fails(lambda p: p["w"] @ p["b"], p, grad=lambda p: p)

    def test_kwargs_reach_the_gradient_too(self):
        passes(lambda x, k: wave(k * x), normal(3), grad=lambda x, k: k * np.cos(k * x), kwargs={"k": 3.0})

    def test_jac_vjp_and_jvp(self):
        a, x = normal(4, 4), normal(4, seed=1)
        for matrix, expect in ((a, passes), (a.T, fails)):
            expect(lambda x: a @ x, x, jac=lambda x, m=matrix: m)
            expect(lambda x: a @ x, x, vjp=lambda u, x, m=matrix: u @ m)
            expect(lambda x: a @ x, x, jvp=lambda v, x, m=matrix: m @ v)

    def test_a_right_vjp_does_not_excuse_a_wrong_jvp(self):
        fails(np.sin, normal(3), vjp=lambda u, x: u * np.cos(x), jvp=lambda v, x: 1.01 * v * np.cos(x))

    def test_a_jacobian_of_matrices(self):
        passes(np.transpose, normal(2, 3), jac=lambda x: np.einsum("il,jk->ijkl", np.eye(3), np.eye(2)))

    def test_a_hand_written_gradient_of_tensors_replaces_autograd(self):
        passes(lambda x: off(x).sin().sum(), randn(3), grad=torch.cos)
        fails(lambda x: x.sin().sum(), randn(3), grad=torch.sin)

    def test_functions_that_return_the_same_buffer_each_time(self):
        y, g = np.empty(4), np.empty(4)
        passes(lambda x: np.sin(x, out=y), normal(4), vjp=lambda u, x: np.multiply(u, np.cos(x), out=g))
        fails(lambda x: np.sin(x, out=y), normal(4), vjp=lambda u, x: np.multiply(u, np.sin(x), out=g))

    def test_a_backward_pass_that_reads_what_the_forward_pass_kept(self):
        class Tanh:
            def forward(self, x):
                self.y = np.tanh(x)
                return self.y

            def backward(self, dy, x):
                return dy * (1 - self.y**2)

        layer = Tanh()
        for dtype in (np.float64, np.float32):
            passes(layer.forward, normal(3, 4).astype(dtype), vjp=layer.backward)

    def test_an_exception_in_the_gradient_is_the_users(self):
        with pytest.raises(ZeroDivisionError):
            check(wave, normal(3), grad=lambda x: 1 / 0)


class TestTolerances:
    @pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
    def test_rtol_accepts_what_is_below_it_alone(self, dtype):
        x = randn(30, dtype=dtype)
        assert passes(lambda x: off(x, 0.008).sin(), x, rtol=0.01).resolution >= 0.01
        fails(lambda x: off(x, 0.02).sin(), x, rtol=0.01)

    def test_rtol_is_a_share_of_the_whole_inputs_gradient(self):
        x = normal(10_000)
        one_entry_off = np.cos(x) + 0.1 * (np.arange(10_000) == 7)  # 0.13% of the norm
        passes(wave, x, grad=one_entry_off, rtol=0.01)
        fails(wave, x, grad=one_entry_off, rtol=1e-4)

    def test_the_default_accepts_a_gradient_good_to_float32(self):
        x = normal(50)
        assert passes(wave, x, grad=np.cos(x) * (1 + 1e-7)).resolution >= 2e-7
        fails(wave, x, grad=np.cos(x) * (1 + 1e-6))

    def test_a_smaller_rtol_makes_the_check_stricter(self):
        x = normal(5)
        fails(wave, x, grad=np.cos(x) * (1 + 1e-7), rtol=1e-9)
        passes(wave, x, grad=np.cos, rtol=1e-9)

    def test_a_resolution_out_of_reach_is_inconclusive_and_says_so(self):
        def f(x):
            return np.sin(x.astype(np.float32)).sum()

        report = undecided(f, normal(50).astype(np.float32), grad=np.cos, resolution=1e-9)
        assert "resolution" in str(report)

    def test_a_resolution_below_the_default_rtol_needs_a_smaller_rtol(self):
        assert check(wave, normal(5), grad=np.cos, resolution=1e-7).verdict == "inconclusive"
        assert passes(wave, normal(5), grad=np.cos, resolution=1e-7, rtol=1e-8).resolution <= 1e-7

    def test_a_finer_resolution_makes_the_check_work_harder(self):
        def f(x):
            return np.sin(x.astype(np.float16)).astype(np.float16)

        x, options = normal(300).astype(np.float16), {"vjp": lambda u, x: u * np.cos(x)}
        plain = passes(f, x, **options)
        finer = passes(f, x, **options, resolution=0.7 * plain.resolution)
        assert finer.resolution <= 0.7 * plain.resolution and finer.evaluations > plain.evaluations


class TestSeedBudgetProgress:
    def probes(self, **options):
        seen = []
        passes(lambda x: seen.append(x.tobytes()) or wave(x), normal(5), grad=np.cos, **options)
        return seen

    def test_the_seed_alone_chooses_the_probes(self):
        assert self.probes() == self.probes()
        assert self.probes(seed=2**70) == self.probes(seed=2**70) != self.probes(seed=1)

    def test_a_spent_budget_is_inconclusive_and_says_so(self):
        def slow(x):
            time.sleep(0.02)
            return wave(x)

        report = undecided(slow, normal(5), grad=np.cos, budget=0.01)
        assert report.evaluations <= 5 and "budget" in str(report)

    def test_an_ample_budget_changes_nothing(self):
        assert self.probes(budget=600) == self.probes()

    def test_progress_goes_to_stderr_and_only_when_asked_or_slow(self, capsys):
        self.probes()
        self.probes(progress=False)
        assert capsys.readouterr() == ("", "")
        self.probes(progress=True)
        out, err = capsys.readouterr()
        assert not out and "evaluations" in err


class TestReference:
    def test_a_reference_catches_a_wrong_value_with_a_matching_gradient(self):
        x = randn(20, dtype=torch.float32)
        passes(lambda x: x * x.sigmoid(), x, reference=torch.nn.functional.silu)
        fails(lambda x: x * (1.01 * x).sigmoid(), x, reference=torch.nn.functional.silu)


@pytest.mark.parametrize(
    ("args", "options", "named"),
    [
        ((normal(3),), {}, "grad"),
        ((normal(3),), {"grad": np.ones(4)}, "grad"),
        ((normal(3),), {"grad": np.ones((3, 1))}, "grad"),
        ((normal(3),), {"grad": 1.0}, "grad"),
        ((normal(3),), {"grad": "cos"}, "grad"),
        ((normal(3),), {"grad": True}, "grad"),
        ((normal(3),), {"vjp": np.ones(3)}, "vjp"),
        ((normal(3),), {"jac": np.ones((2, 2))}, "jac"),
        ((normal(3),), {"grad": np.cos, "vjp": np.multiply}, "vjp"),
        ((np.arange(3),), {"grad": np.cos}, "float"),
        ((), {"grad": np.cos}, "check"),
        *[
            ((normal(3),), {"grad": np.cos, name: value}, name)
            for name, values in {
                "wrt": [1, -2, "args[0]['w']", "y", (), 0.5, "args["],
                "kwargs": [[1]],
                "params": [3],
                "modes": ["sideways", (), ("forward",)],
                "order": [0, 1.5, 2],
                "domain": ["round", {3: "positive"}, (2, 1), "positive", "symmetric"],
                "reference": [3],
                "rtol": [-1, "1e-3", math.nan],
                "resolution": [0],
                "seed": [1.5],
                "budget": [-1],
                "atol": [1e-3],
                "rtoll": [1e-3],
            }.items()
            for value in values
        ],
    ],
    ids=lambda value: repr({k: v for k, v in value.items() if v is not np.cos})[:40] if isinstance(value, dict) else "",
)
def test_wrong_use_names_the_argument(args, options, named):
    with pytest.raises((TypeError, ValueError), match=named):
        check(lambda *xs: sum(wave(x) for x in xs), *args, **options)


@pytest.mark.parametrize(
    ("f", "args", "options", "named"),
    [
        (3, (randn(2),), {}, "callable"),
        (np.sin, (normal(3),), {"grad": np.cos}, "jac or vjp"),
        (torch.argmax, (randn(3),), {}, "output|return"),
        (lambda x: None, (randn(3),), {}, "output|return"),
        (torch.take, (randn(3), torch.tensor([0])), {"wrt": 1}, "wrt"),
        (torch.sin, (randn(0),), {}, "check"),
    ],
    ids=["not callable", "grad of a vector", "integer output", "no output", "integer input", "empty input"],
)
def test_a_call_with_nothing_to_check_is_wrong_use(f, args, options, named):
    with pytest.raises((TypeError, ValueError), match=named):
        check(f, *args, **options)
