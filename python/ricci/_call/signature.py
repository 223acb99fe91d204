"""What a call would give, found from its arguments' types and sizes alone."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ricci import _core
from ricci._arrays.library import Shape
from ricci._arrays.stand_ins import StandIn
from ricci._call.arguments import Arguments, type_and_shape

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


def disjoint_unions(sets: Iterable[set[Any]]) -> list[set[Any]]:
    """Joins those that share a member."""
    groups: list[set[Any]] = []
    for one in sets:
        groups = [group for group in groups if not group & one] + [one.union(*(g for g in groups if g & one))]
    return groups


class Result(NamedTuple):
    name: str
    dtype: str
    shape: Sequence[int]  # positions in the steps
    is_new: bool = True  # rather than an argument


class Signature(NamedTuple):
    """A program, for one list of argument types."""

    results: list[Result]
    written: list[str]  # the arguments that it updates
    equal: list[tuple[int, int]]  # steps whose values must be equal
    steps: list[tuple[Any, ...]]  # an operation, and its operands or their positions
    has_lengths: bool = False  # that data decide
    rank: int = 0  # the most axes that any of its arrays has

    def outputs(self) -> list[str]:
        """The updated arguments, and then the new results."""
        return self.written + [result.name for result in self.results if result.is_new]

    def can_batch(self) -> bool:
        """With room left for the axis along which a gradient keeps a block's steps."""
        return not self.has_lengths and self.rank + 2 <= _core.MAX_RANK

    def batched(self, names: Sequence[str]) -> Signature:
        """Where these arguments have a new first axis."""
        steps = [(*step[:2], step[2] + 1) if step[0] == "extent" and step[1] in names else step for step in self.steps]
        results = [
            result._replace(shape=[len(steps), *result.shape]) if result.is_new or result.name in names else result
            for result in self.results
        ]
        return self._replace(results=results, steps=[*steps, ("extent", names[0], 0)], rank=self.rank + 1)

    def derivative(self, kind: str, names: Sequence[str], type_and_rank: Callable[[str], tuple[str, int]]) -> Signature:
        """Each result is like the argument or the output that it is the gradient or the tangent of."""
        new = {result.name: result for result in self.results if result.is_new and kind == "tangent"}
        results, steps = [], list(self.steps)
        for name in names:
            if (like := new.get(name)) is None:
                dtype, rank = type_and_rank(name)
                like = Result(name, dtype, range(len(steps), len(steps) + rank))
                steps.extend(("extent", name, axis) for axis in range(rank))
            results.append(like._replace(name=f"{'grad' if kind == 'gradient' else kind} {name}"))
        return self._replace(results=results, written=[], steps=steps)

    def matched_axes(self) -> list[set[Axis]]:
        """The groups of axes that indices run over together."""
        steps = self.steps
        return disjoint_unions({steps[k][1:] for k in pair if steps[k][0] == "extent"} for pair in self.equal)

    def axes_behind(self, step: int) -> set[Axis]:
        """The axes that a size grows with, and those that are matched with them."""
        kind, *operands = self.steps[step]
        if kind == "extent":
            axis = (operands[0], operands[1])
            return next((group for group in self.matched_axes() if axis in group), {axis})
        if kind in ("integer", "scalar", "negate"):
            return set()
        return set().union(*map(self.axes_behind, operands[:1] if kind in ("subtract", "floor_divide") else operands))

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


def is_inexact(dtype: str) -> bool:
    return "float" in dtype or "complex" in dtype


def argument_for(role: str, of: str, kernel: _core.Engine) -> str:
    """The name by which a derivative of the kernel takes an output's "grad" or "result", or an argument's "tangent"."""
    return kernel._argument_for(role, of)


class Call(Arguments):
    """A kernel and its arguments."""

    @functools.cached_property
    def signature(self) -> Signature:
        results, *rest = self.engine._signature(self.stand_ins(lambda _: 1))
        signature = Signature([Result(*result) for result in results], *rest)
        transforms = self.engine._transforms
        for position, (kind, names) in enumerate(transforms):
            if kind == "batch":
                signature = signature.batched(names)
            else:
                signature = signature.derivative(kind, names, functools.partial(self.seen_by, transforms[position:]))
        return signature

    def seen_by(self, transforms: Sequence[tuple[str, Sequence[str]]], name: str) -> tuple[str, int]:
        """An argument's type, and its rank without the axes that these transforms add."""
        dtype, shape = type_and_shape(name, self.arguments[name])
        return dtype, len(shape) - sum(kind == "batch" and name in names for kind, names in transforms)

    def shapes(self) -> list[Shape]:
        """Of the results. Raises all that follows from the sizes."""
        return [tuple(shape) for shape in self.engine._shapes(self.stand_ins())]

    def outputs(self) -> dict[str, StandIn]:
        """See `Signature.outputs`."""
        results = zip(self.signature.results, self.shapes(), strict=True)
        known = self.stand_ins() | {result.name: StandIn(result.dtype, shape, 0) for result, shape in results}
        return {name: known[name] for name in self.signature.outputs()}

    def for_gradient(self) -> dict[str, StandIn]:
        """What its gradient can take, beyond its own arguments."""
        return {
            argument_for(role, name, self.engine): output
            for name, output in self.outputs().items()
            for role in (("result", "grad") if is_inexact(output.dtype) else ("result",))
        }

    @functools.cached_property
    def can_fail(self) -> bool:
        """Whether, at some sizes, the call finds an error as it runs, and raises it."""
        return self.engine._can_fail(self.stand_ins(lambda _: 1))

    def are_apart(self, one: Axis, other: Axis) -> bool:
        """Whether it is certain that the index over one of them is no subscript of the other."""
        return any((one in batch.items()) != (other in batch.items()) for batch in self.batches())

    def batches(self) -> list[dict[str, int]]:
        """Each way in which the call is a batch of independent calls: the axis that is cut, in each array that is."""
        stand_ins = self.stand_ins()
        return [
            batch
            for batch in self.engine._batch_axes(stand_ins)
            if len({stand_ins[name].shape[axis] for name, axis in batch.items() if name in stand_ins}) == 1
        ]
