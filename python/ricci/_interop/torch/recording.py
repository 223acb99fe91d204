"""Whether PyTorch must see a call, as one of its own operations."""

from __future__ import annotations

import torch

# Each says whether all that is done with tensors is being recorded, in a way that they do not show.
WATCHERS = (
    getattr(torch._C, "_is_tracing", bool),
    torch._C._len_torch_dispatch_stack,
    torch._C._are_functorch_transforms_active,
)


def is_watching() -> bool:
    tracing, modes, transforms = WATCHERS
    return bool(tracing() or modes() or transforms())


def is_intercepted(tensor: torch.Tensor) -> bool:
    """Whether something other than a kernel on its memory serves its operations."""
    return tensor.is_meta or type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def is_in_forward_mode() -> bool:
    return bool(torch.autograd.forward_ad._current_level >= 0 and torch._C._is_fwd_grad_enabled())


def is_exporting() -> bool:
    return bool(getattr(torch.compiler, "is_exporting", bool)())


def is_exporting_vmap() -> bool:
    """And no other transform. An export takes the bare operation there, but no autograd function."""
    if not is_exporting():
        return False
    transforms = {level.key() for level in torch._C._functorch.get_interpreter_stack() or ()}
    return transforms == {torch._C._functorch.TransformType.Vmap}


def may_have_tangents() -> bool:
    """A graph that is being compiled enters forward mode without telling Python."""
    is_compiled = torch._guards.TracingContext.try_get() is not None and not is_exporting()
    return torch.autograd.forward_ad._current_level >= 0 or is_compiled


def is_recorded(tensor: torch.Tensor) -> bool:
    return (
        (tensor.requires_grad and torch.is_grad_enabled())
        or is_intercepted(tensor)
        or is_watching()
        or torch._C._functorch.is_legacy_batchedtensor(tensor)
        or (is_in_forward_mode() and torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None)
    )
