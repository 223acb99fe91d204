"""Steps on regular grids."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import torch
from jax import lax
from numba import prange
from numpy import float32 as f32
from torch import rand

from tasks.peers import compiled, jitted, on_gpu
from tasks.science.kernels import by_hand, library, rand64, written
from tasks.task import Arguments, Task, sized

# Jacobi's iteration in two dimensions

JACOBI = """
    A[i,j] = u[i,j]; B[i,j] = u[i,j]
    for t in range(steps):
        B[i,j] = 0.25 * (A[i-1,j] + A[i+1,j] + A[i,j-1] + A[i,j+1])
        A[i,j] = B[i,j]
    return A"""


@by_hand(
    "double* b, const double* a, int n",
    """
    EACH(p, n * n) {
        int i = p / n, j = p % n;
        if (i > 0 && j > 0 && i < n - 1 && j < n - 1) b[p] = 0.25 * (a[p - n] + a[p + n] + a[p - 1] + a[p + 1]);
    }""",
)
def jacobi_sweep(b, a, n):
    for i in prange(1, n - 1):
        for j in range(n - 2):
            b[i, j + 1] = 0.25 * (a[i - 1, j + 1] + a[i + 1, j + 1] + a[i, j] + a[i, j + 2])


def jacobi(u: Any, steps: int) -> Any:
    a, b = u.copy(), u.copy()
    for _ in range(steps):
        jacobi_sweep(b, a, len(u))
        a, b = b, a
    return a


def jacobi_jax(u: Any, *, steps: int) -> Any:
    inner = jnp.arange(len(u)) % (len(u) - 1) > 0

    def sweep(a):
        return jnp.pad(0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]), 1)

    return lax.fori_loop(0, steps, lambda _, a: jnp.where(inner & inner[:, None], sweep(a), a), u)


# Maxwell's equations on a staggered grid, driven along one edge

FDTD = """
    ex[i,j] = start[0,i,j]; ey[i,j] = start[1,i,j]; hz[i,j] = start[2,i,j]
    for t in range(len(source)):
        ey[0,j] = source[t]
        ey[i,j] -= 0.5 * (hz[i,j] - hz[i-1,j])
        ex[i,j] -= 0.5 * (hz[i,j] - hz[i,j-1])
        hz[i,j] -= 0.7 * (ex[i,j+1] - ex[i,j] + ey[i+1,j] - ey[i,j])
    return hz"""


@by_hand(
    "float* ex, float* ey, const float* hz, const float* source, int t, int n",
    """
    EACH(p, n * n) {
        ey[p] = p < n ? source[t] : ey[p] - 0.5f * (hz[p] - hz[p - n]);
        if (p % n) ex[p] -= 0.5f * (hz[p] - hz[p - 1]);
    }""",
)
def electric(ex, ey, hz, source, t, n):
    for i in prange(n):
        for j in range(n):
            ey[i, j] = source[t] if i == 0 else ey[i, j] - f32(0.5) * (hz[i, j] - hz[np.int64(i) - 1, j])
        for j in range(n - 1):
            ex[i, j + 1] -= f32(0.5) * (hz[i, j + 1] - hz[i, j])


@by_hand(
    "float* hz, const float* ex, const float* ey, int n",
    """
    EACH(p, n * (n - 1)) if (p % n < n - 1) hz[p] -= 0.7f * (ex[p + 1] - ex[p] + ey[p + n] - ey[p]);""",
)
def magnetic(hz, ex, ey, n):
    for i in prange(n - 1):
        for j in range(n - 1):
            hz[i, j] -= f32(0.7) * (ex[i, j + 1] - ex[i, j] + ey[i + 1, j] - ey[i, j])


def fdtd(start: Any, source: Any) -> Any:
    ex, ey, hz = start.copy()
    for t in range(len(source)):
        electric(ex, ey, hz, source, t, len(hz))
        magnetic(hz, ex, ey, len(hz))
    return hz


def fdtd_jax(start: Any, source: Any) -> Any:
    def step(fields, drive):
        ex, ey, hz = fields
        ey = ey.at[0].set(drive).at[1:].add(-0.5 * (hz[1:] - hz[:-1]))
        ex = ex - jnp.pad(0.5 * (hz[:, 1:] - hz[:, :-1]), ((0, 0), (1, 0)))
        return (ex, ey, hz - jnp.pad(0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]), (0, 1))), None

    return lax.scan(step, tuple(start), source)[0][2]


# One step of a D2Q9 lattice Boltzmann fluid: stream, then collide

BOLTZMANN = """
    n = f.shape[1]
    g[q,i,j] = f[q, (i - cx[q]) % n, (j - cy[q]) % n] for i in range(n), j in range(n)
    rho[i,j] = sum[q](g[q,i,j])
    ux[i,j] = sum[q](cx[q] * g[q,i,j]) / rho[i,j]
    uy[i,j] = sum[q](cy[q] * g[q,i,j]) / rho[i,j]
    cu[q,i,j] = cx[q] * ux[i,j] + cy[q] * uy[i,j]
    eq[q,i,j] = w[q] * rho[i,j] * (1 + 3 * cu[q,i,j] + 4.5 * cu[q,i,j]**2 - 1.5 * (ux[i,j]**2 + uy[i,j]**2))
    next[q,i,j] = g[q,i,j] + omega * (eq[q,i,j] - g[q,i,j])"""
CX, CY = (0, 1, 0, -1, 0, 1, -1, -1, 1), (0, 0, 1, 0, -1, 1, 1, -1, -1)
WEIGHTS = (4 / 9,) + (1 / 9,) * 4 + (1 / 36,) * 4


def lattice(n: int) -> Arguments:
    cx, cy = torch.tensor(CX).char(), torch.tensor(CY).char()
    return dict(f=1 + rand(9, n, n), cx=cx, cy=cy, w=torch.tensor(WEIGHTS), omega=1.7)


@by_hand(
    "float* out, const float* f, float omega, int n",
    """
    const int cx[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, cy[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
    EACH(p, n * n) {
        float g[9], rho = 0, ux = 0, uy = 0;
        #pragma unroll
        for (int q = 0; q < 9; q++) {
            g[q] = f[(q * n + (p / n - cx[q] + n) % n) * n + (p % n - cy[q] + n) % n];
            rho += g[q], ux += cx[q] * g[q], uy += cy[q] * g[q];
        }
        ux /= rho, uy /= rho;
        #pragma unroll
        for (int q = 0; q < 9; q++) {
            float cu = cx[q] * ux + cy[q] * uy, w = q == 0 ? 4.f / 9 : q < 5 ? 1.f / 9 : 1.f / 36;
            out[q * n * n + p] =
                g[q] + omega * (w * rho * (1 + 3 * cu + 4.5f * cu * cu - 1.5f * (ux * ux + uy * uy)) - g[q]);
        }
    }""",
    threads=lambda out: out.size // 9,
)
def stream_and_collide(out, f, omega, n):
    for i in prange(n):
        g, moments = np.empty((9, n + 2), f32), np.zeros((3, n), f32)
        for q in range(9):
            row, shift = f[q, (np.int64(i) - CX[q]) % n], np.uint64(1 + CY[q])
            for j in range(n):
                g[q, np.uint64(j) + shift] = row[j]
            g[q, 1], g[q, n] = row[-CY[q]], row[(-1 - CY[q]) % n]
            for j in range(n):
                moments[0, j] += g[q, j + 1]
                moments[1, j] += f32(CX[q]) * g[q, j + 1]
                moments[2, j] += f32(CY[q]) * g[q, j + 1]
        for q in range(9):
            for j in range(n):
                ux, uy = moments[1, j] / moments[0, j], moments[2, j] / moments[0, j]
                cu = f32(CX[q]) * ux + f32(CY[q]) * uy
                shape = f32(1) + f32(3) * cu + f32(4.5) * cu * cu - f32(1.5) * (ux * ux + uy * uy)
                out[q, i, j] = g[q, j + 1] + f32(omega) * (f32(WEIGHTS[q]) * moments[0, j] * shape - g[q, j + 1])


def boltzmann(f, cx, cy, w, omega):
    stream_and_collide(out := library(f).empty_like(f), f, omega, f.shape[1])
    return out


def boltzmann_arrays(xp: Any, f: Any, omega: float) -> Any:
    g = [xp.roll(f[q], (CX[q], CY[q]), (0, 1)) for q in range(9)]
    rho = sum(g)
    ux, uy = (sum(c[q] * g[q] for q in range(9)) / rho for c in (CX, CY))

    def shape(cu):
        return 1 + 3 * cu + 4.5 * cu**2 - 1.5 * (ux**2 + uy**2)

    return xp.stack([g[q] + omega * (WEIGHTS[q] * rho * shape(CX[q] * ux + CY[q] * uy) - g[q]) for q in range(9)])


TASKS = [
    Task(
        "science/jacobi-2d",
        JACOBI,
        sized(lambda n: dict(u=rand64(n, n), steps=100), (4096, 580, 24)),
        [written(jacobi), {"jax": jitted(jacobi_jax)}],
        tolerance=1e-9,
    ),
    Task(
        "science/fdtd-2d",
        FDTD,
        sized(lambda n: dict(start=rand(3, n, n), source=rand(100)), (2048, 290, 20)),
        [written(fdtd), {"jax": jitted(fdtd_jax)}],
    ),
    Task(
        "science/lattice-boltzmann",
        BOLTZMANN,
        sized(lattice, (3072, 434, 12)),
        [
            written(boltzmann),
            {"jax": jitted(lambda f, cx, cy, w, omega: boltzmann_arrays(jnp, f, omega))},
            on_gpu(compiled(lambda f, cx, cy, w, omega: boltzmann_arrays(torch, f, omega))),
        ],
    ),
]
