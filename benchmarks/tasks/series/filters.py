"""State-space models with a continuous state."""

import functools
from importlib import import_module
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from numba import njit
from torch import rand, randn

from tasks.peers import affine, jitted, on_gpu
from tasks.series.inputs import IN_ORDER, M, length
from tasks.series.peers import on_host, serial
from tasks.task import Arguments, Peers, Size, Task

# The likelihood of a GARCH model, and its gradient

GARCH = """
    v[0] = 1
    v[t] = p[0] + p[1] * r[t-1]**2 + p[2] * v[t-1] for t in range(1, len(r))
    ll = -0.5 * sum[t](log(v[t]) + r[t]**2 / v[t])"""


def garch_inputs(size: Size) -> Arguments:
    return dict(r=randn(length(size, 4 * M), dtype=torch.float64), p=torch.tensor([0.05, 0.1, 0.8]).double())


def garch_loop(r, p):
    v, d0, d1, d2, total, g0, g1, g2 = 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for x in r:
        total, slope = total + np.log(v) + x * x / v, (1 - x * x / v) / v
        g0, g1, g2 = g0 + slope * d0, g1 + slope * d1, g2 + slope * d2
        v, d0, d1, d2 = p[0] + p[1] * x * x + p[2] * v, 1 + p[2] * d0, x * x + p[2] * d1, v + p[2] * d2
    return np.array([total, g0, g1, g2]) / -2


def garch_by_hand(_device: str) -> Peers:
    """The loop gives the gradient too, and autograd is handed the tangent plane."""
    loop = on_host(njit(garch_loop, error_model="numpy"))

    def by_hand(r, p):
        (both,) = loop(r=r, p=p.detach())
        return both[0] + (p - p.detach()) @ both[1:]

    return {"host loop": by_hand}


@jitted
def garch_jax(r, p):
    v = affine(jnp.full_like(r, p[2]), jnp.concatenate([jnp.ones(1), p[0] + p[1] * r[:-1] ** 2]))
    return -0.5 * (jnp.log(v) + r * r / v).sum()


# A Kalman filter of one long series

KALMAN = """
    m = 0; P = 1
    for t in range(len(z)):
        K = (P + q) / (P + q + r[t])
        m += K * (z[t] - m)
        P = K * r[t]
        y[t] = m"""


def kalman_inputs(size: Size) -> Arguments:
    n = length(size, IN_ORDER)
    return dict(z=randn(n), r=0.5 + rand(n), q=0.01)


def kalman_loop(z, r, q):
    y, m, P = np.empty_like(z), 0.0, 1.0
    for t in range(len(z)):
        K = (P + q) / (P + q + r[t])
        m, P = m + K * (z[t] - m), K * r[t]
        y[t] = m
    return y


@jitted
def kalman_jax(z: Any, r: Any, *, q: float) -> Any:
    def compose(f, g):  # the maps P -> (a P + b) / (c P + 1)
        d = g[2] * f[1] + 1
        return (g[0] * f[0] + g[1] * f[2]) / d, (g[0] * f[1] + g[1]) / d, (g[2] * f[0] + f[2]) / d

    a, b, c = jax.lax.associative_scan(compose, (r / (q + r), q * r / (q + r), 1 / (q + r)))
    K = (a + b) / (c + 1) / r
    return affine(1 - K, K * z)


# Kalman filters of many tracks, with four states each

KALMAN_TRACKS = """
    m[n,i] = 0 for n in range(len(r)), i in range(4)
    P[n,i,j] = 1 if i == j else 0 for n in range(len(r)), i in range(4), j in range(4)
    for t in range(len(Z)):
        mp[n,i] = F[i,j] * m[n,j]
        Pp[n,i,j] = sum[k,l](F[i,k] * P[n,k,l] * F[j,l]) + Q[i,j]
        u[n,i] = Pp[n,i,j] * h[j]
        S[n] = sum[i](h[i] * u[n,i]) + r[n]
        e[n] = Z[t,n] - sum[i](h[i] * mp[n,i])
        m[n,i] = mp[n,i] + u[n,i] / S[n] * e[n]
        P[n,i,j] = Pp[n,i,j] - u[n,i] / S[n] * u[n,j]
        Y[t,n] = m[n,0]"""


