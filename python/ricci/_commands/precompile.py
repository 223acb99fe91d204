"""Fill the disk cache with the kernels of a call, so that another process's first call need not compile them."""

from __future__ import annotations

import argparse
import ast
import dataclasses
import pkgutil
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from ricci import _core
from ricci._arrays.stand_ins import StandIn
from ricci._call.explanation import arguments_to_plan
from ricci._call.kernel import Kernel, Recipe, gradient_of
from ricci._call.signature import Call, argument_for
from ricci._errors import BadType, BadValue, Error
from ricci._frontends.jit.kernel import JitKernel

# The compute capability and the multiprocessors, from NVIDIA's data sheets.
GPUS = dict(V100=(70, 80), T4=(75, 40), A100=(80, 108), A10=(86, 72), L4=(89, 58), L40S=(89, 142))
GPUS |= dict(H100=(90, 132), H200=(90, 132), B200=(100, 148))
EXAMPLE = """python -m ricci compile --gpu H200 'y[t] = x[t] + g * (y[t-1] ?? 0)' 'x=float32[1000000]' g=0.5"""


def gpu_named(name: str) -> tuple[int, int]:
    if described := re.fullmatch(r"sm_([1-9][0-9]{1,2}):([1-9][0-9]{0,3})", name):
        return int(described[1]), int(described[2])
    if name.upper() not in GPUS:
        raise argparse.ArgumentTypeError(
            f"{name!r} is none of {', '.join(GPUS)}; for any other, give what python -m ricci shows there, as sm_90:114"
        )
    return GPUS[name.upper()]


def kernel_named(program: str) -> Kernel:
    if not re.fullmatch(r"[\w.]+:[\w.]+", program):
        return Recipe(program).kernel()
    try:
        kernel = pkgutil.resolve_name(program)
    except (ImportError, AttributeError, ValueError) as error:
        raise BadValue(f"{program} cannot be imported: {error}") from None
    if not isinstance(kernel, Kernel):
        raise BadType(f"{program} is not made by ricci.kernel or ricci.jit")
    return kernel


def value_of(place: int, text: str) -> Any:
    text = re.sub(r"^\s*(datetime64|timedelta64)(\[[a-zA-Z]+\])?(?=\[)", "int64", text)  # as a call reads times
    try:
        match ast.parse(text.strip(), mode="eval").body if not text.endswith("[]") else text:
            case str():
                return StandIn(text.removesuffix("[]"), (), place)
            case ast.Subscript(ast.Name(dtype), extents):
                shape = ast.literal_eval(extents)
                shape = shape if isinstance(shape, tuple) else (shape,)
                if all(type(extent) is int and extent >= 0 for extent in shape):
                    return StandIn(dtype, shape, place)
            case literal:
                return ast.literal_eval(literal)
    except (SyntaxError, ValueError):
        pass
    raise BadValue(f"{text!r} is neither a type with sizes, as float32[8,1024], nor a value, as 0.5")


def arguments_in(words: Sequence[str]) -> dict[str, Any]:
    arguments = {}
    for place, word in enumerate(words):
        name, is_named, text = word.partition("=")
        if not is_named or name in arguments:
            raise BadValue(f"{word!r} does not give a new name a type or a value, as x=float32[8,1024] and g=0.5 do")
        arguments[name] = value_of(place, text)
    return arguments


def gradient_calls(kernel: Kernel, arguments: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """For a loss of all the outputs or of any one, whose seeds are dense, or are one number spread out as by a sum."""
    whole = arguments_to_plan(kernel, arguments, True)
    names = (argument_for("grad", output, kernel) for output in Call(kernel, arguments).signature.outputs())
    seeds = {name: whole.pop(name) for name in names if name in whole}
    for used in dict.fromkeys([tuple(seeds), *((name,) for name in seeds)]):
        yield whole | {name: seeds[name] for name in used}
        yield whole | {name: dataclasses.replace(seeds[name], strides=(0,) * len(seeds[name].shape)) for name in used}


def compile_call(
    kernel: Kernel, arguments: dict[str, Any], gradient: Sequence[str], gpu: tuple[int, int] | None
) -> bool:
    """Whether those are all its kernels."""
    if isinstance(kernel, JitKernel):
        try:
            kernel._bind(**arguments)
        except TypeError as error:
            raise BadType(str(error)) from None
        kernel, arguments = kernel._program(**arguments)
    is_whole = kernel._compile(arguments, gpu)
    if not gradient:
        return is_whole
    backward = gradient_of(kernel, tuple(map(_core.canonical_name, gradient)))
    are_whole = [backward._compile(given, gpu) for given in gradient_calls(kernel, arguments)]
    return is_whole and all(are_whole)


def main(words: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m ricci compile", description=__doc__, epilog=f"Example: {EXAMPLE}")
    parser.add_argument("program", help="its text, or module:name for what ricci.kernel or ricci.jit has made")
    parser.add_argument("arguments", nargs="*", metavar="NAME=TYPE[SIZES]|NAME=VALUE")
    parser.add_argument("--gpu", type=gpu_named, help=f"{', '.join(GPUS)} or as sm_90:114; by default, this CPU")
    parser.add_argument("--gradient", metavar="NAME,...", default="", help="also the gradients of these arguments")
    given = parser.parse_intermixed_args(words)
    gradient = list(dict.fromkeys(filter(None, map(str.strip, given.gradient.split(",")))))
    try:
        is_whole = compile_call(kernel_named(given.program), arguments_in(given.arguments), gradient, given.gpu)
        cache = _core.describe_cache()
    except Error as error:
        print(error, file=sys.stderr)
        return 1
    if not is_whole:
        print("Data decide a length or a loop's steps. What follows from those compiles at the first call.")
    print(f"compiled into {cache}")
    return 0
