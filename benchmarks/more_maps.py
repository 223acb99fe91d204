"""Maps, reductions and contractions beside the main ones: other layouts, types and operators."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch.nn import functional
from workloads import Peers, Workload, frameworks

LAYER_NORM = """
m[i] = mean[j](float32(X[i,j]))
v[i] = mean[j]((X[i,j] - m[i])**2)
Y[i,j] = {}((X[i,j] - m[i]) * rsqrt(v[i] + 1e-5) * g[j] + b[j])
"""
PADDED = "V[i,j] = (U[i-1,j] ?? 0) + (U[i+1,j] ?? 0) + (U[i,j-1] ?? 0) + (U[i,j+1] ?? 0) - 4 * U[i,j]"


def in_torch(function: Callable[..., Any]) -> Peers:
    return {"torch": function, "torch.compile": torch.compile(function, dynamic=False)}


def layer_norm_in_jax(X: Any, g: Any, b: Any) -> Any:
    centred = X.astype(jnp.float32) - X.mean(1, jnp.float32, keepdims=True)
    return (centred * jax.lax.rsqrt((centred**2).mean(1, keepdims=True) + 1e-5) * g + b).astype(X.dtype)


def laplacian(padded: Any) -> Any:
    return padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:] - 4 * padded[1:-1, 1:-1]


def window_sum(U: Any, W: Any) -> Any:
    return sum(U[p : len(U) - 2 + p, q : len(U) - 2 + q] * W[p, q] for p in range(3) for q in range(3))


def workloads(device: str) -> Iterator[Workload]:
    gpu = device == "cuda"
    xp = __import__("cupy") if gpu else np
    native = xp.__name__
    n = 1 << (26 if gpu else 24)
    side = int(n**0.5)
    rand, randn = (functools.partial(draw, device=device) for draw in (torch.rand, torch.randn))

    def ints(top: int, *shape: int, dtype: torch.dtype = torch.int8) -> torch.Tensor:
        return torch.randint(top, shape, dtype=dtype, device=device)

    def formula(f: Callable[..., Any]) -> Peers:
        return {native: functools.partial(f, xp)} | frameworks(f)

    yield Workload(
        "more/map/permutation",
        "Y[a,c,d,b] = X[a,b,c,d]",
        lambda: dict(X=rand(n >> 18, 64, 64, 64)),
        in_torch(lambda X: X.permute(0, 2, 3, 1).contiguous())
        | {native: lambda X: X.transpose(0, 2, 3, 1).copy(), "jax": jax.jit(lambda X: X.transpose(0, 2, 3, 1))},
    )
    yield Workload(
        "more/map/padded-stencil",
        PADDED,
        lambda: dict(U=rand(side, side)),
        in_torch(lambda U: laplacian(functional.pad(U, (1, 1, 1, 1))))
        | {"jax": jax.jit(lambda U: laplacian(jnp.pad(U, 1)))},
    )
    yield Workload(
        "more/map/int8",
        "C[k] = max(A[k] + B[k], 0)",
        lambda: dict(A=ints(60, 4 * n) - 30, B=ints(60, 4 * n)),
        formula(lambda m, A, B: (A + B).clip(0)),
    )
    yield Workload(
        "more/map/waves",
        "y[k] = sin(x[k]) * erf(x[k])",
        lambda: dict(x=randn(n)),
        in_torch(lambda x: x.sin() * x.erf()) | {"jax": jax.jit(lambda x: jnp.sin(x) * jax.lax.erf(x))},
    )

    for name, dtype, width in (("float32", torch.float32, 1024), ("bfloat16", torch.bfloat16, 4096)):
        yield Workload(
            f"more/reduce/layer-norm-{name}",
            LAYER_NORM.format(name),
            lambda d=dtype, w=width: dict(X=randn(n // w, w, dtype=d), g=randn(w, dtype=d), b=randn(w, dtype=d)),
            in_torch(lambda X, g, b: functional.layer_norm(X, g.shape, g, b)) | {"jax": jax.jit(layer_norm_in_jax)},
            tolerance=1e-3 if dtype is torch.float32 else 1e-2,
        )
    yield Workload(
        "more/reduce/sum", "s = sum[k](x[k])", lambda: dict(x=rand(n)), formula(lambda m, x: m.asarray(x.sum()))
    )
    yield Workload(
        "more/reduce/argmin",
        "a[i] = argmin[j](X[i,j])",
        lambda: dict(X=randn(n // 4096, 4096)),
        formula(lambda m, X: X.argmin(1)),
        tolerance=1e-9,
    )
    yield Workload(
        "more/reduce/convolution-3x3",
        "V[i,j] = sum[p,q](U[i+p,j+q] * W[p,q])",
        lambda: dict(U=rand(side + 2, side + 2), W=rand(3, 3)),
        frameworks(lambda m, U, W: window_sum(U, W))
        | {"torch conv2d": lambda U, W: functional.conv2d(U[None], W[None, None])[0]},
    )
    yield Workload(
        "more/reduce/convolution-channels",
        "Y[b,o,i,j] = sum[c,p,q](X[b,c,i+p,j+q] * W[o,c,p,q])",
        lambda: dict(X=rand(n >> 21, 64, 58, 58), W=rand(64, 64, 3, 3)),
        {
            "torch": lambda X, W: functional.conv2d(X, W),
            "jax": jax.jit(lambda X, W: jax.lax.conv(X, W, (1, 1), "VALID")),
        },
    )
    points = 1 << (14 if gpu else 12)
    yield Workload(
        "more/reduce/nearest-neighbour",
        "r[i] = min[j](sum[d]((X[i,d] - Y[j,d])**2))",
        lambda: dict(X=rand(points, 32), Y=rand(points, 32)),
        {
            "torch cdist": lambda X, Y: torch.cdist(X, Y).amin(1) ** 2,
            "torch.compile": torch.compile(lambda X, Y: ((X[:, None] - Y[None]) ** 2).sum(2).amin(1), dynamic=False),
        },
    )
    product = {native: lambda A, B: A @ B, "torch": lambda A, B: A @ B}
    yield Workload(
        "more/reduce/batched-product",
        "C[b,i,j] = A[b,i,k] * B[b,k,j]",
        lambda: dict(A=randn(n >> 16, 128, 64), B=randn(n >> 16, 64, 128)),
        product | {"jax": jax.jit(lambda A, B: A @ B)},
    )
    order = 4096 if gpu else 1024
    yield Workload(
        "more/reduce/product-bfloat16",
        "C[i,j] = A[i,k] * B[k,j]",
        lambda: dict(A=randn(order, order).bfloat16(), B=randn(order, order).bfloat16()),
        {"torch": product["torch"]},
        tolerance=1e-2,
    )
    yield Workload(
        "more/reduce/product-int32",
        "C[i,j] = sum[k](int32(A[i,k] * B[k,j]))",
        lambda: {name: ints(99, order // 2, order // 2, dtype=torch.int32) for name in "AB"},
        {native: product[native], "jax": jax.jit(lambda A, B: A @ B)},
        tolerance=1e-9,
    )
    yield Workload(
        "more/reduce/three-factors",
        "y[i] = A[i,j] * B[j,k] * x[k]",
        lambda: dict(A=randn(side, side), B=randn(side, side), x=randn(side)),
        formula(lambda m, A, B, x: A @ (B @ x)),
    )
