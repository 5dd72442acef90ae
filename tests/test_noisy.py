"""Functions whose values are rougher than their dtype: solvers, adaptive steps and hidden casts."""

import numpy as np
import pytest
import torch
from scipy import integrate, optimize
from scipy.sparse.linalg import cg
from verdicts import fails, normal, off, passes, randn

from gradvet import check

MATRIX = normal(30, 30) @ normal(30, 30).T / 30 + np.eye(30)


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("hidden", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_a_hidden_cast(hidden, seed):
    def f(x, w):
        return (x.to(hidden) @ w.to(hidden)).tanh().double()

    x, w = randn(16, 8, seed=seed), randn(8, 4, seed=seed + 10) / 3
    if hidden is torch.float32:
        passes(f, x, w)
    assert check(f, x, w).verdict != "fail"
    fails(lambda x, w: f(off(x, 0.3), w), x, w)


@pytest.mark.parametrize("digits", [6, 10])
def test_a_value_read_back_from_text(digits):
    def f(x):
        return float(f"{np.exp(x).sum():.{digits}e}")

    passes(f, normal(4), grad=np.exp)
    fails(f, normal(4), grad=lambda x: 1.05 * np.exp(x))


@pytest.mark.parametrize("tolerance", [1e-5, 1e-8, 1e-12])
def test_conjugate_gradients(tolerance):
    def solve(b):
        return cg(MATRIX, b, rtol=tolerance)[0]

    passes(solve, normal(30), vjp=lambda u, b: solve(u), rtol=100 * tolerance if tolerance > 1e-9 else None)
    fails(solve, normal(30), vjp=lambda u, b: 1.01 * solve(u), rtol=1e-3)


def test_a_root_found_by_bisection():
    def root(p):
        return optimize.bisect(lambda t: t**3 + p[0] * t - p[1], 0, 5, xtol=1e-8)

    def gradient(p):
        return np.array([-root(p), 1]) / (3 * root(p) ** 2 + p[0])

    passes(root, np.array([0.7, 2.0]), grad=gradient)
    fails(root, np.array([0.7, 2.0]), grad=lambda p: 1.01 * gradient(p))


def test_adaptive_quadrature():
    def area(p):
        return integrate.quad(lambda t: np.exp(-p[0] * t * t), 0, p[1])[0]

    def gradient(p):
        return [integrate.quad(lambda t: -t * t * np.exp(-p[0] * t * t), 0, p[1])[0], np.exp(-p[0] * p[1] ** 2)]

    passes(area, np.array([0.7, 2.0]), grad=gradient)


def test_a_small_steady_error_suggests_rtol():
    def decay(p):
        return integrate.solve_ivp(lambda t, y: -p[0] * y, (0, 3), [p[1]]).y[0, -1]

    def exact(p):
        return np.exp(-3 * p[0]) * np.array([-3 * p[1], 1])

    p = np.array([0.8, 2.0])
    assert "rtol" in str(fails(decay, p, grad=exact))
    passes(decay, p, grad=exact, rtol=0.02)
    assert "rtol" not in str(fails(decay, p, grad=lambda p: 2 * exact(p)))


@pytest.mark.parametrize("steps", [10, 40, 200])
def test_a_chaotic_map_is_no_false_alarm(steps):
    def orbit(x):
        for _ in range(steps):
            x = 3.9 * x * (1 - x)
        return x

    assert check(orbit, randn(3).sigmoid()).verdict != "fail"


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=str)
@pytest.mark.parametrize("condition", [1e3, 1e6, 1e10])
def test_an_ill_conditioned_solve_is_no_false_alarm(condition, dtype):
    q, _ = torch.linalg.qr(randn(6, 6))
    a = (q * torch.logspace(0, -np.log10(condition), 6, dtype=torch.float64)) @ q.T
    assert check(torch.linalg.solve, a.to(dtype), randn(6, dtype=dtype)).verdict != "fail"