def tracks(size: Size) -> Arguments:
    n, eye = size(16384, 2048, 12), torch.eye(4)
    model = dict(F=0.9 * eye + 0.05 * eye.roll(1, 1), Q=0.01 * eye, h=torch.tensor([1.0, 0, 0.5, 0]))
    return dict(Z=randn(1024, n), r=0.5 + rand(n), **model)


def tracks_loop(Z, r, F, Q, h):
    def dots(out, base, a, b):  # out = base + a . b, for all series at once, so that it vectorises
        a0, a1, a2, a3 = a[0], a[1], a[2], a[3]
        b0, b1, b2, b3 = b[0], b[1], b[2], b[3]
        for n in range(len(out)):
            out[n] = base + a0 * b0[n] + a1 * b1[n] + a2 * b2[n] + a3 * b3[n]

    Y, zero = np.empty_like(Z), np.float32(0)
    m, mp, u = np.zeros_like(Z[:4]), np.zeros_like(Z[:4]), np.zeros_like(Z[:4])
    S, e = np.zeros_like(r), np.zeros_like(r)
    P, FP = np.zeros((4, 4, len(r)), Z.dtype), np.zeros((4, 4, len(r)), Z.dtype)
    for i in range(4):
        P[i, i] = 1
    for t in range(len(Z)):
        for i, j in np.ndindex(4, 4):
            dots(FP[i, j], zero, F[i], P[j])
        for i in range(4):
            for j in range(4):
                dots(P[i, j], Q[i, j], F[j], FP[i])
            dots(mp[i], zero, F[i], m)
            dots(u[i], zero, h, P[i])
        dots(S, zero, h, u)
        dots(e, zero, h, mp)
        for n in range(len(r)):
            S[n], e[n] = np.float32(1) / (S[n] + r[n]), Z[t, n] - e[n]
        for i in range(4):
            for n in range(len(r)):
                m[i, n] = mp[i, n] + u[i, n] * S[n] * e[n]
            for j in range(4):
                for n in range(len(r)):
                    P[i, j, n] -= u[i, n] * S[n] * u[j, n]
        Y[t] = m[0]
    return Y


TRACKS = """
#define EACH(i) _Pragma("unroll") for (int i = 0; i < 4; ++i)
extern "C" __global__ void tracks(const float* __restrict__ Z, const float* __restrict__ r, const float* __restrict__ F,
    const float* __restrict__ Q, const float* __restrict__ h, float* __restrict__ Y, int steps, int count) {
  const int n = blockIdx.x * blockDim.x + threadIdx.x;
  if (n >= count) return;
  float m[4] = {}, P[4][4] = {{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}};
  for (int t = 0; t < steps; ++t) {
    float mp[4] = {}, u[4] = {}, FP[4][4] = {}, S = r[n], e = Z[t * count + n];
    EACH(i) EACH(k) { mp[i] += F[4 * i + k] * m[k]; EACH(j) FP[i][j] += F[4 * i + k] * P[k][j]; }
    EACH(i) EACH(j) { P[i][j] = Q[4 * i + j]; EACH(k) P[i][j] += FP[i][k] * F[4 * j + k]; u[i] += P[i][j] * h[j]; }
    EACH(i) { S += h[i] * u[i]; e -= h[i] * mp[i]; }
    const float inverse = 1 / S;
    EACH(i) { m[i] = mp[i] + u[i] * inverse * e; EACH(j) P[i][j] -= u[i] * inverse * u[j]; }
    Y[t * count + n] = m[0];
  }
}"""
tracks_kernel = functools.cache(lambda: import_module("cupy").RawKernel(TRACKS, "tracks"))


def tracks_cupy(Z: Any, r: Any, F: Any, Q: Any, h: Any) -> Any:
    Y = import_module("cupy").empty_like(Z)
    tracks_kernel()((-(-len(r) // 64),), (64,), (Z, r, F, Q, h, Y, np.int32(len(Z)), np.int32(len(r))))
    return Y


TASKS = [
    Task(
        "series/garch-gradient",
        GARCH,
        garch_inputs,
        [garch_by_hand, on_gpu({"jax scan": garch_jax})],
        train=("p",),
        tolerance=1e-8,
    ),
    Task("series/kalman-scalar", KALMAN, kalman_inputs, [serial(kalman_loop), on_gpu({"jax scan": kalman_jax})]),
    Task("series/kalman-4-states", KALMAN_TRACKS, tracks, [serial(tracks_loop), on_gpu({"cupy kernel": tracks_cupy})]),
]
