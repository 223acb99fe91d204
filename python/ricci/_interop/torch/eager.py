"""The commonest recorded call: plain tensors and numbers, new results, and only autograd watching.

A step of training makes such calls again and again, so all that follows from their types and sizes is kept.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import torch

from ricci._call.kernel import Kernel, gradient_of
from ricci._call.signature import Signature, argument_for
from ricci._interop.torch.autograd import Node, plain
from ricci._interop.torch.recording import is_watching

TENSORS = (torch.Tensor, torch.nn.Parameter)
NUMBERS = (int, float, bool, complex)


class Known:
    """Of the calls that have the same types, sizes and numbers."""

    def __init__(self, kernel: Kernel, arguments: Mapping[str, Any], signature: Signature) -> None:
        node = Node.of(kernel, arguments, signature)
        self.kernel, self.gradient = kernel, gradient_of(kernel, node.wanted)
        self.names = node.tensor_names()
        self.numbers = {name: value for name, value in arguments.items() if name not in self.names}
        self.saved = {name: k for k, name in enumerate(self.names + node.result_names()) if node.needs(name)}
        self.seeds = [argument_for("grad", output, kernel) for output in node.outputs]
        self.found = [node.wanted.index(name) if name in node.wanted else None for name in self.names]
        # The gradient takes every argument, though of these it reads only the sizes.
        self.unread = self.numbers | {
            name: arguments[name].new_empty(()).expand(arguments[name].shape)
            for name in self.names
            if name not in self.saved
        }


class Ricci(torch.autograd.Function):  # type: ignore[misc]
    """With no `setup_context`, which `torch.func` needs, but which takes longer than all the rest."""

    @staticmethod
    def forward(context: Any, known: Known, *tensors: torch.Tensor) -> Any:
        returned = known.kernel(**dict(zip(known.names, tensors, strict=True)), **known.numbers)
        both = (*tensors, *returned) if type(returned) is tuple else (*tensors, returned)
        context.save_for_backward(*[both[k] for k in known.saved.values()])
        context.known = known
        if len(known.seeds) > 1:
            context.set_materialize_grads(False)
        return returned

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        known: Known = context.known
        seeds = {name: plain(seed) for name, seed in zip(known.seeds, gradients, strict=True) if seed is not None}
        if not seeds:
            return (None,) * (1 + len(known.names))
        found = known.gradient(**seeds, **dict(zip(known.saved, context.saved_tensors, strict=True)), **known.unread)
        return None, *[None if k is None else found[k] for k in known.found]


@functools.lru_cache(maxsize=1024)
def known_for(*_key: Any) -> list[Known]:
    """Empty until a call with this key has been found to be of this kind."""
    return []


def recall(kernel: Kernel, given: Mapping[str, Any]) -> tuple[list[Known] | None, list[torch.Tensor]]:
    """What is known of calls like this one, if it may be of this kind, and its tensors."""
    key: list[Any] = [kernel]
    tensors = []
    for name, value in given.items():
        if type(value) in TENSORS and not value.is_meta:
            key += name, value.dtype, value.shape, value.device, value.requires_grad
            tensors.append(value)
        elif type(value) in NUMBERS:
            key += name, repr(value)
        else:
            return None, []
    return None if is_watching() else known_for(*key), tensors
