"""PyCUDA's arrays."""

from __future__ import annotations

from typing import Any

from pycuda import gpuarray

from ricci._arrays.library import Shape, Sharing, numpy_dtype
from ricci._arrays.protocols import CudaInterface


class PyCuda(CudaInterface):
    """Its arrays name no stream. Work goes on the null stream, which its streams wait for and are waited for by."""

    sharing = Sharing.ORDERED

    def empty(self, like: Any, shape: Shape, dtype: int) -> Any:
        return gpuarray.empty(shape, numpy_dtype(dtype), allocator=like.allocator)

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, MemoryError) or "out of memory" in str(error)


LIBRARY = PyCuda()
