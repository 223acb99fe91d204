"""A call as one of PyTorch's own operations, for whenever PyTorch records what is done with tensors."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from ricci import _arrays
from ricci._arrays.library import NUMPY
from ricci._call import wrapped
from ricci._call.kernel import Kernel
from ricci._call.signature import Call
from ricci._errors import BadType, BadValue
from ricci._interop.torch import lazy
from ricci._interop.torch.autograd import Node, apply_directly, outputs_of
from ricci._interop.torch.operation import Boxed, signature_of
from ricci._interop.torch.recording import is_watching

TENSORS = (torch.Tensor, torch.nn.Parameter)
NUMBERS = (int, float, bool, complex)
has_storage = torch._C._has_storage


@functools.lru_cache(maxsize=1024)
def known_for(*_key: Any) -> list[Node]:
    """Empty until a call with this key has been found to be direct."""
    return []


def recall(kernel: Kernel, given: Mapping[str, Any]) -> tuple[list[Node] | None, list[torch.Tensor]]:
    """The node of calls like this one, if it may be direct, and its tensors. Training makes them again and again."""
    key: list[Any] = [kernel]
    tensors = []
    for name, value in given.items():
        if type(value) in TENSORS and has_storage(value):
            key += name, value.dtype, value.shape, value.device, value.requires_grad
            tensors.append(value)
        elif type(value) in NUMBERS:
            key += name, repr(value)
        else:
            return None, []
    return None if is_watching() else known_for(*key), tensors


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
        if value.requires_grad and torch.is_grad_enabled():
            raise BadType(f"{name} requires a gradient, but is on the CPU, beside {device}\n  move it there")
        return value.item() if device.type == "meta" and type(value) is torch.Tensor else Boxed(value)
    raise BadType(
        f"the arrays are on different devices\n  {name} is on {value.device}, but another is on {device}\n"
        "  move one of them; a single number can be passed as a host scalar"
    )


def call(kernel: Kernel, given: dict[str, Any]) -> Any:
    """Updates and `out` are copies into their tensors, to which PyTorch then applies its own rules."""
    known, tensors = recall(kernel, given)
    if known:
        return apply_directly(known[0], *tensors)
    request = Call(kernel, given)
    if wrapped.has_wrapped(request):
        return wrapped.call(kernel, given)
    devices = [
        value.device for value in (*request.arguments.values(), *request.outs) if isinstance(value, torch.Tensor)
    ]
    device = next((device for device in devices if device.type != "cpu"), torch.device("cpu"))
    arguments = {name: operand_of(name, value, device) for name, value in request.arguments.items()}

    if not any(isinstance(value, torch.Tensor) for value in arguments.values()):
        raise BadType("a call that PyTorch records needs a tensor among its arguments, other than out")
    signature = signature_of(kernel, arguments)
    gives_only_new = not request.outs and not signature.written and all(result.is_new for result in signature.results)
    if known is not None and gives_only_new and len(set(devices)) == 1 and device.type != "meta":
        known[:] = [Node(kernel, arguments, signature, is_direct=True)]
        return apply_directly(known[0], *tensors)
    targets = {name: request.arguments[name] for name in signature.written}
    check_targets(
        [*targets.items(), *(("out", out) for out in request.outs)], len(request.outs), len(signature.results)
    )
    if len(targets) + len(request.outs) > 1 and len(set(devices)) == 1 and not is_watching():
        lazy.check_memory(kernel, given)

    made = outputs_of(kernel, arguments, [*targets.values(), *request.outs])
    updated, new = dict(zip(targets, made, strict=False)), iter(made[len(targets) :])
    results = [next(new) if r.is_new else updated.get(r.name, arguments[r.name]) for r in signature.results]
    for out, result, about in zip(request.outs, results, signature.results, strict=False):
        if out.shape != result.shape:
            raise BadValue(
                f"out has the shape {tuple(out.shape)}, but {about.name} has the shape {tuple(result.shape)}"
            )
        if not torch.can_cast(result.dtype, out.dtype) or out.device != device:
            raise BadType(f"{about.name} is {about.dtype} on {device}, which cannot be stored in this out")
    for target, value in [*zip(request.outs, results, strict=False), *zip(targets.values(), made, strict=False)]:
        target.copy_(value)
    return request.pack(
        request.outs or [targets.get(r.name, v) for r, v in zip(signature.results, results, strict=True)]
    )


def check_targets(targets: list[tuple[str, Any]], outs: int, results: int) -> None:
    if outs not in (0, results):
        raise BadType(f"the program has {results} results, but out has {outs}")
    for position, (name, target) in enumerate(targets):
        if not isinstance(target, torch.Tensor):
            raise BadType(f"{name} is written, but is not a tensor, and PyTorch is recording this call")
        base = target if target._base is None else target._base
        if base.is_leaf and base.requires_grad and torch.is_grad_enabled():
            raise BadValue(
                f"{name} is written, but is a leaf of autograd's graph, or a view of one\n"
                f"  pass {name}.clone(), or call under torch.no_grad()"
            )
        for other, earlier in targets[:position]:
            if target is earlier and (name == "out") == (other == "out"):
                raise BadValue(f"{other} and {name} are both written, and share memory")
