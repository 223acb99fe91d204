"""Calls that reach each CUDA skeleton, type and kind of atomic operation."""

import backends
import ml_dtypes
import numpy as np
from gradients import gradient_of

N = 1 << 17


def calls():
    def ones(*shape, dtype="f4"):
        return np.ones(shape, dtype)

    bins, rows = np.arange(N) % 100, np.arange(0, N + 1, 64)
    for dtype in ("f2", ml_dtypes.bfloat16, "f4", "f8", "c8", "i1", "i8"):
        yield "y[i] = x[i] * x[i] + x[i]", {}, dict(x=ones(N, dtype=dtype))
        yield "c[a[i]] += x[i]", {}, dict(c=ones(100, dtype=dtype), a=bins, x=ones(N, dtype=dtype))
        yield "c[a[i]] += x[i]", {}, dict(c=ones(64 * N, dtype=dtype), a=bins[:4096], x=ones(4096, dtype=dtype))
    for source in (
        "y[i] = erf(x[i]) ** tanh(x[i]) + log1p(x[i]) // x[i] + max(x[i], i)",
        "s = prod[i](x[i]); k = argmax[i](x[i]); m = logsumexp[i](x[i]); return s, k, m",
        "y[t] = x[t] + 0.5 * (y[t-1] ?? 0)",
        "y[t] = x[t] + 0.5 * (y[t-1] ?? 0) - 0.25 * (y[t-2] ?? 0)",
        "y[t] = clip((y[t-1] ?? 0) + x[t], 0, 9)",
        "y[t] = max(y[t-1] ?? 0, x[t])",
        "y[k] = filter[t](normal(1, t) if x[t] > uniform(1, t))[k] ?? 0 for k in range(99999)",
    ):
        yield source, {}, dict(x=ones(N))
    for source in (
        "Y[j,i] = X[i,j] + 1",
        "m[i] = max[j](X[i,j]); e[i,j] = exp(X[i,j] - m[i]); Y[i,j] = e[i,j] / sum[k](e[i,k])",
        "s[j] = sum[i](X[i,j])",
        "Y[i,k] = sort[j](X[i,j])[k]",
        "Y[i,k] = argsort[j](X[i,j])[k] for k in range(4)",
        "D[i,j] = min[k](X[i,k] + X[k,j])",
        "Y[b,t] = tanh(X[b,t] + (Y[b,t-1] ?? 0))",
        "Y[i,j] = X[i,j] + min(Y[i-1,j] ?? 0, Y[i,j-1] ?? 0)",
        "y[i] = X[0,i]\nfor t in range(9):\n  y[i] = tanh(y[i] + X[t,i])",
        "Y[t,j] = X[t,j] + max[k]((Y[t-1,k] ?? 0) + X[k,j])",
    ):
        yield source, {}, dict(X=ones(512, 512))
    yield "y[r] = sum[k in range(s[r], s[r+1])](x[k])", {}, dict(s=rows, x=ones(N))
    for dtype in ("f2", ml_dtypes.bfloat16, "f4"):
        source = "Y[i,e] = sum[j](sigmoid(sum[d](X[i,d] * X[j,d])) * X[j,e] if j <= i)"
        yield source, {}, dict(X=ones(2048, 16, dtype=dtype))
    yield "C[a[i],j] += X[i,j]", {}, dict(C=ones(100, 64), a=bins[:4096], X=ones(4096, 64))
    yield "x[i] += x[a[i]] in order", {}, dict(a=bins, x=ones(N))
    yield "y[i] = h(x[i])", dict(cpp="#include <cmath>\nfloat h(float v) { return std::exp(v); }"), dict(x=ones(N))
    for update, options in [
        ("+= x[i]", dict(deterministic=True)),
        ("= max(c[a[i]], x[i])", {}),
        ("= x[i]", dict(check="deferred")),
        ("= 0.5 * c[a[i]] + x[i]", {}),
        ("= sin(c[a[i]] + x[i])", {}),
    ]:
        yield f"c[a[i]] {update}", options, dict(c=ones(100), a=bins, x=ones(N))


def kernels():
    """Those of the calls and some gradients, each with its arguments."""
    for source, options, arguments in calls():
        yield backends.GPU.kernel(source, **options), arguments
    for source, items, weights in [
        ("h[t,d,n] = tanh((h[t-1,d,n] ?? 0) + X[t,d] * W[t,n]); y[t,d] = sum[n](h[t,d,n])", (256, 1024), (256, 16)),
        ("y[i,j] = W[0,j] * X[i,j] / sqrt(mean[k](X[i,k] ** 2))", (8192, 512), (1, 512)),
    ]:
        X, W = np.ones(items, "f4"), np.ones(weights, "f4")
        yield gradient_of(backends.GPU.kernel(source), ["X", "W"], trusted=True), {"X": X, "W": W, "grad y": X}


def compile_all():
    for kernel, arguments in kernels():
        backends.GPU.call(kernel, arguments)
    print("compiled")
