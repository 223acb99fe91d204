"""What ricci needs to know of a value that holds an array or a number, but cannot be read as one."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from ricci._arrays.refusals import Remedies


class Labels(NamedTuple):
    """Of one axis. The texts are code for errors, in which {0} is the argument, and {1} another axis's `spelled`."""

    keys: Any = None  # a list of names, or an object with the `equals` of a pandas Index
    dim: Hashable = None  # the axis's own name, in a library where that is what matches axes
    owner: Any = None  # the value that has the axis
    axis: int = 0  # which of its axes that is
    spelled: str = ""  # gives the keys
    reordered: str = ""  # puts the axis in the order of the other's keys
    by_position: str = ""  # makes the labels agree, and moves nothing
    beside: Sequence[Labels] = ()  # for an axis of a result: all the axes of its call

    @property
    def is_named(self) -> bool:
        """By the user, and not by xarray's default."""
        return self.dim is not None and not re.fullmatch(r"dim_\d+", str(self.dim))


def in_utc(index: Any) -> Any:
    if index.nlevels > 1:
        return index.set_levels([in_utc(level) for level in index.levels], verify_integrity=False)
    return index if getattr(index, "tz", None) is None else index.tz_convert("UTC")


def are_equal(one: Any, other: Any) -> bool:
    """Two of pandas' indexes, whose own `equals` tells the same instants apart by their zones."""
    return bool(one.equals(other) or in_utc(one).equals(in_utc(other)))


class Categories(NamedTuple):
    """Of a column that gives codes. The texts are code for errors, in which {0} is the argument."""

    keys: list[Any]  # by their codes
    spelled: str  # gives the keys
    recoded: str  # gives the column with the codes of the list {1}


class Contents(NamedTuple):
    values: Any  # which may be wrapped again
    labels: Sequence[Labels] = ()  # for each axis, or for none


class Wrapper:
    remedies: Remedies = {}
    is_writable = False

    def takes(self, value: Any) -> bool:
        """Otherwise the value is a plain array after all."""
        return True

    def unwrap(self, name: str, value: Any) -> Contents:
        """May raise a `Refusal`. It copies only what cannot be read in place."""
        raise NotImplementedError

    def unwrap_target(self, name: str, value: Any) -> Contents:
        """For a call that writes the elements but reads none, so that they may be anything."""
        return self.unwrap(name, value)

    def categories(self, value: Any) -> Categories | None:
        """If it is unwrapped to codes."""
        return None

    def update(self, name: str, value: Any, values: Any) -> Any:
        """Takes in what a call has written. If that is lazy, it leaves the value alone and gives a new one."""
        raise NotImplementedError

    def wrap(self, like: Any, name: str, array: Any, labels: Sequence[Labels], has_frame: bool) -> Any:
        """A new result, of a call whose first array is `like`. `has_frame`: an argument has two labelled axes."""
        return array

    def head(self, value: Any, length: int) -> Any:
        """The start of the first axis, without its labels: what is there has come from anywhere."""
        return value[:length]
