"""Scatters and ragged reductions beside the main ones: other targets, types, updates and checks."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch import rand, randn

from tasks.peers import on_cpu
from tasks.task import Arguments, Offer, Peers, Task, sized
from tasks.workloads import loops
from tasks.workloads.scatters import FRESH, weights
from tasks.workloads.workload import ELEMENTS, ints, workload

HISTOGRAM = "H[p,q] = 0 for p in range(64), q in range(64); H[int(64 * x[i]), int(64 * y[i])] += 1"
SPARSE = "y[i] = sum[k in range(ptr[i], ptr[i+1])](val[k] * x[col[k]])"


@cache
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


def numba(*names: str) -> Offer:
    return on_cpu(lambda _: {f"numba {name}": in_numba()[name] for name in names})


def histogram(x: Any, y: Any) -> Any:
    return torch.bincount((64 * x).int() * 64 + (64 * y).int(), minlength=4096).view(64, 64)


def sparse_product(device: str) -> Peers:
    """The matrix is made once, as its user would: the first call is not timed."""
    sparse = import_module("cupyx.scipy.sparse" if device == "cuda" else "scipy.sparse")
    made = []

    def multiply(ptr: Any, col: Any, val: Any, x: Any) -> Any:
        if not made:
            made.append(sparse.csr_matrix((val.copy(), col.copy(), ptr.copy()), (len(ptr) - 1, len(x))))
        return made[0] @ x

    return {"cupy cuSPARSE" if device == "cuda" else "numpy scipy.sparse": multiply}


def sparse_rows(label: str, lengths_of: Callable[[int], torch.Tensor]) -> Task:
    def matrix(n: int) -> Arguments:
        lengths = lengths_of(rows := n >> 5)
        ptr = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)]).int()
        return dict(ptr=ptr, col=ints(rows, int(ptr[-1])), val=rand(int(ptr[-1])), x=rand(rows))

    return workload(f"more/scatter/sparse-rows-{label}", SPARSE, sized(matrix, ELEMENTS), [sparse_product])


def in_place(label: str, bins: int) -> Task:
    in_torch = {
        "torch": lambda c, a, b: c.index_add_(0, a, b),
        "torch bincount": lambda c, a, b: c.add_(torch.bincount(a, b, len(c))),
    }
    return workload(
        f"more/scatter/in-place-{label}",
        "c[a[i]] += b[i]",
        sized(lambda n: dict(c=rand(bins), a=ints(bins, n), b=randn(n)), ELEMENTS),
        [in_torch, numba("add_in_place", "add_by_parts")],
        updated=("c",),
    )


ADDERS = {
    "torch": lambda a, b, m: b.new_zeros(m, dtype=torch.float32).index_add_(0, a, b.float()).to(b.dtype),
    "torch bincount": lambda a, b, m: torch.bincount(a, b.float(), m).to(b.dtype),
    "jax": jax.jit(lambda a, b, m: jnp.zeros(m, jnp.float32).at[a].add(b).astype(b.dtype), static_argnames="m"),
}
MAXIMA = {"torch": lambda c, a, b: c.scatter_reduce_(0, a, b, "amax"), "jax": jax.jit(lambda c, a, b: c.at[a].max(b))}
TASKS = [
    in_place("4k", 4096),
    in_place("1m", 1 << 20),
    workload(
        "more/scatter/int64-indices", FRESH, weights(4096, partial(ints, dtype=torch.int64)), [ADDERS, numba("scatter")]
    ),
    workload(
        "more/scatter/float16",
        FRESH,
        sized(lambda n: dict(a=ints(4096, n), b=randn(n).half(), m=4096), ELEMENTS),
        [ADDERS],
    ),
    workload("more/scatter/deferred-4k", FRESH, weights(4096), [ADDERS, numba("scatter")], dict(check="deferred")),
    workload(
        "more/scatter/maximum",
        "c[a[i]] = max(c[a[i]], b[i])",
        sized(lambda n: dict(c=torch.zeros(4096), a=ints(4096, n, dtype=torch.int64), b=randn(n)), ELEMENTS),
        [MAXIMA, numba("maximum")],
        updated=("c",),
    ),
    workload(
        "more/scatter/histogram-2d",
        HISTOGRAM,
        sized(lambda n: dict(x=rand(n), y=rand(n)), ELEMENTS),
        [lambda _: {"torch": histogram, "torch.compile": torch.compile(histogram)}, numba("histogram")],
    ),
    sparse_rows("even", lambda rows: ints(33, rows)),
    sparse_rows("skewed", lambda rows: (2 * rand(rows) ** -0.9).clamp(max=rows).int()),
]
