"""Binds ricci or a peer to a task's arguments, in the arrays of its own library."""

import contextlib
import functools
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import jax
import torch
from tasks.peers import Function
from tasks.task import Arguments, Task

from harness.checks import as_tensors
from harness.timing import Call


@contextlib.contextmanager
def settings(task: Task, arguments: Arguments) -> Iterator[None]:
    """Gives every library full float32, and JAX the task's types."""

    def apply(x64: bool, precision: str | None, tf32: bool) -> None:
        jax.config.update("jax_enable_x64", x64)
        jax.config.update("jax_default_matmul_precision", precision)
        torch.backends.cudnn.allow_tf32 = tf32

    before = jax.config.jax_enable_x64, jax.config.jax_default_matmul_precision, torch.backends.cudnn.allow_tf32
    wide = any(value.dtype in (torch.float64, torch.int64) for value in arguments.values() if torch.is_tensor(value))
    apply(task.jax_x64 or wide, "highest", False)
    try:
        yield
    finally:
        apply(*before)


def handed_to(label: str, task: Task, value: Any) -> Any:
    if not torch.is_tensor(value):
        return value
    library = label.split()[0]
    if library == "jax":
        return jax.dlpack.from_dlpack(value.clone(memory_format=torch.contiguous_format))
    if library in ("cupy", "numpy", "scipy", "numba"):
        return import_module("cupy").from_dlpack(value) if value.is_cuda else value.numpy()
    if label == "ricci" and task.numpy_on_cpu and not (task.train or value.is_cuda or value.dtype is torch.bfloat16):
        return value.numpy()
    return value


def with_jax_gradients(function: Function, arrays: Arguments, train: tuple[str, ...], cotangent: Any) -> Call:
    fixed = {name: value for name, value in arrays.items() if not isinstance(value, jax.Array)}
    moving = {name: value for name, value in arrays.items() if name not in fixed}

    @jax.jit
    def both(moving: Arguments, cotangent: Any) -> tuple[Any, ...]:
        def of_trained(*trained: Any) -> Any:
            return function(**moving | fixed | dict(zip(train, trained, strict=True)))

        result, pull_back = jax.vjp(of_trained, *(moving[name] for name in train))
        return result, *pull_back(cotangent)

    return lambda: both(moving, cotangent)


def contender(label: str, function: Function, task: Task, arguments: Arguments) -> Call:
    """A call that gives the results, and then the gradients if the task trains."""
    own = arguments | {name: arguments[name].clone() for name in task.updated}
    arrays = {name: handed_to(label, task, value) for name, value in own.items()}
    if not task.train:
        return functools.partial(function, **arrays)

    def random_cotangent() -> Any:
        like = as_tensors(function(**arrays))[0]
        drawn = torch.randn(like.shape, generator=torch.Generator(like.device).manual_seed(1), device=like.device)
        return handed_to(label, task, drawn.to(like.dtype))

    if label.startswith("jax"):
        return with_jax_gradients(function, arrays, task.train, random_cotangent())
    arrays |= {name: arrays[name].detach().requires_grad_() for name in task.train}
    trained, cotangent = [arrays[name] for name in task.train], random_cotangent()
    return lambda: (result := function(**arrays), *torch.autograd.grad(result, trained, cotangent))
