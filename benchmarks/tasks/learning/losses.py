"""Losses, and the optimiser."""

import torch
import torch.nn.functional as F

from tasks.learning.layers import BF16, randn
from tasks.peers import compiled, on_gpu, outside
from tasks.task import Arguments, Size, Task

# Cross entropy. Liger's overwrites its arguments, so FLA's stands in.

entropy_fla = outside("fla.modules.fused_cross_entropy:cross_entropy_loss")


def entropy_inputs(size: Size) -> Arguments:
    n, vocabulary = size((2048, 32000), (40, 32000), (9, 300))
    return dict(
        x=3 * randn(n, vocabulary, dtype=BF16),
        label=torch.randint(vocabulary, (n,)).where(torch.arange(n) % 8 > 0, -100),
    )


def entropy_torch(x, label):
    return F.cross_entropy(x.float(), label, reduction="none")


# Connectionist temporal classification

CTC = """
    norm[t,b] = logsumexp[c](x[t,b,c])
    e[b,s] = label[b,s//2] if s % 2 == 1 else 0 for s in range(2 * label.shape[1] + 1)
    a[0,b,s] = x[0,b,e[b,s]] - norm[0,b] if s < 2 else -inf
    a[t,b,s] = x[t,b,e[b,s]] - norm[t,b] + logaddexp(logaddexp(a[t-1,b,s], a[t-1,b,s-1] ?? -inf),
                                                     a[t-1,b,s-2] if s >= 2 and e[b,s] != e[b,s-2] else -inf)
    loss[b] = -logaddexp(a[frames[b]-1,b,2*length[b]], a[frames[b]-1,b,2*length[b]-1])"""


def ctc_inputs(size: Size) -> Arguments:
    t, b, c, s = size((800, 64, 256, 100), (200, 10, 256, 50), (19, 3, 6, 4))
    return dict(
        x=randn(t, b, c),
        label=torch.randint(1, c, (b, s)),
        frames=torch.randint(3 * t // 4, t + 1, (b,)),
        length=torch.randint(s // 2, s + 1, (b,)),
    )


def ctc_torch(x, label, frames, length):
    return F.ctc_loss(x.log_softmax(-1), label, frames, length, reduction="none")


# A step of AdamW

ADAMW = """
    m1[i] = 0.9 * m[i] + 0.1 * g[i]
    v1[i] = 0.999 * v[i] + 0.001 * g[i]**2
    p1[i] = p[i] * (1 - 0.01 * lr) - lr * m1[i] / (1 - 0.9**step) / (sqrt(v1[i] / (1 - 0.999**step)) + 1e-8)
    return p1, m1, v1"""


def adamw_inputs(size: Size) -> Arguments:
    n = size(1 << 25, 1 << 19, 100)
    return dict(p=randn(n) / 100, g=randn(n), m=randn(n), v=randn(n) ** 2, lr=1e-3, step=10)


def adamw_plain(p, g, m, v, lr, step):
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    return p * (1 - 0.01 * lr) - lr * m / (1 - 0.9**step) / ((v / (1 - 0.999**step)) ** 0.5 + 1e-8), m, v


TASKS = [
    Task(
        "learning/cross-entropy-train",
        "loss[n] = logsumexp[c](float32(x[n,c])) - x[n,label[n]] if label[n] != -100 else 0",
        entropy_inputs,
        [
            {"torch": entropy_torch},
            on_gpu(compiled(entropy_torch)),
            on_gpu({"fla": lambda x, label: entropy_fla(x, label)[0]}),
        ],
        train=("x",),
        tolerance=1e-2,
    ),
    Task("learning/ctc-train", CTC, ctc_inputs, [{"torch": ctc_torch}], train=("x",), tolerance=1e-2),
    Task("learning/adamw", ADAMW, adamw_inputs, [{"torch": adamw_plain}, on_gpu(compiled(adamw_plain))]),
]
