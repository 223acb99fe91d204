"""What ricci needs to know of an array, and of the library that it comes from."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from ricci import _core
from ricci._errors import BadType, BadValue

Shape = tuple[int, ...]

# Takes a kernel and all its arguments, and makes a call whose arrays cannot simply be read: lazy or traced ones.
Override = Callable[[Any, dict[str, Any]], Any]


class Sharing(enum.IntEnum):
    """How far a GPU array can be relied on."""

    CAPTURABLE = 0  # as the next, and the pool keeps what a captured graph has used for that graph
    POOLED = 1  # valid, in the primary context, and from a pool that is ordered on its stream
    ORDERED = 2  # the library's later work, and its frees, follow the work on its stream
    LENT = 3  # only for the length of the call, which therefore waits


class Described(NamedTuple):
    """The extension reads these by position."""

    array: Any
    library: Library
    address: int
    dtype: str
    shape: Shape
    strides: Sequence[int]  # in elements
    gpu: int | None
    writable: bool = True
    stream: int = 0  # which has the array's pending work
    sharing: Sharing = Sharing.POOLED
    holder: object = None  # keeps the memory alive, if the array does not
    weak: bool = False  # it has no axes, and stands for a number


class Library:
    def describe(self, name: str, array: Any) -> Described | Override:
        raise NotImplementedError

    def empty(self, like: Any, shape: Shape, dtype: int) -> Any:
        """A dense array on the device of `like`, ready for work on its stream. `dtype` is a position in DTYPES."""
        raise NotImplementedError

    def explain(self, kernel: Any, arguments: dict[str, Any]) -> str:
        """What it adds to the explanation of a call that takes its override."""
        return ""

    def readable(self, name: str, array: Any) -> Any:
        """The array's memory, without what makes a call take the override, if there is such memory."""
        return array

    def check_item(self, name: str, array: Any) -> None:
        """Raises if NumPy must not stack the array, as it does those in a list."""

    def before_reading(self, name: str, array: Any) -> None:
        """Of a NumPy array, which may be of the library's own subclass: raises or waits, if the host must."""

    def will_write(self, array: Any) -> None:
        pass

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, MemoryError)

    def describe_strided(self, name: str, array: Any, address: int, gpu: int | None, **rest: Any) -> Described:
        """For an array with NumPy's dtypes, and strides in bytes."""
        dtype, size = supported(name, name_of(array.dtype)), array.dtype.itemsize
        if not array.dtype.isnative:
            raise BadValue(f"{name} has its bytes swapped\n  pass {name}.astype('{dtype}')")
        if any(stride % size and extent > 1 for stride, extent in zip(array.strides, array.shape, strict=True)):
            raise BadValue(f"{name} has strides that are not whole elements\n  pass {name}.copy()")
        return Described(array, self, address, dtype, array.shape, [s // size for s in array.strides], gpu, **rest)


@functools.lru_cache(maxsize=256)
def name_of(dtype: np.dtype[Any]) -> str:
    """NumPy takes microseconds to spell it."""
    return dtype.name


def supported(name: str, dtype: str) -> str:
    if dtype not in _core.DTYPES:
        raise BadType(f"{name} has elements of type {dtype}\n  convert it to one of: {', '.join(_core.DTYPES)}")
    return dtype


def dense_strides(shape: Shape, unit: int = 1) -> list[int]:
    return [unit * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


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


def refuse_masked(name: str, array: Any) -> None:
    if isinstance(array, np.ma.MaskedArray):
        raise BadType(f"{name} is a masked array, and its mask would be ignored\n  pass {name}.filled(value)")


class NumPy(Library):
    def check_item(self, name: str, array: Any) -> None:
        if isinstance(array, np.ma.MaskedArray):
            raise BadType(
                f"{name} holds a masked array, whose mask would be ignored\n  pass item.filled(value) for each"
            )

    def before_reading(self, name: str, array: Any) -> None:
        refuse_masked(name, array)

    def describe(self, name: str, array: Any) -> Described:
        refuse_masked(name, array)
        return self.describe_strided(name, array, array.ctypes.data, None, writable=array.flags.writeable)

    def empty(self, like: Any, shape: Shape, dtype: int) -> Any:
        element = numpy_dtype(dtype)
        size = math.prod(shape) * element.itemsize
        return (
            np.empty(shape, element) if size < _core.LARGE_BYTES else np.ndarray(shape, element, _core.host_bytes(size))
        )


NUMPY = NumPy()
