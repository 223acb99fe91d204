"""A call with wrapped arguments, such as tables and times: a call on what they hold, whose results are wrapped."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from ricci import _core
from ricci._arrays.unwrapping import Unwrapped, is_wrapped, unwrap, wrapper_of
from ricci._call.arguments import Arguments, is_array
from ricci._call.categories import check_comparisons
from ricci._call.labels import LabelledAxes
from ricci._call.signature import Call, Result, is_inexact
from ricci._errors import BadType, BadValue


def has_wrapped(request: Arguments) -> bool:
    """Any other override leaves such a call to `call` first."""
    return any(map(is_wrapped, (*request.arguments.values(), *request.outs)))


def memory_of(argument: Unwrapped) -> list[Any]:
    """The NumPy array that holds its elements, if there is one."""
    inwards = [*(value for _, value in argument.layers), argument.values]
    return [value for value in inwards if isinstance(value, np.ndarray)][:1]


class WrappedCall:
    def __init__(self, kernel: _core.Engine, given: Mapping[str, Any]) -> None:
        request = Arguments(kernel, given)
        self.kernel = kernel
        self.unreadable: dict[str, BadValue] = {}
        self.arguments = {name: self.unwrapped(name, value) for name, value in request.arguments.items()}
        names = ["out"] if len(request.outs) == 1 else [f"out[{k}]" for k in range(len(request.outs))]
        self.outs = {name: unwrap(name, out, is_read=False) for name, out in zip(names, request.outs, strict=True)}
        self.plain = {name: argument.values for name, argument in self.arguments.items()}
        if self.outs:
            self.plain["out"] = tuple(out.values for out in self.outs.values())
        self.call = Call(kernel, self.plain)
        self.all = self.arguments | self.outs
        self.wraps_arrays = any(one.layers and is_array(one.values) for one in self.all.values())
        if self.wraps_arrays:
            self.check_targets()
            self.check_outs_of_times()
            check_comparisons(getattr(getattr(kernel, "_recipe", None), "source", ""), self.arguments)
            self.axes = self.checked_labels()

    def unwrapped(self, name: str, value: Any) -> Unwrapped:
        """A target may hold anything, if it turns out not to be read."""
        try:
            return unwrap(name, value)
        except BadValue as error:
            wrapper = wrapper_of(value)
            if wrapper is None or not wrapper.is_writable:
                raise
            self.unreadable[name] = error
            return unwrap(name, value, is_read=False)

    def check_targets(self) -> None:
        written = self.call.signature.written
        for name, error in self.unreadable.items():
            if name not in written or name in self.kernel._reads(self.call.stand_ins())[0]:
                raise error
        targets = [*written, *self.outs]
        for name in targets:
            if not self.all[name].is_writable:
                raise BadValue(
                    f"{name} is written, but is read-only: ricci changes no column, frame or index\n"
                    "  pass a NumPy array, or update a copy that the program makes, as in new[i] = old[i]"
                )
        # The call sees only copies of some arrays, and so cannot see that those overlap.
        is_python = getattr(getattr(self.kernel, "_recipe", None), "python", False)
        for name, other in itertools.product(targets, self.all if is_python else targets):
            one, two = self.all[name], self.all[other]
            is_own_out = one.original is two.original and (name in self.outs) != (other in self.outs)
            if name == other or is_own_out or not (one.layers or two.layers):
                continue
            if any(itertools.starmap(np.shares_memory, zip(memory_of(one), memory_of(two), strict=False))):
                raise BadValue(f"{name} is written, and shares memory with {other}\n  pass a copy of one")

    def check_outs_of_times(self) -> None:
        """The call itself would speak of the int64 that stands for them."""
        for k, (name, out) in enumerate(self.outs.items()):
            dtype, results = getattr(out.original, "dtype", None), self.call.signature.results
            if getattr(dtype, "kind", "O") in "mM" and k < len(results) and is_inexact(results[k].dtype):
                raise BadType(
                    f"{results[k].name} is {results[k].dtype}, but {name} is {dtype}, which takes whole nanoseconds\n"
                    "  keep to integers in the program, as // does, or cast there with int64(...)"
                )

    def checked_labels(self) -> LabelledAxes:
        labelled = {name: one for name, one in self.all.items() if one.labels}
        axes = LabelledAxes(
            {name: one.labels for name, one in labelled.items()},
            {name: one.values.shape for name, one in labelled.items()},
        )
        if len(axes.axes) > 1:
            signature = self.call.signature
            groups = signature.matched_axes()
            for (name, out), result in zip(self.outs.items(), signature.results, strict=False):
                for axis, step in enumerate(result.shape[: len(out.labels)]):
                    sources = axes.of_result(signature.axes_behind(step), out.values.shape[axis])
                    groups.extend({(name, axis), source} for source in sources)
            axes.check(groups, self.call.are_apart)
        return axes

    def run(self) -> Any:
        returned = self.kernel(**self.plain)
        if not self.wraps_arrays:
            return returned
        signature, arrays = self.call.signature, self.call.unpack(returned)
        # A lazy call writes no argument, and returns what each would become.
        made = {result.name: array for result, array in zip(signature.results, arrays, strict=True) if not self.outs}
        updated = {
            name: self.all[name].updated(name, made.get(name, self.all[name].values))
            for name in (*signature.written, *self.outs)
        }
        if self.outs:
            return self.call.pack([updated[name] for name in self.outs])
        return self.call.pack(
            [
                updated[result.name] if result.name in updated else self.wrapped(result, array)
                for result, array in zip(signature.results, arrays, strict=True)
            ]
        )

    def wrapped(self, result: Result, array: Any) -> Any:
        if not result.is_new:
            argument = self.arguments[result.name]
            return argument.original if argument.layers else array
        first = next((name for name, one in self.arguments.items() if is_array(one.values)), None)
        if first is None or not self.arguments[first].layers:
            return array
        behind = map(self.call.signature.axes_behind, result.shape)
        labels = list(map(self.axes.for_result, behind, array.shape, itertools.repeat(first)))
        has_frame = any(len(one.labels) == 2 for one in self.arguments.values())
        wrapper, like = self.arguments[first].layers[0]
        return wrapper.wrap(like, result.name, array, labels, has_frame)


def call(kernel: _core.Engine, given: Mapping[str, Any]) -> Any:
    return WrappedCall(kernel, given).run()
