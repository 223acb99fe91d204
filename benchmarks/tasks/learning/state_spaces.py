"""Mamba's selective scan."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import torch
import torch.nn.functional as F

from tasks.learning.layers import accelerated_scan, over_time, randn
from tasks.peers import Function, jitted, lazily_compiled, lazy, on_gpu
from tasks.task import Arguments, Size, Task

SELECTIVE_SCAN = """
    step[b,t,d] = logaddexp(dt[b,t,d], 0)
    h[b,t,d,n] = exp(step[b,t,d] * A[d,n]) * (h[b,t-1,d,n] ?? 0) + step[b,t,d] * u[b,t,d] * B[b,t,n]
    y[b,t,d] = (sum[n](h[b,t,d,n] * C[b,t,n]) + D[d] * u[b,t,d]) * z[b,t,d] * sigmoid(z[b,t,d])"""
SELECTIVE_SCAN_BLOCK = """
    h[b,d,n] = 0 for b in range(len(u)), d in range(len(A)), n in range(A.shape[1])
    for t in range(u.shape[1]):
        step[b,d] = logaddexp(dt[b,t,d], 0)
        h[b,d,n] = exp(step[b,d] * A[d,n]) * h[b,d,n] + step[b,d] * u[b,t,d] * B[b,t,n]
        y[b,t,d] = (sum[n](h[b,d,n] * C[b,t,n]) + D[d] * u[b,t,d]) * z[b,t,d] * sigmoid(z[b,t,d])
    return y"""


def mamba_inputs(size: Size, batch: int = 8) -> Arguments:
    b, t, d, n = size((batch, 2048, 1024, 16), (batch // 2, 256, 320, 16), (2, 19, 32, 16))
    return dict(
        u=randn(b, t, d),
        dt=randn(b, t, d) - 4,
        z=randn(b, t, d),
        A=-torch.arange(1.0, n + 1).repeat(d, 1),
        B=randn(b, t, n),
        C=randn(b, t, n),
        D=randn(d),
    )


def mamba_jax(u: Any, dt: Any, z: Any, A: Any, B: Any, C: Any, D: Any) -> Any:
    def step(h, u, dt, B, C):
        h = jnp.exp(dt[..., None] * A) * h + (dt * u)[..., None] * B[:, None]
        return h, (h * C[:, None]).sum(-1)

    y = over_time(step, jnp.zeros((len(u), *A.shape), u.dtype), u, jax.nn.softplus(dt), B, C)
    return (y + D * u) * jax.nn.silu(z)


@lazily_compiled
def mamba_terms(u, dt, A, B):
    step = F.softplus(dt).mT[:, :, None]
    return [
        x.flatten(1, 2).contiguous() for x in ((step * A[..., None]).exp(), step * u.mT[:, :, None] * B.mT[:, None])
    ]


@lazily_compiled
def mamba_readout(h, u, z, C, D):
    return ((h.unflatten(1, (len(D), -1)) * C.mT[:, None]).sum(2).mT + D * u) * F.silu(z)


def mamba_scan(u, dt, z, A, B, C, D):
    return mamba_readout(accelerated_scan(*mamba_terms(u, dt, A, B)), u, z, C, D)


@lazy
def mamba_triton() -> Function:
    """Stands in for mamba_ssm, which needs nvcc: the state stays in registers. T and W are multiples of the tile."""
    import triton
    import triton.language as tl

    @triton.jit
    def join(a, x, b, y):
        return a * b, b * x + y

    @triton.jit
    def kernel(u, dt, z, A, B, C, D, y, T, W: tl.constexpr, N: tl.constexpr, BT: tl.constexpr, BD: tl.constexpr):
        d, n, s = tl.program_id(0) * BD + tl.arange(0, BD), tl.arange(0, N), tl.arange(0, BT)
        rate, skip, h = tl.load(A + d[:, None] * N + n[None, :]), tl.load(D + d), tl.zeros((BD, N), tl.float32)
        for first in range(0, T, BT):
            t = tl.program_id(1) * T + first + s
            td, tn = t[:, None] * W + d[None, :], t[:, None] * N + n[None, :]
            x, gate, step = tl.load(u + td), tl.load(z + td), tl.log(1 + tl.exp(tl.load(dt + td)))
            terms = tl.exp(step[:, :, None] * rate[None, :, :]), (step * x)[:, :, None] * tl.load(B + tn)[:, None, :]
            decay, hs = tl.associative_scan(terms, 0, join)
            hs += decay * h[None, :, :]
            out = tl.sum(hs * tl.load(C + tn)[:, None, :], 2) + skip[None, :] * x
            tl.store(y + td, out * gate * tl.sigmoid(gate))
            h = tl.sum(tl.where(s[:, None, None] == BT - 1, hs, 0.0), 0)

    tuned = triton.autotune(
        [triton.Config({"BT": t, "BD": d}, num_warps=w) for t, d, w in ((8, 8, 1), (16, 8, 4), (16, 16, 4))], []
    )(kernel)

    def call(u, dt, z, A, B, C, D):
        y = torch.empty_like(u)
        tuned[lambda tile: (len(A) // tile["BD"], len(u))](u, dt, z, A, B, C, D, y, u.shape[1], *A.shape)
        return y

    return call


IN_JAX = {"jax scan": jitted(mamba_jax)}
FORWARD = [IN_JAX, on_gpu({"triton": mamba_triton, "accelerated-scan": mamba_scan})]
TASKS = [
    Task("learning/selective-scan", SELECTIVE_SCAN, mamba_inputs, FORWARD),
    Task("learning/selective-scan-block", SELECTIVE_SCAN_BLOCK, mamba_inputs, FORWARD),
    Task(
        "learning/selective-scan-train",
        SELECTIVE_SCAN,
        partial(mamba_inputs, batch=4),
        [IN_JAX, on_gpu({"accelerated-scan": mamba_scan})],
        train=("u", "dt", "z", "A", "B", "C", "D"),
    ),
]
