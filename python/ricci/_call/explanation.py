"""What a call would do, as text and as data."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from ricci import _arrays, _core
from ricci._arrays.library import Described
from ricci._arrays.stand_ins import StandIn
from ricci._call.arguments import Arguments, is_array
from ricci._call.signature import Call
from ricci._call.wrapped import WrappedCall, has_wrapped


class Launch(NamedTuple):
    """A kernel, or a call to a BLAS. The figures are for each of its times."""

    kind: str
    times: int
    bytes_moved: int
    operations: int
    scratch_bytes: int
    is_serial: bool


class Explanation(str):
    scratch_bytes: int
    launches: list[Launch]


def descriptions(call: Call) -> list[Any]:
    """Of its arrays: see `Library.describe`."""
    named = [*call.arguments.items(), *(("out", out) for out in call.outs)]
    return [_arrays.describe(name, value) for name, value in named if is_array(value)]


def arguments_to_plan(kernel: _core.Engine, given: Mapping[str, Any], for_gradient: bool) -> dict[str, Any]:
    """The arguments themselves if they have memory, and otherwise stand-ins."""
    readable = {name: _arrays.readable(name, value) for name, value in given.items()}
    call = Call(kernel, readable)
    described = descriptions(call)
    if not all(isinstance(array, Described) for array in described):
        return call.stand_ins() | (call.for_gradient() if for_gradient else {})
    if not for_gradient:
        return readable
    stand_ins = call.stand_ins()
    for name, array in zip(filter(lambda name: is_array(stand_ins[name]), stand_ins), described, strict=False):
        stand_ins[name] = dataclasses.replace(stand_ins[name], strides=tuple(array.strides), weak=array.weak)
    gpu = next((array.gpu for array in described if array.gpu is not None), None)
    return {
        name: dataclasses.replace(value, gpu=gpu) if isinstance(value, StandIn) else value
        for name, value in (stand_ins | call.for_gradient()).items()
    }


def explain(
    kernel: _core.Engine, given: Mapping[str, Any], device: str | None, gradient: _core.Engine | None
) -> Explanation:
    if has_wrapped(Arguments(kernel, given)):
        given = WrappedCall(kernel, given).plain
    arguments = arguments_to_plan(kernel, given, gradient is not None)
    text, scratch_bytes, launches = (gradient or kernel)._explain(
        arguments, None if device is None else device == "cuda"
    )
    if gradient is None:
        libraries = dict.fromkeys(filter(None, map(_arrays.library_of, given.values())))
        text += "".join(library.explain(kernel, dict(given)) for library in libraries)
    made = Explanation(text)
    made.scratch_bytes, made.launches = scratch_bytes, [Launch(*launch) for launch in launches]
    return made
