"""The series that several topics draw."""

import torch
from torch import randn

from tasks.task import Arguments, Inputs, Size

M = 1 << 20
IN_ORDER = M  # steps on a GPU, for a program whose plain plan runs in order on one row


def length(size: Size, cuda: int, cpu: int = 2 * M) -> int:
    return size(cuda, cpu, 20_480)


def signal(cuda: int, **numbers: float) -> Inputs:
    return lambda size: dict(x=randn(length(size, cuda)), **numbers)


def gappy(cuda: int, **numbers: float) -> Inputs:
    def inputs(size: Size) -> Arguments:
        x = 3 + randn(length(size, cuda))
        return dict(x=x.masked_fill(torch.rand_like(x) < 0.2, torch.nan), **numbers)

    return inputs


def stamps(n: int) -> torch.Tensor:
    return torch.cumsum(torch.randint(1, 2000, (n,)), 0)
