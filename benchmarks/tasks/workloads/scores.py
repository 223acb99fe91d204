"""Tables of scores that are too large to store."""

from functools import cache
from typing import Any

import torch
from torch import randn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from tasks.task import Arguments, Peers, Size
from tasks.workloads.workload import workload

WINDOWED = """
    s[b,h,i,j] = sum[d](q[b,h,i,d] * k[b,h,j,d]) / sqrt(q.shape[3]) + lag[h,i-j] if 0 <= i - j < lag.shape[1] else -inf
    m[b,h,i] = logsumexp[j](s[b,h,i,j])
    o[b,h,i,d] = sum[j](exp(s[b,h,i,j] - m[b,h,i]) * v[b,h,j,d])"""


def windowed_inputs(size: Size) -> Arguments:
    *shape, window = size((4, 16, 4096, 64, 512), (1, 4, 2048, 64, 256), (2, 2, 40, 16, 9))
    return {name: randn(*shape).bfloat16() for name in "qkv"} | dict(lag=randn(shape[1], window).bfloat16())


def windowed_peers(device: str) -> Peers:
    """Each makes its mask once, ahead of the calls that are timed."""

    @cache
    def blocks(length: int, window: int) -> Any:
        return create_block_mask(lambda b, h, i, j: (j <= i) & (i - j < window), None, None, length, length, device)

    @torch.compile(dynamic=False)
    def flexible(q: Any, k: Any, v: Any, lag: Any, mask: Any) -> Any:
        last = lag.shape[1] - 1
        return flex_attention(q, k, v, lambda s, b, h, i, j: s + lag[h, (i - j).clamp(0, last)], mask)

    @cache
    def table(length: int, lag: Any) -> Any:
        steps = torch.arange(length, device=device)
        lags = steps[:, None] - steps
        within = lags.clamp(0, lag.shape[1] - 1)
        return torch.where(lags == within, lag[:, within], -torch.inf)[None]

    def dense(q: Any, k: Any, v: Any, lag: Any) -> Any:
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, table(q.shape[2], lag))

    def flex(q: Any, k: Any, v: Any, lag: Any) -> Any:
        return flexible(q, k, v, lag, blocks(q.shape[2], lag.shape[1]))

    return {"torch sdpa": dense} | ({"flex_attention": flex} if device == "cuda" else {})


TASKS = [workload("scores/windowed-attention", WINDOWED, windowed_inputs, [windowed_peers], tolerance=2e-2)]
