"""The five jobs as plain loops under `ricci.jit`, beside the same in index notation.

    spellings.py cpu|cuda

Each time is the median of turns that alternate. The last row, on four elements, is nearly all overhead.
"""

from __future__ import annotations

import functools
import math
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import ricci

Array = Any


@ricci.jit
def product(A: Array, B: Array) -> Array:
    C = np.empty_like(A)
    for k in range(len(A)):
        C[k] = A[k] * B[k]
    return C


@ricci.jit
def in_place(a: Array, k: Array) -> None:
    for i in range(len(k)):
        a[i] *= k[i]


@ricci.jit
def h_of_product(A: Array, x: Array) -> Array:
    z = np.empty(len(A), A.dtype)
    for i in range(len(A)):
        total = 0.0
        for j in range(len(x)):
            total += A[i, j] * x[j]
        z[i] = math.tanh(total)
    return z


@ricci.jit
def bins(c: Array, a: Array, b: Array) -> None:
    for i in range(len(a)):
        c[a[i]] += b[i]


@ricci.jit
def discount(d: Array) -> Array:
    y = np.empty_like(d)
    for b in range(d.shape[0]):
        state = 0.0
        for t in range(d.shape[1]):
            state = d[b, t] + 0.9405 * state
            y[b, t] = state
    return y


JOBS = [
    (product, "C[k] = A[k] * B[k]", dict(A=(80_000,), B=(80_000,))),
    (in_place, "a[i] *= k[i]", dict(a=(1 << 22,), k=(1 << 22,))),
    (h_of_product, "z[i] = tanh(sum[j](A[i,j] * x[j]))", dict(A=(4096, 4096), x=(4096,))),
    (bins, "c[a[i]] += b[i]", dict(c=(4096,), a=(1 << 22,), b=(1 << 22,))),
    (discount, "y[b,t] = d[b,t] + 0.9405 * (y[b,t-1] ?? 0)", dict(d=(1024, 4096))),
    (product, "C[k] = A[k] * B[k]", dict(A=(4,), B=(4,))),
]


def microseconds(call: Callable[[], Any], device: str, repeats: int = 100) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    if device == "cuda":
        torch.cuda.synchronize()
    return 1e6 * (time.perf_counter() - start) / repeats


def main(device: str) -> None:
    for function, text, shapes in JOBS:
        tensors = {
            name: torch.randint(4096, shape, dtype=torch.int32) if name in "ak" else torch.rand(shape)
            for name, shape in shapes.items()
        }
        arrays = {name: tensor.cuda() if device == "cuda" else tensor.numpy() for name, tensor in tensors.items()}
        calls = functools.partial(ricci.kernel(text), **arrays), functools.partial(function, *arrays.values())
        turns = [[microseconds(call, device) for call in calls] for _ in range(11)]
        statement, loop = map(statistics.median, zip(*turns, strict=True))
        print(f"{text:45} {statement:9.2f} us, as a function {loop:9.2f} us, {loop / statement:.2f} times")


if __name__ == "__main__":
    main(*sys.argv[1:])
