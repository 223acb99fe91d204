"""Linear attention with a matrix state, and softmax attention."""

from functools import partial
from typing import Any

import jax.numpy as jnp
import torch
import torch.nn.functional as F

from tasks.learning.layers import BF16, F32, over_time, randn
from tasks.peers import Function, jitted, on_gpu, outside
from tasks.task import Arguments, Offer, Peers, Size, Task

# Linear attention

GATED_LINEAR = """
    S[b,t,h,i,j] = exp(g[b,t,h,i]) * (S[b,t-1,h,i,j] ?? 0) + k[b,t,h,i] * v[b,t,h,j]
    o[b,t,h,j] = q[b,t,h,i] * S[b,t,h,i,j]"""
DELTA_RULE = """
    S[b,h,i,j] = 0 for b in range(len(q)), h in range(q.shape[2]), i in range(q.shape[3]), j in range(v.shape[3])
    for t in range(q.shape[1]):
        u[b,h,j] = beta[b,t,h] * (v[b,t,h,j] - sum[i](k[b,t,h,i] * S[b,h,i,j]))
        S[b,h,i,j] += k[b,t,h,i] * u[b,h,j]
        o[b,t,h,j] = q[b,t,h,i] * S[b,h,i,j]
    return o"""


def linear_inputs(size: Size, delta: bool = False) -> Arguments:
    shape = size((4, 2048, 8, 64), (1, 320, 4, 64), (2, 19, 2, 16))
    q, k, v = F.normalize(randn(*shape), dim=-1), F.normalize(randn(*shape), dim=-1), randn(*shape)
    gate = dict(beta=randn(*shape[:3]).sigmoid()) if delta else dict(g=F.logsigmoid(randn(*shape)) / 16)
    return {name: x.to(BF16) for name, x in dict(q=q, k=k, v=v, **gate).items()}


def linear_jax(q: Any, k: Any, v: Any, g: Any = None, beta: Any = None) -> Any:
    def step(S, q, k, v, gate):
        if beta is None:
            S = jnp.exp(gate)[..., None] * S
        else:
            v = gate[..., None] * (v - (k[..., None] * S).sum(-2))
        S += k[..., None] * v[..., None, :]
        return S, (q[..., None] * S).sum(-2)

    S = jnp.zeros((len(q), *q.shape[2:], v.shape[3]), "float32")
    return over_time(step, S, *(x.astype("float32") for x in (q, k, v, g if beta is None else beta))).astype(q.dtype)


def linear_peers(op: str) -> list[Peers | Offer]:
    def in_fla(form: str) -> Function:
        function = outside(f"fla.ops.{op}:{form}_{op}")
        return lambda q, k, v, **gate: function(q, k, v, *gate.values(), scale=1.0)[0]

    return [
        {"jax scan": jitted(linear_jax)},
        on_gpu({"fla recurrent": in_fla("fused_recurrent"), "fla chunk": in_fla("chunk")}),
    ]


# Softmax attention

ATTENTION = """
    s[b,h,i,j] = sum[d](q[b,h,i,d] * k[b,h,j,d]) / sqrt(q.shape[3]) if j <= i else -inf
    m[b,h,i] = logsumexp[j](s[b,h,i,j])
    o[b,h,i,d] = sum[j](exp(s[b,h,i,j] - m[b,h,i]) * v[b,h,j,d])"""


def attention_inputs(size: Size, dtype: torch.dtype = BF16) -> Arguments:
    shape = size((4, 16, 1024, 64), (1, 5, 512, 64), (2, 2, 19, 16))
    return {name: randn(*shape, dtype=dtype) for name in "qkv"}


def sdpa(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def sdpa_cudnn(q, k, v):
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.CUDNN_ATTENTION):
        return sdpa(q, k, v)


delta_inputs = partial(linear_inputs, delta=True)
SDPA = [{"torch sdpa": sdpa}, on_gpu({"cudnn": sdpa_cudnn})]
TASKS = [
    Task("learning/gated-linear-attention", GATED_LINEAR, linear_inputs, linear_peers("gla"), tolerance=2e-2),
    Task("learning/delta-rule", DELTA_RULE, delta_inputs, linear_peers("delta_rule"), tolerance=2e-2),
    Task(
        "learning/gated-linear-attention-train",
        GATED_LINEAR,
        linear_inputs,
        linear_peers("gla"),
        train=("q", "k", "v", "g"),
        tolerance=2e-2,
    ),
    Task(
        "learning/delta-rule-train",
        DELTA_RULE,
        delta_inputs,
        linear_peers("delta_rule"),
        train=("q", "k", "v", "beta"),
        tolerance=2e-2,
    ),
    Task("learning/attention-bfloat16", ATTENTION, attention_inputs, SDPA, tolerance=2e-2),
    Task("learning/attention-bfloat16-train", ATTENTION, attention_inputs, SDPA, train=("q", "k", "v"), tolerance=3e-2),
    Task("learning/attention-float32", ATTENTION, partial(attention_inputs, dtype=F32), [{"torch sdpa": sdpa}]),
]
