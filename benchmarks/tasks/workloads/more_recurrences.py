"""Recurrences beside the main shapes, to show that there is no cliff: other lengths, types and forms."""

from typing import Any

import jax
import jax.numpy as jnp
import torch
from torch import rand

from tasks.task import Arguments, Task, sized
from tasks.workloads import more_loops
from tasks.workloads.recurrences import ADVANTAGE, DISCOUNT, GATED, advantage_in_jax, episodes, jax_affine_scan
from tasks.workloads.workload import SIDE, workload, written

HOLT = """
    level[b] = x[b,0]; trend[b] = 0 * x[b,0]
    for t in range(x.shape[1]):
        old[b] = level[b]
        level[b] = 0.3 * x[b,t] + 0.7 * (level[b] + trend[b])
        trend[b] = 0.1 * (level[b] - old[b]) + 0.9 * trend[b]
        y[b,t] = level[b] + trend[b]"""
WARPING = """D[n,i,j] = abs(p[n,i] - q[n,j]) + (0 if i + j == 0 else
    min(D[n,i-1,j] ?? inf, D[n,i,j-1] ?? inf, D[n,i-1,j-1] ?? inf))"""
VITERBI = "V[b,t,s] = E[b,t,s] + max[p]((V[b,t-1,p] ?? 0) + T[p,s])"


def holt_in_jax(x: Any) -> Any:
    def step(state: Any, value: Any) -> Any:
        level = 0.3 * value + 0.7 * (state[0] + state[1])
        trend = 0.1 * (level - state[0]) + 0.9 * state[1]
        return (level, trend), level + trend

    return jax.lax.scan(step, (x[:, 0], 0 * x[:, 0]), x.T, unroll=16)[1].T


def viterbi_in_jax(E: Any, T: Any) -> Any:
    def step(before: Any, emitted: Any) -> Any:
        return (emitted + (before[:, :, None] + T).max(1),) * 2

    return jax.lax.scan(step, jnp.zeros_like(E[:, 0]), E.swapaxes(0, 1))[1].swapaxes(0, 1)


def gated(label: str, dtype: torch.dtype) -> Task:
    half = dtype is torch.bfloat16

    def inputs(side: int) -> Arguments:
        rows = side if half else side // 2
        return dict(x=rand(rows, side, dtype=dtype), a=0.7 * rand(rows, side, dtype=dtype))

    def in_jax(x: Any, a: Any) -> Any:
        wide = [v.astype(jnp.float32) for v in (a, x)] if half else (a, x)
        return jax_affine_scan(*wide, 1).astype(x.dtype)

    peers = [{"jax associative_scan": jax.jit(in_jax)}, {} if half else written("gated_any_type", more_loops)]
    return workload(f"more/recur/gated-{label}", GATED, sized(inputs, SIDE), peers, tolerance=2**-7 if half else 1e-3)


TASKS = [
    workload(
        "more/recur/odd-lengths",
        DISCOUNT,
        sized(lambda side: dict(x=rand(side - 1, side + 1), g=0.9405), SIDE),
        [{"jax associative_scan": jax.jit(lambda x, g: jax_affine_scan(g, x, 1))}, written("discount")],
    ),
    gated("float64", torch.float64),
    gated("bfloat16", torch.bfloat16),
    gated("complex", torch.complex64),
    workload(
        "more/recur/advantage-128x256",
        ADVANTAGE,
        lambda _: episodes(128, 256),
        [advantage_in_jax(), written("gae")],
        latency=True,
    ),
    workload(
        "more/recur/holt-block",
        HOLT,
        sized(lambda side: dict(x=rand(side, side)), SIDE),
        [{"jax scan": jax.jit(holt_in_jax)}, written("holt", more_loops)],
    ),
    workload(
        "more/recur/time-warping",
        WARPING,
        sized(lambda n: dict(p=rand(n, 256), q=rand(n, 256)), (1024, 256, 4)),
        [written("warping", more_loops)],
    ),
    workload(
        "more/recur/viterbi",
        VITERBI,
        sized(lambda n: dict(E=rand(n, 512, 64), T=rand(64, 64)), (1024, 64, 2)),
        [{"jax scan": jax.jit(viterbi_in_jax)}, written("viterbi", more_loops)],
    ),
]
