"""A call as one of PyTorch's own operations, for whenever PyTorch records what is done with tensors."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ricci import _arrays
from ricci._arrays.library import NUMPY
from ricci._errors import BadType, BadValue, Error
from ricci._kernel import Kernel, kernel_of
from ricci._outline import Call


class Boxed:
    """A host scalar that a graph holds in a tensor, so that a new value needs no new graph."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor


def run_on_copies(kernel: Kernel, arguments: dict[str, Any], written: Sequence[str]) -> list[torch.Tensor]:
    """The updated arguments, and then the new results."""
    copies = {name: arguments[name].clone(memory_format=torch.contiguous_format) for name in written}
    returned = kernel(**(arguments | copies))
    given = [id(value) for value in (arguments | copies).values()]
    results = returned if kernel._returns_tuple else (returned,)
    return [*copies.values(), *(result for result in results if id(result) not in given)]


def gather(layout: str, tensors: Sequence[Any], integers: Sequence[Any], unbox: Any) -> tuple[dict[str, Any], Any]:
    """An operation's arguments by name, and the names of those that it updates."""
    roles, written = json.loads(layout)
    supply = dict(tensor=iter(tensors), integer=iter(integers))
    arguments = {}
    for name, role, *parts in roles:
        if role == "number":
            arguments[name] = complex(*parts) if len(parts) == 2 else parts[0]
        else:
            arguments[name] = unbox(next(supply["tensor"])) if role == "boxed" else next(supply[role])
    return arguments, written


@torch.library.custom_op("ricci::call", mutates_args=())  # type: ignore[untyped-decorator]
def operation(kernel: str, layout: str, tensors: list[torch.Tensor], integers: list[int]) -> list[torch.Tensor]:
    plain = [tensor.detach() for tensor in tensors]
    return run_on_copies(kernel_of(kernel), *gather(layout, plain, integers, torch.Tensor.item))


@operation.register_fake  # type: ignore[untyped-decorator]
def fake_results(kernel: str, layout: str, tensors: list[torch.Tensor], integers: list[int]) -> list[torch.Tensor]:
    arguments, written = gather(layout, tensors, integers, example_of)
    call = Call(
        kernel_of(kernel), {name: example_of(v) if isinstance(v, torch.SymInt) else v for name, v in arguments.items()}
    )
    try:
        operators = dict(min=torch.sym_min, max=torch.sym_max)
        results = call.outline.results
        shapes: Any = [[call.outline.evaluate(step, arguments, **operators) for step in r.shape] for r in results]
    except KeyError:
        known = {name: int(v) if isinstance(v, torch.SymInt) else v for name, v in arguments.items()}
        shapes = Call(call.kernel, known).shapes()
    like = next(value for value in arguments.values() if isinstance(value, torch.Tensor))
    return [arguments[name].new_empty(arguments[name].shape) for name in written] + [
        like.new_empty(shape, dtype=getattr(torch, result.dtype))
        for result, shape in zip(call.outline.results, shapes, strict=True)
        if result.name not in arguments
    ]


def example_of(value: Any) -> complex:
    """A number of the same type as a symbolic or boxed one."""
    if isinstance(value, torch.SymInt):
        return 1
    kind = value.dtype
    return 1j if kind.is_complex else 1.0 if kind.is_floating_point else True if kind == torch.bool else 1


def operand_of(name: str, value: Any, device: torch.device) -> Any:
    """A tensor on the device, a number or a symbol for one."""
    if isinstance(value, torch.SymFloat):
        return Boxed(torch.ones((), dtype=torch.float64, device="cpu") * value)
    if isinstance(value, torch.SymInt | Boxed):
        return value
    if (number := _arrays.number_in(bool(value) if isinstance(value, torch.SymBool) else value)) is not None:
        return number
    if not isinstance(value, torch.Tensor):
        if _arrays.library_of(value) and not isinstance(value, np.ndarray):
            raise BadType(
                f"{name} is not a tensor, and PyTorch is recording this call\n  pass torch.from_dlpack({name})"
            )
        value = torch.tensor(NUMPY.describe(name, _arrays.host_array(name, value)).array.copy(), device="cpu")
    if value.device == device:
        return value
    if value.ndim == 0 and value.device.type == "cpu":
        return Boxed(value)
    raise BadType(
        f"the arrays are on different devices\n  {name} is on {value.device}, but another is on {device}\n"
        "  move one of them; a single number can be passed as a host scalar"
    )


def call(kernel: Kernel, given: dict[str, Any]) -> Any:
    """Updates and `out` are copies into their tensors, to which PyTorch then applies its own rules."""
    request = Call(kernel, given)
    devices = [
        value.device for value in (*request.arguments.values(), *request.outs) if isinstance(value, torch.Tensor)
    ]
    device = next((device for device in devices if device.type != "cpu"), torch.device("cpu"))
    arguments = {name: operand_of(name, value, device) for name, value in request.arguments.items()}

    roles: list[tuple[Any, ...]] = []
    tensors, integers, examples = [], [], dict(arguments)
    for name, value in arguments.items():
        if isinstance(value, torch.Tensor | Boxed):
            roles.append((name, "boxed" if isinstance(value, Boxed) else "tensor"))
            tensors.append(value.tensor if isinstance(value, Boxed) else value)
            examples[name] = example_of(value.tensor) if isinstance(value, Boxed) else value
        elif isinstance(value, torch.SymInt):
            roles.append((name, "integer"))
            integers.append(value)
            examples[name] = example_of(value)
        else:
            roles.append((name, "number", *((value.real, value.imag) if isinstance(value, complex) else (value,))))
    outline = Call(kernel, examples).outline
    targets = {name: request.arguments[name] for name in outline.written}
    check_targets([*targets.items(), *(("out", out) for out in request.outs)], len(request.outs), len(outline.results))
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        raise Error("an argument requires a gradient, and ricci does not compute gradients yet")

    if any(role[1] == "tensor" for role in roles):
        made = operation(kernel._text, json.dumps([roles, outline.written]), tensors, integers)
    else:
        raise BadType("a call that PyTorch records needs a tensor among its arguments, other than out")
    updated, new = dict(zip(targets, made, strict=False)), iter(made[len(targets) :])
    results = [updated.get(r.name, arguments[r.name]) if r.name in arguments else next(new) for r in outline.results]
    for out, result, about in zip(request.outs, results, outline.results, strict=False):
        if out.shape != result.shape:
            raise BadValue(
                f"out has the shape {tuple(out.shape)}, but {about.name} has the shape {tuple(result.shape)}"
            )
        if not torch.can_cast(result.dtype, out.dtype) or out.device != device:
            raise BadType(f"{about.name} is {about.dtype} on {device}, which cannot be stored in this out")
    for target, value in [*zip(request.outs, results, strict=False), *zip(targets.values(), made, strict=False)]:
        target.copy_(value)
    return request.pack(request.outs or [targets.get(r.name, v) for r, v in zip(outline.results, results, strict=True)])


def check_targets(targets: list[tuple[str, Any]], outs: int, results: int) -> None:
    if outs not in (0, results):
        raise BadType(f"the program has {results} results, but out has {outs}")
    for position, (name, target) in enumerate(targets):
        if not isinstance(target, torch.Tensor):
            raise BadType(f"{name} is written, but is not a tensor, and PyTorch is recording this call")
        for other, earlier in targets[:position]:
            if target is earlier and (name == "out") == (other == "out"):
                raise BadValue(f"{other} and {name} are both written, and share memory")
