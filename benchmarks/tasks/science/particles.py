"""Particles, with each other and with a grid."""

import itertools
from typing import Any

import jax.numpy as jnp
import numpy as np
import torch
from jax import lax
from numba import get_num_threads, prange
from numpy import float32 as f32
from torch import rand, randn

from tasks.peers import compiled, jitted, on_gpu
from tasks.science.kernels import by_hand, library, written
from tasks.task import Task, sized

# Gravity between all pairs

NBODY = """
    r2[i,j] = sum[d]((x[j,d] - x[i,d])**2) + soft
    a[i,d] = sum[j](m[j] * (x[j,d] - x[i,d]) * rsqrt(r2[i,j])**3)"""


@by_hand(
    "float* a, const float* x, const float* m, float soft, int n",
    """
    EACH(i, n) {
        float px = x[3 * i], py = x[3 * i + 1], pz = x[3 * i + 2], ax = 0, ay = 0, az = 0;
        #pragma unroll 8
        for (int j = 0; j < n; j++) {
            float dx = x[3 * j] - px, dy = x[3 * j + 1] - py, dz = x[3 * j + 2] - pz;
            float r = rsqrtf(dx * dx + dy * dy + dz * dz + soft), s = m[j] * r * r * r;
            ax += s * dx, ay += s * dy, az += s * dz;
        }
        a[3 * i] = ax, a[3 * i + 1] = ay, a[3 * i + 2] = az;
    }""",
    threads=len,
)
def attract(a, x, m, soft, n):
    px, py, pz = x[:, 0].copy(), x[:, 1].copy(), x[:, 2].copy()
    for i in prange(n):
        ax = ay = az = f32(0)
        for j in range(n):
            dx, dy, dz = px[j] - px[i], py[j] - py[i], pz[j] - pz[i]
            r2 = dx * dx + dy * dy + dz * dz + f32(soft)
            s = m[j] / (r2 * np.sqrt(r2))
            ax, ay, az = ax + s * dx, ay + s * dy, az + s * dz
        a[i, 0], a[i, 1], a[i, 2] = ax, ay, az


def nbody(x, m, soft):
    attract(a := library(x).empty_like(x), x, m, soft, len(x))
    return a


def nbody_arrays(stack: Any, rsqrt: Any, x: Any, m: Any, soft: float) -> Any:
    gaps = [x[:, d] - x[:, d, None] for d in range(3)]
    s = m * rsqrt(gaps[0] ** 2 + gaps[1] ** 2 + gaps[2] ** 2 + soft) ** 3
    return stack([(s * gap).sum(1) for gap in gaps], 1)


# Cloud-in-cell deposit of charge on a periodic grid

CLOUD_IN_CELL = """
    def share(v, side) = v - floor(v) if side == 1 else 1 - (v - floor(v))
    rho[i,j,k] = float32(0) for i in range(n), j in range(n), k in range(n)
    rho[(int(x[p,0]) + a) % n, (int(x[p,1]) + b) % n, (int(x[p,2]) + c) % n] += (
        q[p] * share(x[p,0], a) * share(x[p,1], b) * share(x[p,2], c)
        ) for p in range(len(q)), a in range(2), b in range(2), c in range(2)"""


@by_hand(
    "const float* q, const float* x, float* rho, int n, int count",
    """
    EACH(p, count) {
        int i = x[3 * p], j = x[3 * p + 1], k = x[3 * p + 2];
        float u = x[3 * p] - i, v = x[3 * p + 1] - j, w = x[3 * p + 2] - k;
        for (int a = 0; a < 2; a++) for (int b = 0; b < 2; b++) for (int c = 0; c < 2; c++)
            atomicAdd(&rho[((i + a) % n * n + (j + b) % n) * n + (k + c) % n],
                      q[p] * (a ? u : 1 - u) * (b ? v : 1 - v) * (c ? w : 1 - w));
    }""",
)
def deposit(q, x, rho, n, count):
    parts = get_num_threads()
    own = np.zeros((parts, n, n, n), f32)
    for part in prange(parts):
        for p in range(part * count // parts, (part + 1) * count // parts):
            i, j, k = int(x[p, 0]), int(x[p, 1]), int(x[p, 2])
            u, v, w = x[p, 0] - f32(i), x[p, 1] - f32(j), x[p, 2] - f32(k)
            for a, wa in ((i, f32(1) - u), ((i + 1) % n, u)):
                for b, wb in ((j, f32(1) - v), ((j + 1) % n, v)):
                    own[part, a, b, k] += q[p] * wa * wb * (f32(1) - w)
                    own[part, a, b, k + 1 if k + 1 < n else 0] += q[p] * wa * wb * w
    for part in range(parts):
        rho += own[part]


def cloud_in_cell(x, q, n):
    deposit(q, x, rho := library(x).zeros((n, n, n), f32), n, len(q))
    return rho


def cloud_in_cell_jax(x: Any, q: Any, *, n: int) -> Any:
    cell, f, rho = x.astype(jnp.int32), x % 1, jnp.zeros((n, n, n), f32)
    for corner in np.array(list(itertools.product([0, 1], repeat=3)), np.int32):
        rho = rho.at[tuple(((cell + corner) % n).T)].add(q * jnp.where(corner, f, 1 - f).prod(1))
    return rho


TASKS = [
    Task(
        "science/nbody-forces",
        NBODY,
        sized(lambda n: dict(x=randn(n, 3), m=rand(n), soft=0.01), (16384, 2300, 50)),
        [
            written(nbody),
            {"jax": jitted(lambda x, m, soft: nbody_arrays(jnp.stack, lax.rsqrt, x, m, soft))},
            on_gpu(compiled(lambda x, m, soft: nbody_arrays(torch.stack, torch.rsqrt, x, m, soft))),
        ],
    ),
    Task(
        "science/cloud-in-cell",
        CLOUD_IN_CELL,
        sized(lambda n: dict(x=0.99999 * n * rand(8 * n**3, 3), q=rand(8 * n**3), n=n), (128, 35, 5)),
        [written(cloud_in_cell), {"jax": jitted(cloud_in_cell_jax)}],
    ),
]
