"""What a call would give, found from its arguments' types and sizes alone."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ricci import _arrays, _core
from ricci._arrays.library import Described, Shape
from ricci._arrays.stand_ins import StandIn
from ricci._errors import BadType

if TYPE_CHECKING:
    from ricci._kernel import Kernel

Axis = tuple[str, int]  # of the argument with this name

OPERATORS: dict[str, Callable[..., Any]] = dict(
    add=operator.add,
    subtract=operator.sub,
    multiply=operator.mul,
    negate=operator.neg,
    floor_divide=lambda a, b: a // b if b != 0 else 0,
    modulo=lambda a, b: a % b if b != 0 else 0,
    less=operator.lt,
    less_equal=operator.le,
    equal=operator.eq,
    not_equal=operator.ne,
    abs=abs,
)


class Result(NamedTuple):
    name: str
    dtype: str
    shape: Sequence[int]  # positions in the steps
    is_new: bool = True  # rather than an argument


class Outline(NamedTuple):
    """A program, for one list of argument types."""

    results: list[Result]
    written: list[str]  # the arguments that it updates
    equal: list[tuple[int, int]]  # steps whose values must be equal
    steps: list[tuple[Any, ...]]  # an operation, and its operands or their positions

    def outputs(self) -> list[str]:
        """The updated arguments, and then the new results."""
        return self.written + [result.name for result in self.results if result.is_new]

    def matched_axes(self) -> list[set[Axis]]:
        """The groups of axes that indices run over together."""
        groups: list[set[Axis]] = []
        for pair in self.equal:
            joined = {self.steps[step][1:] for step in pair if self.steps[step][0] == "extent"}
            groups = [group for group in groups if not group & joined] + [
                joined.union(*(group for group in groups if group & joined))
            ]
        return groups

    def axes_behind(self, step: int) -> set[Axis]:
        """The axes that a size follows from, and those that are matched with them."""
        kind, *operands = self.steps[step]
        if kind == "extent":
            axis = (operands[0], operands[1])
            return next((group for group in self.matched_axes() if axis in group), {axis})
        return set() if kind in ("integer", "scalar") else set().union(*map(self.axes_behind, operands))

    def evaluate(self, step: int, arguments: Mapping[str, Any], **operators: Callable[..., Any]) -> Any:
        """A size, from arguments whose sizes may be symbols. Raises KeyError if it needs another operator."""

        @functools.cache
        def value(position: int) -> Any:
            kind, *operands = self.steps[position]
            if kind == "integer":
                return operands[0]
            if kind == "scalar":
                return arguments[operands[0]]
            if kind == "extent":
                return arguments[operands[0]].shape[operands[1]]
            if kind == "select":
                return value(operands[1 if value(operands[0]) else 2])
            return (OPERATORS | operators)[kind](*map(value, operands))

        return value(step)


def is_array(value: Any) -> bool:
    return _arrays.number_in(value) is None


def type_and_shape(name: str, array: Any) -> tuple[str, Any]:
    """Of an array of any kind, lazy and traced ones included."""
    if isinstance(array, StandIn):
        return array.dtype, array.shape
    if _arrays.library_of(array) and hasattr(array, "shape") and hasattr(array, "dtype"):
        dtype = str(getattr(array.dtype, "name", array.dtype)).rpartition(".")[2]
        if dtype in _core.DTYPES:
            return dtype, array.shape
    described = _arrays.describe(name, array)
    if not isinstance(described, Described):
        raise BadType(f"{name} has elements of type {array.dtype}\n  convert it to one of: {', '.join(_core.DTYPES)}")
    return described.dtype, described.shape


class Call:
    """A kernel and its arguments, under the names that the program has for them, and with `out` apart."""

    def __init__(self, kernel: Kernel, arguments: Mapping[str, Any]) -> None:
        self.kernel = kernel
        self.arguments = {_core.canonical_name(name): value for name, value in arguments.items()}
        if len(self.arguments) < len(arguments):
            raise BadType("an argument is passed twice, in two spellings")
        out = self.arguments.pop("out", None) if kernel._takes_out else None
        self.outs: tuple[Any, ...] = () if out is None else out if isinstance(out, tuple) else (out,)

    def stand_ins(self, size: Callable[[Any], int] = int, writable: bool = True) -> dict[str, Any]:
        def stand_in(place: int, name: str, value: Any) -> Any:
            if not is_array(value):
                return value
            dtype, shape = type_and_shape(name, value)
            return StandIn(dtype, tuple(map(size, shape)), place, writable)

        return {name: stand_in(place, name, value) for place, (name, value) in enumerate(self.arguments.items())}

    @functools.cached_property
    def outline(self) -> Outline:
        if gradients := self.kernel._recipe.gradients:
            return self.outline_of_gradients(gradients[-1])
        results, *rest = self.kernel._outline(self.stand_ins(lambda _: 1))
        return Outline([Result(*result) for result in results], *rest)

    def outline_of_gradients(self, wanted: Sequence[str]) -> Outline:
        outline = Outline([], [], [], [])
        for name in wanted:
            dtype, shape = type_and_shape(name, self.arguments[name])
            first = len(outline.steps)
            outline.steps.extend(("extent", name, axis) for axis in range(len(shape)))
            outline.results.append(Result(f"grad {name}", dtype, range(first, len(outline.steps))))
        return outline

    def shapes(self, writable: bool = True) -> list[Shape]:
        """Of the results. Raises all that follows from the sizes."""
        return [tuple(shape) for shape in self.kernel._shapes(self.stand_ins(writable=writable))]

    def outputs(self) -> dict[str, StandIn]:
        """See `Outline.outputs`."""
        results = zip(self.outline.results, self.shapes(), strict=True)
        known = self.stand_ins() | {result.name: StandIn(result.dtype, shape, 0) for result, shape in results}
        return {name: known[name] for name in self.outline.outputs()}

    def unpack(self, returned: Any) -> tuple[Any, ...]:
        return returned if self.kernel._returns_tuple else (returned,)

    def pack(self, results: Sequence[Any]) -> Any:
        return tuple(results) if self.kernel._returns_tuple else results[0]
