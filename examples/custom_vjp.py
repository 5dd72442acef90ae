"""Check a JAX custom_vjp: a square root by Newton's method, differentiated by the implicit function theorem."""

import jax

import gradvet


@jax.custom_vjp
def newton_sqrt(a):
    return jax.lax.fori_loop(0, 20, lambda _, x: (x + a / x) / 2, a)


def forward(a):
    root = newton_sqrt(a)
    return root, root


def backward(root, cotangent):
    return (cotangent / (2 * root),)  # x² = a gives 2x dx = da


newton_sqrt.defvjp(forward, backward)


def main():
    a = jax.random.uniform(jax.random.key(0), (64,), minval=0.1, maxval=10)
    print(gradvet.assert_grads(jax.jit(newton_sqrt), a, domain={0: "positive"}, order=2))


if __name__ == "__main__":
    main()
