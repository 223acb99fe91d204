"""Gated recurrent layers."""

from typing import Any

import jax
import jax.numpy as jnp
import torch
import torch.nn.functional as F

from tasks.learning.layers import accelerated_scan, randn
from tasks.peers import Function, affine, jitted, lazily_compiled, on_gpu, outside
from tasks.task import Arguments, Size, Task

# Griffin's RG-LRU, with its gates

RG_LRU = """
    a[b,t,d] = exp(-8 * logaddexp(lam[d], 0) * sigmoid(r[b,t,d]))
    h[b,t,d] = a[b,t,d] * (h[b,t-1,d] ?? 0) + sqrt(1 - a[b,t,d]**2) * sigmoid(i[b,t,d]) * x[b,t,d]"""


def lru_inputs(size: Size) -> Arguments:
    shape = size((8, 2048, 1536), (2, 512, 512), (2, 19, 32))
    return dict(x=randn(*shape), r=randn(*shape), i=randn(*shape), lam=randn(shape[2]) - 4)


def lru_jax(x, r, i, lam):
    a = jnp.exp(-8 * jax.nn.softplus(lam) * jax.nn.sigmoid(r))
    return affine(a, jnp.sqrt(1 - a * a) * jax.nn.sigmoid(i) * x, axis=1)


def lru_gates(x, r, i, lam):
    g = -8 * F.softplus(lam) * r.sigmoid()
    return (1 - (2 * g).exp()).sqrt() * i.sigmoid() * x, g


@lazily_compiled
def lru_transposed(**inputs):
    x, g = lru_gates(**inputs)
    return g.exp().mT.contiguous(), x.mT.contiguous()


def lru_fla(name: str) -> Function:
    scan, gates = outside(f"fla.ops.hgrn:{name}"), lazily_compiled(lru_gates)
    return lambda **inputs: scan(*gates(**inputs))[0]


LRU_KERNELS = {
    "fla recurrent": lru_fla("fused_recurrent_hgrn"),
    "fla chunk": lru_fla("chunk_hgrn"),
    "accelerated-scan": lambda **inputs: accelerated_scan(*lru_transposed(**inputs)).mT,
}

# A GRU

GRU = """
    a[t,b,g,j] = sum[i](W[g,j,i] * x[t,b,i]) + p[g,j]
    h[b,j] = h0[b,j]
    for t in range(len(x)):
        c[b,g,j] = sum[i](U[g,j,i] * h[b,i]) + q[g,j]
        r[b,j] = sigmoid(a[t,b,0,j] + c[b,0,j])
        z[b,j] = sigmoid(a[t,b,1,j] + c[b,1,j])
        h[b,j] = (1 - z[b,j]) * tanh(a[t,b,2,j] + r[b,j] * c[b,2,j]) + z[b,j] * h[b,j]
        y[t,b,j] = h[b,j]
    return y"""


def gru_inputs(size: Size) -> Arguments:
    t, b, d = size((256, 64, 256), (40, 8, 256), (7, 3, 16))
    W, U, p, q = (randn(3, d, d) / d**0.5, randn(3, d, d) / d**0.5, randn(3, d), randn(3, d))
    return dict(x=randn(t, b, d), h0=randn(b, d), W=W, U=U, p=p, q=q)


def gru_torch(x, h0, W, U, p, q):
    weights = [W.flatten(0, 1), U.flatten(0, 1), p.flatten(), q.flatten()]
    return torch.gru(x, h0[None], weights, True, 1, 0.0, x.requires_grad, False, False)[0]


def gru_jax(x: Any, h0: Any, W: Any, U: Any, p: Any, q: Any) -> Any:
    def step(h, a):
        c = jnp.einsum("gji,bi->bgj", U, h) + q
        r, z = jax.nn.sigmoid(a[:, 0] + c[:, 0]), jax.nn.sigmoid(a[:, 1] + c[:, 1])
        return ((1 - z) * jnp.tanh(a[:, 2] + r * c[:, 2]) + z * h,) * 2

    return jax.lax.scan(step, h0, jnp.einsum("gji,tbi->tbgj", W, x) + p)[1]


TASKS = [
    Task(
        "learning/rg-lru-train",
        RG_LRU,
        lru_inputs,
        [{"jax associative_scan": jitted(lru_jax)}, on_gpu(LRU_KERNELS)],
        train=("x", "r", "i", "lam"),
    ),
    Task(
        "learning/gru-train",
        GRU,
        gru_inputs,
        [{"torch": gru_torch, "jax scan": jitted(gru_jax)}],
        train=("x", "h0", "W", "U", "p", "q"),
    ),
]
