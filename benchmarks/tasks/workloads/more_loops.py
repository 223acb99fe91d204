"""The hand-written loops of the further recurrences: Numba on the CPU, CUDA on the GPU."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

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
def cuda() -> dict[str, Callable[..., Any]]:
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
    }


@functools.cache
def numba() -> dict[str, Callable[..., Any]]:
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

    return {f.__name__: f for f in (gated_any_type, holt, warping, viterbi)}
