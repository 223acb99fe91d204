"""The best matches between sequences, and between points."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import torch
from jax import lax
from numba import prange
from numpy import float32 as f32
from torch import randn

from tasks.peers import jitted
from tasks.science.kernels import by_hand, library, written
from tasks.task import Task, sized

# The scores of local alignments of pairs of 128 bases

SMITH_WATERMAN = (
    "H[p,i,j] = int32(max(0, (H[p,i-1,j-1] ?? 0) + (2 if s[p,i] == r[p,j] else -1),"
    " (H[p,i-1,j] ?? 0) - 1, (H[p,i,j-1] ?? 0) - 1))\n"
    "score[p] = max[i,j](H[p,i,j])"
)


@by_hand(
    "int* score, const unsigned char* s, const unsigned char* r, int n",
    """
    EACH(p, n) {
        int row[128] = {}, words[32], best = 0;
        for (int w = 0; w < 32; w++) words[w] = ((const int*)r)[32 * p + w];
        for (int i = 0; i < 128; i++) {
            int base = s[128 * p + i] * 0x01010101, left = 0, corner = 0;
            #pragma unroll
            for (int j = 0; j < 128; j++) {
                left = max(max(corner + ((base ^ words[j / 4]) & 255u << j % 4 * 8 ? -1 : 2), 0),
                           max(row[j], left) - 1);
                corner = row[j], row[j] = left, best = max(best, left);
            }
        }
        score[p] = best;
    }""",
)
def align(score, s, r, n):
    for p in prange(n):
        row, best = np.zeros(128, np.int32), 0
        for i in range(128):
            left = corner = 0
            for j in range(128):
                left = max(corner + (2 if s[p, i] == r[p, j] else -1), 0, row[j] - 1, left - 1)
                corner, row[j], best = row[j], left, max(best, left)
        score[p] = best


def smith_waterman(s, r):
    align(score := library(s).empty(len(s), np.int32), s, r, len(s))
    return score


def smith_waterman_jax(s: Any, r: Any) -> Any:
    def step(row, base):
        corner = jnp.pad(row[:, :-1], ((0, 0), (1, 0))) + jnp.where(base[:, None] == r, 2, -1)
        row = lax.cummax(jnp.maximum(corner, row - 1).clip(0) + j, 1) - j
        return row, row.max(1)

    j = jnp.arange(128, dtype=jnp.int32)
    return lax.scan(step, jnp.zeros(r.shape, jnp.int32), s.T)[1].max(0)


# The 8 nearest points in 8 dimensions


@by_hand(
    "int* near, const float* Q, const float* X, int m, int n",
    """
    EACH(q, m) {
        float at[8], least[8];
        int which[8] = {};
        for (int d = 0; d < 8; d++) at[d] = Q[8 * q + d], least[d] = 1e30f;
        for (int p = 0; p < n; p++) {
            float r2 = 0;
            for (int d = 0; d < 8; d++) r2 += (at[d] - X[8 * p + d]) * (at[d] - X[8 * p + d]);
            if (r2 >= least[7]) continue;
            #pragma unroll
            for (int r = 7; r >= 0; r--)
                if (r > 0 && r2 < least[r - 1]) least[r] = least[r - 1], which[r] = which[r - 1];
                else if (r2 < least[r]) least[r] = r2, which[r] = p;
        }
        for (int r = 0; r < 8; r++) near[8 * q + r] = which[r];
    }""",
    threads=len,
)
def find_nearest(near, Q, X, m, n):
    for q in prange(m):
        least = np.full(8, 1e30, f32)
        for p in range(n):
            r2 = f32(0)
            for d in range(8):
                r2 += (Q[q, d] - X[p, d]) ** 2
            if r2 < least[7]:
                r = 7
                while r > 0 and r2 < least[r - 1]:
                    least[r], near[q, r], r = least[r - 1], near[q, r - 1], r - 1
                least[r], near[q, r] = r2, p


def nearest(Q, X):
    find_nearest(near := library(Q).empty((len(Q), 8), np.int32), Q, X, len(Q), len(X))
    return near


def nearest_torch(Q, X):
    return torch.addmm((X**2).sum(1), Q, X.T, alpha=-2).topk(8, largest=False).indices


TASKS = [
    Task(
        "science/smith-waterman",
        SMITH_WATERMAN,
        sized(lambda n: {name: torch.randint(4, (n, 128), dtype=torch.uint8) for name in "sr"}, (16384, 328, 5)),
        [written(smith_waterman), {"jax": jitted(smith_waterman_jax)}],
        tolerance=0,
    ),
    Task(
        "science/nearest-neighbours",
        "near[q,r] = argsort[p](sum[d]((Q[q,d] - X[p,d])**2))[r] for r in range(8)",
        sized(lambda n: dict(Q=randn(4 * n, 8), X=randn(n, 8)), (8192, 1160, 30)),
        [written(nearest), {"torch": nearest_torch}],
        tolerance=3e-2,
    ),
]
