"""Recurrences."""

import math
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import jax
import jax.numpy as jnp
from torch import rand, randn

from tasks.peers import Function, affine, array_library, on_cpu
from tasks.task import Arguments, Offer, Peers, Task, sized
from tasks.workloads.cub import with_cub
from tasks.workloads.workload import ELEMENTS, SIDE, native, workload, written

DISCOUNT = "y[b,t] = x[b,t] + g * (y[b,t-1] ?? 0)"
GATED = "y[b,t] = x[b,t] + a[b,t] * (y[b,t-1] ?? 0)"

ADVANTAGE = "A[t,b] = r[t,b] - v[t,b] + live[t,b] * (0.99 * (v[t+1,b] ?? 0) + 0.9405 * (A[t+1,b] ?? 0))"


def jax_loop(step: Callable[..., Any], xs: Any, axis: int, reverse: bool = False) -> Any:
    xs = jax.tree.map(lambda x: jnp.moveaxis(x, axis, 0), xs)
    start = jnp.zeros_like(jax.tree.leaves(xs)[0][0])
    _, ys = jax.lax.scan(lambda y, x: (step(y, x),) * 2, start, xs, reverse=reverse, unroll=16)
    return jnp.moveaxis(ys, 0, axis)


def jax_affine_scan(a: Any, x: Any, axis: int, reverse: bool = False) -> Any:
    return affine(jnp.broadcast_to(a, x.shape), x, axis, reverse)


def advantage_in_jax() -> Peers:
    def gae(r: Any, v: Any, live: Any, scan: Callable[..., Any]) -> Any:
        following = jnp.concatenate([v[1:], jnp.zeros_like(v[:1])])
        return scan(0.9405 * live, r + 0.99 * live * following - v)

    scans = {
        "jax associative_scan": lambda a, x: jax_affine_scan(a, x, 0, True),
        "jax scan": lambda a, x: jax_loop(lambda y, p: p[1] + p[0] * y, (a, x), 0, True),
    }
    return {label: jax.jit(partial(gae, scan=scan)) for label, scan in scans.items()}


def episodes(steps: int, envs: int) -> Arguments:
    return dict(r=rand(steps, envs), v=rand(steps, envs), live=(rand(steps, envs) > 0.01).float())


def clamp_scan(x: Any) -> Any:
    def compose(p: Any, q: Any) -> Any:
        return p[0] + q[0], jnp.clip(p[1] + q[0], q[1], q[2]), jnp.clip(p[2] + q[0], q[1], q[2])

    return jnp.clip(*jax.lax.associative_scan(compose, (x, jnp.zeros_like(x), jnp.full_like(x, 10))))


def with_lfilter(function: Function) -> Offer:
    """`function` first takes NumPy and SciPy's lfilter, or on a GPU those of CuPy."""

    def offer(device: str) -> Peers:
        xp, signal = array_library(device), import_module("cupyx.scipy.signal" if device == "cuda" else "scipy.signal")
        return {f"{xp.__name__} lfilter": partial(function, xp, signal.lfilter)}

    return offer


def discount_filter(xp, lfilter, x, g):
    return lfilter(xp.ones(1, x.dtype), xp.array([1, -g], x.dtype), x)


def biquad_filter(xp, lfilter, x):
    return lfilter(xp.array([0.2, 0.4, 0.2], x.dtype), xp.array([1, -0.6, 0.4], x.dtype), x)


def discount(label: str, shape: Callable[[int], tuple[int, int]], g: float, *loop_peers: Peers | Offer) -> Task:
    scans = [with_cub("affine_scan"), {"jax associative_scan": jax.jit(lambda x, g: jax_affine_scan(g, x, 1))}]
    inputs = sized(lambda n: dict(x=rand(shape(n)), g=g), ELEMENTS)
    return workload(f"recur/discount-{label}", DISCOUNT, inputs, [*scans, with_lfilter(discount_filter), *loop_peers])


ROW_LOOPS = {"jax scan": jax.jit(lambda x, g: jax_loop(lambda y, v: v + g * y, x, 1))}, written("discount")
TASKS = [
    workload(
        "recur/cumsum",
        "y[t] = (y[t-1] ?? 0) + x[t]",
        sized(lambda n: dict(x=randn(n)), ELEMENTS),
        [{"torch": lambda x: x.cumsum(0)}, native(lambda x: x.cumsum()), {"jax": jax.jit(lambda x: x.cumsum())}],
    ),
    discount("one-row", lambda n: (1, n), 0.9999, on_cpu(written("discount"))),
    discount("square", lambda n: (math.isqrt(n), math.isqrt(n)), 0.9405, *ROW_LOOPS),
    discount("short-rows", lambda n: (n // 64, 64), 0.9405, *ROW_LOOPS),
    workload(
        "recur/gated",
        GATED,
        sized(lambda side: dict(x=rand(side, side), a=rand(side, side)), SIDE),
        [
            with_cub("affine_scan"),
            {"jax associative_scan": jax.jit(lambda x, a: jax_affine_scan(a, x, 1))},
            written("gated"),
        ],
    ),
    workload(
        "recur/advantage-time-major",
        ADVANTAGE,
        sized(partial(episodes, 4096), (4096, 1024, 32)),
        [advantage_in_jax(), written("gae")],
    ),
    workload(
        "recur/biquad",
        "y[c,t] = 0.2 * x[c,t] + 0.4 * (x[c,t-1] ?? 0) + 0.2 * (x[c,t-2] ?? 0)"
        " + 0.6 * (y[c,t-1] ?? 0) - 0.4 * (y[c,t-2] ?? 0)",
        sized(lambda n: dict(x=randn(2, n // 2)), ELEMENTS),
        [with_lfilter(biquad_filter), with_cub("biquad_scan"), written("biquad")],
    ),
    workload(
        "recur/clamped-level",
        "y[t] = min(max((y[t-1] ?? 0) + x[t], 0), 10)",
        sized(lambda n: dict(x=randn(n)), ELEMENTS),
        [{"jax associative_scan": jax.jit(clamp_scan)}, with_cub("clamped_scan"), written("clamped")],
    ),
    workload(
        "recur/nonlinear",
        "y[b,t] = tanh(x[b,t] + g * (y[b,t-1] ?? 0))",
        sized(lambda n: dict(x=randn(n // 1024, 1024), g=0.9), ELEMENTS),
        [{"jax scan": jax.jit(lambda x, g: jax_loop(lambda y, v: jnp.tanh(v + g * y), x, 1))}, written("nonlinear")],
    ),
]
