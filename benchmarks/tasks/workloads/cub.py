"""The scans and the sort of cub_peers.cu."""

import ctypes
import fcntl
import hashlib
import subprocess
from functools import cache, partial
from pathlib import Path

import torch

from tasks.peers import on_gpu
from tasks.task import Offer

SOURCE = Path(__file__).with_name("cub_peers.cu")
BUILD = Path(__file__).parents[3] / "build"


def built() -> Path:
    """nvcc is slow, so the tasks' processes share its library, and one at a time looks for it."""
    version = subprocess.run(["nvcc", "--version"], stdout=subprocess.PIPE, check=True).stdout
    key = hashlib.sha256(SOURCE.read_bytes() + version + torch.cuda.get_device_name().encode()).hexdigest()[:16]
    library = BUILD / f"cub_peers-{key}.so"
    BUILD.mkdir(exist_ok=True)
    with library.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            unfinished = library.with_suffix(".new.so")
            command = ["nvcc", "-O3", "-arch=native", "-shared", "-Xcompiler=-fPIC", SOURCE, "-o", unfinished]
            subprocess.run(command, check=True)
            unfinished.rename(library)
    return library


@cache
def cub() -> tuple[ctypes.CDLL, torch.Tensor]:
    return ctypes.CDLL(str(built())), torch.empty(1 << 26, dtype=torch.uint8, device="cuda")


def cub_scan(name: str, x: torch.Tensor, g: float = 0.0, a: torch.Tensor | None = None) -> torch.Tensor:
    (library, scratch), y = cub(), torch.empty_like(x)
    at = [ctypes.c_void_p(None if t is None else t.data_ptr()) for t in (x, a, y, scratch)]
    size = ctypes.c_size_t(scratch.numel())
    if status := library[name](at[0], at[1], ctypes.c_float(g), at[2], x.numel(), x.shape[-1], at[3], size):
        raise RuntimeError(f"CUDA error {status}")
    return y


def cub_sort(x: torch.Tensor) -> torch.Tensor:
    y, size = torch.empty_like(x), ctypes.c_size_t()
    sort = partial(cub()[0].sort_keys, ctypes.c_void_p(x.data_ptr()), ctypes.c_void_p(y.data_ptr()), x.numel())
    sort(None, ctypes.byref(size))
    scratch = torch.empty(size.value, dtype=torch.uint8, device="cuda")
    if status := sort(ctypes.c_void_p(scratch.data_ptr()), ctypes.byref(size)):
        raise RuntimeError(f"CUDA error {status}")
    return y


def with_cub(name: str) -> Offer:
    return on_gpu({"torch+CUB": partial(cub_scan, name)})
