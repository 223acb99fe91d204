"""Arrays with no memory, for asking what a call would give."""

from __future__ import annotations

from dataclasses import dataclass

from ricci._arrays.library import Described, Library, Shape, dense_strides, supported


@dataclass(frozen=True)
class StandIn:
    dtype: str
    shape: Shape
    place: int  # stand-ins in different places do not overlap
    weak: bool = False


class StandIns(Library):
    def describe(self, name: str, array: StandIn) -> Described:
        address, dtype = (array.place + 1) << 55, supported(name, array.dtype)
        return Described(array, self, address, dtype, array.shape, dense_strides(array.shape), None, weak=array.weak)


LIBRARY = StandIns()
