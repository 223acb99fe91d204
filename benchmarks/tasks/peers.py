"""Ways to declare peers that load no GPU library, and start no compiler, until their task runs."""

import functools
import inspect
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

import jax
import numpy as np
import torch

from tasks.task import Offer, Peers

Function = Callable[..., Any]


def only_on(wanted: str, group: Peers | Offer) -> Offer:
    return lambda device: {} if device != wanted else group(device) if callable(group) else group


on_cpu, on_gpu = functools.partial(only_on, "cpu"), functools.partial(only_on, "cuda")


def compiled(function: Function) -> Offer:
    return lambda _: {"torch.compile": torch.compile(function, dynamic=False)}


def jitted(function: Function) -> Function:
    """Its keyword-only arguments are static."""
    return jax.jit(function, static_argnames=inspect.getfullargspec(function).kwonlyargs)


def lazy(build: Callable[[], Function]) -> Function:
    """The function that `build` returns at the first call."""
    build = functools.cache(build)
    return lambda *args, **names: build()(*args, **names)


def lazily_compiled(function: Function) -> Function:
    return lazy(lambda: torch.compile(function, dynamic=False))


def outside(path: str) -> Function:
    """The function `module:name`, of a package that only some devices need."""
    module, name = path.split(":")
    return lazy(lambda: functools.reduce(getattr, name.split("."), import_module(module)))


def array_library(device: str) -> ModuleType:
    return import_module("cupy") if device == "cuda" else np


def affine(a: Any, b: Any, axis: int = 0, reverse: bool = False) -> Any:
    """y[t] = a[t] * y[t-1] + b[t], from 0, as a parallel scan in JAX."""
    return jax.lax.associative_scan(lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), (a, b), reverse, axis)[1]
