"""Saves PyTorch's tensors with their strides, its modules' state, and its dtypes, devices and generators."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ..terms import Native
from .storage import Layout, Storage, in_memory
from .torch_state import module_of


def _dtype(name: str) -> Any:
    dtype = vars(torch).get(name)
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"PyTorch has no dtype {name!r}")
    return dtype


class TorchStorage(Storage):
    def values(self, array: Native) -> Any:
        if array.layout != torch.strided or array.is_quantized or array.is_nested:
            raise TypeError("a tensor that is not dense")
        array = array.detach().cpu()
        if (array.is_floating_point() or array.is_complex()) and array.itemsize <= 4:
            array = array.to(torch.complex64 if array.is_complex() else torch.float32)
        return array.numpy(force=True).copy()

    def layout(self, array: Native) -> Layout:
        flags = ["requires_grad"] * array.requires_grad + ["conj"] * array.is_conj()
        dtype = self.adapter.dtype(array)
        return Layout(self.framework, dtype, tuple(array.stride()), array.storage_offset(), str(array.device), flags)

    def array(self, values: Any, layout: Layout) -> Native:
        conjugated = "conj" in layout.flags
        if values.size == 0:
            tensor = self.adapter.moved(torch.empty(values.shape, dtype=_dtype(layout.dtype)), layout.device)
        else:
            memory, start = in_memory(values.conj() if conjugated else values, layout)
            flat = self.adapter.moved(torch.from_numpy(memory).to(_dtype(layout.dtype), copy=True), layout.device)
            tensor = flat.as_strided(values.shape, layout.strides, start)
        return (tensor.conj() if conjugated else tensor).detach().requires_grad_("requires_grad" in layout.flags)

    def described(self, value: Any) -> tuple[str, Any] | None:
        if isinstance(value, torch.dtype | torch.device):
            return type(value).__name__, str(value).removeprefix("torch.")
        if isinstance(value, torch.Generator):
            return "Generator", (str(value.device), value.get_state())
        return ("Size", list(value)) if isinstance(value, torch.Size) else None

    def made(self, name: str, data: Any) -> object:
        if name == "Generator":
            return torch.Generator(data[0]).set_state(data[1])
        return {"dtype": _dtype, "device": torch.device, "Size": torch.Size}[name](data)

    def random_state(self) -> Any:
        return torch.get_rng_state().numpy()

    def set_random_state(self, state: Any) -> None:
        torch.set_rng_state(torch.from_numpy(state))

    def module_state(self, value: object) -> dict[str, Any]:
        if (module := module_of(value)) is None:
            return {}
        modes = {f"{name}.training".lstrip("."): part.training for name, part in module.named_modules()}
        return dict(module.named_parameters()) | dict(module.named_buffers()) | modes

    def set_module_state(self, module: Any, name: str, value: Any) -> Callable[[], object]:
        part = module_of(module).get_submodule(name.rpartition(".")[0])
        undo = partial(setattr, part, "training", part.training)
        part.training = bool(value)
        return undo


STORAGE = TorchStorage
