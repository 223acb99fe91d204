"""The operation's gradient, which is the same operation on another kernel, and so has a gradient of its own."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ricci._arrays.stand_ins import StandIn
from ricci._call.backward import needed_by_gradient
from ricci._call.kernel import Kernel, gradient_of, kernel_of
from ricci._call.signature import Signature, argument_for
from ricci._errors import Error
from ricci._interop.torch.operation import CALL, CAPTURABLE_CALL, Boxed, Layout, compute, name_of, signature_of


def needs_gradient(value: Any) -> bool:
    """For any of the transforms of `torch.func` that it is inside."""
    if not isinstance(value, torch.Tensor):
        return False
    wrappers = torch._C._functorch
    return value.requires_grad or (
        wrappers.is_functorch_wrapped_tensor(value) and needs_gradient(wrappers.get_unwrapped(value))
    )


@dataclasses.dataclass
class Node:
    """What the backward pass needs, other than tensors."""

    kernel: Kernel
    layout: Layout
    written: Sequence[str]
    outputs: Sequence[str]
    wanted: tuple[str, ...]
    needed: frozenset[str] | None  # None is everything

    @staticmethod
    def of(kernel: Kernel, arguments: Mapping[str, Any], signature: Signature) -> Node:
        wanted = tuple(name for name, value in arguments.items() if needs_gradient(value))
        stand_ins = stand_ins_for(arguments)
        needed = None if stand_ins is None else needed_by_gradient(kernel, wanted, stand_ins)
        layout = Layout.of(arguments)._replace(tensors=())
        return Node(kernel, layout, signature.written, signature.outputs(), wanted, needed)

    def needs(self, name: str) -> bool:
        return self.needed is None or name in self.needed

    def tensor_names(self) -> list[str]:
        return [name for name, role, *_ in self.layout.roles if role in ("tensor", "boxed")]

    def result_names(self) -> list[str]:
        return [argument_for("result", output, self.kernel) for output in self.outputs]


def stand_ins_for(arguments: Mapping[str, Any]) -> dict[str, Any] | None:
    """None if a size or a number is not known yet."""
    stand_ins = dict(arguments)
    for place, (name, value) in enumerate(arguments.items()):
        if isinstance(value, torch.Tensor) and all(type(extent) is int for extent in value.shape):
            stand_ins[name] = StandIn(name_of(value.dtype), tuple(value.shape), place)
        elif isinstance(value, torch.Tensor | Boxed | torch.SymInt):
            return None
    return stand_ins


def keep(context: Any, node: Node, tensors: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]) -> None:
    named = zip(node.tensor_names() + node.result_names(), (*tensors, *outputs), strict=True)
    context.save_for_backward(*(tensor if node.needs(name) else None for name, tensor in named))
    context.node, context.types = node, [(tensor.shape, tensor.dtype) for tensor in tensors]
    context.set_materialize_grads(False)


def pull_back(context: Any, gradients: Sequence[torch.Tensor | None]) -> list[torch.Tensor | None]:
    """The gradients of the operation's tensors, from those of its outputs."""
    node: Node = context.node
    seeds = {
        argument_for("grad", output, node.kernel): plain(gradient)
        for output, gradient in zip(node.outputs, gradients, strict=True)
        if gradient is not None and (gradient.is_floating_point() or gradient.is_complex())
    }
    if not seeds:
        return [None] * len(context.types)
    like, saved = next(iter(seeds.values())), context.saved_tensors
    tensors = [
        like.new_empty_strided(shape, (0,) * len(shape), dtype=dtype) if tensor is None else tensor
        for tensor, (shape, dtype) in zip(saved, context.types, strict=False)
    ]
    results = {name: y for name, y in zip(node.result_names(), saved[len(tensors) :], strict=True) if y is not None}
    arguments = node.layout._replace(tensors=tensors).arguments() | results | seeds
    kernel = gradient_of(node.kernel, node.wanted)
    found = dict(zip(node.wanted, outputs_of(kernel, arguments, None), strict=True))
    return [found.get(name) for name in node.tensor_names()]


def plain(gradient: torch.Tensor) -> torch.Tensor:
    """Other operations' gradients may be sparse, or lazily zero, conjugated or negated."""
    if gradient.layout != torch.strided:
        return gradient.to_dense()
    return gradient.clone() if gradient._is_zerotensor() else gradient.resolve_conj().resolve_neg()


class Ricci(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule = True

    @staticmethod
    def forward(node: Node, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(compute(node.kernel, node.layout._replace(tensors=tensors), node.written))

    @staticmethod
    def setup_context(context: Any, inputs: Any, outputs: Any) -> None:
        keep(context, inputs[0], inputs[1:], outputs)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        return None, *pull_back(context, gradients)

    @staticmethod
    def jvp(*_: Any) -> None:
        raise Error("an argument has a forward-mode tangent, which ricci does not carry\n  use vjp or jacrev")


def keep_in_graph(ctx: Any, inputs: Any, output: Any) -> None:
    """For a graph that was exported or traced, and so holds the operation without the function above."""
    kernel, layout, tensors, integers = inputs
    arguments = Layout(json.loads(layout)[0], tensors, integers).arguments()
    node = Node.of(kernel_of(kernel), arguments, signature_of(kernel_of(kernel), arguments))
    ctx.takes_integers = bool(integers)
    # The graph is about to copy the updates into their tensors.
    named = zip(node.tensor_names(), tensors, strict=True)
    keep(ctx, node, [t.clone() if name in node.written and node.needs(name) else t for name, t in named], output)


def pull_back_in_graph(context: Any, gradients: Any) -> tuple[Any, ...]:
    return None, None, pull_back(context, gradients), None if context.takes_integers else []


for operation in (CALL, CAPTURABLE_CALL):
    operation.register_autograd(pull_back_in_graph, setup_context=keep_in_graph)


def outputs_of(
    kernel: Kernel, arguments: dict[str, Any], signature: Signature | None, targets: Sequence[torch.Tensor] = ()
) -> Sequence[torch.Tensor]:
    """The operation's outputs, which the caller is going to copy into `targets`. A gradient needs no signature."""
    if not torch.is_grad_enabled() or not any(map(needs_gradient, arguments.values())):
        return compute(kernel, Layout.of(arguments), signature.written if signature else ())
    node = Node.of(kernel, arguments, signature or signature_of(kernel, arguments))
    named = zip(node.tensor_names(), Layout.of(arguments).tensors, strict=True)
    overwritten = set(map(id, targets))
    outputs: Sequence[torch.Tensor] = Ricci.apply(
        node, *(tensor.clone() if id(tensor) in overwritten and node.needs(name) else tensor for name, tensor in named)
    )
    return outputs
