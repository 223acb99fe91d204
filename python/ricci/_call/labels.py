"""A program reads by position, and aligns nothing. So labels must agree, and they only go along to the results."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from ricci._arrays.wrapper import Labels, are_equal
from ricci._call.signature import Axis
from ricci._errors import BadValue


def is_lazy(keys: Any) -> bool:
    return not hasattr(keys, "__iter__")


def are_same(one: Any, other: Any) -> bool:
    """Keys of one length."""
    one, other = (other, one) if is_lazy(other) else (one, other)
    if isinstance(one, list) or isinstance(other, list):
        return not is_lazy(one) and list(map(str, one)) == list(map(str, other))
    return one is other or bool(one.equals(other) if is_lazy(one) else are_equal(one, other))


def count_shared(first: Labels, second: Labels) -> int:
    """How many of the first's keys the second has. Lazy ones are taken to share one, if they have the same type."""
    one, other = first.keys, second.keys
    if is_lazy(one) or is_lazy(other):
        return int(getattr(one, "dtype", None) == getattr(other, "dtype", None))
    if isinstance(one, list) or isinstance(other, list):
        return sum(map(set(other).__contains__, one))
    # Two libraries may choose different types for the same keys.
    is_alike = (
        one.dtype == other.dtype if type(first.owner) is type(second.owner) else one.dtype.kind == other.dtype.kind
    )
    return int(one.isin(other).sum()) if is_alike and one.nlevels == other.nlevels else 0


class LabelledAxes:
    def __init__(self, labels: Mapping[str, Sequence[Labels]], shapes: Mapping[str, Sequence[int]]) -> None:
        self.labels = {name: own for name, own in sorted(labels.items()) if own}
        self.axes = {(name, axis): one for name, own in self.labels.items() for axis, one in enumerate(own)}
        self.extents = {(name, axis): shapes[name][axis] for name, axis in self.axes}
        self.known: dict[frozenset[Axis], bool] = {}

    def of_result(self, behind: set[Axis], extent: int) -> list[Axis]:
        """The axes that may label one whose size follows from those `behind`."""
        return [axis for axis in self.axes if axis in behind and self.extents[axis] == extent]

    def for_result(self, behind: set[Axis], extent: int, first: str) -> Labels:
        """One axis may have the keys, and another the name. `first` is the array that chooses the library."""
        found = {axis: self.axes[axis] for axis in self.of_result(behind, extent)}
        if not found:
            return Labels()
        named = max(found.values(), key=lambda labels: (labels.is_named, labels.dim is not None))
        chosen = max(found, key=lambda axis: (found[axis].keys is not None, found[axis].dim is not None))
        if any(own.keys is not None and is_lazy(own.keys) for own in self.labels.get(first, ())):
            # Lazy keys bring their partitions, with which a lazy result is aligned.
            alike = [axis for axis in found if axis == chosen or self.agree(axis, chosen)]
            chosen = max(alike, key=lambda axis: (axis[0] == first, is_lazy(found[axis].keys)))
        return found[chosen]._replace(dim=named.dim, beside=list(self.axes.values()))

    def are_transposed(self, first: str, second: str) -> bool:
        one, other = ([labels.dim for labels in self.labels[name]] for name in (first, second))
        return None not in one and one != other and set(one) == set(other)

    def agree(self, one: Axis, other: Axis) -> bool:
        """Whether both have keys, and the same."""
        if (pair := frozenset([one, other])) not in self.known:
            keys = self.axes[one].keys, self.axes[other].keys
            can_agree = self.extents[one] == self.extents[other] and all(own is not None for own in keys)
            self.known[pair] = can_agree and are_same(*keys)
        return self.known[pair]

    def check(self, groups: Sequence[set[Axis]], are_apart: Callable[[Axis, Axis], bool]) -> None:
        """`groups` has the axes that an index runs over together. Loops with a range of their own are in none."""
        for first, second in itertools.combinations(self.labels, 2):
            is_matched = any({first, second} <= dict(group).keys() for group in groups)
            if not is_matched and self.are_transposed(first, second):
                self.refuse_dims(first, second, "their dimensions are in another order")
        for one, other in itertools.combinations(self.axes, 2):
            a, b = self.axes[one], self.axes[other]
            is_matched = any({one, other} <= group for group in groups)
            is_named_apart = a.dim != b.dim and ((a.is_named and b.is_named) or self.are_transposed(one[0], other[0]))
            if is_matched and is_named_apart and one[0] != other[0]:
                self.refuse_dims(one[0], other[0], f"the dimension {a.dim!r} meets {b.dim!r}")
            if a.keys is None or b.keys is None or self.extents[one] != self.extents[other]:
                continue
            if is_matched:
                if not self.agree(one, other):
                    self.refuse_keys(one, other)
            elif one[0] == other[0] or is_named_apart:
                continue
            elif self.seem_to_meet(one, other, groups) and not are_apart(one, other):
                self.refuse_keys(one, other)

    def seem_to_meet(self, one: Axis, other: Axis, groups: Sequence[set[Axis]]) -> bool:
        """They differ but share a key, and nothing shows that either meets another axis of the other's array."""
        pairs = [(one, other[0]), (other, one[0])]
        if any(axis in group and name in dict(group) for axis, name in pairs for group in groups):
            return False
        has_like = [any(self.agree(axis, (name, k)) for k in range(len(self.labels[name]))) for axis, name in pairs]
        if all(has_like):
            return False
        # Beside a like, only the same keys in another order leave a doubt.
        return count_shared(self.axes[one], self.axes[other]) >= max(1, self.extents[one] * any(has_like))

    def refuse_dims(self, first: str, second: str, why: str) -> NoReturn:
        can_transpose = self.are_transposed(first, second)
        to_match = f"{second}.transpose(*{first}.dims) to match names, or " if can_transpose else ""
        raise BadValue(
            f"{first} and {second} are read by position, but {why}\n  pass {to_match}{second}.data for positions"
        )

    def refuse_keys(self, *axes: Axis) -> NoReturn:
        # The advice is for the array with fewer axes, whose change leaves less else to disagree.
        kept, changed = sorted(axes, key=lambda axis: -len(self.labels[axis[0]]))
        a, b = self.axes[kept], self.axes[changed]
        names = changed[0], a.spelled.format(kept[0])
        can_reorder = b.reordered and not is_lazy(a.keys) and len(set(b.keys)) == len(b.keys)
        can_reorder = can_reorder and count_shared(a, b) == len(a.keys)
        to_match = f"{b.reordered.format(*names)} to match labels, or " if can_reorder else ""
        first, second = (name if len(self.labels[name]) == 1 else f"axis {axis} of {name}" for name, axis in axes)
        raise BadValue(
            f"{first} and {second} are read by position, but their labels differ\n"
            f"  pass {to_match}{b.by_position.format(*names)} for positions"
        )
