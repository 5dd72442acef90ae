"""diffrax's adjoints, on a predator and prey model."""

from collections.abc import Iterator

import diffrax as dx
import equinox as eqx
import jax
import jax.numpy as jnp

from .call import ADAPTIVE, Call, right, wrong


def rates(t, y, p):
    meetings = y[0] * y[1]
    return jnp.stack([p[0] * y[0] - p[1] * meetings, p[2] * meetings - p[3] * y[1]])


def solver(adjoint, tolerance=None):
    steps = dx.PIDController(rtol=tolerance, atol=tolerance) if tolerance else dx.ConstantStepSize()

    @eqx.filter_jit
    def solve(y, p):
        saveat = dx.SaveAt(ts=jnp.linspace(0, 3, 5))
        options = {"saveat": saveat, "adjoint": adjoint, "stepsize_controller": steps, "max_steps": 256}
        return dx.diffeqsolve(dx.ODETerm(rates), dx.Tsit5(), 0, 3, 0.05, y, p, **options).ys

    return solve


def calls() -> Iterator[Call]:
    args = jnp.array([2.0, 1.0]), jnp.array([1.1, 0.4, 0.1, 0.4])
    yield right("RecursiveCheckpointAdjoint float32", solver(dx.RecursiveCheckpointAdjoint()), *args)
    yield right(
        "RecursiveCheckpointAdjoint adaptive float32", solver(dx.RecursiveCheckpointAdjoint(), tolerance=1e-5), *args
    )
    yield right("BacksolveAdjoint float32", solver(dx.BacksolveAdjoint()), *args)
    yield right("ForwardMode float32", solver(dx.ForwardMode()), *args, modes=("forward",))
    with jax.enable_x64(True):
        args = jnp.array([2.0, 1.0]), jnp.array([1.1, 0.4, 0.1, 0.4])
        loose = solver(dx.RecursiveCheckpointAdjoint(), tolerance=1e-5)
        yield wrong(ADAPTIVE, "RecursiveCheckpointAdjoint adaptive float64", loose, *args)
        yield right("RecursiveCheckpointAdjoint with rtol float64", loose, *args, rtol=1e-3)
        yield right(
            "BacksolveAdjoint adaptive float64", solver(dx.BacksolveAdjoint(), tolerance=1e-8), *args, rtol=1e-5
        )
