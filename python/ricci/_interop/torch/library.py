"""The adapter for tensors."""

from __future__ import annotations

import functools
from typing import Any

import torch

from ricci import _core
from ricci._arrays.library import Described, Library, Override, Shape, Sharing, supported
from ricci._errors import BadType, Error
from ricci._interop.torch import lazy, recording

DTYPES = [getattr(torch, name, None) for name in _core.DTYPES]


class Torch(Library):
    def __init__(self) -> None:
        # The extension reads plain tensors itself, while these say that nothing is being recorded.
        self.tensor_type, self.parameter_type = torch.Tensor, torch.nn.Parameter
        self.is_grad_enabled = torch.is_grad_enabled
        self.is_deterministic = torch._C._get_deterministic_algorithms
        self.watchers = recording.WATCHERS
        self.forward_gradients = torch.autograd.forward_ad
        # It allocates with these too, where this release has them.
        guards = getattr(getattr(torch._C, "_dynamo", None), "guards", None)
        self.empty_on_cpu = getattr(guards, "_empty_strided_cpu", None)
        self.empty_on_gpu = getattr(guards, "_empty_strided_cuda", None)
        self.current_gpu = getattr(torch._C, "_cuda_getDevice", None)
        self.dtypes = DTYPES

    @functools.cached_property
    def recorded_call(self) -> Override:
        if not hasattr(torch.library, "register_vmap"):
            raise Error("a call that PyTorch records needs PyTorch 2.5 or later\n  upgrade it, or pass plain tensors")
        from ricci._interop.torch.call import call

        return call

    def describe(self, name: str, array: Any) -> Described | Override:
        if not isinstance(array, torch.Tensor):  # a symbol for a number
            return self.recorded_call
        if array.layout != torch.strided or array.is_nested or not (array.is_cuda or array.is_cpu or array.is_meta):
            raise BadType(f"{name} is not a dense tensor on the CPU or a CUDA device")
        dtype = supported(name, str(array.dtype).removeprefix("torch."))
        if recording.is_recorded(array):
            return self.recorded_call
        if lazy.is_lazy(array):
            return lazy.call
        try:
            address = array.data_ptr()
        except RuntimeError as error:
            raise BadType(f"{name} has no memory of its own: {error}") from None
        gpu = array.device.index if array.is_cuda else None
        stream = 0 if gpu is None else torch.cuda.current_stream(gpu).cuda_stream
        return Described(
            array, self, address, dtype, array.shape, array.stride(), gpu, stream=stream, sharing=Sharing.CAPTURABLE
        )

    def empty(self, like: Any, shape: Shape, dtype: int) -> Any:
        return like.new_empty(shape, dtype=DTYPES[dtype])

    def readable(self, name: str, array: Any) -> Any:
        return lazy.memory_of(array)

    def will_write(self, array: Any) -> None:
        # Autograd must learn that values which it may have saved have changed.
        torch.autograd.graph.increment_version(array)

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, MemoryError | torch.cuda.OutOfMemoryError) or "allocate memory" in str(error)


LIBRARY = Torch()
