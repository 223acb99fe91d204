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
    strides: tuple[int, ...] | None = None  # dense, unless given
    gpu: int | None = None


class StandIns(Library):
    def describe(self, name: str, array: StandIn) -> Described:
        address, dtype = (array.place + 1) << 55, supported(name, array.dtype)
        strides = dense_strides(array.shape) if array.strides is None else array.strides
        return Described(array, self, address, dtype, array.shape, strides, array.gpu, weak=array.weak)


LIBRARY = StandIns()
