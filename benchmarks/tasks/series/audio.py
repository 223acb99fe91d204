"""Filters of one long channel of sound."""

from importlib import import_module

import jax.numpy as jnp
import numpy as np
import torch
from torch import randn

from tasks.peers import Function, affine, jitted, on_cpu, on_gpu
from tasks.series.inputs import IN_ORDER, M, length, signal
from tasks.series.peers import on_host, serial
from tasks.task import Arguments, Size, Task

# A cascade of second-order sections

BIQUADS = """
    y[t] = x[t]
    for s in range(len(c)):
        u[t] = c[s,0] * y[t] + c[s,1] * (y[t-1] ?? 0) + c[s,2] * (y[t-2] ?? 0)
        y[t] = u[t] - c[s,4] * (y[t-1] ?? 0) - c[s,5] * (y[t-2] ?? 0) in order
    return y"""


def biquads_inputs(size: Size) -> Arguments:
    sos = import_module("scipy.signal").butter(8, 0.1, output="sos")
    return dict(x=randn(length(size, 16 * M)), c=torch.tensor(sos, dtype=torch.float32))


def biquads_loop(x, c):
    y, z = np.empty_like(x), np.zeros((4, 2), x.dtype)
    for t in range(len(x)):
        v = x[t]
        for s in range(4):
            out = c[s, 0] * v + z[s, 0]
            z[s, 0], z[s, 1], v = c[s, 1] * v + z[s, 1] - c[s, 4] * out, c[s, 2] * v - c[s, 5] * out, out
        y[t] = v
    return y


def sosfilt(module: str) -> Function:
    return lambda x, c: import_module(module).sosfilt(c, x)


# An echo


def comb_loop(x, g, lag):
    y, g = x.copy(), np.float32(g)
    for start in range(lag, len(x), lag):
        new, old = y[start : start + lag], y[start - lag : start]
        for t in range(len(new)):
            new[t] += g * old[t]
    return y


@jitted
def comb_jax(x, *, g, lag):
    return affine(jnp.full((len(x) // lag, 1), g, x.dtype), x.reshape(-1, lag)).ravel()


# An envelope follower, and a ladder filter: neither step is linear

ENVELOPE = """
    e = 0
    for t in range(len(x)):
        e += (attack if abs(x[t]) > e else release) * (abs(x[t]) - e)
        y[t] = e"""
LADDER = """
    a = 0; b = 0; c = 0; d = 0
    for t in range(len(x)):
        a += g * (tanh(x[t] - k * d) - tanh(a))
        b += g * (tanh(a) - tanh(b))
        c += g * (tanh(b) - tanh(c))
        d += g * (tanh(c) - tanh(d))
        y[t] = d"""


def envelope_loop(x, attack, release):
    y, e = np.empty_like(x), 0.0
    for t in range(len(x)):
        e += (attack if abs(x[t]) > e else release) * (abs(x[t]) - e)
        y[t] = e
    return y


def ladder_loop(x, g, k):
    y, g, k = np.empty_like(x), np.float32(g), np.float32(k)
    a = b = c = d = ta = tb = tc = td = np.float32(0)
    for t in range(len(x)):
        ta = np.tanh(a := a + g * (np.tanh(x[t] - k * d) - ta))
        tb = np.tanh(b := b + g * (ta - tb))
        tc = np.tanh(c := c + g * (tb - tc))
        td = np.tanh(d := d + g * (tc - td))
        y[t] = d
    return y


# Resampling from 44.1 to 48 kHz

POLYPHASE = (
    "y[m] = sum[j in range(len(h) // up)](h[m * down % up + j * up] * (x[m * down // up - j] ?? 0))"
    " for m in range(len(x) * up // down)"
)


def resample_inputs(size: Size) -> Arguments:
    h = 160 * import_module("scipy.signal").firwin(160 * 20, 1 / 160)
    return dict(x=randn(length(size, 8 * M)), h=torch.tensor(h, dtype=torch.float32), up=160, down=147)


def upfirdn(module: str) -> Function:
    return lambda x, h, up, down: import_module(module).upfirdn(h, x, up, down)[: len(x) * up // down]


TASKS = [
    Task(
        "series/biquad-cascade",
        BIQUADS,
        biquads_inputs,
        [
            serial(biquads_loop),
            on_cpu({"scipy": sosfilt("scipy.signal")}),
            on_gpu({"cupy": sosfilt("cupyx.scipy.signal")}),
        ],
    ),
    Task(
        "series/comb",
        "y[t] = x[t] + g * (y[t-lag] ?? 0)",
        lambda size: dict(x=randn(4410 * size(237, 480, 5)), g=0.8, lag=4410),
        [serial(comb_loop), on_gpu({"jax scan": comb_jax})],
    ),
    Task("series/envelope", ENVELOPE, signal(IN_ORDER, attack=0.1, release=0.001), [serial(envelope_loop)]),
    Task("series/ladder", LADDER, signal(IN_ORDER, g=0.2, k=2.0), [serial(ladder_loop)]),
    Task(
        "series/polyphase",
        POLYPHASE,
        resample_inputs,
        [
            on_cpu({"scipy": upfirdn("scipy.signal")}),
            on_gpu({"host scipy": on_host(upfirdn("scipy.signal")), "cupy": upfirdn("cupyx.scipy.signal")}),
        ],
    ),
]
