"""What has a NumPy type, but cannot be read in place: times, and elements that are packed or have swapped bytes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ricci._arrays import library_of, refusals, times
from ricci._arrays.library import NUMPY
from ricci._arrays.wrapper import Contents, Wrapper
from ricci._errors import BadType

UNWRITTEN = -times.LARGEST  # in a target that was not read. It is no whole number of a coarser unit


def converted_chunk(convert: Callable[[Any], Any], name: str, chunk: Any, block_info: Any = None) -> Any:
    with refusals.naming(name, Arrays.remedies, [start for start, _ in block_info[0]["array-location"]]):
        return convert(np.asarray(chunk))


def lazily(convert: Callable[[Any], Any], name: str, array: Any, dtype: np.dtype[Any]) -> Any:
    """Of a Dask array."""
    return array.map_blocks(functools.partial(converted_chunk, convert, name), meta=np.empty((0,) * array.ndim, dtype))


def is_in_place(array: Any) -> bool:
    flags, size = array.flags, array.itemsize
    if not (flags.aligned and array.dtype.isnative):
        return False
    return flags.forc or all(step % size == 0 or n < 2 for step, n in zip(array.strides, array.shape, strict=True))


class Arrays(Wrapper):
    is_writable = True
    remedies = {
        "null": "replace it with numpy.where(numpy.isnat({0}), value, {0})",
        "objects": "pass {0}.tolist(), which is taken if they are numbers or times",
        "text": "replace it with numpy.unique({0}, return_inverse=True)[1], which numbers the distinct texts",
    }

    def takes(self, value: Any) -> bool:
        return value.dtype.kind in "mMOSUT" or bool(value.dtype.names) or not is_in_place(value)

    def unwrap(self, name: str, value: Any) -> Contents:
        (library_of(value) or NUMPY).before_reading(name, value)
        if value.dtype.names:
            raise BadType(f"{name} is an array of records\n  pass each field, as in {name}[{value.dtype.names[0]!r}]")
        if value.dtype.kind in "OSUT":
            raise refusals.of_type("objects" if value.dtype.kind == "O" else "text", value.dtype)
        if value.dtype.kind in "mM":
            return self.standing_for(value, times.nanoseconds(np.asarray(value)))
        return self.standing_for(value, np.array(value, value.dtype.newbyteorder("=")))

    def unwrap_target(self, name: str, value: Any) -> Contents:
        if value.dtype.kind not in "mM":
            return self.unwrap(name, value)
        (library_of(value) or NUMPY).before_reading(name, value)
        if times.is_in_nanoseconds(value.dtype):
            return Contents(times.counts_of(np.asarray(value)))
        times.nanoseconds(np.empty(0, value.dtype))  # refuses a unit with no fixed length
        return self.standing_for(value, np.full(value.shape, UNWRITTEN))

    def standing_for(self, value: Any, values: Any) -> Contents:
        if not value.flags.writeable:
            values.flags.writeable = False
        return Contents(values)

    def update(self, name: str, value: Any, values: Any) -> Any:
        is_time = value.dtype.kind in "mM"
        if not isinstance(values, np.ndarray):
            return CHUNKS.update(name, value, values) if is_time else values
        if not is_time:
            value[...] = values
        elif times.is_in_nanoseconds(value.dtype):
            times.counts_of(np.asarray(value))[...] = values
        else:
            is_written = values != UNWRITTEN
            np.copyto(value, times.in_unit(np.where(is_written, values, 0), value.dtype), where=is_written)
        return value


class Chunks(Wrapper):
    """Dask's arrays of times."""

    is_writable = True

    def takes(self, value: Any) -> bool:
        return getattr(value.dtype, "kind", "O") in "mM"

    def unwrap(self, name: str, value: Any) -> Contents:
        times.nanoseconds(np.empty(0, value.dtype))  # refuses a unit with no fixed length
        return Contents(lazily(times.nanoseconds, name, value, np.dtype(np.int64)))

    def update(self, name: str, value: Any, values: Any) -> Any:
        return lazily(functools.partial(times.in_unit, dtype=value.dtype), name, values, value.dtype)


class Scalars(Wrapper):
    """NumPy's times, and Python's."""

    def unwrap(self, name: str, value: Any) -> Contents:
        return Contents(times.nanoseconds_in(value))


ARRAYS, CHUNKS, SCALARS = Arrays(), Chunks(), Scalars()
