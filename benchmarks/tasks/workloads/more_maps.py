"""Maps, reductions and contractions beside the main ones: other layouts, types and operators."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import torch
from torch import rand, randn
from torch.nn import functional

from tasks.peers import Function, compiled
from tasks.task import Offer, Peers, Task, sized
from tasks.workloads.workload import ELEMENTS, SIDE, formula, frameworks, ints, native, workload

LAYER_NORM = """
m[i] = mean[j](float32(X[i,j]))
v[i] = mean[j]((X[i,j] - m[i])**2)
Y[i,j] = {}((X[i,j] - m[i]) * rsqrt(v[i] + 1e-5) * g[j] + b[j])
"""
PADDED = "V[i,j] = (U[i-1,j] ?? 0) + (U[i+1,j] ?? 0) + (U[i,j-1] ?? 0) + (U[i,j+1] ?? 0) - 4 * U[i,j]"
CONVOLUTION = """
Y[b,i,j,o] = sum[p,q,c]((X[b,i+p-1,j+q-1,c] ?? 0) * W[o,p,q,c]) for i in range(X.shape[1]), j in range(X.shape[2])
"""

ORDER = 4096, 1024, 128


def in_torch(function: Function) -> Offer:
    return lambda _: {"torch": function, "torch.compile": torch.compile(function, dynamic=False)}


def tuned_convolution(_: str) -> Peers:
    """With channels last, which cuDNN likes best, and with the fastest of its algorithms."""

    def convolve(X: Any, W: Any) -> Any:
        return functional.conv2d(X.permute(0, 3, 1, 2), W.permute(0, 3, 1, 2), padding=1).permute(0, 2, 3, 1)

    torch.backends.cudnn.benchmark = True
    return {"torch": convolve}


def layer_norm_in_jax(X: Any, g: Any, b: Any) -> Any:
    centred = X.astype(jnp.float32) - X.mean(1, jnp.float32, keepdims=True)
    return (centred * jax.lax.rsqrt((centred**2).mean(1, keepdims=True) + 1e-5) * g + b).astype(X.dtype)


def laplacian(padded: Any) -> Any:
    return padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:] - 4 * padded[1:-1, 1:-1]


def window_sum(U: Any, W: Any) -> Any:
    return sum(U[p : len(U) - 2 + p, q : len(U) - 2 + q] * W[p, q] for p in range(3) for q in range(3))


def layer_norm(name: str, width: int, tolerance: float) -> Task:
    draw = partial(randn, dtype=getattr(torch, name))
    return workload(
        f"more/reduce/layer-norm-{name}",
        LAYER_NORM.format(name),
        sized(lambda n: dict(X=draw(n // width, width), g=draw(width), b=draw(width)), ELEMENTS),
        [in_torch(lambda X, g, b: functional.layer_norm(X, g.shape, g, b)), {"jax": jax.jit(layer_norm_in_jax)}],
        tolerance=tolerance,
    )


def product(A, B):
    return A @ B


TASKS = [
    workload(
        "more/map/permutation",
        "Y[a,c,d,b] = X[a,b,c,d]",
        sized(lambda n: dict(X=rand(n, 64, 64, 64)), (256, 64, 2)),
        [
            in_torch(lambda X: X.permute(0, 2, 3, 1).contiguous()),
            native(lambda X: X.transpose(0, 2, 3, 1).copy()),
            {"jax": jax.jit(lambda X: X.transpose(0, 2, 3, 1))},
        ],
    ),
    workload(
        "more/map/padded-stencil",
        PADDED,
        sized(lambda side: dict(U=rand(side, side)), SIDE),
        [
            in_torch(lambda U: laplacian(functional.pad(U, (1, 1, 1, 1)))),
            {"jax": jax.jit(lambda U: laplacian(jnp.pad(U, 1)))},
        ],
    ),
    workload(
        "more/map/int8",
        "C[k] = max(A[k] + B[k], 0)",
        sized(lambda n: dict(A=ints(60, 4 * n, dtype=torch.int8) - 30, B=ints(60, 4 * n, dtype=torch.int8)), ELEMENTS),
        formula(lambda m, A, B: (A + B).clip(0)),
    ),
    workload(
        "more/map/waves",
        "y[k] = sin(x[k]) * erf(x[k])",
        sized(lambda n: dict(x=randn(n)), ELEMENTS),
        [in_torch(lambda x: x.sin() * x.erf()), {"jax": jax.jit(lambda x: jnp.sin(x) * jax.lax.erf(x))}],
    ),
    layer_norm("float32", 1024, 1e-3),
    layer_norm("bfloat16", 4096, 1e-2),
    workload(
        "more/reduce/sum",
        "s = sum[k](x[k])",
        sized(lambda n: dict(x=rand(n)), ELEMENTS),
        formula(lambda m, x: m.asarray(x.sum())),
    ),
    workload(
        "more/reduce/argmin",
        "a[i] = argmin[j](X[i,j])",
        sized(lambda n: dict(X=randn(n // 4096, 4096)), ELEMENTS),
        formula(lambda m, X: X.argmin(1)),
        tolerance=1e-9,
    ),
    workload(
        "more/reduce/convolution-3x3",
        "V[i,j] = sum[p,q](U[i+p,j+q] * W[p,q])",
        sized(lambda side: dict(U=rand(side + 2, side + 2), W=rand(3, 3)), SIDE),
        [
            frameworks(lambda m, U, W: window_sum(U, W)),
            {"torch conv2d": lambda U, W: functional.conv2d(U[None], W[None, None])[0]},
        ],
    ),
    workload(
        "more/reduce/convolution-channels",
        "Y[b,o,i,j] = sum[c,p,q](X[b,c,i+p,j+q] * W[o,c,p,q])",
        sized(lambda n: dict(X=rand(n, 64, 58, 58), W=rand(64, 64, 3, 3)), (32, 8, 1)),
        [
            {"torch": lambda X, W: functional.conv2d(X, W)},
            {"jax": jax.jit(lambda X, W: jax.lax.conv(X, W, (1, 1), "VALID"))},
        ],
    ),
    workload(
        "more/reduce/convolution-bfloat16",
        CONVOLUTION,
        sized(lambda n: dict(X=randn(n, 56, 56, 64).bfloat16(), W=randn(64, 3, 3, 64).bfloat16()), (64, 8, 1)),
        [tuned_convolution],
        tolerance=1e-2,
    ),
    workload(
        "more/reduce/nearest-neighbour",
        "r[i] = min[j](sum[d]((X[i,d] - Y[j,d])**2))",
        sized(lambda n: dict(X=rand(n, 32), Y=rand(n, 32)), (1 << 14, 1 << 12, 256)),
        [
            {"torch cdist": lambda X, Y: torch.cdist(X, Y).amin(1) ** 2},
            compiled(lambda X, Y: ((X[:, None] - Y[None]) ** 2).sum(2).amin(1)),
        ],
    ),
    workload(
        "more/reduce/batched-product",
        "C[b,i,j] = A[b,i,k] * B[b,k,j]",
        sized(lambda n: dict(A=randn(n, 128, 64), B=randn(n, 64, 128)), (1024, 256, 4)),
        [native(product), {"torch": product, "jax": jax.jit(product)}],
    ),
    workload(
        "more/reduce/product-bfloat16",
        "C[i,j] = A[i,k] * B[k,j]",
        sized(lambda n: dict(A=randn(n, n).bfloat16(), B=randn(n, n).bfloat16()), ORDER),
        [{"torch": product}],
        tolerance=1e-2,
    ),
    workload(
        "more/reduce/product-int32",
        "C[i,j] = sum[k](int32(A[i,k] * B[k,j]))",
        sized(lambda n: {name: ints(99, n // 2, n // 2) for name in "AB"}, ORDER),
        [native(product), {"jax": jax.jit(product)}],
        tolerance=1e-9,
    ),
    workload(
        "more/reduce/three-factors",
        "y[i] = A[i,j] * B[j,k] * x[k]",
        sized(lambda side: dict(A=randn(side, side), B=randn(side, side), x=randn(side)), SIDE),
        formula(lambda m, A, B, x: A @ (B @ x)),
    ),
]
