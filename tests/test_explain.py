"""A failure names an entry, a region and a cause."""

import math
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gradvet
from benchmarks import causes
from benchmarks.case import Case, seal

PRECISIONS = [
    pytest.param(torch.float64, False, id="float64"),
    pytest.param(torch.float32, False, id="float32"),
    pytest.param(torch.float32, True, id="float32-sealed"),
    pytest.param(torch.bfloat16, False, id="bfloat16"),
    pytest.param(torch.bfloat16, True, id="bfloat16-sealed"),
]


def normal(*shape, dtype=torch.float64, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64).to(dtype)


def finding_of(f, *args, **options):
    report = gradvet.check(f, *args, **options)
    assert report.verdict == "fail"
    return report.findings[0]


def corrupted(f, x, corrupt, *, sealed=False, **options):
    case = causes.planted(Case("", f, (x,)), corrupt, **options)
    return finding_of((seal(case) if sealed else case).f, x)


def times(index, factor):
    return lambda g: causes.times(g, index, factor)(g)


def mixing(x):
    """Every output of a row depends on the whole row."""
    return (x.float() if x.dtype == torch.bfloat16 else x).cumsum(-1).mul(0.25).sin().to(x.dtype)


@pytest.mark.parametrize(("dtype", "sealed"), PRECISIONS)
@pytest.mark.parametrize("f", [torch.sin, mixing])
@pytest.mark.parametrize(
    ("corrupt", "cause", "region", "words"),
    [
        (lambda g: 2 * g, "scale", None, "2 times"),
        (lambda g: g / 12, "scale", None, "1/12 times the true one, and 12 is the length of axis 1"),
        (lambda g: g / math.sqrt(12), "scale", None, "1/sqrt(12)"),
        (torch.neg, "sign", None, "negative"),
        (torch.zeros_like, "missing", None, "all zero"),
        (times(-1, 0), "missing", "its last row", "row 19"),
        (times((3, 5), 0), "missing", "entry [3, 5]", "zero"),
        (times(np.s_[:, 8:], 3), "region", "columns 8 to 11", "columns 8 to 11"),
        (times(np.s_[:, 1::2], -1), "region", "every second column from 1", "second column"),
        (times(np.s_[4:7], -1), "region", "rows 4 to 6", "rows 4 to 6"),
        (times(2, math.nan), "non-finite", "row 2", "12 of its 240 entries are NaN"),
        (lambda g: g.T.reshape(g.shape), "transpose", None, "swapped"),
        (lambda g: g + 0.3 * g.flatten().roll(1).view(g.shape), "unknown", None, "the one before it"),
    ],
)
def test_cause_and_region(dtype, sealed, f, corrupt, cause, region, words):
    found = corrupted(f, normal(20, 12, dtype=dtype), corrupt, sealed=sealed)
    assert (found.cause, found.region) == (cause, region)
    assert words in found.detail
    assert found.index is not None


@pytest.mark.parametrize("sealed", [False, True])
@pytest.mark.parametrize("factor", [0, 1.5])
@pytest.mark.parametrize("f", [torch.sin, lambda x: x.sin().sum()], ids=["elementwise", "sum"])
def test_one_entry_among_a_million(f, factor, sealed):
    x = normal(1000, 1000, dtype=torch.float32)
    x[617, 283] = 0.5
    found = corrupted(f, x, times((617, 283), factor), sealed=sealed)
    assert (found.index, found.region) == ((617, 283), "entry [617, 283]")
    assert found.cause == ("region" if factor else "missing")
    assert found.analytic == pytest.approx(factor * found.numeric, abs=6 * found.uncertainty)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(2, 7), min_size=1, max_size=3), st.integers(0, 10**6), st.sampled_from([1e-6, 1.0, 1e6]))
def test_the_numbers_are_those_of_the_entry(shape, seed, unit):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, shape)
    index = tuple(int(rng.integers(size)) for size in shape)
    gradient = unit * np.exp(x)
    gradient[index] *= 1.01
    found = finding_of(lambda x: unit * np.exp(x).sum(), x, grad=gradient)
    assert (found.index, found.cause) == (index, "region")
    assert found.numeric / found.analytic == pytest.approx(1 / 1.01, abs=6 * found.uncertainty / abs(found.analytic))
    assert found.uncertainty < 1e-4 * abs(found.numeric)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([torch.float64, torch.float32]))
