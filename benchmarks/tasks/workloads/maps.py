"""Maps, reductions and contractions."""

import jax
import torch
from torch import rand, randn

from tasks.task import Peers, Task, sized
from tasks.workloads.workload import ELEMENTS, SIDE, formula, fused, ints, native, workload, written

PRODUCT = "C[k] = A[k] * B[k]"
POINTS = 1 << 15, 1 << 12, 256
NODES = 2048, 512, 64


def softmax_peers(_device: str) -> Peers:
    return {
        "torch": lambda X: X.softmax(1),
        "torch.compile": torch.compile(lambda X: X.softmax(1)),
        "jax": jax.jit(lambda X: jax.nn.softmax(X, 1)),
    }


def h_of_ax(label: str, sides: tuple[int, int, int], latency: bool) -> Task:
    return workload(
        f"reduce/h-of-Ax-{label}",
        "z[i] = tanh(sum[j](A[i,j] * x[j]))",
        sized(lambda side: dict(A=randn(side, side), x=randn(side) / side**0.5), sides),
        formula(lambda m, A, x: m.tanh(A @ x)),
        latency=latency,
    )


TASKS = [
    workload(
        "map/product-80k",
        PRODUCT,
        lambda _: dict(A=rand(80_000), B=rand(80_000)),
        formula(lambda m, A, B: A * B),
        latency=True,
    ),
    workload(
        "map/product-int32",
        PRODUCT,
        sized(lambda n: dict(A=ints(999, n), B=ints(999, n)), ELEMENTS),
        formula(lambda m, A, B: A * B),
    ),
    workload(
        "map/bias-gelu",
        "def gelu(v) = 0.5 * v * (1 + tanh(0.7978845608 * (v + 0.044715 * v**3)))\nY[i,j] = gelu(X[i,j] + b[j])",
        sized(lambda side: dict(X=randn(side, side), b=randn(side)), SIDE),
        formula(lambda m, X, b: 0.5 * (v := X + b) * (1 + m.tanh(0.7978845608 * (v + 0.044715 * v * v * v)))),
    ),
    workload(
        "map/add-transposed",
        "C[i,j] = A[i,j] + B[j,i]",
        sized(lambda side: dict(A=rand(side, side), B=rand(side, side)), SIDE),
        formula(lambda m, A, B: A + B.T),
    ),
    workload(
        "map/stencil",
        "V[i,j] = U[i,j+1] + U[i+2,j+1] + U[i+1,j] + U[i+1,j+2] - 4 * U[i+1,j+1]",
        sized(lambda side: dict(U=rand(side + 2, side + 2)), SIDE),
        formula(lambda m, U: U[:-2, 1:-1] + U[2:, 1:-1] + U[1:-1, :-2] + U[1:-1, 2:] - 4 * U[1:-1, 1:-1]),
    ),
    h_of_ax("1k", (1024, 1024, 1024), latency=True),
    h_of_ax("large", SIDE, latency=False),
    workload(
        "reduce/columns",
        "s[j] = sum[i](X[i,j]**2)",
        sized(lambda n: dict(X=randn(n // 64, 64)), ELEMENTS),
        formula(lambda m, X: (X * X).sum(0)),
    ),
    workload(
        "reduce/softmax",
        "m[i] = max[j](X[i,j]); s[i] = sum[j](exp(X[i,j] - m[i])); P[i,j] = exp(X[i,j] - m[i]) / s[i]",
        sized(lambda n: dict(X=randn(n // 4096, 4096)), ELEMENTS),
        [softmax_peers],
    ),
    workload(
        "reduce/gaussian-kernel",
        "u[i] = sum[j](exp(-sum[d]((X[i,d] - Y[j,d])**2)) * w[j])",
        sized(lambda n: dict(X=rand(n, 3), Y=rand(n, 3), w=rand(n)), POINTS),
        [fused(lambda m, X, Y, w: (m.exp(-((X[:, None] - Y[None]) ** 2).sum(2)) * w).sum(1)), written("gaussian")],
    ),
    workload(
        "reduce/min-plus",
        "C[i,j] = min[k](A[i,k] + B[k,j])",
        sized(lambda n: dict(A=rand(n, n), B=rand(n, n)), NODES),
        [fused(lambda m, A, B: m.amin(A[:, :, None] + B[None], 1)), written("min_plus")],
    ),
    workload(
        "reduce/matmul",
        "C[i,j] = A[i,k] * B[k,j]",
        sized(lambda n: dict(A=randn(2 * n, 2 * n), B=randn(2 * n, 2 * n)), NODES),
        [native(lambda A, B: A @ B), {"torch": lambda A, B: A @ B}],
    ),
]
