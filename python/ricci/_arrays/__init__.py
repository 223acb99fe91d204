"""Finds the adapter for a value. No library but NumPy is imported before the caller has passed one of its arrays."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ricci import _core
from ricci._arrays import frameworks, lazy, protocols, series, stand_ins
from ricci._arrays.library import NUMPY, Described, Detour, Library
from ricci._errors import BadType, BadValue

# By the module and the name of the array class. Each is made from that module.
ADAPTERS: dict[tuple[str, str], Callable[[Any], Library]] = {
    ("numpy", "ndarray"): lambda _: NUMPY,
    ("torch", "Tensor"): frameworks.Torch,
    ("cupy", "ndarray"): frameworks.CuPy,
    ("jax", "Array"): frameworks.Jax,
    ("pycuda.gpuarray", "GPUArray"): protocols.PyCuda,
    ("numba.cuda.cudadrv.devicearray", "DeviceNDArrayBase"): protocols.Numba,
    ("pandas", "Series"): series.Pandas,
    ("pandas", "Index"): series.Pandas,
    ("dask.array", "Array"): lazy.Dask,
    (stand_ins.__name__, "StandIn"): stand_ins.StandIns,
}

_made: dict[tuple[str, str], Library] = {}
_by_type: dict[type, Library] = {}


def library_of(value: Any) -> Library | None:
    if known := _by_type.get(type(value)):
        return known
    for key, make in ADAPTERS.items():
        if isinstance(value, getattr(sys.modules.get(key[0]), key[1], ())):
            library = _made.get(key) or _made.setdefault(key, make(sys.modules[key[0]]))
            return _by_type.setdefault(type(value), library)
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


def host_array(name: str, value: Any) -> np.ndarray[Any, Any]:
    """A list's numbers, or the memory of anything that has a buffer."""
    if isinstance(value, list | tuple | range):
        first: Any = value
        while isinstance(first, list | tuple) and first:
            first = first[0]
        if isinstance(library_of(first), lazy.Dask):
            raise BadType(f"{name} is a list of Dask arrays\n  pass dask.array.stack({name})")
        try:
            return np.array(value)
        except (ValueError, TypeError, RuntimeError) as error:
            raise BadValue(f"{name} is not a rectangular list of numbers: {error}") from None
    if hasattr(value, "__array_interface__"):
        return np.asarray(value)
    try:
        return np.asarray(memoryview(value))
    except TypeError:
        fix = f"pass {name}.to_numpy()" if hasattr(type(value), "to_numpy") else "pass a number, a list or an array"
        raise BadType(
            f"{name} is a {type(value).__module__}.{type(value).__qualname__}, which ricci does not take\n  {fix}"
        ) from None


def describe(name: str, value: Any) -> Described | Detour | complex:
    if library := library_of(value):
        return library.describe(name, value)
    number = number_in(value)
    return NUMPY.describe(name, host_array(name, value)) if number is None else number
