"""The compiler's split of a program, as Python sees it. src/split/step.hpp says what each part means."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Iterable
from typing import NamedTuple

from ricci import _core
from ricci._arrays.library import Shape

Box = tuple[tuple[int, int], ...]  # where it begins and ends on each axis


def shape_of(box: Box) -> Shape:
    return tuple(end - begin for begin, end in box)


def edges_of(lengths: Iterable[int]) -> list[int]:
    return [0, *itertools.accumulate(map(int, lengths))]


def slices(part: Box, whole: Box) -> tuple[slice, ...]:
    return tuple(slice(begin - corner, end - corner) for (begin, end), (corner, _) in zip(part, whole, strict=True))


class Kind(enum.IntEnum):
    IN_ORDER = 0
    COMBINED = 1
    SCANNED = 2


class Role(enum.IntEnum):
    RUN = 0
    RESUME = 1
    SUMMARISE = 2
    CARRY = 3


class ArrayInfo(NamedTuple):
    name: str
    dtype: str
    shape: Shape
    is_argument: bool


class Port(NamedTuple):
    array: int
    dtype: str
    is_target: bool


class Step(NamedTuple):
    kind: int
    ports: list[Port]
    ports_in: dict[int, list[int]]  # by role
    joiner: str
    starts: dict[int, complex]  # by port
    joins_old: bool
    state: list[int]  # ports
    summary: list[int]
    is_exact: bool
    can_fail: bool
    explanation: str


class Task(NamedTuple):
    stretches: Box
    windows: list[Box]  # by port
    written: list[Box | None]


def steps_of(split: _core.Split) -> list[Step]:
    return [Step(kind, [Port(*port) for port in ports], *rest) for kind, ports, *rest in split.steps()]
