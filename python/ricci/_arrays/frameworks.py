"""PyTorch, CuPy and JAX."""

from __future__ import annotations

import functools
from typing import Any

from ricci import _core
from ricci._arrays.library import Described, Detour, Library, Shape, Sharing, numpy_dtype, supported
from ricci._arrays.protocols import describe_capsule
from ricci._errors import BadType, BadValue, Error


class Torch(Library):
    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.dtypes = [getattr(torch, name, None) for name in _core.DTYPES]
        # The extension reads plain tensors itself, while these say that nothing is being recorded.
        self.tensor_type, self.parameter_type = torch.Tensor, torch.nn.Parameter
        self.is_grad_enabled = torch.is_grad_enabled
        self.watchers = (
            getattr(torch._C, "_is_tracing", bool),
            torch._C._len_torch_dispatch_stack,
            torch._C._are_functorch_transforms_active,
        )
        self.forward_gradients = torch.autograd.forward_ad

    def is_watching(self) -> bool:
        tracing, modes, transforms = self.watchers
        return bool(tracing() or modes() or transforms())

    def is_intercepted(self, array: Any) -> bool:
        return type(array).__torch_dispatch__ is not self.tensor_type.__torch_dispatch__

    def is_recorded(self, array: Any) -> bool:
        """Whether PyTorch must see the call, as one of its own operations."""
        needs_gradient = array.requires_grad and self.torch.is_grad_enabled()
        return needs_gradient or self.is_intercepted(array) or self.is_watching()

    @functools.cached_property
    def recorded_call(self) -> Detour:
        from ricci._torch import call

        return call

    def describe(self, name: str, array: Any) -> Described | Detour:
        forward = self.forward_gradients
        if forward._current_level >= 0 and forward.unpack_dual(array).tangent is not None:
            raise Error(f"{name} has a forward-mode tangent, which ricci does not carry\n  pass {name}.detach()")
        if array.layout != self.torch.strided or array.is_nested or not (array.is_cuda or array.is_cpu):
            raise BadType(f"{name} is not a dense tensor on the CPU or a CUDA device")
        dtype = supported(name, str(array.dtype).removeprefix("torch."))
        if array.is_conj() or array.is_neg():
            raise BadValue(f"{name} is lazily conjugated or negated\n  pass {name}.resolve_conj().resolve_neg()")
        if self.is_recorded(array):
            return self.recorded_call
        try:
            address = array.data_ptr()
        except RuntimeError as error:
            raise BadType(f"{name} has no memory of its own: {error}") from None
        gpu = array.device.index if array.is_cuda else None
        stream = 0 if gpu is None else self.torch.cuda.current_stream(gpu).cuda_stream
        return Described(array, self, address, dtype, array.shape, array.stride(), gpu, stream=stream)

    def empty(self, like: Any, shape: Shape, dtype: int) -> Any:
        return like.new_empty(shape, dtype=self.dtypes[dtype])

    def will_write(self, array: Any) -> None:
        # Autograd must learn that values which it may have saved have changed.
        self.torch.autograd.graph.increment_version(array)

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, MemoryError | self.torch.OutOfMemoryError) or "allocate memory" in str(error)


class CuPy(Library):
    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy

    def describe(self, name: str, array: Any) -> Described:
        gpu = array.device.id
        return self.describe_strided(
            name, array, array.data.ptr, gpu, stream=self.cupy.cuda.get_current_stream(gpu).ptr
        )

    def empty(self, like: Any, shape: Shape, dtype: int) -> Any:
        with like.device:
            return self.cupy.empty(shape, numpy_dtype(dtype))


class Jax(Library):
    """JAX sees neither our reads nor our writes, so a call waits for its arguments and then for its own work."""

    def __init__(self, jax: Any) -> None:
        self.jax = jax
        # The result of a computation shares its memory with nothing.
        self.fresh = jax.jit(jax.numpy.empty, static_argnums=(0, 1))

    def describe(self, name: str, array: Any) -> Described | Detour:
        if isinstance(array, self.jax.core.Tracer):
            from ricci._jax import call

            return call
        supported(name, str(array.dtype))
        if array.is_deleted():
            raise BadValue(f"{name} has been deleted, or donated to a JAX computation")
        if len(array.devices()) > 1:
            raise BadType(f"{name} is spread over several devices\n  pass jax.device_put({name}, jax.devices()[0])")
        capsule = array.block_until_ready().__dlpack__()
        return describe_capsule(name, array, self, capsule)._replace(writable=False, sharing=Sharing.LENT)

    @staticmethod
    def element_type(jax: Any, dtype: int) -> Any:
        element = numpy_dtype(dtype)
        if (narrowed := jax.dtypes.canonicalize_dtype(element)) != element:
            raise BadType(
                f"a result is {element}, which JAX would narrow\n"
                f'  cast it, as in {narrowed}(...), or call jax.config.update("jax_enable_x64", True)'
            )
        return element

    def empty(self, like: Any, shape: Shape, dtype: int) -> Any:
        with self.jax.ensure_compile_time_eval(), self.jax.default_device(*like.devices()):
            return self.fresh(shape, self.element_type(self.jax, dtype)).block_until_ready()

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error)
