"""The operation in PyTorch's graphs. It writes no argument: its outputs are the updated ones, then the new results."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from ricci._arrays.stand_ins import StandIn
from ricci._call.kernel import Kernel, kernel_of
from ricci._call.signature import Call, Signature
from ricci._errors import BadType, Error
from ricci._interop.torch.recording import is_in_forward_mode, is_intercepted, is_watching


class Boxed:
    """A host scalar that a graph holds in a tensor, so that a new value needs no new graph."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor


class Layout(NamedTuple):
    """Arguments, taken apart into what a graph holds as text, and what flows through it."""

    roles: Sequence[Sequence[Any]]  # a name, a kind, and the parts of a number
    tensors: Sequence[Any]
    integers: Sequence[Any]

    @staticmethod
    def of(arguments: Mapping[str, Any]) -> Layout:
        roles: list[tuple[Any, ...]] = []
        tensors, integers = [], []
        for name, value in arguments.items():
            if isinstance(value, torch.Tensor | Boxed):
                roles.append((name, "boxed" if isinstance(value, Boxed) else "tensor"))
                tensors.append(value.tensor if isinstance(value, Boxed) else value)
            elif isinstance(value, torch.SymInt):
                roles.append((name, "integer"))
                integers.append(value)
            else:
                roles.append((name, "number", *((value.real, value.imag) if isinstance(value, complex) else (value,))))
        return Layout(roles, tensors, integers)

    def tensor_names(self) -> list[str]:
        return [name for name, role, *_ in self.roles if role in ("tensor", "boxed")]

    def arguments(self, unbox: Callable[[Any], Any] = Boxed) -> dict[str, Any]:
        tensors, integers = iter(self.tensors), iter(self.integers)
        arguments = {}
        for name, role, *parts in self.roles:
            if role == "number":
                arguments[name] = complex(*parts) if len(parts) == 2 else parts[0]
            elif role == "integer":
                arguments[name] = next(integers)
            else:
                arguments[name] = unbox(next(tensors)) if role == "boxed" else next(tensors)
        return arguments


@functools.cache
def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def type_of(value: Any) -> Any:
    """A tensor's type and rank, or a number of the same type as a host scalar."""
    if isinstance(value, torch.Tensor):
        return value.dtype, value.ndim
    if isinstance(value, Boxed):
        kind = value.tensor.dtype
        return 1j if kind.is_complex else 1.0 if kind.is_floating_point else True if kind == torch.bool else 1
    if isinstance(value, torch.SymInt):
        return 1
    return 2**63 if isinstance(value, int) and value >= 2**63 else type(value)(1)


@functools.lru_cache(maxsize=1024, typed=True)
def example_for(kernel: Kernel, names: tuple[str, ...], *types: Any) -> Call:
    examples = [StandIn(name_of(kind[0]), (1,) * kind[1], 0) if isinstance(kind, tuple) else kind for kind in types]
    return Call(kernel, dict(zip(names, examples, strict=True)))


def example_of(kernel: Kernel, arguments: Mapping[str, Any]) -> Call:
    """A call with the same types."""
    return example_for(kernel, tuple(arguments), *map(type_of, arguments.values()))


def signature_of(kernel: Kernel, arguments: Mapping[str, Any], without_first_axis: Container[str] = ()) -> Signature:
    types = [
        (value.dtype, value.ndim - 1) if name in without_first_axis and torch.is_tensor(value) else type_of(value)
        for name, value in arguments.items()
    ]
    return example_for(kernel, tuple(arguments), *types).signature


