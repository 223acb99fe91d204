"""Scatters and ragged reductions beside the main ones: other targets, types, updates and checks."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import loops
import numpy as np
import torch
from workloads import Peers, Workload

FRESH = "c[k] = 0 for k in range(m); c[a[i]] += b[i]"
HISTOGRAM = "H[p,q] = 0 for p in range(64), q in range(64); H[int(64 * x[i]), int(64 * y[i])] += 1"
SPARSE = "y[i] = sum[k in range(ptr[i], ptr[i+1])](val[k] * x[col[k]])"


@functools.cache
def in_numba() -> dict[str, Callable[..., Any]]:
    from numba import get_num_threads, njit, prange

    @njit(fastmath=True)
    def add_in_place(c, a, b):
        for i in range(len(a)):
            c[a[i]] += b[i]
        return c

    @njit(fastmath=True)
    def maximum(c, a, b):
        for i in range(len(a)):
            c[a[i]] = max(c[a[i]], b[i])
        return c

    @njit(parallel=True, fastmath=True)
    def histogram(x, y):
        parts = get_num_threads()
        H = np.zeros((parts, 64, 64), np.int64)
        for part in prange(parts):
            for i in range(part * len(x) // parts, (part + 1) * len(x) // parts):
                H[part, int(64 * x[i]), int(64 * y[i])] += 1
        return H.sum(0)

    def add_by_parts(c, a, b):
        return np.add(c, loops.numba()["scatter"](a, b, len(c)), c)

    return {f.__name__: f for f in (add_in_place, add_by_parts, maximum, histogram)} | loops.numba()


def histogram(x: Any, y: Any) -> Any:
    return torch.bincount((64 * x).int() * 64 + (64 * y).int(), minlength=4096).view(64, 64)


def sparse_product(gpu: bool) -> Callable[..., Any]:
    """The matrix is made once, as its user would: the first call is not timed."""
    sparse = __import__("cupyx.scipy.sparse" if gpu else "scipy.sparse", fromlist=["csr_matrix"])
    made = []

    def multiply(ptr: Any, col: Any, val: Any, x: Any) -> Any:
        if not made:
            made.append(sparse.csr_matrix((val.copy(), col.copy(), ptr.copy()), (len(ptr) - 1, len(x))))
        return made[0] @ x

    return multiply


def workloads(device: str) -> Iterator[Workload]:
    gpu = device == "cuda"
    n = 1 << (26 if gpu else 24)
    rand, randn = (functools.partial(draw, device=device) for draw in (torch.rand, torch.randn))

    def ints(top: int, count: int = n, dtype: torch.dtype = torch.int32) -> torch.Tensor:
        return torch.randint(top, (count,), dtype=dtype, device=device)

    def numba(*names: str) -> Peers:
        return {} if gpu else {f"numba {name}": in_numba()[name] for name in names}

    for label, bins in (("4k", 4096), ("1m", 1 << 20)):
        yield Workload(
            f"more/scatter/in-place-{label}",
            "c[a[i]] += b[i]",
            lambda bins=bins: dict(c=rand(bins), a=ints(bins), b=randn(n)),
            {
                "torch": lambda c, a, b: c.index_add_(0, a, b),
                "torch bincount": lambda c, a, b: c.add_(torch.bincount(a, b, len(c))),
            }
            | numba("add_in_place", "add_by_parts"),
            updated=("c",),
        )
    fresh: Peers = {
        "torch": lambda a, b, m: b.new_zeros(m, dtype=torch.float32).index_add_(0, a, b.float()).to(b.dtype),
        "torch bincount": lambda a, b, m: torch.bincount(a, b.float(), m).to(b.dtype),
        "jax": jax.jit(lambda a, b, m: jnp.zeros(m, jnp.float32).at[a].add(b).astype(b.dtype), static_argnames="m"),
    }
    yield Workload(
        "more/scatter/int64-indices",
        FRESH,
        lambda: dict(a=ints(4096, n, torch.int64), b=randn(n), m=4096),
        fresh | numba("scatter"),
    )
    yield Workload("more/scatter/float16", FRESH, lambda: dict(a=ints(4096), b=randn(n).half(), m=4096), fresh)
    yield Workload(
        "more/scatter/deferred-4k",
        FRESH,
        lambda: dict(a=ints(4096), b=randn(n), m=4096),
        fresh | numba("scatter"),
        dict(check="deferred"),
    )
    yield Workload(
        "more/scatter/maximum",
        "c[a[i]] = max(c[a[i]], b[i])",
        lambda: dict(c=torch.zeros(4096, device=device), a=ints(4096, n, torch.int64), b=randn(n)),
        {"torch": lambda c, a, b: c.scatter_reduce_(0, a, b, "amax"), "jax": jax.jit(lambda c, a, b: c.at[a].max(b))}
        | numba("maximum"),
        updated=("c",),
    )
    yield Workload(
        "more/scatter/histogram-2d",
        HISTOGRAM,
        lambda: dict(x=rand(n), y=rand(n)),
        {"torch": histogram, "torch.compile": torch.compile(histogram)} | numba("histogram"),
    )

    def matrix(lengths: torch.Tensor) -> dict[str, Any]:
        ptr = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)]).int()
        return dict(ptr=ptr, col=ints(len(lengths), int(ptr[-1])), val=rand(int(ptr[-1])), x=rand(len(lengths)))

    for label, lengths in (
        ("even", lambda: ints(33, n >> 5)),
        ("skewed", lambda: (2 * rand(n >> 5) ** -0.9).clamp(max=n >> 5).int()),
    ):
        peers = {"cupy cuSPARSE" if gpu else "numpy scipy.sparse": sparse_product(gpu)}
        yield Workload(f"more/scatter/sparse-rows-{label}", SPARSE, lambda lengths=lengths: matrix(lengths()), peers)
