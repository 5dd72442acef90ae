"""What a user reads when a call is wrong, or a fault is of a special kind."""

import math
import re

import numpy as np
import pytest
import torch

import gradvet


def randn(*shape, dtype=torch.float32, seed=0):
    return torch.randn(*shape, dtype=dtype, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize(
    ("call", "option", "words"),
    [
        (gradvet.check, {"epsilon": 1e-3}, "steps are measured"),
        (gradvet.check, {"argnums": 0}, "wrt="),
        (gradvet.check, {"check_forward_ad": True}, "modes="),
        (gradvet.check, {"progress": "no"}, "progress must be"),
        (gradvet.check, {"rtol": math.inf}, "rtol must be finite"),
        (gradvet.check_elements, {"h": 1e-3}, "the step is step="),
        (gradvet.check_elements, {"indicies": [0]}, "did you mean indices="),
        (gradvet.differentiate, {"Method": "central"}, "did you mean method="),
        (gradvet.step_study, {"step": 1e-3}, "the step is steps="),
        (gradvet.edges, {"resolution": 0.1}, "edges does not take resolution="),
    ],
)
def test_a_wrong_option_is_told_what_to_write(call, option, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call(torch.sin, randn(3), **option)


@pytest.mark.parametrize(
    ("f", "args", "words"),
    [
        (torch.mul, [(randn(3), randn(3))], r"unpack it: \(f, \*args\)"),
        (lambda x: x, [lambda x: x, randn(3)], "goes in grad="),
        (torch.nn.Linear, [randn(3)], "Linear is a class"),
    ],
)
def test_the_habits_of_other_checkers_are_named_beside_the_error(f, args, words):
    with pytest.raises(TypeError, match=words):
        gradvet.check(f, *args)


def test_both_names_the_two_modes():
    assert {item.mode for item in gradvet.check(torch.sin, randn(3), modes="Both").inputs} == {"reverse", "forward"}


def custom(forward, backward):
    methods = {"forward": staticmethod(lambda _, *args: forward(*args)), "backward": staticmethod(backward)}
    return type("Custom", (torch.autograd.Function,), methods).apply


def total(*args):
    return sum(args)


@pytest.mark.parametrize(
    ("backward", "shapes", "breach", "words"),
    [
        (lambda _, u: (u, u.sum()), [5, 1], "shape", r"returns the wrong shape, at args\[1\].*broadcast"),
        (lambda _, u: (u.clone(), u.neg_().neg()), [5, 5], "overwrite", r"into its cotangent\n.*f\(\*a\) \* 1"),
        (lambda _, u: u.as_strided((3, 4), (4, 1)), [(3, 4)], "strided", "strided cotangent.*contiguous"),
        (
            lambda ctx, u: (u, u * ctx.needs_input_grad[2], u),
            [5, 5, 5],
            "frozen",
            r"is zero when args\[2\] is frozen.*needs_input_grad",
        ),
    ],
)
def test_a_broken_contract_has_its_own_headline_and_advice(backward, shapes, breach, words):
    report = gradvet.check(custom(total, backward), *map(randn, shapes))
    assert report.findings[0].breach == breach
    assert re.match(f"FAIL  Custom: the backward pass .*{words}", str(report), re.DOTALL), report
    assert str(gradvet.from_json(report.to_json())) == str(report)


def test_one_rtol_is_suggested_and_it_accepts_every_input():
    f = custom(total, lambda _, u: tuple(u * (1 + size * torch.arange(5)) for size in (1e-5, 1e-4, 1e-6)))
    args = [randn(5, dtype=torch.float64, seed=seed) for seed in range(3)]
    text = str(gradvet.check(f, *args))
    (rtol,) = re.findall(r"rtol=(\S+)", text)
    assert "term by term" not in text
    assert gradvet.check(f, *args, rtol=float(rtol))


def test_a_noisy_gradient_is_not_blamed_on_the_point():
    distances = np.random.default_rng(0).uniform(0, 3, 900)

    def f(t):
        return np.exp(-np.exp(t) * distances)

    def jac(t):
        return ((f(t + 1e-10) - f(t)) / 1e-10)[:, None]

    findings = [each for seed in range(6) for each in gradvet.check(f, np.zeros(1), jac=jac, seed=seed).findings]
    assert all(finding.cause != "point" and "rtol=" in finding.hint for finding in findings)


def test_a_higher_order_names_its_composition():
    def square(x):  # its tangent is right, and carries no derivative of its own
        return 2 * x * x.detach() - x.detach() ** 2

    report = gradvet.check(square, randn(3, dtype=torch.float64), order=2, modes="both")
    assert {finding.inner for finding in report.findings} == {("reverse",), ("forward",)}
    assert "forward over reverse" in str(report) and "wrt=" not in str(report)


def test_an_error_of_low_rank_is_not_put_in_a_region():
    def normed(x):
        return (x.float() * x.float().square().mean(-1, keepdim=True).rsqrt()).half()

    for seed in range(4):
        x = randn(4, 96, dtype=torch.float16, seed=seed)

        def padded(u, x):
            scale, unit = x.float().square().mean(-1, keepdim=True).rsqrt(), normed(x).float()
            return (scale * (u - unit * (u * unit).sum(-1, keepdim=True) / 128)).half()

        (finding,) = gradvet.check(normed, x, vjp=padded).findings
        assert finding.region is None or "entry" not in finding.region


X = np.linspace(-1, 2, 6)


@pytest.mark.parametrize(
    ("f", "rule", "word"),
    [
        (lambda x: (x * x).sum(), {"grad": lambda x: 2 * x.ravel()}, "reshape"),
        (lambda x: x[0] ** 2, {"jac": lambda x: np.diag(2 * x.ravel())[:, :3]}, "transpose"),
    ],
)
def test_a_wrong_shape_is_not_put_down_to_broadcasting_alone(f, rule, word):
    assert word in str(gradvet.check(f, X.reshape(2, 3), **rule))


@pytest.mark.parametrize("call", [gradvet.check, gradvet.check_elements])
def test_a_rule_that_returns_nothing_is_not_told_to_look_for_detach(call):
    text = str(call(np.sum, X, grad=lambda x: None))
    assert "is a return missing" in text and "detach" not in text
    assert "detach" in str(call(lambda x: x.detach().sum() + 0 * x.sum(), randn(6)))


@pytest.mark.parametrize("dtype", ["float64", "float16"])
@pytest.mark.parametrize("option", ["vjp", "jvp"])
def test_swapped_arguments_get_a_hint_and_a_wrong_formula_does_not(option, dtype):
    (swapped,) = gradvet.check(np.sin, X.astype(dtype), **{option: lambda x, u: u * np.cos(x)}).findings
    (wrong,) = gradvet.check(np.sin, X.astype(dtype), **{option: lambda u, x: u * np.sin(x)}).findings
    assert f"It is called as {option}(" in swapped.hint and not wrong.hint


def test_a_zero_at_one_point_alone_is_not_told_to_look_for_detach():
    (finding,) = gradvet.check(lambda x: torch.where(x == 0, 0, x), torch.tensor(0.0)).findings
    assert (finding.cause, finding.nearby, finding.hint) == ("missing", False, "")