def in_memory(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.detach().resolve_conj().resolve_neg()
    return tensor.clone() if tensor._is_zerotensor() else tensor


def run_on_copies(kernel: Kernel, layout: Layout, written: Sequence[str]) -> list[torch.Tensor]:
    arguments = layout._replace(tensors=list(map(in_memory, layout.tensors))).arguments(torch.Tensor.item)
    copies = {name: arguments[name].clone(memory_format=torch.contiguous_format) for name in written}
    arguments |= copies
    returned = kernel(**arguments)
    given = set(map(id, arguments.values()))
    results = returned if kernel._returns_tuple else (returned,)
    return [*copies.values(), *(result for result in results if id(result) not in given)]


def run(kernel: str, layout: str, tensors: list[torch.Tensor], integers: list[int]) -> list[torch.Tensor]:
    if is_in_forward_mode():  # which the autograd function leaves, so this is the bare operation
        raise Error(
            "an exported or compiled graph cannot carry forward-mode tangents\n  use the function that it was made of"
        )
    roles, written = json.loads(layout)
    return run_on_copies(kernel_of(kernel), Layout(roles, tensors, integers), written)


def concrete_shapes(kernel: Kernel, given: Mapping[str, Any]) -> Any:
    boxed = {name: type_of(value) for name, value in given.items() if isinstance(value, Boxed)}
    call = Call(kernel, {name: int(v) if isinstance(v, torch.SymInt) else v for name, v in given.items()} | boxed)
    for name in boxed.keys() & kernel._reads(call.stand_ins())[1]:
        raise BadType(f"{name} decides a size, but the graph holds it as data\n  pass a Python int")
    return call.shapes()


def fake_outputs(kernel: str, layout: str, tensors: list[torch.Tensor], integers: list[int]) -> list[torch.Tensor]:
    return empty_outputs(kernel_of(kernel), Layout(json.loads(layout)[0], tensors, integers).arguments())


def empty_outputs(kernel: Kernel, given: Mapping[str, Any]) -> list[torch.Tensor]:
    arguments = {name: value for name, value in given.items() if not isinstance(value, Boxed)}
    signature = signature_of(kernel, given)
    try:
        operators = dict(min=torch.sym_min, max=torch.sym_max)
        shapes: Any = [
            [signature.evaluate(step, arguments, **operators) for step in r.shape] for r in signature.results
        ]
    except KeyError:
        shapes = None
    # For a meta tensor, no later call will find the errors.
    if shapes is None or all(type(tensor) is torch.Tensor and tensor.is_meta for tensor in Layout.of(given).tensors):
        shapes = concrete_shapes(kernel, given)
    like = next(value for value in arguments.values() if isinstance(value, torch.Tensor))
    return [arguments[name].new_empty(arguments[name].shape) for name in signature.written] + [
        like.new_empty(shape, dtype=getattr(torch, result.dtype))
        for result, shape in zip(signature.results, shapes, strict=True)
        if result.is_new
    ]


def register(name: str, **options: Any) -> Any:
    operation = torch.library.custom_op(f"ricci::{name}", run, mutates_args=(), **options)
    operation.register_fake(fake_outputs)
    return operation


# A CUDA graph's replay runs no host code, which a call needs to raise an error, or to read a boxed scalar.
CALL = register("call", **dict(tags=[torch.Tag.cudagraph_unsafe]) if hasattr(torch.Tag, "cudagraph_unsafe") else {})
CAPTURABLE_CALL = register("capturable_call")


def operation_for(kernel: Kernel, layout: Layout) -> Any:
    arguments = layout.arguments()
    needs_host = any(isinstance(value, Boxed) for value in arguments.values()) or example_of(kernel, arguments).can_fail
    return CALL if needs_host else CAPTURABLE_CALL


def run_as(operation: Any, kernel: Kernel, layout: Layout, written: Sequence[str]) -> list[torch.Tensor]:
    roles = json.dumps([layout.roles, written])
    return list(operation(kernel._text, roles, list(layout.tensors), list(layout.integers)))


def compute(kernel: Kernel, layout: Layout, written: Sequence[str]) -> list[torch.Tensor]:
    """The operation's outputs. It costs a few times a small call, and so is left out if only autograd would see it."""
    if is_watching() or any(map(is_intercepted, layout.tensors)):
        return run_as(operation_for(kernel, layout), kernel, layout, written)
    return run_on_copies(kernel, layout, written)
