"""Forward plus backward: each contender returns the result, and the gradients of all its float arguments."""

import dataclasses

import torch
import torch.nn.functional as F
from torch import randn

from tasks.peers import compiled
from tasks.task import Arguments, Peers, Size, Task
from tasks.workloads import maps, recurrences, scatters

TRAINED = {
    "reduce/softmax": ("X",),
    "reduce/gaussian-kernel": ("X", "Y", "w"),
    "scatter/graph-messages": ("X", "w"),
    "recur/gated": ("x", "a"),
    "recur/nonlinear": ("x",),
}


def training(forward: Task) -> Task:
    def with_gradients(device: str) -> Peers:
        peers = forward.peers_on(device).items()
        return {label: peer for label, peer in peers if label.split()[0] in ("torch", "torch.compile", "jax")}

    name = "train/" + forward.name.partition("/")[2]
    return dataclasses.replace(forward, name=name, peers=[with_gradients], train=TRAINED[forward.name])


def linear_entropy_inputs(size: Size) -> Arguments:
    n, width, vocabulary = size((8192, 1024, 32000), (512, 256, 32000), (9, 16, 300))
    return dict(
        x=randn(n, width).bfloat16(),
        W=(2 * randn(vocabulary, width) / width**0.5).bfloat16(),
        label=torch.randint(vocabulary, (n,)),
    )


def linear_entropy(x, W, label):
    return F.cross_entropy(F.linear(x, W).float(), label).to(x.dtype)


TASKS = [training(task) for topic in (maps, scatters, recurrences) for task in topic.TASKS if task.name in TRAINED]
TASKS += [
    dataclasses.replace(task, name="train/softmax-small", inputs=lambda _: dict(X=randn(64, 300)), latency=True)
    for task in TASKS
    if task.name == "train/softmax"
]
TASKS.append(
    Task(
        "train/linear-cross-entropy",
        "z[n,c] = sum[d](x[n,d] * W[c,d]); loss = mean[n](logsumexp[c](z[n,c]) - z[n,label[n]])",
        linear_entropy_inputs,
        [{"torch": linear_entropy}, compiled(linear_entropy)],
        train=("x", "W"),
        tolerance=1e-2,
    )
)
