"""The time of a call."""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import torch

Call = Callable[[], Any]

SEVERAL = (tuple, list)
SLOW_SECONDS = 0.3  # a longer call is timed once in a turn
VERY_SLOW_SECONDS = 3  # and this, in the first turn only


def wait(result: Any, gpu: bool) -> None:
    if isinstance(result, SEVERAL):
        for part in result:
            wait(part, gpu)
    elif isinstance(result, jax.Array):
        result.block_until_ready()
    elif gpu:
        torch.cuda.synchronize()


def seconds_per_call(call: Call, gpu: bool, latency: bool = False) -> float:
    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            result = call()
            if latency or not gpu:
                wait(result, gpu)
        wait(result, gpu)
        return (time.perf_counter() - start) / calls

    if (once := batch(1)) > SLOW_SECONDS:
        return once
    calls = max(1, min(500, int(0.02 / once)))
    return statistics.median(batch(calls) for _ in range(5 if calls > 1 else 3))


def in_turns(calls: dict[str, Call], gpu: bool, latency: bool) -> Iterator[tuple[str, float]]:
    """A label and its median so far, after each turn. With turns, a slow spell of the machine falls on every call."""
    turns: dict[str, list[float]] = {label: [] for label in calls}
    for _ in range(9 if latency else 3):
        for label, seconds in turns.items():
            if not seconds or seconds[0] <= VERY_SLOW_SECONDS:
                seconds.append(seconds_per_call(calls[label], gpu, latency))
                yield label, statistics.median(seconds)


def copy_bytes_per_second(device: str) -> float:
    source = torch.rand(1 << 26, device=device)
    target = torch.empty_like(source)
    target.copy_(source)
    return 2 * source.nbytes / seconds_per_call(lambda: target.copy_(source), device == "cuda")
