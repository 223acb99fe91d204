"""Rolling windows."""

from importlib import import_module
from typing import Any

import jax.numpy as jnp
import numpy as np
import torch
from torch import randn

from tasks.peers import Function, jitted, on_cpu, on_gpu
from tasks.series.inputs import M, length, signal, stamps
from tasks.series.peers import serial
from tasks.task import Arguments, Size, Task

# Means, and scores

MEAN_BY_HAND = """
    s[t] = (s[t-1] ?? 0) + float64(x[t]) - (x[t-w] ?? 0)
    y[t] = float32(s[t+w-1] / w)"""
ZSCORE = """
    m[t,c] = mean[k in range(w)](X[t+k,c])
    v[t,c] = mean[k in range(w)]((X[t+k,c] - m[t,c])**2)
    Z[t,c] = (X[t+w-1,c] - m[t,c]) * rsqrt(v[t,c])"""


def mean_loop(x, w):
    y, s = np.empty(len(x) - w + 1, x.dtype), x[: w - 1].astype(np.float64).sum()
    for t in range(len(y)):
        s += x[t + w - 1]
        y[t] = s / w
        s -= x[t]
    return y


def torch_means(x, w):
    c = torch.cumsum(x, 0, dtype=torch.float64)
    return torch.cat([c[w - 1 : w], c[w:] - c[:-w]]) / w


def jax_means(x, w):
    c = jnp.cumsum(x.astype(jnp.float64), 0)
    return jnp.concatenate([c[w - 1 : w], c[w:] - c[:-w]]) / w


def zscore_loop(X, w):
    Z, s, q = np.empty((len(X) - w + 1, X.shape[1]), X.dtype), np.zeros(X.shape[1]), np.zeros(X.shape[1])
    for t in range(len(X)):
        for c in range(X.shape[1]):
            new, old = np.float64(X[t, c]), np.float64(X[t - w, c]) if t >= w else 0.0
            s[c] += new - old
            q[c] += new * new - old * old
        if t >= w - 1:
            for c in range(X.shape[1]):
                Z[t - w + 1, c] = (X[t, c] * w - s[c]) / np.sqrt(q[c] * w - s[c] ** 2)
    return Z


def zscore(means, X, w):
    m = means(X, w)
    return (X[w - 1 :] - m) / (means(X * X, w) - m * m) ** 0.5


MEANS = {
    "torch cumsum": lambda x, w: torch_means(x, w).float(),
    "jax cumsum": jitted(lambda x, *, w: jax_means(x, w).astype(x.dtype)),
}
ZSCORES = {
    "torch cumsum": lambda X, w: zscore(torch_means, X, w).float(),
    "jax cumsum": jitted(lambda X, *, w: zscore(jax_means, X, w).astype(X.dtype)),
}

# Maxima


def max_loop(x, w):
    y = np.empty(len(x) - w + 1, x.dtype)
    for start in range(0, len(y), w):  # the suffixes of one block, and the prefixes of the next
        m = x[start + w - 1]
        for t in range(start + w - 1, start - 1, -1):
            m = max(m, x[t])
            if t < len(y):
                y[t] = m
        m = x[start + w - 1]
        for t in range(start + 1, min(start + w, len(y))):
            m = max(m, x[t + w - 1])
            y[t] = max(y[t], m)
    return y


def max_by_doubling(x: Any, w: int) -> Any:
    span = 1
    while span < w:
        step = min(span, w - span)
        x, span = torch.maximum(x[:-step], x[step:]), span + step
    return x


MAXIMA = {"torch max_pool1d": lambda x, w: torch.max_pool1d(x[None], w, 1)[0], "torch doubling": max_by_doubling}

# Sums over a span of time

TIME_SUM = """
    lo[t] = bisect[s](ts[s] <= ts[t] - span)
    y[t] = sum[s in range(lo[t], t + 1)](x[s])"""


def time_sum_inputs(size: Size) -> Arguments:
    n = length(size, 16 * M)
    return dict(ts=stamps(n), x=randn(n), span=300_000)


def time_sum_loop(ts, x, span):
    y, s, lo = np.empty_like(x), 0.0, 0
    for t in range(len(x)):
        s += x[t]
        while ts[lo] <= ts[t] - span:
            s -= x[lo]
            lo += 1
        y[t] = s
    return y


def time_sum_torch(ts, x, span):
    c = torch.nn.functional.pad(torch.cumsum(x, 0, dtype=torch.float64), (1, 0))
    return (c[1:] - c[torch.searchsorted(ts, ts - span, right=True)]).float()


# Medians


def median_loop(x, w):
    y, window = np.empty(len(x) - w + 1, x.dtype), np.sort(x[:w])
    y[0] = window[w // 2]
    for t in range(1, len(y)):
        k, new = np.searchsorted(window, x[t - 1]), x[t + w - 1]
        while k + 1 < w and window[k + 1] < new:
            window[k], k = window[k + 1], k + 1
        while k > 0 and window[k - 1] > new:
            window[k], k = window[k - 1], k - 1
        window[k] = new
        y[t] = window[w // 2]
    return y


def median_filter(module: str) -> Function:
    return lambda x, w: import_module(module).median_filter(x, w)[w // 2 : -(w // 2)]


TASKS = [
    Task(
        "series/rolling-mean",
        "y[t] = mean[k in range(w)](x[t+k])",
        signal(16 * M, w=1000),
        [serial(mean_loop), on_gpu(MEANS)],
    ),
    Task("series/rolling-mean-by-hand", MEAN_BY_HAND, signal(16 * M, w=1000), [serial(mean_loop), on_gpu(MEANS)]),
    Task(
        "series/rolling-zscore",
        ZSCORE,
        lambda size: dict(X=randn(size((4096, 1024), (4096, 16), (300, 5))), w=250),
        [serial(zscore_loop), on_gpu(ZSCORES)],
    ),
    Task(
        "series/rolling-max",
        "y[t] = max[k in range(w)](x[t+k])",
        signal(16 * M, w=500),
        [serial(max_loop), on_gpu(MAXIMA)],
        tolerance=0,
    ),
    Task(
        "series/rolling-time-sum",
        TIME_SUM,
        time_sum_inputs,
        [serial(time_sum_loop), on_gpu({"torch searchsorted": time_sum_torch})],
    ),
    Task(
        "series/rolling-median",
        "y[t] = median[k in range(w)](x[t+k])",
        signal(4 * M, w=51),
        [
            serial(median_loop),
            on_cpu({"scipy": median_filter("scipy.ndimage")}),
            on_gpu({"cupy": median_filter("cupyx.scipy.ndimage")}),
        ],
        tolerance=0,
    ),
]
