"""What the libraries of columns and frames have in common."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ricci._arrays import refusals
from ricci._arrays.unwrapping import contents_of
from ricci._arrays.wrapper import Labels, Wrapper

Array = np.ndarray[Any, Any]


def check_exact(column: Array, stored: Array) -> None:
    """Only 64-bit integers can lose bits in the type that NumPy promotes them to."""
    if column.dtype.kind not in "iu" or column.itemsize < 8 or stored.dtype.kind in "iu" or column.size == 0:
        return
    if column.min() >= -(2**53) and column.max() <= 2**53:
        return
    is_beyond = stored.real >= float(np.iinfo(column.dtype).max)
    lost = is_beyond | (np.where(is_beyond, 0, stored.real).astype(column.dtype) != column)
    if lost.any():
        position = refusals.first_of(lost)
        text = f"has {column[position]}, which the {stored.dtype} of the whole frame cannot hold,"
        raise refusals.Refusal("bits", text, position)


class Frames(Wrapper):
    """Their values are never written: they are immutable, or share memory with what is presented as a copy."""

    def stacked(self, name: str, columns: Iterable[tuple[Hashable, Any]], rows: int, start: int = 0) -> Array:
        """A frame's columns side by side, in a type that holds them all. `start` is its first row's position."""
        remedies = {"bits": "pass {0} as an argument of its own, or convert it to floats", **self.remedies}
        arrays = []
        for key, column in columns:
            with refusals.naming(own := f"{name}[{key!r}]", remedies, [start]):
                arrays.append((own, contents_of(own, column).values))
        if len(arrays) == 1:
            return np.asarray(arrays[0][1][:, None])
        dtype = np.result_type(*{array.dtype for _, array in arrays} or [np.float64])
        frame = np.empty((rows, len(arrays)), dtype, order="F")
        for k, (own, array) in enumerate(arrays):
            frame[:, k] = array
            with refusals.naming(own, remedies, [start]):
                check_exact(array, frame[:, k])
        return frame

    def wrap(self, like: Any, name: str, array: Any, labels: Sequence[Labels], has_frame: bool) -> Any:
        if not isinstance(array, np.ndarray):
            return array
        if array.ndim == 0:
            return array[()]
        if array.ndim > 1 + has_frame or not self.has_type(array.dtype):
            return array
        return self.column(name, array, labels[0]) if array.ndim == 1 else self.frame(array, *labels)

    def has_type(self, dtype: np.dtype[Any]) -> bool:
        """Arrow's are booleans, integers and IEEE's floats."""
        return dtype.kind in "biuf"

    def column(self, name: str, array: Array, rows: Labels) -> Any:
        raise NotImplementedError

    def frame(self, array: Array, rows: Labels, columns: Labels) -> Any:
        raise NotImplementedError


def column_names(labels: Labels, count: int) -> list[str]:
    """For a library that wants distinct strings."""
    names = [] if labels.keys is None else [str(key) for key in labels.keys]
    return names if len(set(names)) == count else [f"column_{k}" for k in range(count)]
