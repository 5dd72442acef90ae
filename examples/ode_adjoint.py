"""Check the adjoint of a damped pendulum, integrated by an adaptive solver."""

import numpy as np
from scipy.integrate import solve_ivp

import gradvet

END = 3.0
TOLERANCE = {"rtol": 1e-7, "atol": 1e-9}


def trajectory(start, p):
    def rate(t, y):
        return [y[1], -p[0] * np.sin(y[0]) - p[1] * y[1]]

    return solve_ivp(rate, (0, END), start, dense_output=True, **TOLERANCE).sol


def final_state(start, p):
    return trajectory(start, p)(END)


def adjoint(cotangent, start, p):
    """Integrate λ' = -λ ∂f/∂y and μ' = -λ ∂f/∂p back from λ = cotangent and μ = 0."""
    y = trajectory(start, p)

    def rate(t, state):
        (angle, speed), (a, b) = y(t), state[:2]
        return [b * p[0] * np.cos(angle), b * p[1] - a, b * np.sin(angle), b * speed]

    end = solve_ivp(rate, (END, 0), [*cotangent, 0, 0], **TOLERANCE).y[:, -1]
    return end[:2], end[2:]


def main():
    start, p = np.array([1.0, 0.0]), np.array([9.8, 0.3])
    # The adjoint is the gradient of the exact solution, and f is that solution to the solver's tolerance only.
    print(gradvet.assert_grads(final_state, start, p, vjp=adjoint, rtol=1e-4))


if __name__ == "__main__":
    main()
