"""Which task holds each part of an array, as a graph is built."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ricci._dask.steps import Box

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


class Blocks:
    """An array as a grid of cells, each of which is blank, or within what one task wrote."""

    def __init__(self, shape: Sequence[int]) -> None:
        self.edges = [sorted({0, extent}) for extent in shape]
        self.cells: dict[Corner, int] = {}  # positions in `sources`
        self.sources: list[Source] = []

    def refine(self, boxes: Iterable[Box]) -> None:
        """Makes cells end where these do, so that each can be written."""
        old, self.edges = self.edges, [list(edges) for edges in self.edges]
        for axis, stretches in enumerate(zip(*boxes, strict=True)):
            self.edges[axis] = sorted({*old[axis], *itertools.chain(*stretches)})
        if self.edges == old:
            return
        cells, self.cells = self.cells, {}
        for corner, source in cells.items():
            box = tuple((at, edges[bisect.bisect(edges, at)]) for at, edges in zip(corner, old, strict=True))
            self.paint(box, source)

    def cells_in(self, box: Box) -> Iterator[Box]:
        """The parts of the box that lie in each cell."""
        axes = []
        for (begin, end), edges in zip(box, self.edges, strict=True):
            inner = edges[bisect.bisect(edges, begin) : bisect.bisect_left(edges, end)]
            axes.append(list(itertools.pairwise([begin, *inner, end])) if begin < end else [])
        return itertools.product(*axes)

    def paint(self, box: Box, source: int) -> None:
        for cell in self.cells_in(box):
            self.cells[tuple(begin for begin, _ in cell)] = source

    def write(self, source: Source) -> None:
        self.paint(source.written, len(self.sources))
        self.sources.append(source)

    def read(self, box: Box) -> list[tuple[Source, Box]]:
        """What to copy from where, in an order in which each may overwrite those before it."""
        found: dict[int, list[Box]] = {}
        for cell in self.cells_in(box) if self.cells else ():
            corner = tuple(e[bisect.bisect(e, begin) - 1] for (begin, _), e in zip(cell, self.edges, strict=True))
            if corner in self.cells:
                found.setdefault(self.cells[corner], []).append(cell)
        return [(self.sources[source], box_around(cells)) for source, cells in sorted(found.items())]
