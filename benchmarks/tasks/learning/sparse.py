"""Layers whose connections are data: graphs, and the routing of tokens to experts."""

from typing import Any

import jax
import jax.numpy as jnp
import torch
import torch.nn.functional as F

from tasks.learning.layers import randn
from tasks.peers import compiled, jitted, on_gpu
from tasks.task import Arguments, Size, Task

# Graph attention

GRAPH_ATTENTION = """
    def leaky(v) = v if v > 0 else 0.2 * v
    s[e,h] = leaky(p[src[e],h] + q[dst[e],h])
    m[v,h] = -inf for v in range(len(p)), h in range(p.shape[1])
    m[dst[e],h] = max(m[dst[e],h], s[e,h])
    w[e,h] = exp(s[e,h] - m[dst[e],h])
    total[v,h] = 0 for v in range(len(p)), h in range(p.shape[1])
    total[dst[e],h] += w[e,h]
    y[v,h,f] = 0 for v in range(len(x)), h in range(x.shape[1]), f in range(x.shape[2])
    y[dst[e],h,f] += w[e,h] / total[dst[e],h] * x[src[e],h,f]"""


def graph_inputs(size: Size) -> Arguments:
    n, e, h, f = size((100_000, 1_000_000, 4, 32), (2000, 20_000, 4, 32), (11, 60, 2, 4))
    return dict(
        x=randn(n, h, f),
        p=randn(n, h),
        q=randn(n, h),
        src=torch.randint(n, (e,)),
        dst=(n * torch.rand(e) ** 2).long().sort()[0],
    )


def graph_torch(x: Any, p: Any, q: Any, src: Any, dst: Any) -> Any:
    s = F.leaky_relu(p[src] + q[dst], 0.2)
    w = (s - torch.full_like(p, -torch.inf).scatter_reduce(0, dst[:, None].expand_as(s), s.detach(), "amax")[dst]).exp()
    w = w / torch.zeros_like(p).index_add(0, dst, w).index_select(0, dst)
    return torch.zeros_like(x).index_add(0, dst, w[..., None] * x.index_select(0, src))


def graph_jax(x: Any, p: Any, q: Any, src: Any, dst: Any) -> Any:
    s = jax.nn.leaky_relu(p[src] + q[dst], 0.2)
    w = jnp.exp(s - jax.lax.stop_gradient(jax.ops.segment_max(s, dst, len(x)))[dst])
    return jax.ops.segment_sum((w / jax.ops.segment_sum(w, dst, len(x))[dst])[..., None] * x[src], dst, len(x))


# The best 8 of 128 experts

ROUTING = """
    expert[n,k] = argsort[e](-x[n,e])[k] for k in range(8)
    top[n,k] = x[n,expert[n,k]]
    w[n,k] = exp(top[n,k] - logsumexp[j](top[n,j]))
    return w, expert"""


def routing_torch(x):
    top, expert = x.topk(8)
    return top.softmax(-1), expert


def routing_jax(x):
    top, expert = jax.lax.top_k(x, 8)
    return jax.nn.softmax(top), expert


TASKS = [
    Task(
        "learning/graph-attention-train",
        GRAPH_ATTENTION,
        graph_inputs,
        [{"torch": graph_torch, "jax": jitted(graph_jax)}, on_gpu(compiled(graph_torch))],
        train=("x", "p", "q"),
    ),
    Task(
        "learning/moe-routing",
        ROUTING,
        lambda size: dict(x=randn(size(131072, 2600, 7), 128).argsort() / 16),
        [{"torch": routing_torch, "jax": jitted(routing_jax)}, on_gpu(compiled(routing_torch))],
    ),
]
