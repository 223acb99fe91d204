"""CuPy's arrays."""

from __future__ import annotations

from typing import Any

import cupy

from ricci._arrays.library import Described, Library, Shape, numpy_dtype


class CuPy(Library):
    def describe(self, name: str, array: Any) -> Described:
        gpu = array.device.id
        return self.describe_strided(name, array, array.data.ptr, gpu, stream=cupy.cuda.get_current_stream(gpu).ptr)

    def empty(self, like: Any, shape: Shape, dtype: int) -> Any:
        with like.device:
            return cupy.empty(shape, numpy_dtype(dtype))


LIBRARY = CuPy()
