"""Numba's device arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import cuda

from ricci._arrays.library import NUMPY, Described, Shape, Sharing, numpy_dtype
from ricci._arrays.protocols import CudaInterface


class Numba(CudaInterface):
    sharing = Sharing.ORDERED

    def describe(self, name: str, array: Any) -> Described:
        if not isinstance(array, np.ndarray):
            return super().describe(name, array)
        self.before_reading(name, array)
        return NUMPY.describe(name, array)

    def before_reading(self, name: str, array: Any) -> None:
        """Managed or mapped memory, which a kernel may still be writing."""
        cuda.synchronize()

    def strides_of(self, array: Any, face: dict[str, Any]) -> Any:
        return array.strides  # the interface leaves out those of a broadcast array

    def empty(self, like: Any, shape: Shape, dtype: int) -> Any:
        return cuda.device_array(shape, numpy_dtype(dtype), stream=like.stream)

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, MemoryError) or "OUT_OF_MEMORY" in str(error)


LIBRARY = Numba()
