"""PyTorch: tensors, modules, and both modes of autodiff."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch.autograd import forward_ad
from torch.autograd.grad_mode import _unsafe_preserve_version_counter

from ..terms import Native, Vector
from .base import Adapter, Attribute, Branch, Function, State, Trace, WrongShape, restricted
from .torch_state import TorchState, module_of

SPARE_STORAGE = 64  # a view is copied with its whole storage, unless that is this many times its own size
HOST_DTYPES = {torch.float32: np.float32, torch.float64: np.float64}
REFUSAL = re.compile(r"not differentiable with respect to argument|derivative for '\w+' is not implemented")
REENTRANT = re.compile(r"use_reentrant=True.*\.grad\(\)|not compatible with \.grad\(\)", re.DOTALL)
WRITES_A_LEAF = "leaf Variable that requires grad is being used in an in-place operation"


@cache
def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _on_host(tensor: Native) -> bool:
    return tensor.is_cpu


def _is_plain(tensor: Native) -> bool:
    return tensor.is_contiguous() and tensor.untyped_storage().nbytes() == tensor.nbytes


def _overlaps(tensor: Native) -> bool:
    reach = 1
    for stride, size in sorted((st, n) for st, n in zip(tensor.stride(), tensor.shape, strict=True) if n > 1):
        if stride < reach:
            return True
        reach += stride * (size - 1)
    return False


def _copy(tensor: Native, storages: dict[int, Native]) -> Native:
    """The same view of a copy of its storage, which is taken from `storages` if it is there."""
    tensor = tensor.detach()
    if tensor.layout != torch.strided or tensor.is_conj() or tensor.is_neg() or tensor.is_quantized:
        return tensor.clone()
    storage = tensor.untyped_storage()
    if storage.data_ptr() not in storages:
        if _is_plain(tensor):
            copy = tensor.clone()
            storages[storage.data_ptr()] = copy.untyped_storage()
            return copy
        if storage.nbytes() > SPARE_STORAGE * tensor.nbytes + 2**16:
            return tensor.clone()
        storages[storage.data_ptr()] = storage.clone()
    return tensor.new_empty(0).set_(
        storages[storage.data_ptr()], tensor.storage_offset(), tensor.shape, tensor.stride()
    )


def _leaves(arrays: list[Native], active: Sequence[int], held: Sequence[int]) -> list[Native]:
    leaves, wanted = list(arrays), set(active)
    for position in held:
        if arrays[position].is_leaf:
            arrays[position].requires_grad_(position in wanted)
    for position in wanted.difference(held):
        if not arrays[position].requires_grad:
            leaves[position] = arrays[position].detach().requires_grad_()
    return leaves


def _strided(tensor: Native) -> Native:
    if not isinstance(tensor, torch.Tensor) or tensor.layout == torch.strided:
        return tensor
    return tensor.values() if tensor.is_nested else tensor.to_dense()


def _run(function: Function, leaves: list[Native]) -> list[Native]:
    return list(map(_strided, function(leaves)))


@dataclass(frozen=True)
class _Accumulating:
    """Marks a function with a reentrant checkpoint, whose gradient can only be had through `.grad` fields."""

    function: Function

    def __call__(self, arrays: list[Native]) -> list[Native]:
        return self.function(arrays)


def _accumulated(outputs: Sequence[Native], cotangents: Sequence[Native], leaves: list[Native]) -> list[Native | None]:
    """`torch.autograd.grad` by way of `backward`, leaving the `.grad` of every leaf of the graph as it was."""
    nodes, seen, fields = [y.grad_fn for y in outputs], set(), {id(leaf): (leaf, leaf.grad) for leaf in leaves}
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += [following for following, _ in node.next_functions]
            if hasattr(node, "variable"):
                fields[id(node.variable)] = node.variable, node.variable.grad
    try:
        for leaf, _ in fields.values():
            leaf.grad = None
        torch.autograd.backward(outputs, cotangents)
        return [leaf.grad for leaf in leaves]
    finally:
        for leaf, grad in fields.values():
            leaf.grad = grad


class Torch(Adapter):
    name = "torch"
    generators = (torch.Generator,)
    differentiates = True
    strided = True
    freezes = True

    def owns(self, value: object) -> bool:
        return isinstance(value, torch.Tensor)

    def dtype(self, array: Native) -> str:
        return _name(array.dtype)

    def read(self, array: Native) -> Vector:
        if array.dtype in HOST_DTYPES and _on_host(array):
            return array.numpy(force=True).reshape(-1)
        array = array.detach()
        if array.is_complex():
            array = torch.view_as_real(array.resolve_conj())
        if array.dtype not in (torch.float32, torch.float64):
            array = array.float() if array.is_floating_point() else array.double()
        return array.numpy(force=True).reshape(-1) if _on_host(array) else array.resolve_neg().reshape(-1)

    def write(self, values: Vector, like: Native) -> Native:
        if like.dtype in HOST_DTYPES and _on_host(like) and isinstance(values, np.ndarray) and _is_plain(like):
            return torch.from_numpy(values.astype(HOST_DTYPES[like.dtype]).reshape(like.shape))
        dense = torch.from_numpy(np.ascontiguousarray(values)) if isinstance(values, np.ndarray) else values
        dense = dense.to(like.device, like.dtype.to_real(), copy=True)
        dense = (torch.view_as_complex(dense.view(-1, 2)) if like.is_complex() else dense).view(like.shape)
        return dense if _is_plain(like) or _overlaps(like) else _copy(like, {}).copy_(dense)

    def write_each(self, rows: Vector, like: Native) -> Iterable[Native]:
        if not (like.dtype in HOST_DTYPES and like.ndim and _on_host(like) and _is_plain(like)):
            return super().write_each(rows, like)
        return map(torch.from_numpy, rows.astype(HOST_DTYPES[like.dtype], copy=False).reshape(-1, *like.shape))

    def rounded(self, values: Vector, like: Native) -> Vector:
        if isinstance(values, np.ndarray):
            return self.rounded(torch.from_numpy(values), like).numpy()
        return values.to(like.dtype.to_real()).to(values.dtype)

    def cast(self, array: Native, dtype: str) -> Native:
        return array.detach().to(getattr(torch, dtype))

    def copies(self, arrays: Sequence[Native]) -> list[Native]:
        storages: dict[int, Native] = {}
        return [_copy(array, storages) for array in arrays]

    def dense(self, array: Native) -> Native:
        return array.detach().clone(memory_format=torch.contiguous_format)

    def unchanged(self, array: Native, original: Native) -> bool:
        """Kernels write without touching the version counter, so the values are compared."""
        if array.shape != original.shape:
            return False
        if array.layout != torch.strided:
            return True
        return torch.equal(array, original) or bool(((array == original) | (array.isnan() & original.isnan())).all())

    def adopt(self, value: object) -> Native:
        return torch.tensor(value)

    def moved(self, array: Native, device: str) -> Native:
        try:
            return array.detach().to(device)
        except (RuntimeError, AssertionError, ImportError) as error:
            raise ValueError(f"PyTorch has no device {device!r} here") from error

    def split(self, value: Native) -> Branch | None:
        """A sparse tensor is a container of its stored values, and so is a jagged one."""
        if isinstance(value, torch.Tensor) and (value.is_meta or (value.is_nested and value.layout == torch.strided)):
            raise TypeError("a meta tensor, or a nested one that is not jagged, has no values that can be checked")
        if not isinstance(value, torch.Tensor) or value.layout == torch.strided:
            return None
        if value.layout == torch.jagged:
            jagged = next(axis for axis, size in enumerate(value.shape) if not isinstance(size, int))
            return [(Attribute("values()"), value.values())], lambda new: torch.nested.nested_tensor_from_jagged(
                new[0], value.offsets(), value.lengths(), jagged
            )
        if value.layout == torch.sparse_coo:
            value = value.coalesce()
            indices = value.indices()
            return [(Attribute("values()"), value.values())], lambda new: torch.sparse_coo_tensor(
                indices.to(new[0].device), new[0], value.shape, is_coalesced=True, check_invariants=False
            )
        by_row = value.layout in (torch.sparse_csr, torch.sparse_bsr)
        index = (value.crow_indices(), value.col_indices()) if by_row else (value.ccol_indices(), value.row_indices())
        return [(Attribute("values()"), value.values())], lambda new: torch.sparse_compressed_tensor(
            *index, new[0], value.shape, layout=value.layout, device=new[0].device, check_invariants=False
        )

    def parameters(self, value: object) -> dict[str, Native]:
        module = module_of(value)
        named = {} if module is None else {name: p for name, p in module.named_parameters() if p.requires_grad}
        if any(map(torch.nn.parameter.is_lazy, named.values())):
            raise ValueError("f has lazy parameters that are not initialised yet: call it once before the check")
        return named

    def frozen(self, value: object) -> list[str]:
        module = module_of(value)
        return [] if module is None else [name for name, p in module.named_parameters() if not p.requires_grad]

    def assign(self, array: Native, values: Native) -> None:
        array.data.copy_(values)  # `.data` has a version counter of its own, so the user's graphs stay valid

    def requested(self, array: Native) -> bool:
        return array.requires_grad

    def state(self, values: Sequence[object], held: Sequence[Native]) -> State:
        return TorchState(values, held)

    def laid_out(self, array: Native, layout: str) -> Native:
        if layout == "broadcast":
            memory = -array.reshape(-1)
            memory[0] *= -1
            return memory.as_strided(array.shape, [0] * array.ndim)
        backwards = tuple(reversed(range(array.ndim)))
        return array.new_zeros((*array.shape[::-1], 2))[..., 0].permute(backwards).copy_(array)

    def refuses(self, error: Exception) -> bool:
        return REFUSAL.search(str(error)) is not None

    def guarded(self, function: Function, error: Exception) -> Function | None:
        if REENTRANT.search(str(error)) and not isinstance(function, _Accumulating):
            return _Accumulating(function)
        if WRITES_A_LEAF not in str(error):
            return None
        return lambda arrays: function([array.clone() for array in arrays])

    def call(
        self, function: Function, arrays: list[Native], active: Sequence[int], held: Sequence[int]
    ) -> list[Native]:
        return _run(function, _leaves(arrays, active, held))

    def vjp(
        self,
        function: Function,
        arrays: list[Native],
        active: Sequence[int],
        held: Sequence[int],
        *,
        nested: bool = False,
    ) -> Trace:
        leaves = _leaves(arrays, active, () if nested else held)
        outputs = _run(function, leaves)
        tracked = [getattr(y, "requires_grad", False) for y in outputs]

        def pull(cotangents: list[Native]) -> list[Native | None]:
            live = [(y, u) for y, u, carries in zip(outputs, cotangents, tracked, strict=True) if carries]
            if not live:
                return [None] * len(active)
            ys, us = zip(*live, strict=True)
            try:
                inputs = [leaves[i] for i in active]
                if isinstance(function, _Accumulating) and not nested:
                    found = _accumulated(ys, us, inputs)
                else:
                    found = torch.autograd.grad(ys, inputs, us, allow_unused=True, create_graph=nested)
            except RuntimeError as error:
                if "returned an invalid gradient" in str(error) and "shape" in str(error):
                    raise WrongShape(str(error)) from error
                raise
            return list(map(_strided, found))

        return Trace(outputs, tracked, pull)

    def jvp(
        self,
        function: Function,
        arrays: list[Native],
        active: Sequence[int],
        held: Sequence[int],
        tangents: list[Native],
        *,
        nested: bool = False,
    ) -> list[Native | None]:
        if nested:  # dual levels do not nest; torch.func does, but it refuses Functions without `setup_context`
            primals = tuple(arrays[i] for i in active)
            return list(torch.func.jvp(restricted(function, arrays, active), primals, tuple(tangents))[1])
        # Giving a held tensor a tangent counts as writing to it, which would void the graphs that the user holds.
        with _unsafe_preserve_version_counter(tuple(arrays[i] for i in held)), forward_ad.dual_level():
            duals = _leaves(arrays, active, held)
            for position, tangent in zip(active, tangents, strict=True):
                array = duals[position]
                if position in held:
                    with torch.no_grad():
                        array.copy_(forward_ad.make_dual(array.detach().clone(), tangent))
                else:
                    duals[position] = forward_ad.make_dual(array.contiguous() if _overlaps(array) else array, tangent)
            return [forward_ad.unpack_dual(y).tangent for y in _run(function, duals)]

    def zeros(self, like: Native) -> Native:
        return torch.zeros_like(like)


ADAPTER = Torch
