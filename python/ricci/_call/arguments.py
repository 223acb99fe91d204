"""A call's arguments, whatever libraries they come from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ricci import _arrays, _core
from ricci._arrays.library import Described, name_of
from ricci._arrays.stand_ins import StandIn
from ricci._arrays.unwrapping import is_wrapped, unwrap
from ricci._errors import BadType


def is_array(value: Any) -> bool:
    return _arrays.number_in(value) is None


def type_and_shape(name: str, array: Any) -> tuple[str, Any]:
    """Of an array of any kind, lazy and traced ones included."""
    if isinstance(array, StandIn):
        return array.dtype, array.shape
    if type(array) is np.ndarray and (dtype := name_of(array.dtype)) in _core.DTYPES:
        return dtype, array.shape
    if is_wrapped(array):
        array = unwrap(name, array).values
        if not is_array(array):
            return np.asarray(array).dtype.name, ()
    if _arrays.library_of(array) and hasattr(array, "shape") and hasattr(array, "dtype"):
        dtype = str(getattr(array.dtype, "name", array.dtype)).rpartition(".")[2]
        if dtype in _core.DTYPES:
            return dtype, array.shape
    described = _arrays.describe(name, array)
    if not isinstance(described, Described):
        raise BadType(f"{name} has elements of type {array.dtype}\n  convert it to one of: {', '.join(_core.DTYPES)}")
    return described.dtype, described.shape


class Arguments:
    """Under the names that the program has for them, and with `out` apart."""

    def __init__(self, engine: _core.Engine, arguments: Mapping[str, Any]) -> None:
        self.engine = engine
        self.arguments = {_core.canonical_name(name): value for name, value in arguments.items()}
        if len(self.arguments) < len(arguments):
            raise BadType("an argument is passed twice, in two spellings")
        out = self.arguments.pop("out", None) if engine._takes_out else None
        self.outs: tuple[Any, ...] = () if out is None else out if isinstance(out, tuple) else (out,)

    def stand_ins(self, size: Callable[[Any], int] = int) -> dict[str, Any]:
        def stand_in(place: int, name: str, value: Any) -> Any:
            if not is_array(value):
                return value
            weak = isinstance(value, StandIn) and value.weak
            dtype, shape = type_and_shape(name, value)
            return StandIn(dtype, tuple(map(size, shape)), place, weak)

        return {name: stand_in(place, name, value) for place, (name, value) in enumerate(self.arguments.items())}

    def unpack(self, returned: Any) -> tuple[Any, ...]:
        return returned if self.engine._returns_tuple else (returned,)

    def pack(self, results: Sequence[Any]) -> Any:
        return tuple(results) if self.engine._returns_tuple else results[0]
