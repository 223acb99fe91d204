"""Linear algebra: tridiagonal, sparse and small dense systems, and a covariance."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax import lax
from numba import prange
from numpy import float32 as f32
from torch import rand

from tasks.peers import jitted
from tasks.science.kernels import by_hand, library, rand64, raw, written
from tasks.task import Arguments, Task, sized

# Tridiagonal systems: one in each column of an atmosphere, and one long one

TRIDIAGONAL_COLUMNS = """
    w[k,s] = c[k,s] / (b[k,s] - a[k,s] * (w[k-1,s] ?? 0))
    y[k,s] = (d[k,s] - a[k,s] * (y[k-1,s] ?? 0)) / (b[k,s] - a[k,s] * (w[k-1,s] ?? 0))
    x[k,s] = y[k,s] - w[k,s] * (x[k+1,s] ?? 0)"""
TRIDIAGONAL_LONG = """
    w[k] = c[k] / (b[k] - a[k] * (w[k-1] ?? 0))
    y[k] = (d[k] - a[k] * (y[k-1] ?? 0)) / (b[k] - a[k] * (w[k-1] ?? 0))
    x[k] = y[k] - w[k] * (x[k+1] ?? 0)"""


def tridiagonal(*shape: int) -> Arguments:
    a, c = -rand64(shape), -rand64(shape)
    a[0] = c[-1] = 0
    return dict(a=a, b=2 + rand64(shape), c=c, d=rand64(shape))


@by_hand(
    "double* x, double* w, const double* a, const double* b, const double* c, const double* d, int n, int m",
    """
    EACH(s, m) {
        double cw = 0, cx = 0;
        for (int p = s; p < n * m; p += m) {
            double r = 1 / (b[p] - a[p] * cw);
            w[p] = cw = c[p] * r;
            x[p] = cx = (d[p] - a[p] * cx) * r;
        }
        for (int p = s + (n - 2) * m; p >= 0; p -= m) x[p] = cx = x[p] - w[p] * cx;
    }""",
    threads=lambda x: x.shape[1],
)
def thomas(x, w, a, b, c, d, n, m):
    for tile in prange((m + 127) // 128):
        lo, hi = np.uint64(128 * tile), np.uint64(min(128 * tile + 128, m))
        for s in range(lo, hi):
            w[0, s], x[0, s] = c[0, s] / b[0, s], d[0, s] / b[0, s]
        for k in range(1, n):
            for s in range(lo, hi):
                r = 1 / (b[k, s] - a[k, s] * w[k - 1, s])
                w[k, s], x[k, s] = c[k, s] * r, (d[k, s] - a[k, s] * x[k - 1, s]) * r
        for k in range(n - 2, -1, -1):
            for s in range(lo, hi):
                x[k, s] -= w[k, s] * x[k + 1, s]


def columns(a, b, c, d):
    thomas(x := library(d).empty_like(d), library(d).empty_like(d), a, b, c, d, *d.shape)
    return x


def columns_jax(a: Any, b: Any, c: Any, d: Any) -> Any:
    def down(last, row):
        r = 1 / (row[1] - row[0] * last[0])
        return ((row[2] * r, (row[3] - row[0] * last[1]) * r),) * 2

    zero = jnp.zeros_like(d[0])
    return lax.scan(
        lambda x, row: (row[1] - row[0] * x,) * 2, zero, lax.scan(down, (zero, zero), (a, b, c, d))[1], reverse=True
    )[1]


cyclic_reduction = raw(
    "double* to, const double* from, int n, int s",
    """
    const double *a = from, *b = a + n, *c = b + n, *d = c + n;
    EACH(i, n) {
        int lo = i >= s ? i - s : i, hi = i + s < n ? i + s : i;
        double l = lo < i ? a[i] / b[lo] : 0, h = hi > i ? c[i] / b[hi] : 0;
        to[i] = -l * a[lo], to[n + i] = b[i] - l * c[lo] - h * a[hi];
        to[2 * n + i] = -h * c[hi], to[3 * n + i] = d[i] - l * d[lo] - h * d[hi];
    }""",
    threads=lambda to: to.shape[1],
)


def one_system(a: Any, b: Any, c: Any, d: Any) -> Any:
    if library(d) is np:
        return columns(a[:, None], b[:, None], c[:, None], d[:, None])[:, 0]
    old, new = library(d).stack([a, b, c, d]), library(d).empty((4, len(d)))
    for level in range((len(d) - 1).bit_length()):
        cyclic_reduction(new, old, len(d), 1 << level)
        old, new = new, old
    return old[3] / old[1]


def one_system_jax(a, b, c, d):
    return lax.linalg.tridiagonal_solve(a, b, c, d[:, None])[:, 0]


# Fifty steps of conjugate gradients, on a Laplacian in compressed rows

CONJUGATE_GRADIENTS = """
    x[i] = 0 * b[i]; r[i] = b[i]; p[i] = b[i]; rr = sum[i](b[i]**2)
    for t in range(steps):
        q[i] = sum[k in range(ptr[i], ptr[i+1])](val[k] * p[col[k]])
        alpha = rr / sum[i](p[i] * q[i])
        x[i] += alpha * p[i]
        r[i] -= alpha * q[i]
        new = sum[i](r[i]**2)
        p[i] = r[i] + new / rr * p[i]
        rr = new
    return x"""


def laplacian(n: int) -> Arguments:
    row, shift = torch.arange(n * n)[:, None], torch.tensor([-n, -1, 0, 1, n])
    col = row + shift
    keep = (col >= 0) & (col < n * n) & ((col % n - row % n).abs() <= 1)
    ptr = torch.nn.functional.pad(keep.sum(1).cumsum(0), (1, 0))
    return dict(
        ptr=ptr.int(), col=col[keep].int(), val=torch.where(col == row, 4, -1)[keep].double(), b=rand64(n * n), steps=50
    )


@by_hand(
    "double* y, const int* ptr, const int* col, const double* val, const double* x, int n",
    """
    EACH(i, n) {
        double total = 0;
        for (int k = ptr[i]; k < ptr[i + 1]; k++) total += val[k] * x[col[k]];
        y[i] = total;
    }""",
    fastmath=False,
)
def sparse_product(y, ptr, col, val, x, n):
    for i in prange(n):
        total = 0.0
        for k in range(np.uint32(ptr[i]), np.uint32(ptr[i + 1])):
            total += val[k] * x[np.uint32(col[k])]
        y[i] = total


@by_hand(
    "double* y, const double* a, const double* x, const double* b, int n", "EACH(i, n) y[i] = *a * x[i] + *b * y[i];"
)
def combine(y, a, x, b, n):
    alpha, beta = a[0], b[0]
    for i in prange(n):
        y[i] = alpha * x[i] + beta * y[i]


def conjugate_gradients(ptr: Any, col: Any, val: Any, b: Any, steps: int) -> Any:
    x, r, p, q, n, one, rr = 0 * b, b.copy(), b.copy(), b.copy(), len(b), library(b).ones(1), b @ b
    for _ in range(steps):
        sparse_product(q, ptr, col, val, p, n)
        alpha = (rr / (p @ q)).reshape(1)
        combine(x, alpha, p, one, n)
        combine(r, -alpha, q, one, n)
        old, rr = rr, r @ r
        combine(p, one, r, (rr / old).reshape(1), n)
    return x


def conjugate_gradients_jax(ptr: Any, col: Any, val: Any, b: Any, *, steps: int) -> Any:
    def step(_, state):
        x, r, p, old = state
        q = jax.ops.segment_sum(val * p[col], row, len(b), indices_are_sorted=True)
        alpha = old / (p @ q)
        r = r - alpha * q
        return x + alpha * p, r, r + (r @ r) / old * p, r @ r

    row = jnp.repeat(jnp.arange(len(b), dtype=jnp.int32), jnp.diff(ptr), total_repeat_length=len(col))
    return lax.fori_loop(0, steps, step, (0 * b, b, b, b @ b))[0]


# Cholesky factors of many 8 x 8 matrices

CHOLESKY = """
    L[p,i,j] = 0 * A[p,i,j]
    for j in range(A.shape[1]):
        L[p,j,j] = sqrt(A[p,j,j] - sum[k in range(j)](L[p,j,k]**2))
        L[p,i,j] = (A[p,i,j] - sum[k in range(j)](L[p,i,k] * L[p,j,k])) / L[p,j,j] for i in range(j + 1, A.shape[1])
    return L"""


@by_hand(
    "float* L, const float* A, int n",
    """
    EACH(p, n) {
        alignas(16) float l[64];
        for (int q = 0; q < 16; q++) ((float4*)l)[q] = ((const float4*)A)[16 * p + q];
        #pragma unroll
        for (int q = 0; q < 64; q++) {
            int i = q / 8, j = q % 8;
            for (int k = 0; k < j; k++) l[q] -= l[8 * i + k] * l[8 * j + k];
            l[q] = j > i ? 0 : j == i ? sqrtf(l[q]) : l[q] / l[9 * j];
        }
        for (int q = 0; q < 16; q++) ((float4*)L)[16 * p + q] = ((float4*)l)[q];
    }""",
    threads=len,
)
def factorise(L, A, n):
    for p in prange(n):
        for i in range(8):
            for j in range(8):
                total = A[p, i, j]
                for k in range(j if j <= i else 0):
                    total -= L[p, i, k] * L[p, j, k]
                L[p, i, j] = f32(0) if j > i else np.sqrt(total) if j == i else total / L[p, j, j]


def cholesky(A):
    factorise(L := library(A).empty_like(A), A, len(A))
    return L


# A covariance matrix, which nobody writes by hand

COVARIANCE = """
    mu[j] = mean[i](X[i,j])
    C[j,k] = sum[i]((X[i,j] - mu[j]) * (X[i,k] - mu[k])) / (len(X) - 1)"""

TASKS = [
    Task(
        "science/tridiagonal-columns",
        TRIDIAGONAL_COLUMNS,
        sized(partial(tridiagonal, 80), (1 << 18, 5200, 150)),
        [written(columns), {"jax": jitted(columns_jax)}],
        tolerance=1e-9,
    ),
    Task(
        "science/tridiagonal-long",
        TRIDIAGONAL_LONG,
        sized(tridiagonal, (1 << 21, 42_000, 300)),
        [written(one_system), {"jax": jitted(one_system_jax)}],
        tolerance=1e-9,
    ),
    Task(
        "science/conjugate-gradients",
        CONJUGATE_GRADIENTS,
        sized(laplacian, (1024, 145, 24)),
        [written(conjugate_gradients), {"jax": jitted(conjugate_gradients_jax)}],
        tolerance=1e-6,
    ),
    Task(
        "science/batched-cholesky",
        CHOLESKY,
        sized(lambda n: dict(A=(B := rand(n, 8, 8)) + B.mT + 16 * torch.eye(8)), (1 << 19, 10_500, 10)),
        [
            written(cholesky),
            {"jax": jitted(lambda A: lax.linalg.cholesky(A, symmetrize_input=False))},
            {"torch": lambda A: torch.linalg.cholesky_ex(A).L},
        ],
    ),
    Task(
        "science/covariance",
        COVARIANCE,
        sized(lambda n: dict(X=rand64(n, 512)), (1 << 16, 1310, 20)),
        [{"jax": jitted(lambda X: jnp.cov(X, rowvar=False)), "torch": lambda X: torch.cov(X.T)}],
        tolerance=1e-9,
    ),
]
