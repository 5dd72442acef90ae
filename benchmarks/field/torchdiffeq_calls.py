"""torchdiffeq: backpropagation through its solvers, and its continuous adjoint."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import nn
from torchdiffeq import odeint, odeint_adjoint, odeint_event

from .call import ADAPTIVE, Call, right, wrong

COARSE = "by design: the adjoint of three Euler steps is far from their derivative"


class Field(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 2))

    def forward(self, t, y):
        return self.net(y) + torch.sin(t) - 0.1 * y


def calls() -> Iterator[Call]:
    for dtype in (torch.float64, torch.float32):
        torch.manual_seed(0)
        field, y, t = Field().to(dtype), torch.randn(3, 2, dtype=dtype), torch.linspace(0, 2, 4, dtype=dtype)
        label = str(dtype).removeprefix("torch.")
        yield right(f"odeint rk4 {label}", odeint, field, y, t, kwargs={"method": "rk4"})
        yield wrong(COARSE, f"odeint_adjoint euler {label}", odeint_adjoint, field, y, t, kwargs={"method": "euler"})
        for solve in (odeint, odeint_adjoint):
            name = f"{solve.__name__} dopri5 {label}"
            yield (
                wrong(ADAPTIVE, name, solve, field, y, t) if dtype == torch.float64 else right(name, solve, field, y, t)
            )
            yield right(f"{solve.__name__} dopri5 with rtol {label}", solve, field, y, t, rtol=1e-3)
        closure = partial(odeint_adjoint, field, t=t)
        yield right(f"odeint_adjoint with params {label}", closure, y, params=field.parameters(), rtol=1e-3)
        yield right(f"odeint_event {label}", landing, torch.tensor([10, 1], dtype=dtype))


def landing(state):
    """When a thrown ball lands, and its state then."""

    def fall(t, y):
        return torch.stack([y[1], -9.8 - 0.1 * y[1]])

    return odeint_event(fall, state, state.new_zeros(()), event_fn=lambda t, y: y[0])
