"""What torch.compile's front end sees of a call. It imports this module as it traces, and goes no deeper."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ricci._call.kernel import Recipe, kernel_of
from ricci._frontends.einsum import einsum as eager_einsum
from ricci._frontends.jit.kernel import specialised
from ricci._interop.torch.call import call as recorded_call
from ricci._interop.torch.operation import Boxed


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def text_of(*fields: Any, **named: Any) -> str:
    return Recipe(*fields, **named).text()


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def translated(text: str, kinds: tuple[Any, ...]) -> tuple[Any, ...]:
    """For a function of `ricci.jit`: its kernel's text, its arguments, and the form of its results."""
    kernel, arguments, form = specialised(text, kinds)
    return kernel._text, arguments, form


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call_in_graph(text: str, names: list[str], values: list[Any], scalars: list[bool]) -> Any:
    operands = [Boxed(value) if scalar else value for value, scalar in zip(values, scalars, strict=True)]
    return recorded_call(kernel_of(text), dict(zip(names, operands, strict=True)))


def call(text: str, arguments: dict[str, Any]) -> Any:
    # A NumPy scalar looks like an array with no axes here.
    given = list(arguments.values())
    scalars = [isinstance(value, np.ndarray) and value.ndim == 0 for value in given]
    values = [torch.from_numpy(value) if isinstance(value, np.ndarray) else value for value in given]
    return call_in_graph(text, list(arguments), values, scalars)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def einsum(operands: tuple[Any, ...], out: Any, dtype: Any, order: str | None, casting: str) -> Any:
    return eager_einsum(*operands, out=out, dtype=dtype, order=order, casting=casting)


class Unmade:
    """What `ricci.kernel` gives inside a function that is being compiled."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __call__(self, /, **arguments: Any) -> Any:
        return call(self.text, arguments) if torch.compiler.is_dynamo_compiling() else kernel_of(self.text)(**arguments)
