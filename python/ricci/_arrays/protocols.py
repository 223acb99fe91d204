"""Arrays that come by DLPack or by the CUDA array interface."""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from ricci import _core
from ricci._arrays.library import NUMPY, Described, Library, Shape, Sharing, dense_strides, numpy_dtype
from ricci._errors import BadType, BadValue

LEGACY_STREAM = 1  # both protocols' number for the null stream
GPU_KINDS = (2, 13)  # DLPack's device and managed memory


def describe_capsule(name: str, array: Any, library: Library, capsule: object) -> Described:
    if (fields := _core.read_capsule(capsule)) is None:
        raise BadType(
            f"{name} is not a DLPack 1 tensor that ricci can read\n"
            f"  it needs at most 16 axes, the CPU or a CUDA device, and one of: {', '.join(_core.DTYPES)}"
        )
    return Described(array, library, *fields, sharing=Sharing.LENT, holder=capsule)


class DeviceArray:
    """A result on a GPU, where the arguments' library cannot make one. Libraries take it with `asarray`."""

    def __init__(self, gpu: int, shape: Shape, dtype: np.dtype[Any]) -> None:
        if dtype.kind == "V":
            raise BadType(f"a result is {dtype}, which the CUDA array interface lacks\n  cast it, or pass out=")
        self.shape, self.dtype = shape, dtype
        self._owner, address = _core.device_bytes(gpu, math.prod(shape) * dtype.itemsize)
        data = (address if math.prod(shape) else 0, False)
        self.__cuda_array_interface__ = dict(shape=shape, typestr=dtype.str, data=data, version=3)


class DLPack(Library):
    def describe(self, name: str, array: Any) -> Described:
        try:
            options = dict(stream=LEGACY_STREAM) if array.__dlpack_device__()[0] in GPU_KINDS else {}
            try:
                capsule = array.__dlpack__(**options, max_version=(1, 3))
            except TypeError:
                capsule = array.__dlpack__(**options)
        except Exception as error:
            raise BadType(f"{name} cannot be read through DLPack: {error}") from error
        return describe_capsule(name, array, self, capsule)

    def empty(self, like: Any, shape: Shape, dtype: int) -> Any:
        library = like.__array_namespace__() if hasattr(like, "__array_namespace__") else None
        if element := getattr(library, _core.DTYPES[dtype], None):
            array = library.empty(shape, dtype=element, device=like.device)  # type: ignore[union-attr]
            made = self.describe("a result", array)
            steps = zip(shape, made.strides, dense_strides(shape), strict=True)
            if made.writable and all(extent < 2 or stride == dense for extent, stride, dense in steps):
                return array
        kind, gpu = like.__dlpack_device__()
        return DeviceArray(gpu, shape, numpy_dtype(dtype)) if kind in GPU_KINDS else NUMPY.empty(like, shape, dtype)


class CudaInterface(Library):
    sharing = Sharing.LENT

    def describe(self, name: str, array: Any) -> Described:
        try:
            face = array.__cuda_array_interface__
            shape, dtype, (address, read_only) = tuple(face["shape"]), np.dtype(face["typestr"]), face["data"]
            strides = self.strides_of(array, face) or dense_strides(shape, dtype.itemsize)
            address, stream = int(address or 0), face.get("stream")
            if len(strides) != len(shape) or not 0 <= address < 2**64:
                raise ValueError("its strides or its address are wrong")
        except (KeyError, TypeError, ValueError) as error:
            raise BadType(f"{name} has a broken __cuda_array_interface__: {error!r}") from error
        if face.get("mask") is not None:
            raise BadType(f"{name} has a mask, which would be ignored\n  fill the missing values first")
        if stream == 0:
            raise BadValue(f"{name} names the stream 0, which the CUDA array interface forbids")
        layout = SimpleNamespace(dtype=dtype, shape=shape, strides=strides)
        return self.describe_strided(name, layout, address, _core.gpu_of(address))._replace(
            array=array,
            writable=not read_only,
            stream=0 if stream in (None, LEGACY_STREAM) else stream,
            sharing=self.sharing,
        )

    def strides_of(self, array: Any, face: dict[str, Any]) -> Any:
        return face.get("strides")

    def empty(self, like: Any, shape: Shape, dtype: int) -> Any:
        return DeviceArray(_core.gpu_of(like.__cuda_array_interface__["data"][0] or 0), shape, numpy_dtype(dtype))


DLPACK = DLPack()
CUDA_INTERFACE = CudaInterface()
