"""Peaks, ranks and extremes."""

from importlib import import_module

import jax
import numpy as np
import torch
from torch import randn

from tasks.peers import jitted, on_cpu, on_gpu
from tasks.series.inputs import M, length
from tasks.series.peers import serial
from tasks.task import Arguments, Size, Task

# The places of peaks, in an array of a fixed size

PEAKS = (
    "at[k] = filter[t in range(1, len(x) - 1)](t if x[t] > max(height, x[t-1], x[t+1]))[k] ?? -1 for k in range(room)"
)


def peaks_inputs(size: Size) -> Arguments:
    n = length(size, 64 * M)
    return dict(x=randn(n), height=2.0, room=n // 16)


def peaks_loop(x, height, room):
    at, n = np.full(room, -1), 0
    for t in range(1, len(x) - 1):
        if x[t] > height and x[t] > x[t - 1] and x[t] > x[t + 1]:
            at[n], n = t, n + 1
    return at


def peaks_torch(x, height, room):
    at = torch.nonzero((x[1:-1] > height) & (x[1:-1] > x[:-2]) & (x[1:-1] > x[2:]))[:, 0] + 1
    return torch.nn.functional.pad(at, (0, room - len(at)), value=-1)


# The largest of each row


def top_k_numpy(X, K):
    return np.sort(np.partition(X, -K)[:, -K:])[:, ::-1]


# Ranks within each row

RANK = """
    S[t,k] = sort[j](X[t,j])[k]
    r[t,i] = bisect[k](S[t,k] < X[t,i])"""


def rank_by_scatter(X):
    order = X.argsort(1)  # breaks the rare ties, within the tolerance
    return torch.empty_like(order).scatter_(1, order, torch.arange(X.shape[1], device=X.device).expand_as(order))


# The deepest fall from a peak


def prices(size: Size) -> Arguments:
    return dict(p=100 * torch.exp(torch.cumsum(1e-4 * randn(length(size, 32 * M), dtype=torch.float64), 0)))


def drawdown_loop(p):
    peak, worst = p[0], 1.0
    for v in p:
        peak = max(peak, v)
        worst = min(worst, v / peak)
    return 1 - worst


TASKS = [
    Task(
        "series/peak-picking",
        PEAKS,
        peaks_inputs,
        [serial(peaks_loop), on_gpu({"torch nonzero": peaks_torch})],
        tolerance=0,
    ),
    Task(
        "series/top-k",
        "top[n,k] = -sort[j](-X[n,j])[k] for k in range(K)",
        lambda size: dict(X=randn(size(8192, 1024, 8), 2048), K=20),
        [{"torch": lambda X, K: X.topk(K).values}, on_cpu({"numpy": top_k_numpy})],
        tolerance=0,
    ),
    Task(
        "series/cross-sectional-rank",
        RANK,
        lambda size: dict(X=randn(size(4096, 1024, 4), 2048)),
        [
            {"torch searchsorted": lambda X: torch.searchsorted(X.sort(1).values, X), "torch argsort": rank_by_scatter},
            on_cpu({"scipy": lambda X: import_module("scipy.stats").rankdata(X, "min", axis=1) - 1}),
        ],
    ),
    Task(
        "series/max-drawdown",
        "peak[t] = max(peak[t-1] ?? -inf, p[t]); worst = max[t](1 - p[t] / peak[t])",
        prices,
        [serial(drawdown_loop), on_gpu({"jax cummax": jitted(lambda p: (1 - p / jax.lax.cummax(p)).max())})],
        tolerance=1e-9,
    ),
]
