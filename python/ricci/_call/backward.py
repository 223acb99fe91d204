"""A call's gradient as another call, for the libraries that differentiate."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from ricci._arrays.stand_ins import StandIn
from ricci._call.kernel import Kernel, kernel_of
from ricci._call.signature import Call
from ricci._errors import Error


def is_inexact(dtype: str) -> bool:
    return "float" in dtype or "complex" in dtype


def name_of(role: str, output: str, kernel: Kernel) -> str:
    """Of the argument by which the kernel's gradient takes an output's "grad", or its value, "result"."""
    order = len(kernel._recipe.gradients) + 1
    return f"{role}{order if order > 1 else ''} {output}"


@functools.lru_cache(maxsize=256)
def gradient_of(kernel: Kernel, wanted: tuple[str, ...]) -> Kernel:
    gradients = [*kernel._recipe.gradients, wanted]
    return kernel_of(dataclasses.replace(kernel._recipe, gradients=gradients, trusted=True).text())


class Reading(NamedTuple):
    names: frozenset[str]
    numbers: dict[str, Any]  # the host scalars for whose values this holds


@functools.lru_cache(maxsize=1024)
def last_reading(*_key: Any) -> list[Reading]:
    return []


def needed_by_gradient(kernel: Kernel, wanted: tuple[str, ...], stand_ins: Mapping[str, Any]) -> frozenset[str] | None:
    """The arguments, and the outputs as "result y", whose elements the gradient reads. None if it would raise."""
    types: list[Any] = [value if isinstance(value, StandIn) else type(value) for value in stand_ins.values()]
    known = last_reading(kernel, wanted, *stand_ins, *types)
    for reading in known:
        if all(stand_ins[name] == number for name, number in reading.numbers.items()):
            return reading.names
    call, given = Call(kernel, stand_ins), dict(stand_ins)
    try:
        for name, output in call.outputs().items():
            for role in ("result", "grad") if is_inexact(output.dtype) else ("result",):
                given[name_of(role, name, kernel)] = output
        names, consulted = gradient_of(kernel, wanted)._reads(given)
    except Error:
        return None
    known[:] = [reading := Reading(frozenset(names), {name: stand_ins[name] for name in consulted})]
    return reading.names
