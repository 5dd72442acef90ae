"""What a user reads when a call is wrong, or a fault is of a special kind."""

import math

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
