"""The partitions of a Dask Series or frame, and the labels of their rows, which stay on the workers."""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from dask.base import tokenize
from dask.delayed import Delayed

from ricci._arrays.wrapper import are_equal
from ricci._interop.dask.steps import edges_of


def joined_index(slices: Sequence[slice], *partitions: Any) -> Any:
    first, *rest = (partition.index[rows] for rows, partition in zip(slices, partitions, strict=True))
    return first.append(rest) if rest else first


def pieces_between(edges: Sequence[int], start: int, stop: int) -> list[tuple[int, slice]]:
    """The partitions that have these rows, at least one, and which of their own those are."""
    first = min(bisect.bisect_right(edges, start), len(edges) - 1) - 1
    numbers = range(first, max(first + 1, bisect.bisect_left(edges, stop)))
    return [(k, slice(max(0, start - edges[k]), stop - edges[k])) for k in numbers]


def computed(tasks: Sequence[Any], graph: Mapping[Any, Any]) -> Any:
    name = f"ricci-survey-{tokenize(tasks)}"
    layer = {(name, k): task for k, task in enumerate(tasks)}
    return Delayed(name, {**graph, **layer, name: (list, list(layer))}).compute()


class Partitions:
    """Finding their lengths computes them. This stands for their index among a call's labels.

    The graph is not optimised. That would give each column of a frame its own shuffle, and so its own order of rows.
    """

    def __init__(self, table: Any) -> None:
        self.table, self.graph, self.keys = table, dict(table.__dask_graph__()), table.__dask_keys__()
        self.lengths = tuple(computed([(len, key) for key in self.keys], self.graph))
        self.edges = edges_of(self.lengths)
        name = f"ricci-rows-{tokenize(self.keys, self.lengths)}"
        self.inputs = [(name, k) for k in range(len(self.keys))]  # the keys by which a call reads them

    @property
    def dtype(self) -> Any:
        return self.table._meta.index.dtype

    def index_between(self, start: int, stop: int) -> Any:
        """A task."""
        numbers, slices = zip(*pieces_between(self.edges, start, stop), strict=True)
        return (functools.partial(joined_index, slices), *(self.keys[k] for k in numbers))

    def index(self) -> Any:
        return computed([self.index_between(0, self.edges[-1])], self.graph)[0]

    def equals(self, other: Any) -> bool:
        """With a pandas Index, or another of these, of the same length."""
        spans = list(itertools.pairwise(self.edges))
        if not isinstance(other, Partitions):
            tasks = [(are_equal, self.index_between(start, stop), other[start:stop]) for start, stop in spans]
            return all(computed(tasks, self.graph))
        if self.table.index.optimize()._name == other.table.index.optimize()._name:
            return True
        tasks = [(are_equal, self.index_between(*span), other.index_between(*span)) for span in spans]
        return all(computed(tasks, self.graph | other.graph))
