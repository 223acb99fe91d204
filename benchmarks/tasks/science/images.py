"""Filtering and reconstructing images."""

import itertools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
import torch
from jax import lax
from numba import prange
from numpy import float32 as f32
from torch import rand, randn

from tasks.peers import jitted
from tasks.science.kernels import by_hand, library, written
from tasks.task import Arguments, Task, sized

# A 7 x 7 bilateral filter, with clamped edges

BILATERAL = """
    def at(i, j) = X[clip(i, 0, X.shape[0] - 1), clip(j, 0, X.shape[1] - 1)]
    def weight(p, q, change) = exp(-0.125 * (p**2 + q**2) - 50 * change**2)
    Y[i,j] = (sum[p in range(-3, 4), q in range(-3, 4)](weight(p, q, at(i+p, j+q) - X[i,j]) * at(i+p, j+q))
              / sum[p in range(-3, 4), q in range(-3, 4)](weight(p, q, at(i+p, j+q) - X[i,j])))"""


@by_hand(
    "float* out, const float* X, int n",
    """
    EACH(o, n * n) {
        float total = 0, weights = 0;
        for (int p = -3; p <= 3; p++) for (int q = -3; q <= 3; q++) {
            float v = X[min(max(o / n + p, 0), n - 1) * n + min(max(o % n + q, 0), n - 1)];
            float w = expf(-0.125f * (p * p + q * q) - 50 * (v - X[o]) * (v - X[o]));
            total += w * v, weights += w;
        }
        out[o] = total / weights;
    }""",
)
def smooth(out, X, n):
    for i in prange(n):
        for j in range(n):
            total = weights = f32(0)
            for p in range(-3, 4):
                for q in range(-3, 4):
                    v = X[min(max(np.int64(i) + p, 0), n - 1), min(max(j + q, 0), n - 1)]
                    w = np.exp(f32(-0.125 * (p * p + q * q)) - f32(50) * (v - X[i, j]) ** 2)
                    total, weights = total + w * v, weights + w
            out[i, j] = total / weights


def bilateral(X):
    smooth(out := library(X).empty_like(X), X, len(X))
    return out


def bilateral_jax(X: Any) -> Any:
    padded, n, total, weights = jnp.pad(X, 3, "edge"), len(X), 0, 0
    for p, q in itertools.product(range(-3, 4), repeat=2):
        v = padded[3 + p : 3 + p + n, 3 + q : 3 + q + n]
        w = jnp.exp(-0.125 * (p * p + q * q) - 50 * (v - X) ** 2)
        total, weights = total + w * v, weights + w
    return total / weights


# Parallel-beam back-projection, with linear interpolation along the detector

BACK_PROJECTION = """
    t[i,j,a] = (j - n / 2) * c[a] + (i - n / 2) * s[a] + S.shape[1] / 2 for i in range(n), j in range(n)
    k[i,j,a] = int(t[i,j,a])
    image[i,j] = sum[a](S[a,k[i,j,a]] + (t[i,j,a] - floor(t[i,j,a])) * (S[a,k[i,j,a]+1] - S[a,k[i,j,a]]))"""


def sinogram(n: int) -> Arguments:
    angle = torch.arange(720) * math.pi / 720
    return dict(S=randn(720, 3 * n // 2 + 4), c=angle.cos(), s=angle.sin(), n=n)


@by_hand(
    "float* image, const float* S, const float* c, const float* s, int n, int angles, int cells",
    """
    EACH(p, n * n) {
        float x = p % n - 0.5f * n, y = p / n - 0.5f * n, total = 0;
        for (int a = 0; a < angles; a++) {
            float t = x * c[a] + y * s[a] + 0.5f * cells;
            int k = t;
            total += S[a * cells + k] + (t - k) * (S[a * cells + k + 1] - S[a * cells + k]);
        }
        image[p] = total;
    }""",
)
def smear(image, S, c, s, n, angles, cells):
    for i in prange(n):
        total = np.zeros(n, f32)
        for a in range(angles):
            for j in range(n):
                t = (f32(j) - f32(n / 2)) * c[a] + f32(i - n / 2) * s[a] + f32(cells / 2)
                k = np.uint32(t)
                total[j] += S[a, k] + (t - f32(k)) * (S[a, k + 1] - S[a, k])
        image[i] = total


def back_project(S, c, s, n):
    smear(image := library(S).empty((n, n), f32), S, c, s, n, *S.shape)
    return image


def back_project_jax(S: Any, c: Any, s: Any, *, n: int) -> Any:
    def add_view(image, view):
        t = axis * view[1] + axis[:, None] * view[2] + S.shape[1] / 2
        k = t.astype(jnp.int32)
        return image + view[0][k] + (t - k) * (view[0][k + 1] - view[0][k]), None

    axis = jnp.arange(n, dtype=f32) - n / 2
    return lax.scan(add_view, jnp.zeros((n, n), f32), (S, c, s), unroll=8)[0]


TASKS = [
    Task(
        "science/bilateral-filter",
        BILATERAL,
        sized(lambda n: dict(X=rand(n, n)), (3072, 434, 16)),
        [written(bilateral), {"jax": jitted(bilateral_jax)}],
    ),
    Task(
        "science/back-projection",
        BACK_PROJECTION,
        sized(sinogram, (512, 72, 12)),
        [written(back_project), {"jax": jitted(back_project_jax)}],
    ),
]
