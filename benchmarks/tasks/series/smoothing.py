"""Running statistics of a series with gaps."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tasks.peers import affine, jitted, on_gpu
from tasks.series.inputs import IN_ORDER, M, gappy
from tasks.series.peers import serial
from tasks.task import Task

EW_VARIANCE = """
    m[t] = (m[t-1] ?? 0) if isnan(x[t]) else (1 - a) * (m[t-1] ?? 0) + a * x[t]
    v[t] = (v[t-1] ?? 0) if isnan(x[t]) else (1 - a) * ((v[t-1] ?? 0) + a * (x[t] - (m[t-1] ?? 0))**2)"""
EW_VARIANCE_BLOCK = """
    m = 0; v = 0
    for t in range(len(x)):
        d = 0 if isnan(x[t]) else x[t] - m
        m += a * d
        v = v if isnan(x[t]) else (1 - a) * (v + a * d * d)
        y[t] = v"""


def ew_variance_loop(x, a):
    y, m, v = np.empty_like(x), 0.0, 0.0
    for t in range(len(x)):
        if not np.isnan(x[t]):
            d = x[t] - m
            m, v = m + a * d, (1 - a) * (v + a * d * d)
        y[t] = v
    return y


@jitted
def ew_variance_jax(x: Any, *, a: float) -> Any:
    g, x = jnp.where(jnp.isnan(x), 0, jnp.float32(a)), jnp.nan_to_num(x)
    d = x - jnp.pad(affine(1 - g, g * x)[:-1], (1, 0))
    return affine(1 - g, (1 - g) * g * d * d)


def fill_loop(x):
    y, last = np.empty_like(x), np.float32(np.nan)
    for t in range(len(x)):
        last = last if np.isnan(x[t]) else x[t]
        y[t] = last
    return y


@jitted
def fill_jax(x):
    return jax.lax.associative_scan(lambda p, q: jnp.where(jnp.isnan(q), p, q), x)


EW_VARIANCES = [serial(ew_variance_loop), on_gpu({"jax scan": ew_variance_jax})]
TASKS = [
    Task("series/ew-variance", EW_VARIANCE, gappy(32 * M, a=0.01), EW_VARIANCES),
    Task("series/ew-variance-block", EW_VARIANCE_BLOCK, gappy(IN_ORDER, a=0.01), EW_VARIANCES),
    Task(
        "series/forward-fill",
        "y[t] = (y[t-1] ?? nan) if isnan(x[t]) else x[t]",
        gappy(64 * M),
        [serial(fill_loop), on_gpu({"jax scan": fill_jax})],
        tolerance=0,
    ),
]
