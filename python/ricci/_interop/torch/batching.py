"""The operation under `vmap`, which is one call of the kernel with a batch index."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ricci._call.kernel import Kernel, kernel_of, transformed
from ricci._errors import BadValue
from ricci._interop.torch.operation import Boxed, Layout, empty_outputs, run_as, signature_of

Outputs = Sequence[torch.Tensor]
Run = Callable[[Kernel, dict[str, Any]], Outputs]


def over(count: int, axes: Sequence[int | None], kernel: Kernel, layout: Layout, run: Run) -> Outputs:
    """The outputs for this many examples, along their first axes. `axes` has that of the examples in each tensor."""
    named = dict(zip(layout.tensor_names(), layout.tensors, strict=True))
    batched = {
        name: tensor.movedim(axis, 0) if axis else tensor
        for (name, tensor), axis in zip(named.items(), axes, strict=True)
        if axis is not None
    }

    def arguments_with(tensors: dict[str, torch.Tensor]) -> dict[str, Any]:
        return layout._replace(tensors=list((named | tensors).values())).arguments()

    arguments = arguments_with(batched)
    signature = signature_of(kernel, arguments, without_first_axis=batched)
    if signature.can_batch() and not any(isinstance(arguments[name], Boxed) for name in batched):
        for name in signature.written:
            batched.setdefault(name, named[name].expand(count, *named[name].shape))
        return run(transformed(kernel, "batch", tuple(batched)), arguments_with(batched))

    if count == 0:
        models = empty_outputs(kernel, arguments_with({name: t.new_empty(t.shape[1:]) for name, t in batched.items()}))
        return [model.new_empty(0, *model.shape) for model in models]
    each = [run(kernel, arguments_with({name: t[k] for name, t in batched.items()})) for k in range(count)]
    if len({tuple(output.shape for output in outputs) for outputs in each}) > 1:
        raise BadValue(
            "data decide the length of a result, and the examples of the batch differ in it\n"
            "  give it a fixed length, as in y[k] = filter[j](...)[k] ?? 0 for k in range(n)"
        )
    return [torch.stack(parts) for parts in zip(*each, strict=True)]


def rule_for(operation: Any) -> Callable[..., tuple[Outputs, list[int]]]:
    def run(kernel: Kernel, arguments: dict[str, Any]) -> Outputs:
        return run_as(operation, kernel, Layout.of(arguments), signature_of(kernel, arguments).written)

    def rule(batch: Any, axes: Any, kernel: str, layout: str, tensors: Any, integers: Any) -> tuple[Outputs, list[int]]:
        parts = Layout(json.loads(layout)[0], tensors, integers)
        outputs = over(batch.batch_size, axes[2], kernel_of(kernel), parts, run)
        return list(outputs), [0] * len(outputs)

    return rule


# `is_grads_batched`, `vectorize=True` and `gradcheck` use an older `vmap`, which takes no rules.


def without_level(tensor: torch.Tensor, level: int) -> torch.Tensor | None:
    """With the examples of that level along its first axis, if it has any. Otherwise PyTorch would make some up."""
    one, other = (torch._remove_batch_dim(tensor, level, count, 0) for count in (1, 2))
    return one if one.shape == other.shape else None


def innermost_level(tensor: torch.Tensor) -> int:
    for level in itertools.count():
        if (inside := without_level(tensor, level)) is not None:
            tensor = inside
        if not torch._C._functorch.is_legacy_batchedtensor(tensor):
            break
    return level


def over_legacy_batch(kernel: Kernel, layout: Layout, run: Run) -> Outputs:
    level = max(map(innermost_level, layout.tensors))
    inside = [without_level(tensor, level) for tensor in layout.tensors]
    tensors = [tensor if own is None else own for tensor, own in zip(layout.tensors, inside, strict=True)]
    count = next(own.shape[0] for own in inside if own is not None)
    outputs = over(count, [None if own is None else 0 for own in inside], kernel, layout._replace(tensors=tensors), run)
    return [torch._add_batch_dim(output, 0, level) for output in outputs]
