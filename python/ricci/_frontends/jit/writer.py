"""The text that a function becomes, its names, and the function whose lines are being read."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from typing import NoReturn

from ricci import _core
from ricci._frontends.jit import capture
from ricci._frontends.jit.capture import Captured
from ricci._frontends.jit.values import Array, NewArray, Scalar, Value, bare
from ricci._frontends.jit.webs import Web, Webs

MARK = "# made by ricci.jit"  # by which errors know to show the place in each line's comment
RESERVED = {"inf", "nan", "pi", "order"}


@dataclasses.dataclass
class Frame:
    """One call of a function."""

    function: Captured
    webs: Webs
    indentation: int
    blocks: int  # how many loops and branches stand around the call
    values: dict[str, Value] = dataclasses.field(default_factory=dict)
    variables: dict[Web, Value] = dataclasses.field(default_factory=dict)
    exits: list[dict[str, Value]] = dataclasses.field(default_factory=list)  # the values that may leave the loop
    results: list[Value] = dataclasses.field(default_factory=list)  # of the returns so far
    result_names: list[str] = dataclasses.field(default_factory=list)
    places: dict[str, str] = dataclasses.field(default_factory=dict)  # for a swapped array, whose contents it has
    swaps: list[list[str]] = dataclasses.field(default_factory=list)
    first_line: int = 0


class Writer:
    frame: Frame
    node: ast.AST  # the statement or expression that is being read

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.taken = set(RESERVED)
        self.indentation = 0
        self.calls = 0  # that have been inlined
        self.blocks: list[ast.AST] = []  # the loops and branches around this line
        self.made_in: dict[str, tuple[Frame, tuple[ast.AST, ...]]] = {}  # for each array but the arguments
        self.read_only: set[str] = set()

    def refuse(self, what: str, remedy: str) -> NoReturn:
        capture.refuse(self.frame.function, self.node, what, remedy)

    def new_name(self, wanted: str) -> str:
        stem = _core.canonical_name(wanted)
        candidates = itertools.chain([stem], (f"{stem}_{k}" for k in itertools.count(1)))
        name = next(name for name in candidates if name not in self.taken)
        self.taken.add(name)
        return name

    def line(self, text: str, indentation: int) -> str:
        return f"{'    ' * indentation}{text}  # {capture.place_of(self.frame.function, self.node)}"

    def emit(self, text: str) -> None:
        self.lines.append(self.line(text, self.indentation))

    def emit_first(self, text: str) -> None:
        """Ahead of all that the call has written."""
        self.lines[self.frame.first_line] += "\n" + self.line(text, self.frame.indentation)

    @contextlib.contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.emit(f"{header}:")
        count = len(self.lines)
        self.indentation += 1
        self.blocks.append(self.node)
        yield
        if len(self.lines) == count:
            self.emit("pass")
        self.blocks.pop()
        self.indentation -= 1

    def assign(self, name: str, value: Scalar) -> Scalar:
        self.emit(f"{name} = {bare(value.text)}")
        return Scalar(name)

    def kept(self, value: Value) -> Value:
        """As it is now, whatever is written next."""
        if isinstance(value, tuple):
            return tuple(map(self.kept, value))
        if isinstance(value, NewArray):
            return self.allocate(self.new_name("array"), value)
        if isinstance(value, Array):
            return dataclasses.replace(value, row=tuple(self.kept_number(Scalar(one)).text for one in value.row))
        return self.kept_number(value) if isinstance(value, Scalar) else value

    def kept_number(self, value: Scalar) -> Scalar:
        return value if value.is_on_host else self.assign(self.new_name("value"), value)

    def require_an_item(self, count: Scalar) -> None:
        self.kept(Scalar(f"min[{self.new_name('e')} in range(min(int({bare(count.text)}), 1))](0)"))

    def allocate(self, name: str, new: NewArray) -> Array:
        axes = [self.new_name("e") for _ in new.shape]
        loops = ", ".join(f"{axis} in range({bare(extent.text)})" for axis, extent in zip(axes, new.shape, strict=True))
        self.emit(f"{name}[{', '.join(axes)}] = {new.element(*axes)} for {loops}")
        self.made_in.setdefault(name, (self.frame, tuple(self.blocks)))
        return Array(name, len(axes))


def copy_of(array: Array) -> NewArray:
    return NewArray(array.shape, lambda *axes: f"strong({text_of(array.at(*axes))})")


def text_of(value: Value) -> str:
    assert isinstance(value, Scalar)
    return value.text
