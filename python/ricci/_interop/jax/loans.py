"""JAX's arrays beside those of other libraries, in a call that XLA cannot make.

JAX does not see the call's reads, so the call waits for its arguments and then for its own work. JAX's memory is never
written: results are made elsewhere, and copied.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from ricci import _arrays, _core
from ricci._arrays.library import NUMPY, Described, Library, Shape, dense_strides, supported
from ricci._arrays.protocols import CUDA_INTERFACE, DeviceArray, describe_capsule
from ricci._call.arguments import Arguments
from ricci._call.kernel import Kernel
from ricci._errors import BadType
from ricci._interop.jax.foreign_call import element_type


@dataclasses.dataclass(frozen=True)
class Loan:
    described: Described  # whose array is JAX's, or the bytes of a result
    model: Any  # the JAX array whose device it is on


class Loans(Library):
    def describe(self, name: str, array: Loan) -> Described:
        return array.described._replace(array=array, library=self)

    def empty(self, like: Loan, shape: Shape, dtype: int) -> Loan:
        name, gpu = _core.DTYPES[dtype], like.described.gpu
        size = (math.prod(shape) * element_type(name).itemsize,)
        if gpu is None:
            memory = NUMPY.describe("a result", NUMPY.empty(None, size, _core.DTYPES.index("uint8")))
        else:
            memory = CUDA_INTERFACE.describe("a result", DeviceArray(gpu, size, np.dtype("uint8")))
        return Loan(memory._replace(dtype=name, shape=shape, strides=dense_strides(shape), gpu=gpu), like.model)


LIBRARY = Loans()
_arrays.ADAPTERS[__name__, "Loan"] = __name__


def lend(name: str, array: Any) -> Any:
    if isinstance(array, tuple) and name == "out":
        return tuple(lend(name, item) for item in array)
    if not isinstance(array, jax.Array):
        return array
    supported(name, str(array.dtype))
    if len(array.devices()) > 1:
        raise BadType(f"{name} is spread over several devices\n  pass only JAX's arrays beside it, and no out")
    described = describe_capsule(name, array, LIBRARY, array.block_until_ready().__dlpack__())
    return Loan(described._replace(writable=False, weak=array.weak_type), array)


def taken_back(loan: Any) -> Any:
    if not isinstance(loan, Loan):
        return loan
    memory, dtype, shape = loan.described.array, element_type(loan.described.dtype), loan.described.shape
    if isinstance(memory, jax.Array):
        return memory
    with jax.core.eval_context(), jax.default_device(*loan.model.devices()):
        if isinstance(memory, np.ndarray):
            copy = jax.numpy.asarray(memory.view(dtype).reshape(shape))
        else:
            copy = jax.numpy.array(memory).view(dtype).reshape(shape).block_until_ready()
        return jax.device_put(copy, *loan.model.devices()) if loan.model.committed else copy


def call(kernel: Kernel, given: dict[str, Any]) -> Any:
    returned = kernel(**{name: lend(name, value) for name, value in given.items()})
    arguments = Arguments(kernel, given)
    return arguments.pack([taken_back(result) for result in arguments.unpack(returned)])
