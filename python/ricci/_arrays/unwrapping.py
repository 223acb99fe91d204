"""Finds the wrapper for a value, and takes wrappers off until a plain array or a number is left."""

from __future__ import annotations

import dataclasses
import importlib
import sys
from collections.abc import Sequence
from typing import Any

from ricci._arrays.refusals import naming
from ricci._arrays.wrapper import Labels, Wrapper
from ricci._errors import BadType

# By the module and the names of classes: the module and the name of their wrapper. The first that fits counts.
WRAPPERS = {
    ("numpy", "ndarray"): "ricci._interop.numpy:ARRAYS",
    ("pandas", "Series DataFrame Index Timestamp Timedelta"): "ricci._interop.pandas:WRAPPER",
    ("pandas.api.extensions", "ExtensionArray"): "ricci._interop.pandas:WRAPPER",
    ("pandas.api.typing", "NaTType NAType"): "ricci._interop.pandas:WRAPPER",
    ("numpy", "datetime64 timedelta64"): "ricci._interop.numpy:SCALARS",
    ("datetime", "date timedelta"): "ricci._interop.numpy:SCALARS",
    ("polars", "Series DataFrame LazyFrame"): "ricci._interop.polars:WRAPPER",
    ("pyarrow", "Array ChunkedArray Table RecordBatch Scalar"): "ricci._interop.arrow:WRAPPER",
    ("xarray", "DataArray Dataset Variable"): "ricci._interop.xarray:WRAPPER",
    ("dask.array", "Array"): "ricci._interop.numpy:CHUNKS",
    ("dask.dataframe", "Series DataFrame"): "ricci._interop.dask.frames:WRAPPER",
}
MEMORY_PROTOCOLS = ("__dlpack__", "__cuda_array_interface__", "__array_interface__")

_by_type: dict[type, Wrapper | None] = {}


def comes_only_by_arrow(value: Any) -> bool:
    """The other protocols give the memory itself, and need no library."""
    kind = type(value)
    if not (hasattr(kind, "__arrow_c_stream__") or hasattr(kind, "__arrow_c_array__")):
        return False
    if any(hasattr(kind, protocol) or hasattr(value, protocol) for protocol in MEMORY_PROTOCOLS):
        return False
    try:
        memoryview(value).release()
    except (TypeError, BufferError, ValueError):
        return True
    return False


def find(value: Any) -> Wrapper | None:
    for (module, names), place in WRAPPERS.items():
        if any(isinstance(value, getattr(sys.modules.get(module), name, ())) for name in names.split()):
            adapter, _, name = place.partition(":")
            return getattr(importlib.import_module(adapter), name)  # type: ignore[no-any-return]
    if not comes_only_by_arrow(value):
        return None
    try:
        return importlib.import_module("ricci._interop.arrow").WRAPPER  # type: ignore[no-any-return]
    except ImportError as error:
        raise BadType(f"a {type(value).__name__} is read through Arrow\n  install pyarrow") from error


def wrapper_of(value: Any) -> Wrapper | None:
    kind = type(value)
    wrapper = _by_type[kind] if kind in _by_type else _by_type.setdefault(kind, find(value))
    return wrapper if wrapper is not None and wrapper.takes(value) else None


@dataclasses.dataclass(frozen=True)
class Unwrapped:
    """It may be passed in the place of its value, which then is not read again."""

    layers: Sequence[tuple[Wrapper, Any]]  # from the value inwards
    values: Any
    labels: Sequence[Labels]

    @property
    def original(self) -> Any:
        return self.layers[0][1] if self.layers else self.values

    @property
    def is_writable(self) -> bool:
        return all(wrapper.is_writable for wrapper, _ in self.layers)

    def updated(self, name: str, values: Any) -> Any:
        """See `Wrapper.update`."""
        for wrapper, value in reversed(self.layers):
            with naming(name, wrapper.remedies):
                values = wrapper.update(name, value, values)
        return values


def is_wrapped(value: Any) -> bool:
    return type(value) is Unwrapped or wrapper_of(value) is not None


def contents_of(name: str, value: Any, is_read: bool = True) -> Unwrapped:
    """As `unwrap`, but leaves a `Refusal` to the caller."""
    layers: list[tuple[Wrapper, Any]] = []
    labels: Sequence[Labels] = ()
    while wrapper := wrapper_of(value):
        layers.append((wrapper, value))
        value, own = wrapper.unwrap(name, value) if is_read else wrapper.unwrap_target(name, value)
        labels = labels or own
    return Unwrapped(layers, value, labels)


def unwrap(name: str, value: Any, is_read: bool = True) -> Unwrapped:
    """Of any value. See `Wrapper.unwrap_target` for one that is not read."""
    if type(value) is Unwrapped:
        return value
    if (wrapper := wrapper_of(value)) is None:
        return Unwrapped((), value, ())
    with naming(name, wrapper.remedies):
        return contents_of(name, value, is_read)


def read_once(name: str, value: Any, is_read: bool = True) -> Any:
    """What to pass on, for a caller that must know a value's type or rank first. A stream can be read only once."""
    if not is_wrapped(value):
        return value
    unwrapped = unwrap(name, value, is_read)
    return unwrapped if hasattr(unwrapped.values, "shape") else unwrapped.values
