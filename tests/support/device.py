"""Arrays on the GPU, or in the emulator where there is none, through the driver alone."""

import ctypes
import functools
import glob
import math
import os
import sys
import weakref
from pathlib import Path

import numpy as np
from numpy.lib.array_utils import byte_bounds

import ricci
from ricci import _arrays
from ricci._arrays.library import Library, numpy_dtype

EMULATOR = Path(ricci.__file__).parents[2] / "tests" / "libricci_emulator.so"
# Bytes on each side of an allocation, which no kernel may touch. They would hide stray reads from a sanitizer.
MARGIN = 0 if os.environ.get("RICCI_TEST_SANITIZER") else 256
POISON = 0xA5


def has_real_gpu():
    try:
        count = ctypes.c_int()
        library = ctypes.CDLL("libcuda.so.1")
        return library.cuInit(0) == 0 and library.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0
    except OSError:
        return False


def find_nvrtc():
    folders = [f"{folder}/nvidia/*/lib" for folder in sys.path] + ["/usr/local/cuda/lib64"]
    return next((path for folder in folders for path in glob.glob(f"{folder}/libnvrtc.so.1?")), "")


REAL = has_real_gpu()
if not REAL:
    os.environ["RICCI_CUDA_DRIVER"] = os.environ["RICCI_NVRTC"] = os.environ["RICCI_CUBLAS"] = str(EMULATOR)
    os.environ.setdefault("RICCI_EMULATOR_NVRTC", find_nvrtc())


@functools.cache
def driver():
    library = ctypes.CDLL(os.environ.get("RICCI_CUDA_DRIVER", "libcuda.so.1"))
    context = ctypes.c_void_p()
    assert library.cuInit(0) == 0 and library.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    return library, context


def call(name, *arguments):
    library, context = driver()
    library.cuCtxPushCurrent_v2(context)
    status = getattr(library, name)(*(ctypes.c_size_t(a) if isinstance(a, int) else a for a in arguments))
    library.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))
    assert status == 0, f"{name} gave CUDA error {status}"


def copy(to, source, size):
    call("cuMemcpyAsync", to, source, size, 0)
    call("cuStreamSynchronize", 0)


class Memory:
    def __init__(self, size):
        base = ctypes.c_void_p()
        call("cuMemAlloc_v2", ctypes.byref(base), max(1, size + 2 * MARGIN))
        call("cuMemsetD8Async", base, POISON, size + 2 * MARGIN, 0)
        weakref.finalize(self, call, "cuMemFree_v2", base).atexit = False
        self.address, self.size = base.value + MARGIN, size

    def check_margins(self):
        margin = np.empty(MARGIN, np.uint8)
        for address in (self.address - MARGIN, self.address + self.size):
            copy(margin.ctypes.data, address, MARGIN)
            assert (margin == POISON).all(), "a kernel wrote outside its memory"


class Array:
    """Has the layout of the NumPy array `host`."""

    def __init__(self, host, memory, address):
        self.host, self.memory, self.address = host, memory, address


def unread(host):
    """For `explain`, which looks only at an array's layout and alignment."""
    return Array(host, None, host.ctypes.data)


class Adapter(Library):
    def describe(self, name, array):
        described = self.describe_strided(name, array.host, array.address, 0)
        return described._replace(array=array, writable=array.host.flags.writeable, stream=self.stream())

    def empty(self, like, shape, dtype):
        element = numpy_dtype(dtype)
        memory = Memory(math.prod(shape) * element.itemsize)
        like.allocated.append(array := Array(np.empty(shape, element), memory, memory.address))
        return array

    def stream(self):
        return 0


LIBRARY = Adapter()
_arrays.ADAPTERS[__name__, "Array"] = __name__


class Mirror:
    """Copies of NumPy arrays on the device, with the same strides, alignment and overlap."""

    def __init__(self, hosts):
        self.allocated, self.spans, self.writable = [], [], [host for host in hosts if host.flags.writeable]
        merged = []
        for low, high in sorted(byte_bounds(host) for host in hosts if host.size):
            if merged and low < merged[-1][1]:
                merged[-1][1] = max(merged[-1][1], high)
            else:
                merged.append([low, high])
        for low, high in merged:
            memory = Memory(low % 16 + high - low)
            self.spans.append((low, high, memory, memory.address + low % 16 - low))
            copy(memory.address + low % 16, low, high - low)

    def of(self, host):
        at = host.ctypes.data
        found = [(memory, at + shift) for low, high, memory, shift in self.spans if low <= at < high and host.size]
        array = Array(host, *(found[0] if found else (None, 0)))
        array.allocated = self.allocated
        return array

    def copy_back(self):
        for low, high, memory, shift in self.spans:
            memory.check_margins()
            copy(low, low + shift, high - low)
        for array in self.allocated:
            array.memory.check_margins()
            if array.memory.size:
                copy(array.host.ctypes.data, array.address, array.memory.size)
