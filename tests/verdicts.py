"""Assertions on `gradvet.check`, and seeded inputs, for the tests that hold it to its contract."""

import numpy as np
import torch

from gradvet import check


def _expecting(verdict):
    def expect(f, *args, **options):
        __tracebackhide__ = True
        report = check(f, *args, **options)
        if report.verdict != verdict:
            raise AssertionError(f"expected {verdict}, got:\n{report}")
        assert bool(report) == (verdict == "pass")
        assert bool(report.findings) == (verdict == "fail")
        return report

    return expect


passes, fails, undecided = _expecting("pass"), _expecting("fail"), _expecting("inconclusive")


def blamed(report):
    return {finding.path for finding in report.findings}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def randn(*shape, seed=0, dtype=torch.float64):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def tensor(values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype)


def through(corrupt, x):
    """`x` unchanged, with `corrupt` applied to the gradient that flows back to it."""

    class Through(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, g):
            return corrupt(g)

    return Through.apply(x)


def off(x, by=0.01):
    """`x` unchanged, with a gradient too large by the share `by`."""
    return through(lambda g: g * (1 + by), x)


def custom(forward, backward):
    """A PyTorch function with the hand-written `backward(cotangent, *args)`."""

    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *args):
            ctx.save_for_backward(*args)
            return forward(*args)

        @staticmethod
        def backward(ctx, dy):
            return backward(dy, *ctx.saved_tensors)

    return Custom.apply