def test_an_error_without_a_pattern_gets_no_name(seed, summed, dtype):
    weights = 1 + 0.3 * normal(6, 6, dtype=dtype, seed=seed + 1)
    f = (lambda x: x.exp().sum()) if summed else torch.exp
    found = corrupted(f, normal(6, 6, dtype=dtype, seed=seed), lambda g: g * weights, sealed=True)
    assert (found.cause, found.region) == ("unknown", None)
    assert found.analytic / found.numeric == pytest.approx(float(weights[found.index]), rel=0.01)


def test_a_factor_near_one_keeps_its_digits_and_an_entry():
    found = corrupted(mixing, normal(64, 64), lambda g: g * (1 + 1e-6))
    assert found.detail == "the gradient is 1.000001 times the true one"
    assert found.index is not None


def test_a_huge_wrong_gradient_is_no_factor():
    noise = normal(30, seed=1)
    assert corrupted(torch.sin, normal(30), lambda g: g * (1e4 + 3e3 * noise)).cause == "unknown"


def test_one_head():
    def attention(q):
        return torch.nn.functional.scaled_dot_product_attention(q, q.sin(), q.cos())

    found = corrupted(attention, normal(2, 4, 6, 8, dtype=torch.float32), times(np.s_[:, 2], 2), sealed=True)
    assert (found.cause, found.region) == ("region", "index 2 of axis 1")
    assert "2 times" in found.detail


@pytest.mark.parametrize(
    ("index", "factor", "cause", "region"),
    [
        (np.s_[:, 4096:], 0, "missing", "columns 4096 to 4999"),
        (np.s_[:, 4096:], 2, "region", "columns 4096 to 4999"),
        (np.s_[:, ::4], 2, "region", "every fourth column from 0"),
        (np.s_[1, 100:200], 2, "region", "row 1, columns 100 to 199"),
        (np.s_[-1], 2, "region", "its last row"),
    ],
)
def test_regions_of_a_scalar_function(index, factor, cause, region):
    found = corrupted(lambda x: x.logsumexp((0, 1)), normal(3, 5000), times(index, factor))
    assert (found.cause, found.region) == (cause, region)


@pytest.mark.parametrize("f", [torch.relu, lambda x: x.relu().square().sum()], ids=["elementwise", "sum"])
def test_zeros_that_are_right_are_no_part_of_the_region(f):
    found = corrupted(f, normal(16, 32), times(-1, 0))
    assert (found.cause, found.region) == ("missing", "its last row")


def test_an_error_that_goes_with_the_value():
    x = normal(200).numpy()
    found = finding_of(np.tanh, x, vjp=lambda u, x: u * np.where(x < 0, 0.3, 1.0) / np.cosh(x) ** 2)
    assert (found.cause, found.detail) == ("unknown", "the error shows only where the input is below 0")


@pytest.mark.parametrize(
    "rule",
    [lambda u, z: u * np.exp(z), lambda u, z: np.conj(u) * np.exp(z), lambda u, z: np.conj(u * np.exp(z))],
    ids=["derivative", "result", "cotangent"],
)
def test_conjugate(rule):
    z = normal(8).numpy() + 1j * normal(8, seed=1).numpy()
    assert finding_of(np.exp, z, vjp=rule).cause == "conjugate"


def test_conjugate_in_jax():
    f = jax.custom_vjp(jnp.sin)
    f.defvjp(lambda z: (jnp.sin(z), z), lambda z, u: (u * jnp.conj(jnp.cos(z)),))
    z = jnp.asarray(normal(8).numpy() + 1j * normal(8, seed=1).numpy(), jnp.complex64)
    assert finding_of(f, z).cause == "conjugate"


def test_a_matrix_in_place_of_its_transpose():
    w = normal(7, 7, seed=1).numpy()
    found = finding_of(lambda x: x @ w, normal(5, 7).numpy(), vjp=lambda u, x: u @ w)
    assert (found.cause, found.detail) == ("transpose", "the backward pass applies the Jacobian, not its transpose")


