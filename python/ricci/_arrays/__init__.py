"""Finds the adapter for a value. No library but NumPy is imported before the caller has passed one of its arrays."""

from __future__ import annotations

import functools
import importlib
import itertools
import numbers
import sys
from typing import Any

import numpy as np

from ricci import _core
from ricci._arrays import protocols, stand_ins, times
from ricci._arrays.library import NUMPY, Described, Library, Override, refuse_masked
from ricci._arrays.unwrapping import is_wrapped, unwrap
from ricci._errors import BadType, BadValue

# By the module and the name of an array class: the module whose LIBRARY is its adapter. The first that fits counts.
ADAPTERS = {
    ("torch", "Tensor"): "ricci._interop.torch.library",
    ("torch", "SymInt"): "ricci._interop.torch.library",
    ("torch", "SymFloat"): "ricci._interop.torch.library",
    ("torch", "SymBool"): "ricci._interop.torch.library",
    ("cupy", "ndarray"): "ricci._interop.cupy",
    ("jax", "Array"): "ricci._interop.jax.library",
    ("pycuda.gpuarray", "GPUArray"): "ricci._interop.pycuda",
    ("numba.cuda.cudadrv.devicearray", "DeviceNDArrayBase"): "ricci._interop.numba",
    ("dask.array", "Array"): "ricci._interop.dask.library",
}
# By a method of a value that ricci does not take: what to pass instead.
CONVERSIONS = dict(__dask_graph__="{}.compute()", __array__="numpy.asarray({})", __float__="float({})")

_by_type: dict[type, Library] = {np.ndarray: NUMPY, stand_ins.StandIn: stand_ins.LIBRARY}


def library_of(value: Any) -> Library | None:
    if known := _by_type.get(type(value)):
        return known
    for (module, name), adapter in ADAPTERS.items():
        if isinstance(value, getattr(sys.modules.get(module), name, ())):
            return _by_type.setdefault(type(value), importlib.import_module(adapter).LIBRARY)
    if isinstance(value, np.ndarray):
        return NUMPY
    if hasattr(type(value), "__dlpack__"):
        return protocols.DLPACK
    return protocols.CUDA_INTERFACE if hasattr(value, "__cuda_array_interface__") else None


def number_in(value: Any) -> complex | None:
    """The Python number that a host scalar of any library stands for."""
    if isinstance(value, np.generic):
        return value.item() if value.dtype.name in _core.DTYPES else None
    if isinstance(value, int | float | complex):
        return value
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return None


def check_items(name: str, nested: Any) -> None:
    """NumPy stacks the arrays in a list, whatever that loses."""
    level = [nested]
    for _ in range(_core.MAX_RANK + 1):
        kinds = set(map(type, itertools.chain.from_iterable(level)))
        if not all(issubclass(kind, list | tuple | range | numbers.Number | np.generic) for kind in kinds):
            for item in itertools.chain.from_iterable(level):
                if library := library_of(item):
                    library.check_item(name, item)
        if not any(issubclass(kind, list | tuple) for kind in kinds):
            return
        level = list(itertools.chain.from_iterable(level))
        if not kinds <= {list, tuple}:
            level = [item for item in level if isinstance(item, list | tuple)]
        if level[0] is nested:
            break
    raise BadValue(f"{name} has more than the limit of {_core.MAX_RANK} axes")


def unwrapped_items(name: str, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [unwrapped_items(f"{name}[{k}]", item) for k, item in enumerate(value)]
    return unwrap(name, value).values


def stacked(name: str, items: Any) -> np.ndarray[Any, Any]:
    try:
        return np.array(items)
    except (ValueError, TypeError, RuntimeError) as error:
        raise BadValue(f"{name} is not a rectangular list of numbers: {error}") from None


def list_array(name: str, items: Any) -> np.ndarray[Any, Any]:
    """Times are converted one by one, since NumPy would give them all one unit, and let them wrap in it."""
    array = stacked(name, items)
    if array.dtype.kind not in "mMO":
        return array
    array = stacked(name, unwrapped_items(name, items))
    if array.dtype.kind == "O":
        raise BadType(f"{name} has elements of type object\n  pass numbers of at most 64 bits, or times, and no None")
    if array.dtype.kind in "fc":
        raise BadValue(f"{name} mixes floats with other objects\n  pass a list of Python's numbers, or one of times")
    return array


def host_array(name: str, value: Any) -> np.ndarray[Any, Any]:
    """A list's numbers, or the memory of anything that has a buffer. If that needs a copy, it is read-only."""
    array = host_memory(name, value)
    if is_wrapped(array):
        array = unwrap(name, array).values
        array.flags.writeable = False
    return array


def host_memory(name: str, value: Any) -> np.ndarray[Any, Any]:
    if isinstance(value, list | tuple | range):
        if not isinstance(value, range):
            if (counts := times.nanoseconds_at_once(value)) is not None:
                return counts
            check_items(name, value)
        return list_array(name, value)
    if hasattr(value, "__array_interface__"):
        refuse_masked(name, value)
        return np.asarray(value)
    try:
        return np.asarray(memoryview(value))
    except TypeError:
        fixes = (code.format(name) for method, code in CONVERSIONS.items() if hasattr(type(value), method))
        fix = f"pass {next(fixes, 'a number, a list or an array')}"
        raise BadType(
            f"{name} is a {type(value).__module__}.{type(value).__qualname__}, which ricci does not take\n  {fix}"
        ) from None


def readable(name: str, value: Any) -> Any:
    """See `Library.readable`."""
    return library.readable(name, value) if (library := library_of(value)) else value


@functools.cache
def wrapped_call() -> Override:
    return importlib.import_module("ricci._call.wrapped").call  # type: ignore[no-any-return]


def describe(name: str, value: Any) -> Described | Override | complex:
    if is_wrapped(value):
        return wrapped_call()
    if library := library_of(value):
        return library.describe(name, value)
    number = number_in(value)
    return NUMPY.describe(name, host_array(name, value)) if number is None else number
