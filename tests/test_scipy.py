"""The derivatives that SciPy ships pass, and fail with a planted fault."""

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.sparse.linalg import aslinearoperator
from verdicts import fails, normal, passes

from benchmarks.scipy_derivatives import DTYPES, PAIRS, checker, variants


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", PAIRS)
def test_shipped_derivative(name, dtype):
    for case in variants(name, DTYPES[dtype]):
        report = checker(case.f, case.args)
        assert report.verdict == ("fail" if case.fault else "pass"), f"{case.fault}: {report}"


@pytest.mark.parametrize("x", [np.zeros(5), np.ones(5), 1 + 1e-8 * normal(5), normal(3000)], ids=list("abcd"))
def test_rosenbrock_at_the_origin_at_and_near_its_minimum_and_at_size(x):
    passes(optimize.rosen, x, grad=optimize.rosen_der)
    fails(optimize.rosen, x, grad=lambda x: optimize.rosen_der(x) + 0.1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.coo_matrix, aslinearoperator])
def test_a_jacobian_in_each_form_that_least_squares_takes(form):
    passes(optimize.rosen_der, normal(6), jac=lambda x: form(optimize.rosen_hess(x)))
    fails(optimize.rosen_der, normal(6), jac=lambda x: form(np.triu(optimize.rosen_hess(x))))


def test_extra_arguments_as_minimize_passes_them():
    def loss(w, data, labels, strength):
        return np.sum((data @ w - labels) ** 2) + strength * w @ w

    def gradient(w, data, labels, strength):
        return 2 * data.T @ (data @ w - labels) + 2 * strength * w

    passes(loss, normal(3), normal(8, 3), normal(8), 0.1, grad=gradient, wrt=0)
    assert "args[1]" in passes(loss, normal(3), normal(8, 3), normal(8), 0.1, grad=gradient).unchecked
