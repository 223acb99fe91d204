"""What a call costs, beside torch.compile and JAX: when it is warm, the first time, and from the disk cache.

    calls.py cpu|cuda

A warm call is on arrays of four elements, so nearly all of it is overhead; on a GPU, nothing waits for the kernel.
A first call is timed in a fresh process, with empty caches, after a different call has loaded the libraries.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp
import torch

import ricci

# The five jobs: the program, the shapes of its arrays, and the same in PyTorch and JAX.
JOBS: dict[str, tuple[str, dict[str, tuple[int, ...]], Callable[..., Any] | None, Callable[..., Any]]] = {
    "loading": ("y[k] = -x[k]", dict(x=(9,)), lambda x: -x, lambda x: -x),
    "product": ("C[k] = A[k] * B[k]", dict(A=(80_000,), B=(80_000,)), lambda A, B: A * B, lambda A, B: A * B),
    "in place": ("a[i] *= k[i]", dict(a=(1 << 22,), k=(1 << 22,)), lambda a, k: a.mul_(k), lambda a, k: a * k),
    "h(Ax)": (
        "z[i] = tanh(sum[j](A[i,j] * x[j]))",
        dict(A=(2048, 2048), x=(2048,)),
        lambda A, x: torch.tanh(A @ x),
        lambda A, x: jnp.tanh(A @ x),
    ),
    "bins": (
        "c[a[i]] += b[i]",
        dict(c=(4096,), a=(1 << 22,), b=(1 << 22,)),
        lambda c, a, b: c.index_add_(0, a, b),
        lambda c, a, b: c.at[a].add(b),
    ),
    "discount": (
        "y[b,t] = d[b,t] + 0.9405 * (y[b,t-1] ?? 0)",
        dict(d=(1024, 4096)),
        None,
        lambda d: jax.lax.scan(lambda y, v: (v + 0.9405 * y,) * 2, jnp.zeros(len(d)), d.T)[1].T,
    ),
}


def first_calls(device: str, library: str) -> dict[str, float]:
    times = {}
    for name, (program, shapes, in_torch, in_jax) in JOBS.items():
        arrays: dict[str, Any] = {
            key: torch.ones(shape, dtype=torch.int32 if key in "ak" else torch.float32, device=device)
            for key, shape in shapes.items()
        }
        if library == "jax":
            arrays = {key: jax.dlpack.from_dlpack(array) for key, array in arrays.items()}
        if library == "torch.compile" and in_torch is None:
            continue
        start = time.perf_counter()
        if library == "ricci":
            ricci.run(program, **arrays)
        elif library == "jax":
            jax.jit(in_jax)(**arrays).block_until_ready()
        else:
            torch.compile(in_torch)(**arrays)
        if device == "cuda":
            torch.cuda.synchronize()
        times[name] = round(1e3 * (time.perf_counter() - start), 1)
    return times


def warm_calls(device: str) -> dict[str, float]:
    tensor = torch.ones(4, device=device)
    names = dict(x=tensor if device == "cuda" else tensor.numpy(), t=tensor, j=jnp.ones(4), mul=torch.mul)
    names |= dict(f=ricci.kernel("C[k] = A[k] * B[k]"), compiled=torch.compile(lambda a, b: a * b))
    names |= dict(jitted=jax.jit(lambda a, b: a * b))
    calls = {"ricci": "f(A=x, B=x)", "torch.mul": "mul(t, t)", "torch.compile": "compiled(t, t)", "jax": "jitted(j, j)"}
    turns = [
        {label: timeit.timeit(call, number=500, globals=names) for label, call in calls.items()} for _ in range(31)
    ]
    return {label: round(2e3 * sorted(turn[label] for turn in turns)[15], 2) for label in calls}


def main(device: str, library: str = "") -> None:
    if library:
        print(json.dumps(first_calls(device, library)))
        return
    print("warm call, us:", warm_calls(device))
    with tempfile.TemporaryDirectory() as folder:
        caches = ("RICCI_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")
        environment = os.environ | {name: f"{folder}/{name}" for name in caches}
        for label in ("ricci", "ricci from the disk cache", "torch.compile", "jax"):
            command = [sys.executable, __file__, device, label.split()[0]]
            done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
            print(f"first call, ms, {label}: {done.stdout.strip()}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
