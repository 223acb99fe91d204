"""Ticks, prices and daily weather."""

import numpy as np
import torch
from numba import njit, prange

from tasks.peers import on_cpu, on_gpu
from tasks.science.kernels import by_hand, library, rand64, raw, written
from tasks.task import Task, sized


def prices(n):
    return 100 * (1e-3 * torch.randn(n, dtype=torch.float64)).cumsum(0).sin().exp()


def ticks(n):
    """A bar has about 200 of them."""
    time = torch.randint(0, 10, (n,)).cumsum(0)
    return dict(time=time, price=prices(n), size=rand64(n), width=1000, count=n // 200)


def bars(time, price, size, width, count):
    first, last = np.full(count, np.nan), np.full(count, np.nan)
    high, low = np.full(count, -np.inf), np.full(count, np.inf)
    volume = np.zeros(count)
    for i in range(len(time)):
        b = (time[i] - time[0]) // width
        if np.isnan(first[b]):
            first[b] = price[i]
        high[b] = max(high[b], price[i])
        low[b] = min(low[b], price[i])
        last[b] = price[i]
        volume[b] += size[i]
    return first, high, low, last, volume


warp_per_bar = raw(
    "double* out, const long long* time, const double* price, const double* size, int n, int width, int count",
    """int b = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (b >= count) return;
    long long edge = time[0] + (long long)(b + lane % 2) * width;
    int lo = 0, hi = n;
    while (lo < hi) { int mid = lo + (hi - lo) / 2; if (time[mid] < edge) lo = mid + 1; else hi = mid; }
    int begin = __shfl_sync(~0u, lo, 0), end = __shfl_sync(~0u, lo, 1);
    double inf = __longlong_as_double(0x7ffLL << 52), high = -inf, low = inf, volume = 0;
    for (int i = begin + lane; i < end; i += 32) {
      high = fmax(high, price[i]); low = fmin(low, price[i]); volume += size[i];
    }
    for (int d = 16; d; d /= 2) {
      high = fmax(high, __shfl_down_sync(~0u, high, d)); low = fmin(low, __shfl_down_sync(~0u, low, d));
      volume += __shfl_down_sync(~0u, volume, d);
    }
    if (lane) return;
    out[b] = begin < end ? price[begin] : nan(""); out[3 * count + b] = begin < end ? price[end - 1] : nan("");
    out[count + b] = high; out[2 * count + b] = low; out[4 * count + b] = volume;""",
    threads=lambda out: 32 * out.shape[1],
)


def bars_cupy(time, price, size, width, count):
    """It relies on the order of the ticks, which the loop does not state."""
    out = library(price).empty((5, count))
    warp_per_bar(out, time, price, size, len(time), width, count)
    return tuple(out)


def triple_barrier(price, volatility, horizon):
    n = len(price)
    label, held = np.zeros(n, np.int8), np.zeros(n, np.int32)
    for t in range(n):
        upper, lower = price[t] * (1 + 2 * volatility[t]), price[t] * (1 - volatility[t])
        for k in range(t + 1, min(t + horizon + 1, n)):
            held[t] = k - t
            if price[k] >= upper:
                label[t] = 1
                break
            if price[k] <= lower:
                label[t] = -1
                break
    return label, held


@by_hand(
    "signed char* label, int* held, const double* price, const double* volatility, int n, int horizon",
    """EACH(t, n) {
      double upper = price[t] * (1 + 2 * volatility[t]), lower = price[t] * (1 - volatility[t]);
      int side = 0, k = t, end = min(t + horizon, n - 1);
      while (!side && k < end) { double p = price[++k]; side = p >= upper ? 1 : p <= lower ? -1 : 0; }
      label[t] = side; held[t] = k - t;
    }""",
)
def first_touch(label, held, price, volatility, n, horizon):
    for t in prange(n):
        upper, lower = price[t] * (1 + 2 * volatility[t]), price[t] * (1 - volatility[t])
        side, k, end = 0, np.int64(t), min(t + horizon, n - 1)
        while side == 0 and k < end:
            k += 1
            side = 1 if price[k] >= upper else -1 if price[k] <= lower else 0
        label[t], held[t] = side, k - t


def barrier_by_hand(price, volatility, horizon):
    label, held = (library(price).empty(len(price), dtype) for dtype in (np.int8, np.int32))
    first_touch(label, held, price, volatility, len(price), horizon)
    return label, held


HEAT_WAVES = """
days, rows, columns = tmax.shape
waves = zeros(rows, columns); longest = zeros(rows, columns); excess = zeros(rows, columns)
for y in range(rows):
    for x in range(columns):
        run = 0
        for t in range(days):
            over = tmax[t,y,x] - normal[t % 365,y,x]
            if over > 0:
                run += 1
                excess[y,x] += over
                if run == 3:
                    waves[y,x] += 1
                longest[y,x] = max(longest[y,x], run)
            else:
                run = 0
return waves, longest, excess
"""


def weather(size):
    days, rows, columns = size((3650, 360, 720), (3650, 60, 120), (400, 3, 5))
    return dict(tmax=torch.randn(days, rows, columns), normal=0.5 + torch.rand(365, rows, columns))


@by_hand(
    "long long* waves, long long* longest, float* excess, const float* tmax, const float* normal, int days, int cells",
    """EACH(c, cells) {
      int run = 0, count = 0, most = 0; float total = 0;
      for (int t = 0; t < days; ++t) {
        float over = tmax[(long long)t * cells + c] - normal[t % 365 * cells + c];
        run = over > 0 ? run + 1 : 0; total += fmaxf(over, 0); count += run == 3; most = max(most, run);
      }
      waves[c] = count; longest[c] = most; excess[c] = total;
    }""",
)
def spells(waves, longest, excess, tmax, normal, days, cells):
    for y in prange(tmax.shape[1]):
        run = np.zeros(tmax.shape[2], np.int64)
        waves[y], longest[y], excess[y] = 0, 0, 0
        for t in range(days):
            for x in range(len(run)):
                over = tmax[t, y, x] - normal[t % 365, y, x]
                run[x] = run[x] + 1 if over > 0 else 0
                excess[y, x] += max(over, np.float32(0))
                waves[y, x] += run[x] == 3
                longest[y, x] = max(longest[y, x], run[x])


def heat_waves(tmax, normal):
    results = [library(tmax).empty(tmax.shape[1:], dtype) for dtype in (np.int64, np.int64, np.float32)]
    spells(*results, tmax, normal, len(tmax), results[0].size)
    return results


TASKS = [
    Task(
        "practice/price-bars",
        bars,
        sized(ticks, (20_000_000, 2_000_000, 1000)),
        [on_cpu({"numba": njit(bars)}), on_gpu({"cupy RawKernel": bars_cupy})],
    ),
    Task(
        "practice/triple-barrier",
        triple_barrier,
        sized(
            lambda n: dict(price=prices(n), volatility=0.003 + 0.003 * rand64(n), horizon=390),
            (5_000_000, 200_000, 100),
        ),
        [written(barrier_by_hand)],
    ),
    Task("practice/heat-waves", HEAT_WAVES, weather, [written(heat_waves)]),
]
