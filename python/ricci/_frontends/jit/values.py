"""What a Python expression stands for, as its function is translated."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

from ricci._frontends.jit.capture import Captured


@dataclasses.dataclass(frozen=True)
class Scalar:
    """One number, as text that can stand beside any operator."""

    text: str
    is_on_host: bool = False  # it has only literals, extents and the call's own numbers
    literal: Any = None


@dataclasses.dataclass(frozen=True)
class Array:
    """An array of the program, or a row of one."""

    name: str
    rank: int
    row: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[Scalar, ...]:
        return tuple(Scalar(f"{self.name}.shape[{len(self.row) + axis}]", True) for axis in range(self.rank))

    def at(self, *subscripts: str) -> Scalar | Array:
        row = (*self.row, *subscripts)
        rank = self.rank - len(subscripts)
        return Array(self.name, rank, row) if rank else Scalar(f"{self.name}[{', '.join(map(bare, row))}]")


@dataclasses.dataclass(frozen=True)
class NewArray:
    """One that has no name yet."""

    shape: tuple[Scalar, ...]
    element: Callable[..., str]  # of its subscripts, in its type


@dataclasses.dataclass(frozen=True)
class Prefix:
    """`array[:length]`, which can only be returned."""

    array: Array
    length: Scalar


@dataclasses.dataclass(frozen=True)
class DType:
    name: str = ""
    like: str = ""  # the array that has it, if it has no name

    def cast(self, text: str) -> str:
        return f"like({self.like}, {bare(text)})" if self.like else f"{self.name}({bare(text)})"


@dataclasses.dataclass(frozen=True)
class Constant:
    """None, a string, or NumPy's facts of a type."""

    value: Any


NONE = Constant(None)


@dataclasses.dataclass(frozen=True)
class Callee:
    name: str  # in `library.py`, or in the user's C++
    bound: tuple[Value, ...] = ()  # the value whose method it is
    is_cpp: bool = False


@dataclasses.dataclass(frozen=True)
class Function:
    captured: Captured


@dataclasses.dataclass(frozen=True)
class Iterable:
    count: Callable[[], Scalar]
    at: Callable[[str], Value]  # of a position
    range: str = ""  # the same items, if they are one
    arrays: frozenset[str] = frozenset()  # that the items come from


@dataclasses.dataclass(frozen=True)
class Unusable:
    why: str
    remedy: str


Value = (
    Scalar
    | Array
    | NewArray
    | Prefix
    | DType
    | Constant
    | Callee
    | Function
    | Iterable
    | Unusable
    | tuple["Value", ...]
)


def bare(text: str) -> str:
    """Without the parentheses around all of it."""
    depth = 0
    for character in text[:-1]:
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return text
    return text[1:-1] if text[0] == "(" else text


def literal(value: bool | int | float | complex) -> Scalar:
    if isinstance(value, complex):
        text = f"({literal(value.real).text} + {literal(value.imag).text} * 1j)" if value.real else f"({value.imag!r}j)"
    elif isinstance(value, float) and not math.isfinite(value):
        text = "nan" if math.isnan(value) else "inf" if value > 0 else "(-inf)"
    else:
        text = f"({value!r})" if repr(value).startswith("-") else repr(value)
    return Scalar(text, True, value)


def combined(form: str, *operands: Scalar) -> Scalar:
    return Scalar(form.format(*(operand.text for operand in operands)), all(one.is_on_host for one in operands))


def called(function: str, *operands: Scalar) -> Scalar:
    text = f"{function}({', '.join(bare(operand.text) for operand in operands)})"
    return Scalar(text, all(operand.is_on_host for operand in operands))
