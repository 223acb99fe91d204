"""Tensors whose values are the conjugates or the negatives of what their memory holds."""

from __future__ import annotations

from typing import Any

import torch

from ricci import _arrays
from ricci._call import wrapped
from ricci._call.kernel import Kernel
from ricci._call.signature import Call


def is_lazy(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and bool(value.is_conj() or value.is_neg())


def memory_of(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(memory_of, value))
    if not isinstance(value, torch.Tensor):
        return value
    value = value.detach()
    value = value.conj() if value.is_conj() else value
    return torch._neg_view(value) if value.is_neg() else value


def check_memory(kernel: Kernel, given: dict[str, Any]) -> None:
    """Raises if targets overlap, which a call on copies of them would not see."""
    kernel._shapes({name: _arrays.readable(name, memory_of(value)) for name, value in given.items()})


def call(kernel: Kernel, given: dict[str, Any]) -> Any:
    """On copies, from which the targets are then written."""
    request = Call(kernel, given)
    if wrapped.has_wrapped(request):
        return wrapped.call(kernel, given)
    named = request.arguments
    copies = {
        id(value): value.resolve_conj().resolve_neg() for value in (*named.values(), *request.outs) if is_lazy(value)
    }
    targets = [*(named[name] for name in request.signature.written), *request.outs]
    if targets:
        check_memory(kernel, given)
    outs = {"out": tuple(copies.get(id(out), out) for out in request.outs)} if request.outs else {}
    returned = kernel(**{name: copies.get(id(value), value) for name, value in named.items()}, **outs)
    for target in filter(is_lazy, targets):
        target.copy_(copies[id(target)])
    originals = {id(copies[id(value)]): value for value in (*named.values(), *request.outs) if is_lazy(value)}
    return request.pack([originals.get(id(result), result) for result in request.unpack(returned)])
