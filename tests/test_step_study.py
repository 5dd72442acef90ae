import math

import numpy as np
import pytest
import torch

import gradvet
from gradvet import step_study

X = np.random.default_rng(0).normal(size=1000)
STEPS = [1e-1, 1e-2, 1e-3, 1e-4]


@pytest.mark.parametrize("f", [torch.tanh, torch.exp, torch.sin, torch.square])
def test_in_float32_the_sum_limits_the_check_and_compensation_adds_nothing(f):
    rows = step_study(f, torch.tensor(X).float(), steps=STEPS).rows
    assert [row.step for row in rows] == STEPS
    assert rows[-1].native > 10 * rows[-1].float64
    assert all(row.compensated == pytest.approx(row.float64, rel=0.01) for row in rows)


@pytest.mark.parametrize(("method", "share"), [("central", 1e-4 / 6), ("forward", 1e-2 / 2), ("backward", 1e-2 / 2)])
def test_a_long_step_has_the_truncation_error_of_the_textbook(method, share):
    study = step_study(np.exp, X[:20], steps=0.01, method=method)
    assert study.reference == "adaptive differences" and study.rows[0].float64 == pytest.approx(share, rel=0.01)


def test_the_default_steps_bracket_the_best_in_any_units():
    study = step_study(lambda x: np.sin(x * 1e6), X[:20] * 1e-6)
    assert study.rows[-1].step < study.best().step < study.rows[0].step and study.best().float64 < 1e-9


def test_a_wrong_gradient_is_a_plateau():
    study = step_study(lambda x: np.sin(x).sum(), X[:5], grad=lambda x: np.cos(x) / 0.99, steps=[1e-4, 1e-6])
    assert [row.float64 for row in study.rows] == pytest.approx([0.01, 0.01], rel=1e-3)


def test_half_precision_is_summed_in_half_precision():
    row = step_study(torch.exp, torch.tensor(X).bfloat16(), steps=[0.1], indices=range(16)).rows[0]
    assert row.native > 0.5 > 0.1 > row.float64


def test_a_lost_step_gives_nan_and_every_form_shows_it():
    study = step_study(torch.sin, torch.tensor(X[:8]).float(), steps=[1e-2, 1e-3, 1e-12])
    assert math.isnan(study.rows[2].native) and "lost to rounding" in str(study)
    assert str(gradvet.from_json(study.to_json())) == str(study) and "<svg" in study.to_html()


@pytest.mark.parametrize("options", [{"steps": []}, {"steps": [-1]}, {"step": 0.1}, {"rtol": 0.1}])
def test_wrong_use_names_the_option(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))[:4]):
        step_study(np.sin, X, **options)


@pytest.mark.parametrize("f", [np.sin, np.cumsum], ids=["few outputs change", "most do"])
def test_the_compensated_sum_is_exact(f):
    x, step = X[:50] * 10.0 ** np.linspace(3, -20, 50), 1e-9
    high, low = (np.concatenate([[x[0] + side], x[1:]]) for side in (step, -step))
    quotient = (math.fsum(f(high)) - math.fsum(f(low))) / (high[0] - low[0])
    (row,) = step_study(f, x, vjp=lambda u, x: np.ones(50), steps=[step], indices=[0]).rows
    assert row.compensated == abs(quotient - 1)
