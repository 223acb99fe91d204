"""What the layers share: their random weights, and two scans."""

from typing import Any

import jax
import torch

from tasks.peers import Function, outside

BF16, F32 = torch.bfloat16, torch.float32
accelerated_scan = outside("accelerated_scan.scalar:scan")


def randn(*shape: int, dtype: torch.dtype = F32) -> torch.Tensor:
    return torch.randn(shape).to(dtype)


def over_time(step: Function, state: Any, *sequences: Any) -> Any:
    """Scans batch-major sequences, and keeps only the states for the backward pass."""
    time_major = [x.swapaxes(0, 1) for x in sequences]
    _, y = jax.lax.scan(jax.checkpoint(lambda s, x: step(s, *x)), state, time_major, unroll=4)
    return y.swapaxes(0, 1)
