"""Check a logistic regression's objective before scipy.optimize.minimize relies on its gradient."""

import numpy as np
from scipy import optimize, special

import gradvet


def objective(w, features, labels):
    """The value and the gradient, as `minimize(jac=True)` takes them."""
    margins = labels * (features @ w)
    value = w @ w / 2 - special.log_expit(margins).sum()
    return value, w - features.T @ (labels * special.expit(-margins))


def main():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((500, 200))
    labels = np.sign(features[:, 0] + rng.standard_normal(500))
    start = np.zeros(200)

    print(gradvet.assert_grads(objective, start, features, labels, grad=True, wrt=0))
    result = optimize.minimize(objective, start, args=(features, labels), jac=True, method="L-BFGS-B")
    print(f"minimum {result.fun:.2f} after {result.nit} iterations")


if __name__ == "__main__":
    main()
