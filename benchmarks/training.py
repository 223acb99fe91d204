"""Forward plus backward: each contender returns the result, and the gradients of all its float arguments."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import torch
import workloads as forward
from workloads import Workload

# A forward workload, and the argument whose shape its result has.
CHOSEN = {
    "recur/gated": "x",
    "recur/nonlinear": "x",
    "reduce/gaussian-kernel": "w",
    "reduce/softmax": "X",
    "scatter/graph-messages": "X",
}


def in_torch(function: Callable[..., Any]) -> Callable[..., Any]:
    def step(seed: Any, **arguments: Any) -> Any:
        leaves = {k: v.detach().requires_grad_() for k, v in arguments.items() if getattr(v, "dtype", 0) == seed.dtype}
        result = function(**arguments | leaves)
        return result.detach(), *torch.autograd.grad(result, list(leaves.values()), seed)

    return step


def in_jax(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.partial(jax.jit, static_argnums=(0, 1))
    def compiled(names: Any, numbers: Any, seed: Any, arrays: Any) -> Any:
        def of_floats(*floats: Any) -> Any:
            return function(**arrays | dict(numbers) | dict(zip(names, floats, strict=True)))

        result, pull_back = jax.vjp(of_floats, *(arrays[name] for name in names))
        return result, *pull_back(seed)

    def step(seed: Any, **arguments: Any) -> Any:
        arrays = {name: value for name, value in arguments.items() if isinstance(value, jax.Array)}
        names = tuple(name for name, array in arrays.items() if array.dtype == seed.dtype)
        return compiled(names, tuple(item for item in arguments.items() if item[0] not in arrays), seed, arrays)

    return step


def with_seed(inputs: Callable[[], dict[str, Any]], like: str) -> dict[str, Any]:
    return (arguments := inputs()) | dict(seed=torch.randn_like(arguments[like]))


def workloads(device: str) -> Iterator[Workload]:
    for workload in forward.workloads(device):
        if workload.name not in CHOSEN:
            continue
        wrappers = {"torch": in_torch, "torch.compile": in_torch, "jax": in_jax}
        peers = {
            label: wrappers[label.split()[0]](peer)
            for label, peer in workload.peers.items()
            if label.split()[0] in wrappers
        }
        yield dataclasses.replace(
            workload,
            name="train/" + workload.name.partition("/")[2],
            inputs=functools.partial(with_seed, workload.inputs, CHOSEN[workload.name]),
            peers=peers,
            around_ricci=in_torch,
        )
