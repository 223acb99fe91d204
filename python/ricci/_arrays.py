"""An adapter for each array library: how to read its arrays, allocate from it, and find its stream.

No library but NumPy is imported here: one is used only once the caller has passed one of its arrays.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from ricci import _core
from ricci._errors import BadType, BadValue, Error

Shape = tuple[int, ...]


class Described(NamedTuple):
    array: Any
    library: Library
    address: int
    dtype: str
    shape: Shape
    strides: Sequence[int]  # in elements
    gpu: int | None
    writable: bool = True


class Library:
    def describe(self, name: str, array: Any) -> Described:
        raise NotImplementedError

    def empty(self, like: Any, shape: Shape, dtype: int) -> Any:
        """A dense array on the device of `like`. `dtype` is a position in DTYPES."""
        raise NotImplementedError

    def stream(self, gpu: int) -> int:
        raise NotImplementedError

    def wait(self, gpu: int) -> None:
        """Wait for the current stream."""
        raise NotImplementedError

    def will_write(self, array: Any) -> None:
        pass

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, MemoryError)


def supported(name: str, dtype: str) -> str:
    if dtype not in _core.DTYPES:
        raise BadType(f"{name} has elements of type {dtype}\n  convert it to one of: {', '.join(_core.DTYPES)}")
    return dtype


def describe_strided(name: str, array: Any, library: Library, address: int, gpu: int | None) -> Described:
    """For an array with NumPy's dtypes, and strides in bytes."""
    dtype = supported(name, array.dtype.name)
    if not array.dtype.isnative:
        raise BadValue(f"{name} has its bytes swapped\n  pass {name}.astype('{dtype}')")
    if any(stride % array.itemsize and extent > 1 for stride, extent in zip(array.strides, array.shape, strict=True)):
        raise BadValue(f"{name} has strides that are not whole elements\n  pass {name}.copy()")
    return Described(array, library, address, dtype, array.shape, [s // array.itemsize for s in array.strides], gpu)


@functools.cache
def numpy_dtype(dtype: int) -> np.dtype[Any]:
    if _core.DTYPES[dtype] != "bfloat16":
        return np.dtype(_core.DTYPES[dtype])
    try:
        return np.dtype(cast("type[np.generic]", __import__("ml_dtypes").bfloat16))
    except ImportError:
        raise BadType(
            "a result is bfloat16, which this library lacks\n  install ml_dtypes, or cast the result"
        ) from None


class NumPy(Library):
    def describe(self, name: str, array: Any) -> Described:
        described = describe_strided(name, array, self, array.ctypes.data, None)
        return described._replace(writable=array.flags.writeable)

    def empty(self, like: Any, shape: Shape, dtype: int) -> Any:
        element = numpy_dtype(dtype)
        size = math.prod(shape) * element.itemsize
        return (
            np.empty(shape, element) if size < _core.LARGE_BYTES else np.ndarray(shape, element, _core.host_bytes(size))
        )


class Torch(Library):
    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.tensor_type = torch.Tensor
        self.dtypes = [getattr(torch, name, None) for name in _core.DTYPES]

    def describe(self, name: str, array: Any) -> Described:
        if array.requires_grad and self.torch.is_grad_enabled():
            raise Error(
                f"{name} requires a gradient, and ricci does not compute gradients yet\n"
                f"  pass {name}.detach(), or call under torch.no_grad()"
            )
        if array.is_conj() or array.is_neg():
            raise BadValue(f"{name} is lazily conjugated or negated\n  pass {name}.resolve_conj().resolve_neg()")
        if array.layout != self.torch.strided or array.is_nested or array.device.type not in ("cpu", "cuda"):
            raise BadType(f"{name} is not a dense tensor on the CPU or a CUDA device")
        dtype = supported(name, str(array.dtype).removeprefix("torch."))
        try:
            address = array.data_ptr()
        except RuntimeError as error:
            raise BadType(f"{name} has no memory of its own: {error}") from None
        return Described(
            array, self, address, dtype, array.shape, array.stride(), array.device.index if array.is_cuda else None
        )

    def empty(self, like: Any, shape: Shape, dtype: int) -> Any:
        return like.new_empty(shape, dtype=self.dtypes[dtype])

    def stream(self, gpu: int) -> int:
        return int(self.torch.cuda.current_stream(gpu).cuda_stream)

    def wait(self, gpu: int) -> None:
        self.torch.cuda.current_stream(gpu).synchronize()

    def will_write(self, array: Any) -> None:
        # Autograd must learn that values which it may have saved have changed.
        self.torch.autograd.graph.increment_version(array)

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, MemoryError | self.torch.OutOfMemoryError) or "allocate memory" in str(error)


class CuPy(Library):
    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy

    def describe(self, name: str, array: Any) -> Described:
        return describe_strided(name, array, self, array.data.ptr, array.device.id)

    def empty(self, like: Any, shape: Shape, dtype: int) -> Any:
        with like.device:
            return self.cupy.empty(shape, numpy_dtype(dtype))

    def stream(self, gpu: int) -> int:
        return int(self.cupy.cuda.get_current_stream(gpu).ptr)

    def wait(self, gpu: int) -> None:
        self.cupy.cuda.get_current_stream(gpu).synchronize()


NUMPY = NumPy()

# By the module and the name of the array class.
ADAPTERS: dict[tuple[str, str], Callable[[Any], Library]] = {("torch", "Tensor"): Torch, ("cupy", "ndarray"): CuPy}


@functools.cache
def adapter(module: str, kind: str) -> Library:
    return ADAPTERS[module, kind](sys.modules[module])


def describe(name: str, value: Any) -> Described | complex:
    """An array's memory, or the Python number that a NumPy scalar holds."""
    for module, kind in ADAPTERS:
        if isinstance(value, getattr(sys.modules.get(module), kind, ())):
            return adapter(module, kind).describe(name, value)
    if isinstance(value, np.generic) and value.dtype.name in _core.DTYPES:
        number: complex = value.item()
        return number
    if isinstance(value, np.ma.MaskedArray):
        raise BadType(f"{name} is a masked array, and its mask would be ignored\n  pass {name}.filled(value)")
    if isinstance(value, np.ndarray):
        return NUMPY.describe(name, value)
    if not isinstance(value, list | tuple | range):
        raise BadType(
            f"{name} is a {type(value).__module__}.{type(value).__qualname__}, which ricci does not take\n"
            "  pass a number, a list, or a NumPy, PyTorch or CuPy array; from_dlpack and asarray do not copy"
        )
    try:
        array = np.array(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise BadValue(f"{name} is not a rectangular list of numbers: {error}") from None
    return NUMPY.describe(name, array)
