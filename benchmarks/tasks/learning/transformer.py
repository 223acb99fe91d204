"""The layers of a transformer between its matrix products."""

import torch.nn.functional as F

from tasks.learning.layers import BF16, randn
from tasks.peers import compiled, on_gpu, outside
from tasks.task import Arguments, Size, Task

# Causal depthwise convolution and SiLU

CAUSAL_CONV = """
    def silu(v) = v * sigmoid(v)
    y[b,t,d] = silu(bias[d] + sum[k](w[d,k] * (x[b,t+k-3,d] ?? 0))) for t in range(x.shape[1])"""
conv_fla = outside("fla.modules.causal_conv1d:causal_conv1d")


def conv_inputs(size: Size) -> Arguments:
    b, t, d = size((8, 2048, 2048), (2, 512, 640), (2, 19, 32))
    return dict(x=randn(b, t, d, dtype=BF16), w=randn(d, 4, dtype=BF16) / 2, bias=randn(d, dtype=BF16))


def conv_torch(x, w, bias):
    return F.silu(F.conv1d(x.mT, w[:, None], bias, padding=3, groups=len(w))[..., :-3]).mT


def conv_shifts(x, w, bias):
    padded = F.pad(x, (0, 0, 3, 0)).float()
    return F.silu(bias + sum(padded[:, k : k + x.shape[1]] * w[:, k] for k in range(4))).to(x.dtype)


# A residual sum and its normalisation

RMS_NORM = """
    s[n,d] = x[n,d] + r[n,d]
    scale[n] = rsqrt(mean[d](s[n,d]**2) + 1e-6)
    y[n,d] = s[n,d] * scale[n] * w[d]"""
rms_liger = outside("liger_kernel.ops.fused_add_rms_norm:LigerFusedAddRMSNormFunction.apply")
rms_fla = outside("fla.modules.norm.layernorm:rms_norm")


def norm_inputs(size: Size) -> Arguments:
    n, d = size((16384, 4096), (320, 4096), (7, 64))
    return dict(x=randn(n, d, dtype=BF16), w=randn(d, dtype=BF16), r=randn(n, d, dtype=BF16))


def rms_torch(x, r, w):
    return F.rms_norm(x + r, w.shape, w, 1e-6)


RMS_KERNELS = {
    "liger": lambda x, r, w: rms_liger(x, r, w, 1e-6, 0.0, "llama", False)[0],
    "fla": lambda x, r, w: rms_fla(x, w, None, r, 1e-6),
}

# SwiGLU. Liger's overwrites its arguments, so FLA's stands in.

swiglu_fla = outside("fla.modules.activations:swiglu")


def swiglu_inputs(size: Size) -> Arguments:
    return {name: randn(*size((4096, 14336), (80, 14336), (7, 64)), dtype=BF16) for name in "ab"}


def swiglu_torch(a, b):
    return F.silu(a) * b


TASKS = [
    Task(
        "learning/causal-conv-train",
        CAUSAL_CONV,
        conv_inputs,
        [
            {"torch": conv_torch},
            on_gpu(compiled(conv_shifts)),
            on_gpu({"fla": lambda x, w, bias: conv_fla(x, w, bias, activation="silu")[0]}),
        ],
        train=("x", "w", "bias"),
        tolerance=2e-2,
    ),
    Task(
        "learning/rms-norm-train",
        RMS_NORM,
        norm_inputs,
        [{"torch": rms_torch}, on_gpu(compiled(rms_torch)), on_gpu(RMS_KERNELS)],
        train=("x", "r", "w"),
        tolerance=2e-2,
    ),
    Task(
        "learning/swiglu-train",
        "y[n,d] = a[n,d] * sigmoid(a[n,d]) * b[n,d]",
        swiglu_inputs,
        [{"torch": swiglu_torch}, on_gpu(compiled(swiglu_torch)), on_gpu({"fla": lambda a, b: swiglu_fla(a, b)})],
        train=("a", "b"),
        tolerance=2e-2,
    ),
]