@pytest.mark.parametrize(
    ("weights", "cause", "region"),
    [
        (2.0, "scale", None),
        (-1.0, "sign", None),
        (0.0, "missing", None),
        (np.arange(6)[:, None] < 5, "missing", "its last row"),
        (1 + (np.arange(5) == 1), "region", "column 1"),
    ],
)
def test_forward_mode(weights, cause, region):
    found = finding_of(np.sin, normal(6, 5).numpy(), jvp=lambda t, x: t * np.cos(x) * weights, modes=("forward",))
    assert (found.cause, found.region) == (cause, region)
    assert found.index is not None


def test_only_at_this_point():
    x = np.array([0.3, 0.0, -1.2])
    found = finding_of(lambda x: np.exp(x).sum(), x, grad=lambda x: np.where(x == 0, 3.0, np.exp(x)))
    assert (found.cause, found.index, found.nearby) == ("point", (1,), False)


def test_a_masked_gradient_is_missing_even_if_only_here():
    x = np.array([0.3, 0.0, -1.2])
    found = finding_of(lambda x: np.exp(x).sum(), x, grad=lambda x: np.exp(x) * (x != 0))
    assert (found.cause, found.index, found.nearby) == ("missing", (1,), False)


def test_a_scalar_input():
    found = finding_of(np.sin, np.array(0.4), grad=lambda x: np.cos(x) / 2)
    assert (found.cause, found.index, found.region) == ("scale", (), None)
    assert "1/2 times" in found.detail


def test_a_fault_that_float64_shares():
    x = normal(40, 30, dtype=torch.float32).numpy()
    found = finding_of(lambda x: np.exp(x).sum(), x, grad=lambda x: np.exp(x) * 1.0002)
    assert (found.cause, found.detail) == ("scale", "the gradient is 1.0002 times the true one")


def test_at_the_edge_of_a_domain():
    found = finding_of(np.expm1, np.zeros(6), vjp=lambda u, x: -u * np.exp(x), domain={0: (0.0, 1.0)})
    assert found.cause == "sign"


@pytest.mark.parametrize("left", [1, 3, 6, 10])
def test_a_budget_that_ends_while_explaining(left):
    calls, sleep_at = [], math.inf

    def f(x):
        calls.append(None)
        time.sleep(0.5 * (len(calls) == sleep_at))
        return np.sin(x)

    def run(**options):
        calls.clear()
        return gradvet.check(f, normal(4, 4).numpy(), vjp=lambda u, x: 2 * u * np.cos(x), **options)

    whole = run()
    sleep_at = len(calls) - left
    cut = run(budget=0.45)
    assert cut.evaluations < whole.evaluations
    assert cut.verdict == "fail"
    assert cut.findings[0].cause in ("scale", "unknown")


def test_pictures_are_small_and_show_the_region():
    pictures = corrupted(torch.sin, normal(480, 640), times(np.s_[470:, 320:], 2)).pictures
    tiles = np.array(pictures.error_map)
    assert tiles.shape == (48, 64)
    assert tiles[47, 32:].min() > 0.5
    assert not tiles[:47].any() and not tiles[:, :32].any()
    assert 20 < len(pictures.pairs) < 400
    assert {round(analytic / numeric, 2) for analytic, numeric in pictures.pairs} == {1, 2}
    assert len(pictures.steps) > 1


def test_one_number_is_off_by_a_factor_only_if_it_is_elsewhere_too():
    assert finding_of(lambda x: x**3, 2.0, grad=lambda x: x**2).cause == "scale"
    assert finding_of(np.sin, 2.0, grad=np.sin).cause == "unknown"


def test_a_gradient_for_an_input_that_is_ignored():
    found = finding_of(lambda x: (0 * x).sum(), normal(5).numpy(), grad=lambda x: x)
    assert (found.cause, found.numeric) == ("unknown", 0)
    assert "hardly changes" in found.detail


@pytest.mark.parametrize(
    ("index", "factor", "cause", "region"),
    [(-1, 0, "missing", "its last row"), (np.s_[:, 50:], 2, "region", "columns 50 to 99")],
)
def test_outputs_that_do_not_follow_the_inputs_axes(index, factor, cause, region):
    rows = torch.arange(400) * 7 % 200
    found = corrupted(lambda table: table[rows], normal(200, 100), times(index, factor))
    assert (found.cause, found.region) == (cause, region)
