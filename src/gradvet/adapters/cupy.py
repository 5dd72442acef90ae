"""CuPy: arrays with hand-written derivatives. They stay on their device, and so do the vectors made from them."""

from collections.abc import Sequence

import cupy

from ..terms import Native, Vector
from .base import Adapter


def _real_dtype(array: Native) -> Native:
    return cupy.finfo(array.dtype).dtype if array.dtype.kind == "c" else array.dtype


class CuPy(Adapter):
    name = "cupy"
    strided = True

    def owns(self, value: object) -> bool:
        return isinstance(value, cupy.ndarray)

    def read(self, array: Native) -> Vector:
        with array.device:
            flat = cupy.ascontiguousarray(array).reshape(-1).view(_real_dtype(array))
            narrow = flat.dtype.itemsize <= 4 and flat.dtype.kind not in "iub"
            return flat.astype(cupy.float32 if narrow else cupy.float64, copy=False)

    def write(self, values: Vector, like: Native) -> Native:
        with like.device:
            array = cupy.empty_like(like)
            array[...] = cupy.asarray(values).astype(_real_dtype(like), order="C").view(like.dtype).reshape(like.shape)
            return array

    def cast(self, array: Native, dtype: str) -> Native:
        with array.device:
            return array.astype(dtype)

    def copies(self, arrays: Sequence[Native]) -> list[Native]:
        return [self.cast(array, array.dtype) for array in arrays]

    def dense(self, array: Native) -> Native:
        with array.device:
            return array.copy(order="C")

    def unchanged(self, array: Native, original: Native) -> bool:
        with array.device:
            return bool(cupy.array_equal(array, original, equal_nan=array.dtype.kind in "fc"))

    def adopt(self, value: object) -> Native:
        return cupy.asarray(value)

    def moved(self, array: Native, device: str) -> Native:
        kind, _, index = device.partition(":")
        if kind == "cpu":
            return cupy.asnumpy(array)
        number = index or "0"
        if kind not in ("cuda", "gpu") or not number.isdigit() or int(number) >= cupy.cuda.runtime.getDeviceCount():
            raise ValueError(f"CuPy has no device {device!r} here")
        with cupy.cuda.Device(int(number)):
            return cupy.array(array)

    def assign(self, array: Native, values: Native) -> None:
        with array.device:
            array[...] = values

    def laid_out(self, array: Native, layout: str) -> Native:
        with array.device:
            wider = cupy.stack([array, -array], -1)
            return cupy.broadcast_to(wider.reshape(-1)[:1], array.shape) if layout == "broadcast" else wider[..., 0]


ADAPTER = CuPy
