"""The steps that generate a token."""

import torch

from tasks.learning.layers import BF16, randn
from tasks.peers import compiled, on_gpu
from tasks.task import Arguments, Size, Task

# A product with quantised weights


def matvec_inputs(size: Size) -> Arguments:
    m, n = size((28672, 8192), (1152, 4096), (32, 64))
    return dict(
        W=torch.randint(-127, 128, (m, n), dtype=torch.int8), scale=randn(m, dtype=BF16) / 127, x=randn(n, dtype=BF16)
    )


def matvec_fused(W, scale, x):
    return ((W.float() * x.float()).sum(1) * scale).to(x.dtype)


MATVECS = {
    "torch": lambda W, scale, x: W.to(x.dtype) @ x * scale,
    "torch int8pack": lambda W, scale, x: torch._weight_int8pack_mm(x[None], W, scale)[0],
}

# Sampling by the Gumbel trick. Every contender is given the same noise.


def sampling_inputs(size: Size) -> Arguments:
    shape = size((256, 128_000), (5, 128_000), (3, 50))
    return dict(x=3 * randn(*shape), heat=torch.rand(shape[0]) + 0.5, u=torch.rand(shape))


def sampling_torch(x, heat, u):
    return (x / heat[:, None] - (-u.log()).log()).argmax(1)


TASKS = [
    Task(
        "learning/int8-matvec",
        "y[i] = scale[i] * sum[j](W[i,j] * x[j])",
        matvec_inputs,
        [MATVECS, on_gpu(compiled(matvec_fused))],
        tolerance=2e-2,
    ),
    Task(
        "learning/gumbel-sampling",
        "token[n] = argmax[c](x[n,c] / heat[n] - log(-log(u[n,c])))",
        sampling_inputs,
        [{"torch": sampling_torch}, on_gpu(compiled(sampling_torch))],
    ),
]
