"""Scatters. Weights have both signs, so that no peer's float32 total stalls at 2**24."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import torch
from torch import rand, randn

from tasks.peers import Function, array_library, compiled
from tasks.task import Arguments, Inputs, Peers, Task, sized
from tasks.workloads.workload import ELEMENTS, ints, workload, written

FRESH = "c[k] = 0 for k in range(m); c[a[i]] += b[i]"


def skewed(bins: int, n: int) -> torch.Tensor:
    return (bins ** rand(n) - 1).int().clamp(0, bins - 1)


def index_add(a: Any, b: Any, m: int) -> Any:
    return b.new_zeros(m, *b.shape[1:]).index_add_(0, a, b)


def at_add(a: Any, b: Any, m: int) -> Any:
    return jnp.zeros((m, *b.shape[1:]), b.dtype).at[a].add(b)


def counters(device: str) -> Peers:
    xp = array_library(device)
    return {
        xp.__name__: lambda a, b, m: xp.bincount(a, b, m),
        "torch bincount": lambda a, b, m: torch.bincount(a, b, m),
    }


def reproducibly(peer: Function) -> Function:
    def call(**arrays: Any) -> Any:
        torch.use_deterministic_algorithms(True)
        try:
            return peer(**arrays)
        finally:
            torch.use_deterministic_algorithms(False)

    return call


def weights(bins: int, indices: Callable[[int, int], torch.Tensor] = ints) -> Inputs:
    return sized(lambda n: dict(a=indices(bins, n), b=randn(n), m=bins), ELEMENTS)


def binned(label: str, inputs: Inputs) -> Task:
    adders = {"torch": index_add, "jax": jax.jit(at_add, static_argnames="m")}
    return workload(f"scatter/bins-{label}", FRESH, inputs, [adders, counters, written("scatter")])


def reproducible(label: str, inputs: Inputs) -> Task:
    peers = [{"torch": reproducibly(index_add)}]
    return workload(
        f"scatter/bins-{label}-reproducible", FRESH, inputs, peers, dict(deterministic=True), devices=("cuda",)
    )


def graph(n: int) -> Arguments:
    nodes, edges = n >> 10, n >> 5
    return dict(X=randn(nodes, 64), src=ints(nodes, edges), dst=ints(nodes, edges), w=rand(edges), m=nodes)


def send(X, src, dst, w, m):
    return index_add(dst, w[:, None] * X[src], m)


TASKS = [
    binned("8", weights(8)),
    binned("4k", weights(4096)),
    reproducible("4k", weights(4096)),
    binned("1m", weights(1 << 20)),
    reproducible("1m", weights(1 << 20)),
    binned("1m-skewed", weights(1 << 20, skewed)),
    binned("64k-sorted", weights(1 << 16, lambda bins, n: ints(bins, n).sort().values)),
    workload(
        "scatter/graph-messages",
        "H[v,f] = 0 for v in range(m), f in range(64); H[dst[e],f] += w[e] * X[src[e],f]",
        sized(graph, ELEMENTS),
        [
            {"torch": send},
            compiled(send),
            {"jax": jax.jit(lambda X, src, dst, w, m: at_add(dst, w[:, None] * X[src], m), static_argnames="m")},
        ],
    ),
]
