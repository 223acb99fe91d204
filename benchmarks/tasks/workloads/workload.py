"""What the workloads share: their rules, their sizes, and peers that run one formula."""

from functools import partial
from types import ModuleType

import jax
import jax.numpy as jnp
import torch

from tasks.peers import Function, array_library
from tasks.task import Offer, Peers, Task
from tasks.workloads import loops

# The tolerance allows for the peers' own rounding.
workload = partial(Task, tolerance=1e-3, elementwise=True, jax_x64=False, numpy_on_cpu=True)

ELEMENTS = 1 << 26, 1 << 24, 1 << 16
SIDE = 8192, 4096, 256  # of a square with as many


def ints(top: int, *shape: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
    return torch.randint(top, shape, dtype=dtype)


def native(function: Function) -> Offer:
    """A function of NumPy's arrays, or on a GPU of CuPy's."""
    return lambda device: {array_library(device).__name__: function}


def frameworks(function: Function) -> Offer:
    """One formula, whose first argument is a NumPy-like module, as PyTorch and JAX run it."""
    in_torch = partial(function, torch)
    return lambda _: {
        "torch": in_torch,
        "torch.compile": torch.compile(lambda **arrays: in_torch(**arrays), dynamic=False),
        "jax": jax.jit(partial(function, jnp)),
    }


def formula(function: Function) -> list[Offer]:
    """The same, after NumPy or CuPy."""
    return [lambda device: {(xp := array_library(device)).__name__: partial(function, xp)}, frameworks(function)]


def fused(function: Function) -> Offer:
    """For a formula whose intermediate is too large to store. On the GPU, JAX takes minutes to compile one."""

    def offer(device: str) -> Peers:
        peers = frameworks(function)(device)
        return {label: peers[label] for label in (["torch.compile"] if device == "cuda" else ["torch.compile", "jax"])}

    return offer


def written(name: str, module: ModuleType = loops) -> Offer:
    """A hand-written parallel loop, if the device has one: Numba on the CPU, a CUDA kernel on the GPU."""

    def offer(device: str) -> Peers:
        label, found = ("cupy kernel", module.cuda()) if device == "cuda" else ("numba", module.numba())
        return {label: found[name]} if name in found else {}

    return offer
