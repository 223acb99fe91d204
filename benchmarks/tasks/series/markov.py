"""Hidden Markov models and automata: recurrences with a few discrete states."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch import rand

from tasks.peers import jitted, on_gpu
from tasks.series.inputs import IN_ORDER, M, length
from tasks.series.peers import serial
from tasks.task import Arguments, Size, Task


def automaton(tables: Any, reverse: bool = False) -> Any:
    """Composes a table of next states for each step; gives the state after each step, for each first state."""
    return jax.lax.associative_scan(lambda p, q: jnp.take_along_axis(q, p, 1, mode="clip"), tables, reverse=reverse)


# The probabilities of the hidden states

FORWARD = """
    a[j] = 1 for j in range(len(A))
    for t in range(len(E)):
        b[j] = E[t,j] * sum[i](a[i] * A[i,j])
        a[j] = b[j] / sum[i](b[i])
        Y[t,j] = a[j]"""


def hmm(size: Size) -> Arguments:
    A = rand(8, 8) + 8 * torch.eye(8)
    return dict(E=0.01 + rand(size(M // 2, M // 4, 2048), 8), A=A / A.sum(1, keepdim=True))


def forward_loop(E, A):
    Y, a = np.empty_like(E), np.ones(8, E.dtype)
    for t in range(len(E)):
        total = np.float32(0)
        for j in range(8):
            s = np.float32(0)
            for i in range(8):
                s += a[i] * A[i, j]
            Y[t, j] = s * E[t, j]
            total += Y[t, j]
        for j in range(8):
            a[j] = Y[t, j] = Y[t, j] / total
    return Y


@jitted
def forward_jax(E: Any, A: Any) -> Any:
    def scaled(v, axes):
        return v / v.sum(axes, keepdims=True)

    def compose(p, q):
        return scaled((p[..., None] * q[:, None]).sum(2), (1, 2))

    return scaled(jax.lax.associative_scan(compose, A * E[:, None]).sum(1), 1)


# The likeliest path

VITERBI = """
    d[0,j] = E[0,j]
    d[t,j] = E[t,j] + max[i](d[t-1,i] + A[i,j])
    path[len(E)-1] = argmax[j](d[-1,j])
    path[t] = argmax[i](d[t,i] + A[i,path[t+1]])"""


def log_hmm(size: Size) -> Arguments:
    return {name: table.double().log() for name, table in hmm(size).items()}


def viterbi_loop(E, A):
    d, new, back, path = E[0].copy(), np.empty(8), np.empty(E.shape, np.int8), np.empty(len(E), np.int64)
    for t in range(1, len(E)):
        for j in range(8):
            best, at = d[0] + A[0, j], 0
            for i in range(1, 8):
                best, at = (d[i] + A[i, j], i) if d[i] + A[i, j] > best else (best, at)
            new[j], back[t, j] = E[t, j] + best, at
        d, new = new, d
    path[-1] = d.argmax()
    for t in range(len(E) - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
    return path


@jitted
def viterbi_jax(E: Any, A: Any) -> Any:
    steps = (A + E[:, None]).at[0].set(E[0])
    d = jax.lax.associative_scan(lambda p, q: (p[..., None] + q[:, None]).max(2), steps)[:, 0]
    back = (d[:, :, None] + A).argmax(1).at[-1].set(d[-1].argmax())
    return automaton(back.astype(jnp.int8), reverse=True)[:, 0]


# The states of a CSV parser


def text(n: int) -> torch.Tensor:
    letters = torch.tensor(list(b'abcdefghijklmnopqrstuvwxyz,,,,\n"'), dtype=torch.uint8)
    return letters[torch.randint(len(letters), (n,))]


def dfa_inputs(size: Size) -> Arguments:
    T = torch.tensor([1, 1, 2, 1], dtype=torch.uint8)[:, None].repeat(1, 256)  # start, bare, quoted, after a quote
    T[:, ord(",")] = T[:, ord("\n")] = torch.tensor([0, 0, 2, 0], dtype=torch.uint8)
    T[:, ord('"')] = torch.tensor([2, 1, 3, 2], dtype=torch.uint8)
    return dict(b=text(length(size, IN_ORDER, 4 * M)), T=T)


def dfa_loop(b, T):
    y, s = np.empty_like(b), np.uint8(0)
    for t in range(len(b)):
        s = y[t] = T[s, b[t]]
    return y


@jitted
def dfa_jax(b, T):
    return automaton(T.T[b.astype(jnp.int32)].astype(jnp.int8))[:, 0]


def quotes_loop(b):
    y, inside = np.empty(len(b), np.bool_), False
    for t in range(len(b)):
        inside = y[t] = inside != (b[t] == 34)
    return y


def quotes_torch(b):
    return (torch.cumsum(b == 34, 0, dtype=torch.uint8) & 1).view(torch.bool)


TASKS = [
    Task("series/hmm-forward", FORWARD, hmm, [serial(forward_loop), on_gpu({"jax scan": forward_jax})]),
    Task("series/viterbi", VITERBI, log_hmm, [serial(viterbi_loop), on_gpu({"jax scan": viterbi_jax})], tolerance=1e-2),
    Task(
        "series/csv-automaton",
        "s[t] = T[s[t-1] ?? 0, b[t]]",
        dfa_inputs,
        [serial(dfa_loop), on_gpu({"jax scan": dfa_jax})],
        tolerance=0,
    ),
    Task(
        "series/csv-quotes",
        "inside[t] = (inside[t-1] ?? False) != (b[t] == 34)",
        lambda size: dict(b=text(length(size, 64 * M, 4 * M))),
        [serial(quotes_loop), on_gpu({"torch cumsum": quotes_torch})],
        tolerance=0,
    ),
]
