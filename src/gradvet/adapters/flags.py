"""What a worker process must take over from the frameworks: switches that change results, seeds, and odd objects."""

import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

Flags = Mapping[str, Mapping[str, Any]]

DEFAULTS: Flags = {
    "torch": {"dtype": "float32", "device": "cpu", "matmul": "highest", "autocast": {}},
    "jax": {"x64": False, "matmul": None},
}


def _name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def _of_torch(torch: Any) -> dict[str, Any]:
    return {
        "dtype": _name(torch.get_default_dtype()),
        "device": str(torch.get_default_device()),
        "matmul": torch.get_float32_matmul_precision(),
        "autocast": {d: _name(torch.get_autocast_dtype(d)) for d in ("cpu", "cuda") if torch.is_autocast_enabled(d)},
    }


def _of_jax(jax: Any) -> dict[str, Any]:
    return {"x64": jax.config.jax_enable_x64, "matmul": jax.config.jax_default_matmul_precision}


def current() -> Flags:
    """The switches of each imported framework that has any off its default, as plain data."""
    readers = {"torch": _of_torch, "jax": _of_jax}
    found = {name: read(sys.modules[name]) for name, read in readers.items() if sys.modules.get(name) is not None}
    return {name: flags for name, flags in found.items() if flags != DEFAULTS[name]}


@contextmanager
def applied(flags: Flags) -> Iterator[None]:
    with ExitStack() as stack:
        if chosen := flags.get("jax"):
            import jax

            stack.enter_context(jax.enable_x64(chosen["x64"]))
            stack.enter_context(jax.default_matmul_precision(chosen["matmul"]))
        if chosen := flags.get("torch"):
            import torch

            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_default_dtype(getattr(torch, chosen["dtype"]))
            torch.set_float32_matmul_precision(chosen["matmul"])
            if chosen["device"] != "cpu":
                stack.enter_context(torch.device(chosen["device"]))
            for device, dtype in chosen["autocast"].items():
                stack.enter_context(torch.autocast(device, getattr(torch, dtype)))
        yield


def seed(number: int) -> None:
    """Seed the global generators of Python, NumPy and, if it is imported, PyTorch."""
    random.seed(number)
    np.random.seed(number % 2**32)
    if (torch := sys.modules.get("torch")) is not None:
        torch.manual_seed(number % 2**64)


def reduced(value: Any) -> tuple[Any, ...] | None:
    """How to pickle what a framework cannot: JAX makes no `custom_vjp` without its function, as unpickling would."""
    jax, torch = sys.modules.get("jax"), sys.modules.get("torch")
    if jax is not None and type(value) is jax.custom_vjp:
        return _blank, (jax.custom_vjp,), vars(value)
    if torch is not None and value is torch.ops:
        return getattr, (torch, "ops")
    return None


def _blank(kind: type) -> object:
    return object.__new__(kind)


def usable() -> bool:
    """False once a kernel has made an illegal access: CUDA then refuses all further work in this process."""
    torch = sys.modules.get("torch")
    try:
        if torch is not None and torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True
