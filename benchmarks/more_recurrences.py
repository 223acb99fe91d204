"""Recurrences beside the main shapes, to show that there is no cliff: other lengths, types and forms."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import loops
import numpy as np
import torch
from workloads import ADVANTAGE, Peers, Workload, advantage_in_jax, jax_affine_scan

DISCOUNT = "y[b,t] = x[b,t] + g * (y[b,t-1] ?? 0)"
GATED = "y[b,t] = x[b,t] + a[b,t] * (y[b,t-1] ?? 0)"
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

CUDA_SOURCE = r"""
#define IN const float* __restrict__
extern "C" {
__global__ void holt(IN x, float* __restrict__ y, int rows, int steps) {
  const size_t b = blockIdx.x * blockDim.x + threadIdx.x, at = b * steps;
  if (b >= rows) return;
  float level = x[at], trend = 0;
  for (int t = 0; t < steps; ++t) {
    const float old = level;
    level = 0.3f * x[at + t] + 0.7f * (level + trend);
    trend = 0.1f * (level - old) + 0.9f * trend;
    y[at + t] = level + trend;
  }
}
// A block for each pair, a thread for each row, and the latest diagonals in shared memory.
__global__ void warping(IN p, IN q, float* __restrict__ D, int n) {
  __shared__ float diagonals[2][257];
  const int i = threadIdx.x;
  const float inf = __int_as_float(0x7f800000), own = p[blockIdx.x * n + i];
  float left = inf, corner = i == 0 ? 0 : inf;
  diagonals[0][0] = diagonals[1][0] = inf;
  for (int d = 0; d < 2 * n - 1; ++d) {
    __syncthreads();
    const int j = d - i;
    if (j < 0 || j >= n) continue;
    const float up = diagonals[d & 1][i];
    left = fabsf(own - q[blockIdx.x * n + j]) + fminf(fminf(up, left), corner);
    corner = up;
    D[(size_t(blockIdx.x) * n + i) * n + j] = diagonals[~d & 1][i + 1] = left;
  }
}
// A block for each sequence, and a thread for each state.
__global__ void viterbi(IN E, IN T, float* __restrict__ V, int steps, int states) {
  __shared__ float before[2][1024];
  const int s = threadIdx.x;
  before[0][s] = 0;
  for (int t = 0; t < steps; ++t) {
    __syncthreads();
    float best = __int_as_float(0xff800000);
#pragma unroll 8
    for (int p = 0; p < states; ++p) best = fmaxf(best, before[t & 1][p] + T[p * states + s]);
    const size_t at = (size_t(blockIdx.x) * steps + t) * states + s;
    V[at] = before[~t & 1][s] = E[at] + best;
  }
}
}
"""


@functools.cache
def in_cuda() -> dict[str, Callable[..., Any]]:
    import cupy

    module = cupy.RawModule(code=CUDA_SOURCE)

    def launch(name: str, blocks: int, threads: int, inputs: Any, shape: Any, sizes: Any) -> Any:
        out = cupy.empty(shape, np.float32)
        module.get_function(name)((blocks,), (threads,), (*inputs, out, *map(np.int32, sizes)))
        return out

    return {
        "holt": lambda x: launch("holt", -(-len(x) // 32), 32, [x], x.shape, x.shape),
        "warping": lambda p, q: launch("warping", *p.shape, [p, q], (*p.shape, p.shape[1]), p.shape[1:]),
        "viterbi": lambda E, T: launch("viterbi", len(E), len(T), [E, T], E.shape, E.shape[1:]),
    } | loops.cuda()


@functools.cache
def in_numba() -> dict[str, Callable[..., Any]]:
    from numba import float32 as f32
    from numba import njit, prange

    # Infinities are meant here, so fast-math may assume only that there is no NaN.
    threaded = njit(parallel=True, fastmath={"nnan", "nsz", "contract", "reassoc"})

    @threaded
    def gated_any_type(x, a):
        y = np.empty_like(x)
        for b in prange(len(x)):
            y[b, 0] = s = x[b, 0]
            for t in range(1, x.shape[1]):
                y[b, t] = s = x[b, t] + a[b, t] * s
        return y

    @threaded
    def holt(x):
        y = np.empty_like(x)
        for b in prange(len(x)):
            level, trend = x[b, 0], f32(0)
            for t in range(x.shape[1]):
                old = level
                level = f32(0.3) * x[b, t] + f32(0.7) * (level + trend)
                trend = f32(0.1) * (level - old) + f32(0.9) * trend
                y[b, t] = level + trend
        return y

    @threaded
    def warping(p, q):
        D = np.empty((len(p), p.shape[1], q.shape[1]), np.float32)
        for n in prange(len(p)):
            D[n, 0] = np.cumsum(np.abs(p[n, 0] - q[n]))
            for i in range(1, p.shape[1]):
                D[n, i, 0] = left = D[n, i - 1, 0] + abs(p[n, i] - q[n, 0])
                for j in range(1, q.shape[1]):
                    D[n, i, j] = left = abs(p[n, i] - q[n, j]) + min(left, min(D[n, i - 1, j], D[n, i - 1, j - 1]))
        return D

    @threaded
    def viterbi(E, T):
        V = np.empty_like(E)
        for b in prange(len(E)):
            before, best = np.zeros(len(T), np.float32), np.empty(len(T), np.float32)
            for t in range(E.shape[1]):
                best[:] = -np.inf
                for p in range(len(T)):
                    for s in range(len(T)):
                        best[s] = max(best[s], before[p] + T[p, s])
                for s in range(len(T)):
                    V[b, t, s] = before[s] = E[b, t, s] + best[s]
        return V

    return {f.__name__: f for f in (gated_any_type, holt, warping, viterbi)} | loops.numba()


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


def workloads(device: str) -> Iterator[Workload]:
    gpu = device == "cuda"
    side = 8192 if gpu else 4096
    rand = functools.partial(torch.rand, device=device)

    def loop(name: str) -> Peers:
        written = (in_cuda() if gpu else in_numba()).get(name)
        return {"cupy kernel" if gpu else "numba": written} if written else {}

    yield Workload(
        "more/recur/odd-lengths",
        DISCOUNT,
        lambda: dict(x=rand(side - 1, side + 1), g=0.9405),
        {"jax associative_scan": jax.jit(lambda x, g: jax_affine_scan(g, x, 1))} | loop("discount"),
    )
    for label, dtype, rows in (
        ("float64", torch.float64, side // 2),
        ("bfloat16", torch.bfloat16, side),
        ("complex", torch.complex64, side // 2),
    ):
        half = dtype is torch.bfloat16

        def in_jax(x: Any, a: Any, half: bool = half) -> Any:
            wide = [v.astype(jnp.float32) for v in (a, x)] if half else (a, x)
            return jax_affine_scan(*wide, 1).astype(x.dtype)

        yield Workload(
            f"more/recur/gated-{label}",
            GATED,
            lambda d=dtype, rows=rows: dict(x=rand(rows, side, dtype=d), a=0.7 * rand(rows, side, dtype=d)),
            {"jax associative_scan": jax.jit(in_jax)} | ({} if half else loop("gated_any_type")),
            tolerance=2**-7 if half else 1e-3,
        )
    yield Workload(
        "more/recur/advantage-128x256",
        ADVANTAGE,
        lambda: dict(r=rand(128, 256), v=rand(128, 256), live=(rand(128, 256) > 0.01).float()),
        advantage_in_jax() | loop("gae"),
        latency=True,
    )
    yield Workload(
        "more/recur/holt-block",
        HOLT,
        lambda: dict(x=rand(side, side)),
        {"jax scan": jax.jit(holt_in_jax)} | loop("holt"),
    )
    pairs = 1024 if gpu else 256
    yield Workload(
        "more/recur/time-warping", WARPING, lambda: dict(p=rand(pairs, 256), q=rand(pairs, 256)), loop("warping")
    )
    yield Workload(
        "more/recur/viterbi",
        VITERBI,
        lambda: dict(E=rand(1024 if gpu else 64, 512, 64), T=rand(64, 64)),
        {"jax scan": jax.jit(viterbi_in_jax)} | loop("viterbi"),
    )
