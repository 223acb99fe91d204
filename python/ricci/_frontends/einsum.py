"""numpy.einsum, as a program."""

from __future__ import annotations

import contextlib
import functools
import operator
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ricci import _core
from ricci._arrays import number_in
from ricci._arrays.library import Shape
from ricci._arrays.unwrapping import read_once
from ricci._call import dynamo
from ricci._call.arguments import type_and_shape
from ricci._call.kernel import Kernel, Recipe
from ricci._errors import BadType, BadValue

LETTERS = string.ascii_uppercase + string.ascii_lowercase


def einsum(
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: str | None = "K",
    casting: str = "safe",
    optimize: Any = False,
) -> Any:
    """Evaluate Einstein summation as `numpy.einsum` does, on arrays of any library and either device.

    The subscripts, the broadcasting and the types are NumPy's. The result is always new memory in row-major order,
    or `out`. `optimize` is ignored, since products are always put in a cheap order.
    """
    if dynamo.is_tracing():
        return dynamo.substitutes().einsum(operands, out, dtype, order, casting)
    if order not in (None, "K", "A", "C", "k", "a", "c"):
        raise BadValue(f"einsum's result is row-major, not of order {order!r}\n  for another layout, pass out=")
    if casting not in ("no", "equiv", "safe", "same_kind", "unsafe"):
        raise BadValue(f"casting is 'no', 'equiv', 'safe', 'same_kind' or 'unsafe', not {casting!r}")
    subscripts, arrays = (operands[0], operands[1:]) if operands and isinstance(operands[0], str) else spell(operands)
    named = {f"x{k}": read_once(f"x{k}", array) for k, array in enumerate(arrays)}
    out = read_once("out", out, is_read=False)
    types, shapes = zip(*map(kind_of, named, named.values()), strict=True) if arrays else ((), ())
    inputs, output = read_labels(subscripts, shapes)
    stored = None if out is None else kind_of("out", out)[0]
    common = common_type(types, stored, None if dtype is None else name_of(dtype), casting)
    kernel = kernel_for(statement(inputs, output, shapes, types, common, stored or common))
    result = kernel(**named, out=out)
    return result[()] if out is None and isinstance(result, np.ndarray) and result.ndim == 0 else result


@functools.lru_cache(maxsize=256)
def kernel_for(source: str) -> Kernel:
    return Recipe(source).kernel()


def kind_of(name: str, value: Any) -> tuple[str, Shape]:
    return type_and_shape(name, value) if number_in(value) is None else (np.asarray(value).dtype.name, ())


