"""Forward plus backward: each contender returns the result, and the gradients of all its float arguments."""

import dataclasses

from torch import randn

from tasks.task import Peers, Task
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


TASKS = [training(task) for topic in (maps, scatters, recurrences) for task in topic.TASKS if task.name in TRAINED]
TASKS += [
    dataclasses.replace(task, name="train/softmax-small", inputs=lambda _: dict(X=randn(64, 300)), latency=True)
    for task in TASKS
    if task.name == "train/softmax"
]
