"""Hand-written kernels in pairs: a Numba loop for NumPy's arrays, and a RawKernel for CuPy's."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import torch
from numba import njit

from tasks.peers import Function
from tasks.task import Offer

EACH = "#define EACH(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += gridDim.x * blockDim.x)\n"
SCALARS = {"int": np.int32, "float": np.float32, "double": np.float64}
rand64 = partial(torch.rand, dtype=torch.float64)


def library(array: Any) -> ModuleType:
    return np if type(array) is np.ndarray else import_module("cupy")


def raw(parameters: str, body: str, threads: Callable[[Any], int] = lambda out: out.size) -> Function:
    """A RawKernel, whose first argument gives the number of threads."""
    source = f'{EACH}extern "C" __global__ void run({parameters.replace("*", "* __restrict__")}) {{{body}}}'
    casts = [SCALARS.get(parameter.split()[0], lambda array: array) for parameter in parameters.split(",")]
    kernel = cache(lambda: import_module("cupy").RawKernel(source, "run"))

    def launch(*args: Any) -> None:
        count = threads(args[0])
        block = 256 if count > 1 << 16 else 64
        kernel()((-(-count // block),), (block,), tuple(cast(arg) for cast, arg in zip(casts, args, strict=True)))

    return launch


def by_hand(parameters: str, body: str, fastmath: bool = True, **options: Any) -> Callable[[Function], Function]:
    """Pairs a Numba loop with a RawKernel of the same arguments; the arrays choose which runs."""

    def pair(loop: Function) -> Function:
        in_numba, in_cuda = njit(parallel=True, fastmath=fastmath)(loop), raw(parameters, body, **options)
        return lambda *args: (in_numba if type(args[0]) is np.ndarray else in_cuda)(*args)

    return pair


def written(peer: Function) -> Offer:
    """A peer that calls such pairs."""
    return lambda device: {"cupy RawKernel" if device == "cuda" else "numba": peer}