def name_of(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    with contextlib.suppress(TypeError):
        name = name if name in _core.DTYPES else np.dtype(dtype).name
    if name not in _core.DTYPES:
        raise BadType(f"dtype is {name}, which is not one of: {', '.join(_core.DTYPES)}")
    return name


def spell(operands: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the arrays of `einsum(A, [0, 1], B, [1, 2], [0, 2])`."""

    def letter(label: Any) -> str:
        if label is Ellipsis:
            return "..."
        if not 0 <= operator.index(label) < len(LETTERS):
            raise BadValue(f"the label {label} is not in the range 0 to {len(LETTERS) - 1}")
        return LETTERS[label]

    if len(operands) < 2:
        raise BadValue("einsum takes subscripts and then arrays, or each array and then a list of its labels")
    try:
        text = ",".join("".join(map(letter, labels)) for labels in operands[1::2])
        output = "->" + "".join(map(letter, operands[-1])) if len(operands) % 2 else ""
    except TypeError:
        raise BadType("einsum's labels are lists of integers and ...") from None
    return text + output, operands[: len(operands) // 2 * 2 : 2]


def read_labels(subscripts: str, shapes: Sequence[Shape]) -> tuple[list[list[str]], list[str]]:
    """A label for each axis of each operand, and of the result. Those of an ellipsis count from its end."""

    def labels_of(term: str, rank: int | None, broadcast: int = 0) -> list[str]:
        before, dots, after = (part.replace(" ", "") for part in term.partition("..."))
        if wrong := [character for character in before + after if character not in LETTERS]:
            raise BadValue(f"{wrong[0]!r} in {subscripts!r} is not a letter, or part of the one ... of its operand")
        spare = broadcast if rank is None else rank - len(before + after)
        if spare < 0 or (spare > 0 and not dots):
            raise BadValue(
                f"{term.strip()!r} does not fit an operand with {rank} axes"
                if rank is not None
                else f"the operands of {subscripts!r} have axes under ..., so the result needs ... too"
            )
        return [*before, *(f"_{k}" for k in reversed(range(spare))), *after]

    left, arrow, right = subscripts.partition("->")
    if len(terms := left.split(",")) != len(shapes):
        raise BadValue(f"{subscripts!r} has {len(terms)} operands, but {len(shapes)} are given")
    inputs = [labels_of(term, len(shape)) for term, shape in zip(terms, shapes, strict=True)]
    counts = Counter(label for labels in inputs for label in labels)
    once = "".join(sorted(label for label in counts if counts[label] == 1 and label in LETTERS))
    output = labels_of(right if arrow else "..." + once, None, sum(label[0] == "_" for label in counts))
    for label in output:
        if label not in counts or output.count(label) > 1:
            raise BadValue(f"the result of {subscripts!r} has {label} " + ("twice" if counts[label] else "alone"))
    return inputs, output


def common_type(types: Sequence[str], stored: str | None, given: str | None, casting: str) -> str:
    """The type of the arithmetic. NumPy has no bfloat16, which behaves as a second float16."""

    def known(name: str) -> str:
        return name.replace("bfloat16", "float16")

    every = [*types, *([stored] if stored else [])]
    common = given or np.result_type(*map(known, every)).name
    if not given and common == "float16" and "bfloat16" in every:
        common = "float32" if "float16" in every else "bfloat16"
    for source, target in [*((name, common) for name in every), (common, stored or common)]:
        if not np.can_cast(known(source), known(target), casting):  # type: ignore[arg-type]
            raise BadType(f"einsum cannot cast {source} to {target} by the rule {casting!r}\n  loosen it with casting=")
    return common


def statement(
    inputs: list[list[str]], output: list[str], shapes: Sequence[Shape], types: Sequence[str], common: str, stored: str
) -> str:
    # An axis of extent 1 is broadcast where another operand's is longer.
    longer = set()
    for k, (labels, shape) in enumerate(zip(inputs, shapes, strict=True)):
        for label, extent in zip(labels, shape, strict=True):
            if extent != (first := shape[labels.index(label)]):
                raise BadValue(f"operand {k} repeats {label} on axes of {first} and {extent} elements")
            if extent != 1:
                longer.add(label)

    def cast(text: str, source: str, target: str) -> str:
        drops_imaginary = source.startswith("complex") and not target.startswith(("complex", "bool"))
        return f"{target}(real({text}))" if drops_imaginary else f"{target}({text})"

    factors = []
    for k, (labels, shape, dtype) in enumerate(zip(inputs, shapes, types, strict=True)):
        axes = ["0" if label in longer and extent == 1 else label for label, extent in zip(labels, shape, strict=True)]
        read = f"x{k}[{','.join(axes)}]" if axes else f"x{k}"
        factors.append(read if dtype == common and axes else cast(read, dtype, common))
    value = (" & " if common == "bool" else " * ").join(factors)
    if summed := [label for label in dict.fromkeys(sum(inputs, [])) if label not in output]:
        value = f"{'any' if common == 'bool' else 'sum'}[{','.join(summed)}]({value})"
        value = f"{common}({value})" if "int" in common else value
    value = value if stored == common else cast(f"{common}({value})", common, stored)
    return f"result[{','.join(output)}] = {value}" if output else f"result = {value}"
