"""Keys, groups and joins."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import torch
from torch import rand, randn

from tasks.peers import jitted, on_gpu
from tasks.series.inputs import IN_ORDER, M, length, stamps
from tasks.series.peers import serial
from tasks.task import Arguments, Inputs, Size, Task


def keyed(cuda: int) -> Inputs:
    def inputs(size: Size) -> Arguments:
        n, keys = length(size, cuda), size(5000, 5000, 50)
        return dict(key=torch.randint(keys, (n,), dtype=torch.int32), x=1 + randn(n), keys=keys)

    return inputs


# A running sum for each key

KEYED_SUM = """
    s[k] = 0 for k in range(keys)
    for t in range(len(x)):
        s[key[t]] += x[t]
        y[t] = s[key[t]]"""


def keyed_sum_loop(key, x, keys):
    y, s = np.empty_like(x), np.zeros(keys, x.dtype)
    for t in range(len(x)):
        s[key[t]] += x[t]
        y[t] = s[key[t]]
    return y


def keyed_sum_torch(key: Any, x: Any, keys: int) -> Any:
    key, order = torch.sort(key, stable=True)
    c = torch.nn.functional.pad(torch.cumsum(x[order], 0, dtype=torch.float64), (1, 0))
    return torch.empty_like(x).scatter_(0, order, (c[1:] - c[torch.searchsorted(key, key)]).float())


# Scores within groups

GROUP_ZSCORE = """
    n[g] = 0 for g in range(keys); n[key[i]] += 1
    s[g] = 0 for g in range(keys); s[key[i]] += x[i]
    m[g] = s[g] / float32(n[g])
    q[g] = 0 for g in range(keys); q[key[i]] += (x[i] - m[key[i]])**2
    v[g] = q[g] / float32(n[g] - 1)
    z[i] = (x[i] - m[key[i]]) * rsqrt(v[key[i]])
    return m, v, z"""


def group_loop(key, x, keys):
    sums, z = np.zeros((keys, 3)), np.empty_like(x)
    for i in range(len(x)):
        sums[key[i], 0] += 1
        sums[key[i], 1] += x[i]
        sums[key[i], 2] += np.float64(x[i]) ** 2
    m = sums[:, 1] / sums[:, 0]
    v = (sums[:, 2] - sums[:, 1] * m) / (sums[:, 0] - 1)
    scale = 1 / np.sqrt(v)
    for i in range(len(x)):
        z[i] = (x[i] - m[key[i]]) * scale[key[i]]
    return m, v, z


def group_torch(key: Any, x: Any, keys: int) -> Any:
    n = torch.bincount(key, minlength=keys)
    m = x.new_zeros(keys).index_add_(0, key, x) / n
    d = x - m[key]
    v = x.new_zeros(keys).index_add_(0, key, d * d) / (n - 1)
    return m, v, d * v.rsqrt()[key]


# The first query of TPC-H

Q1 = dict(
    Q="qty[i]",
    P="price[i]",
    N="price[i] * (1 - disc[i])",
    C="price[i] * (1 - disc[i]) * (1 + tax[i])",
    D="disc[i]",
    n="1",
)


TPCH_Q1 = (
    "".join(
        f"{name}[f,s] = 0 for f in range(3), s in range(2); {name}[flag[i],status[i]] += {term} if ship[i] <= last\n"
        for name, term in Q1.items()
    )
    + "return "
    + ", ".join(Q1)
)


def q1_inputs(size: Size) -> Arguments:
    n = length(size, 16 * M)

    def whole(top: int, dtype: torch.dtype) -> torch.Tensor:
        return torch.randint(top, (n,), dtype=dtype)

    def real(top: float) -> torch.Tensor:
        return top * rand(n, dtype=torch.float64)

    codes = dict(flag=whole(3, torch.int8), status=whole(2, torch.int8), ship=whole(2526, torch.int32))
    return dict(**codes, qty=real(50), price=real(1e5), disc=real(0.1), tax=real(0.08), last=2436)


def q1_loop(flag, status, ship, qty, price, disc, tax, last):
    out = np.zeros((6, 3, 2))
    for i in range(len(ship)):
        if ship[i] <= last:
            net = price[i] * (1 - disc[i])
            for k, v in enumerate((qty[i], price[i], net, net * (1 + tax[i]), disc[i], 1.0)):
                out[k, flag[i], status[i]] += v
    return out[0], out[1], out[2], out[3], out[4], out[5]


def q1_torch(flag, status, ship, qty, price, disc, tax, last):
    group, net = torch.where(ship <= last, 2 * flag + status, 6), price * (1 - disc)
    return [torch.bincount(group, v, 7)[:6].view(3, 2) for v in (qty, price, net, net * (1 + tax), disc, None)]


@jitted
def q1_jax(flag, status, ship, qty, price, disc, tax, *, last):
    mine, net = (
        jnp.where(ship <= last, 2 * flag + status, 6) == jnp.arange(6, dtype=jnp.int8)[:, None],
        price * (1 - disc),
    )
    return [jnp.where(mine, v, 0).sum(1).reshape(3, 2) for v in (qty, price, net, net * (1 + tax), disc, 1)]


# The latest quote at each trade


def asof_inputs(size: Size) -> Arguments:
    n = length(size, 16 * M)
    return dict(trade=stamps(n), quote=stamps(n), bid=randn(n))


def asof_loop(trade, quote, bid):
    y, j = np.empty(len(trade), bid.dtype), 0
    for i in range(len(trade)):
        while j < len(quote) and quote[j] <= trade[i]:
            j += 1
        y[i] = bid[j - 1] if j else np.nan
    return y


def asof_torch(trade, quote, bid):
    j = torch.searchsorted(quote, trade, right=True, out_int32=True)
    return torch.where(j > 0, bid[j - 1], torch.nan)


TASKS = [
    Task(
        "series/keyed-sum",
        KEYED_SUM,
        keyed(IN_ORDER),
        [serial(keyed_sum_loop), on_gpu({"torch sort": keyed_sum_torch})],
    ),
    Task(
        "series/group-zscore",
        GROUP_ZSCORE,
        keyed(32 * M),
        [serial(group_loop), on_gpu({"torch index_add": group_torch})],
    ),
    Task(
        "series/tpch-q1",
        TPCH_Q1,
        q1_inputs,
        [serial(q1_loop), on_gpu({"torch bincount": q1_torch, "jax masks": q1_jax})],
        tolerance=1e-9,
    ),
    Task(
        "series/asof-join",
        "y[i] = bid[bisect[j](quote[j] <= trade[i]) - 1] ?? nan",
        asof_inputs,
        [serial(asof_loop), on_gpu({"torch searchsorted": asof_torch})],
        tolerance=0,
    ),
]
