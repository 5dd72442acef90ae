"""Check a hand-written layer norm backward pass in NumPy: first the right one, then one with a bug."""

import numpy as np

import gradvet

EPSILON = 1e-5


def normalise(x):
    inverse_std = 1 / np.sqrt(x.var(-1, keepdims=True) + EPSILON)
    return (x - x.mean(-1, keepdims=True)) * inverse_std, inverse_std


def layer_norm(x, weight, bias):
    return normalise(x)[0] * weight + bias


def backward(dy, x, weight, bias):
    unit, inverse_std = normalise(x)
    d = dy * weight
    dx = inverse_std * (d - d.mean(-1, keepdims=True) - unit * (d * unit).mean(-1, keepdims=True))
    return dx, (dy * unit).sum(0), dy.sum(0)


def blocked_backward(dy, x, weight, bias, block=32):
    """The same, a block of rows at a time. The bug: rows past the last whole block are never visited."""
    dx = np.zeros_like(x)
    for start in range(0, len(x) // block * block, block):
        rows = slice(start, start + block)
        dx[rows] = backward(dy[rows], x[rows], weight, bias)[0]
    return dx, (dy * normalise(x)[0]).sum(0), dy.sum(0)


def main():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((257, 768), dtype=np.float32)
    weight = 1 + rng.standard_normal(768, dtype=np.float32) / 10
    bias = rng.standard_normal(768, dtype=np.float32) / 10

    print("A float32 layer norm of 257 rows, with its backward pass:\n")
    right = gradvet.check(layer_norm, x, weight, bias, vjp=backward)
    print(right)

    print("\nThe same layer, with a backward pass that works on whole blocks of 32 rows:\n")
    wrong = gradvet.check(layer_norm, x, weight, bias, vjp=blocked_backward)
    print(wrong)

    assert (right.verdict, wrong.verdict) == ("pass", "fail")


if __name__ == "__main__":
    main()
