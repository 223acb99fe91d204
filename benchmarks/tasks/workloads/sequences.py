"""A sort, and random numbers."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch import rand, randn

from tasks.peers import compiled, jitted, on_cpu, on_gpu
from tasks.task import sized
from tasks.workloads.cub import cub_sort
from tasks.workloads.workload import ELEMENTS, workload


def dropout_torch(x: Any, p: float, seed: int) -> Any:
    return torch.nn.functional.dropout(x, p)


def dropout_jax(x: Any, p: float, seed: int) -> Any:
    return jnp.where(jax.random.bernoulli(jax.random.key(seed), 1 - p, x.shape), x / (1 - p), 0)


# The payoffs of an Asian option, as in science/monte-carlo-paths

PATHS = """
    S[p] = spot[p]; total[p] = 0 * spot[p]
    for t in range(steps):
        S[p] *= exp(drift + sigma * normal(seed, p, t))
        total[p] += S[p]
    payoff[p] = max(total[p] / steps - 1, 0)"""


def paths_torch(spot: Any, drift: float, sigma: float, steps: int, seed: int) -> Any:
    moves = drift + sigma * torch.randn(steps, len(spot), device=spot.device)
    return (spot * moves.cumsum(0).exp().mean(0) - 1).clip(0)


@jitted
def paths_jax(spot: Any, seed: int, *, drift: float, sigma: float, steps: int) -> Any:
    def step(t: Any, state: Any) -> Any:
        key = jax.random.fold_in(jax.random.key(seed), t)
        price = state[0] * jnp.exp(drift + sigma * jax.random.normal(key, spot.shape, spot.dtype))
        return price, state[1] + price

    return (jax.lax.fori_loop(0, steps, step, (spot, 0 * spot))[1] / steps - 1).clip(0)


TASKS = [
    workload(
        "order/sort",
        "y[k] = sort[j](x[j])[k]",
        sized(lambda n: dict(x=randn(n)), ELEMENTS),
        [
            {"torch": lambda x: x.sort().values},
            on_cpu({"numpy": lambda x: np.sort(x)}),
            on_gpu({"torch+CUB": cub_sort}),
        ],
        tolerance=0,
        elementwise=False,
    ),
    workload(
        "random/dropout",
        "y[i] = x[i] / (1 - p) if uniform(seed, i) >= p else 0",
        sized(lambda n: dict(x=randn(n), p=0.1, seed=7), ELEMENTS),
        [{"torch": dropout_torch, "jax": dropout_jax}, compiled(dropout_torch)],
        train=("x",),
        is_random=True,
        tolerance=1e-2,
    ),
    workload(
        "random/monte-carlo-paths",
        PATHS,
        sized(
            lambda n: dict(spot=0.9 + 0.2 * rand(n), drift=1e-4, sigma=0.0126, steps=252, seed=7),
            (1 << 20, 21_000, 21_000),
        ),
        [{"torch": paths_torch, "jax": paths_jax}, compiled(paths_torch)],
        is_random=True,
        tolerance=3e-2,
    ),
]
