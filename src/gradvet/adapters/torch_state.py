"""PyTorch's state around a call: generators, the buffers and attributes of modules, and `.grad` fields."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from ..terms import Native
from .base import State


def module_of(value: object) -> Any:
    """The module that `value` is, or whose method it is, even behind `functools.partial`."""
    while isinstance(value, partial):
        value = value.func
    value = getattr(value, "__self__", value)
    return value if isinstance(value, torch.nn.Module) else None


class TorchState(State):
    def __init__(self, values: Sequence[object], held: Sequence[Native]) -> None:
        self._recording = torch.inference_mode(False)  # which also turns gradients on
        self._recording.__enter__()
        generators = [torch.default_generator, *(v for v in values if isinstance(v, torch.Generator))]
        if torch.cuda.is_initialized():
            generators += torch.cuda.default_generators
        self._generators = [(generator, generator.get_state()) for generator in generators]
        self._modules: dict[int, tuple[Any, dict[str, Any], dict[str, Any]]] = {}
        self._buffers: dict[int, tuple[Native, Native]] = {}
        self._leaves: dict[int, tuple[Native, Native, bool]] = {}
        self._wide: dict[int, Native] = {}
        for tensor in held:
            self._note_leaf(tensor)
        for value in values:
            if (module := module_of(value)) is not None:
                self._note(module)

    def _note_leaf(self, tensor: Native) -> None:
        if id(tensor) not in self._leaves and tensor.is_leaf and not torch.nn.parameter.is_lazy(tensor):
            self._leaves[id(tensor)] = (tensor, tensor.grad, tensor.requires_grad)
            tensor.grad = None

    def _note(self, root: Any, *_: object) -> None:
        if id(root) in self._modules:
            return
        for module in root.modules():
            self._modules.setdefault(id(module), (module, dict(vars(module)), dict(module._buffers.items())))
        for parameter in root.parameters():
            self._note_leaf(parameter)
        for buffer in root.buffers():
            if id(buffer) not in self._buffers and not torch.nn.parameter.is_lazy(buffer):
                self._buffers[id(buffer)] = (buffer, buffer.detach().clone())

    @contextmanager
    def watch(self) -> Iterator[None]:
        """A global hook finds the modules that a closure calls."""
        with torch.nn.modules.module.register_module_forward_pre_hook(self._note):
            yield

    def rewind(self) -> None:
        for generator, state in self._generators:
            generator.set_state(state)
        for module, attributes, buffers in self._modules.values():
            vars(module).clear()
            vars(module).update(attributes)
            for name, buffer in buffers.items():
                if module._buffers[name] is not buffer:
                    module._buffers[name] = buffer
        for buffer, saved in self._buffers.values():
            if buffer.shape != saved.shape or buffer.layout != torch.strided:
                buffer.data = saved.clone()
            elif not torch.equal(buffer, saved):
                buffer.data.copy_(saved)
        torch.clear_autocast_cache()  # it would keep serving a weight's value from before the next perturbation

    def close(self) -> None:
        self._recording.__exit__(None, None, None)
        for tensor, grad, requires_grad in self._leaves.values():
            tensor.grad = grad
            if tensor.requires_grad != requires_grad:
                tensor.requires_grad_(requires_grad)

    @contextmanager
    def widened(self) -> Iterator[None]:
        with ExitStack() as undo:
            for tensor, *_ in (*self._leaves.values(), *self._buffers.values()):
                if tensor.is_floating_point() or tensor.is_complex():
                    if id(tensor) in self._buffers or id(tensor) not in self._wide:
                        self._wide[id(tensor)] = tensor.detach().to(torch.promote_types(tensor.dtype, torch.float64))
                    undo.callback(setattr, tensor, "data", tensor.data)
                    tensor.data = self._wide[id(tensor)]
            yield
