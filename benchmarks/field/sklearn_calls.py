"""scikit-learn's hand-written gradients: the losses and objectives that its estimators minimise, and its kernels."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn._loss import loss as losses
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor, kernels
from sklearn.linear_model._huber import _huber_loss_and_gradient
from sklearn.linear_model._linear_loss import LinearModelLoss
from sklearn.manifold._t_sne import _kl_divergence

from .call import Call, right

SAMPLES, FEATURES, CLASSES = 200, 6, 4


def calls() -> Iterator[Call]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(SAMPLES, FEATURES))
    yield from pointwise(rng)
    yield from linear_models(rng, x)
    yield from gaussian_processes(rng, x[:30, :2])
    p = np.exp(-pdist(x[:40], "sqeuclidean"))
    for scale in (1, 1e-4):  # t-SNE starts at 1e-4
        embedding = scale * rng.normal(size=80)
        yield right(
            f"t-SNE divergence at {scale}", _kl_divergence, embedding, p / (2 * p.sum()), 1, 40, 2, grad=True, wrt=0
        )


def pointwise(rng) -> Iterator[Call]:
    real, positive = rng.normal(size=SAMPLES), rng.gamma(2, size=SAMPLES)
    binary, labels = rng.integers(2, size=SAMPLES), rng.integers(CLASSES, size=SAMPLES)
    raw = rng.normal(size=SAMPLES)
    for loss, y, prediction in [
        (losses.HalfSquaredError(), real, raw),
        (losses.AbsoluteError(), real.round(), raw.round()),  # many residuals are exactly 0
        (losses.PinballLoss(quantile=0.9), real, raw),
        (losses.HuberLoss(delta=0.5), real, raw),
        (losses.HalfPoissonLoss(), positive.round(), raw),
        (losses.HalfGammaLoss(), positive, raw),
        (losses.HalfTweedieLoss(power=1.5), positive, raw),
        (losses.HalfTweedieLossIdentity(power=1.5), positive, np.exp(3 * raw)),
        (losses.HalfBinomialLoss(), binary, 15 * raw),
        (losses.ExponentialLoss(), binary, raw),
        (losses.HalfMultinomialLoss(n_classes=CLASSES), labels, 3 * rng.normal(size=(SAMPLES, CLASSES))),
    ]:
        for dtype in (np.float64, np.float32):
            yield summed(loss, y.astype(dtype), prediction.astype(dtype))


def summed(loss, y, prediction) -> Call:
    name = f"{type(loss).__name__} {y.dtype}"
    return right(name, lambda y, raw: loss.loss(y, raw).sum(), y, prediction, grad=loss.gradient, wrt=1)


def linear_models(rng, x) -> Iterator[Call]:
    y, weights = rng.integers(2, size=SAMPLES).astype(float), rng.uniform(size=SAMPLES)
    coef = rng.normal(size=FEATURES + 1)
    logistic = LinearModelLoss(losses.HalfBinomialLoss(), fit_intercept=True)
    rest = (x, y, weights, 0.1)
    yield right("logistic regression", logistic.loss_gradient, coef, *rest, grad=True, wrt=0)
    yield right("logistic regression at 0", logistic.loss, 0 * coef, *rest, grad=logistic.gradient, wrt=0)
    yield right("logistic regression, sparse", logistic.loss_gradient, coef, sparse.csr_array(x), y, grad=True, wrt=0)
    single = [a.astype(np.float32) for a in (x, y, weights)]
    yield right("logistic regression, float32 data", logistic.loss_gradient, coef, *single, grad=True, wrt=0)
    yield right(
        "logistic Hessian", logistic.gradient, coef, *rest, jac=lambda *a: logistic.gradient_hessian(*a)[1], wrt=0
    )
    softmax = LinearModelLoss(losses.HalfMultinomialLoss(n_classes=CLASSES), fit_intercept=True)
    coefs = np.asfortranarray(rng.normal(size=(CLASSES, FEATURES + 1)))
    rest = (x, rng.integers(CLASSES, size=SAMPLES).astype(float), weights, 0.1)
    yield right("multinomial regression", softmax.loss_gradient, coefs, *rest, grad=True, wrt=0)

    def product(v, *args):
        return softmax.gradient_hessian_product(*args)[1](v)

    yield right("multinomial Hessian product", softmax.gradient, coefs, *rest, jvp=product, wrt=0)
    huber = (np.append(coef, 1.5), x, rng.normal(size=SAMPLES), 1.35, 0.1, weights)
    yield right("Huber regression", _huber_loss_and_gradient, *huber, grad=True, wrt=0)


def gaussian_processes(rng, x) -> Iterator[Call]:
    for kernel in [
        kernels.RBF([1.0, 2.0]),
        kernels.Matern(nu=0.5),
        kernels.Matern([1.0, 2.0], nu=2.5),
        kernels.RationalQuadratic(0.7, 1.5),
        kernels.ExpSineSquared(0.7, 3),
        kernels.DotProduct(2) ** 2,
    ]:
        yield covariance(kernel, x)
    for kernel in [kernels.Matern(nu=0.8), kernels.PairwiseKernel(metric="laplacian")]:
        yield covariance(kernel, x, rtol=1e-4)  # their gradient is a forward difference, good to about 5e-6
    y = np.sin(x.sum(1)) + 0.1 * rng.normal(size=len(x))
    noisy = 2 * kernels.RBF([1.0, 2.0]) + kernels.WhiteKernel(0.1)
    for name, model in {
        "GP regression": GaussianProcessRegressor(noisy, optimizer=None).fit(x, y),
        "GP regression at the optimum": GaussianProcessRegressor(noisy).fit(x, y),
        "GP regression, ill-conditioned": GaussianProcessRegressor(2 * kernels.RBF(2), optimizer=None).fit(x, y),
        "GP classification": GaussianProcessClassifier(2 * kernels.RBF(), optimizer=None).fit(x, y > 0),
    }.items():
        likelihood = model.log_marginal_likelihood
        yield right(name, likelihood, model.kernel_.theta, kwargs={"eval_gradient": True}, grad=True)


def covariance(kernel, x, **options) -> Call:
    def jacobian(theta):
        return kernel.clone_with_theta(theta)(x, eval_gradient=True)[1]

    return right(str(kernel), lambda theta: kernel.clone_with_theta(theta)(x), kernel.theta, jac=jacobian, **options)
