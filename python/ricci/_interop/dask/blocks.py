"""Which task holds each part of an array, as a graph is built."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ricci._interop.dask.steps import Box

Key = tuple[Any, ...]
Corner = tuple[int, ...]


class Source(NamedTuple):
    key: Key
    box: Box  # that the task's array spans
    written: Box  # the part of that which counts
    item: int | None = None  # if the task gives a tuple of arrays


def box_around(boxes: Sequence[Box]) -> Box:
    return tuple((min(axis)[0], max(end for _, end in axis)) for axis in zip(*boxes, strict=True))


def numbered_boxes(edges: Sequence[Sequence[int]]) -> Iterator[tuple[Corner, Box]]:
    """The chunks of a Dask array."""
    for parts in itertools.product(*(enumerate(itertools.pairwise(axis)) for axis in edges)):
        yield tuple(number for number, _ in parts), tuple(stretch for _, stretch in parts)


def cells_in(box: Box, edges: Sequence[Sequence[int]]) -> Iterator[Box]:
    """The parts of a box that lie in each cell of a grid."""
    axes = []
    for (begin, end), axis in zip(box, edges, strict=True):
        inner = axis[bisect.bisect(axis, begin) : bisect.bisect_left(axis, end)]
        axes.append(list(itertools.pairwise([begin, *inner, end])) if begin < end else [])
    return itertools.product(*axes)


class Slabs:
    """A box, cut along its first axis into slabs, each of which is cut along the next. With no axes, a cell."""

    def __init__(self, shape: Sequence[int]) -> None:
        self.edges = [0, shape[0]] if shape else []
        self.slabs = [Slabs(shape[1:])] if shape else []
        self.source: int | None = None

    def copy(self) -> Slabs:
        twin = Slabs(())
        twin.edges, twin.slabs, twin.source = list(self.edges), [slab.copy() for slab in self.slabs], self.source
        return twin

    def cut(self, edge: int) -> int:
        position = bisect.bisect_left(self.edges, edge)
        if self.edges[position] != edge:
            self.edges.insert(position, edge)
            self.slabs.insert(position, self.slabs[position - 1].copy())
        return position

    def paint(self, box: Box, source: int) -> None:
        if not box:
            self.source = source
            return
        first = self.cut(box[0][0])
        for slab in self.slabs[first : self.cut(box[0][1])]:
            slab.paint(box[1:], source)

    def cells(self, box: Box) -> Iterator[tuple[int, Box]]:
        """The parts of the box that have been painted, each with its source."""
        if not box:
            yield from [] if self.source is None else [(self.source, ())]
            return
        begin, end = box[0]
        for k in range(bisect.bisect(self.edges, begin) - 1, bisect.bisect_left(self.edges, end)):
            stretch = max(begin, self.edges[k]), min(end, self.edges[k + 1])
            yield from ((source, (stretch, *rest)) for source, rest in self.slabs[k].cells(box[1:]))


class Blocks:
    """An array, each part of which is blank, or was last written by one task."""

    def __init__(self, shape: Sequence[int]) -> None:
        self.slabs = Slabs(shape)
        self.sources: list[Source] = []

    def write(self, source: Source) -> None:
        if all(begin < end for begin, end in source.written):
            self.slabs.paint(source.written, len(self.sources))
            self.sources.append(source)

    def read(self, box: Box) -> list[tuple[Source, Box]]:
        """What to copy from where, in an order in which each may overwrite those before it."""
        found: dict[int, list[Box]] = {}
        for source, cell in self.slabs.cells(box) if all(begin < end for begin, end in box) else ():
            found.setdefault(source, []).append(cell)
        return [(self.sources[source], box_around(cells)) for source, cells in sorted(found.items())]
