"""A result that Dask knows to have the rows of an argument, so that it joins the two by position, with no shuffle.

Dask has no public way to say so of a result whose partitions depend on each other. It does trust its own cumulative
sums, and so this is one of those. Its tasks read the arguments' partitions as the final graph has them: a second copy
of a shuffle may give another order of rows.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas
from dask._task_spec import Task, TaskRef, convert_legacy_graph, cull
from dask.base import tokenize
from dask.core import flatten
from dask.dataframe.dask_expr._collection import new_collection
from dask.dataframe.dask_expr._cumulative import CumulativeAggregations
from dask.dataframe.dask_expr._expr import Filter

from ricci._errors import BadValue
from ricci._interop.dask.partitions import Partitions, pieces_between
from ricci._interop.dask.steps import edges_of


def joined(cuts: Sequence[tuple[int, slice]], *parts: Any) -> Any:
    """Each cut has the length that its part had, and the rows to take."""
    if any(len(part) != length for (length, _), part in zip(cuts, parts, strict=True)):
        raise BadValue("a partition has changed its length since the call\n  persist() the frame, and call again")
    pieces = [getattr(part, "iloc", part)[rows] for (_, rows), part in zip(cuts, parts, strict=True)]
    if len(pieces) == 1:
        return pieces[0]
    return np.concatenate(pieces) if isinstance(pieces[0], np.ndarray) else pandas.concat(pieces)


def rows_between(key: Any, keys: Sequence[Any], edges: Sequence[int], start: int, stop: int) -> Any:
    pieces = pieces_between(edges, start, stop)
    cuts = [(edges[k + 1] - edges[k], rows) for k, rows in pieces]
    return Task(key, functools.partial(joined, cuts), *(TaskRef(keys[k]) for k, _ in pieces))


def labelled(make: Callable[[Any, Any], Any], values: Any, partition: Any) -> Any:
    return make(values, partition.index)


class Work:
    """The tasks from the arguments' partitions to a result's chunks."""

    def __init__(self, array: Any, meta: Any, make: Callable[[Any, Any], Any], tables: Sequence[Partitions]) -> None:
        self.meta, self.make = meta, make
        self.keys, self.edges = list(flatten(array.__dask_keys__())), edges_of(array.chunks[0])
        self.inputs = [(table.inputs, table.edges) for table in tables]
        graph = convert_legacy_graph(dict(array.__dask_graph__()))
        self.places = {key for table in tables for key in table.inputs}
        self.graph = cull(graph | {key: Task(key, tuple) for key in self.places}, self.keys)
        self.token = tokenize(array.name, meta)

    def __dask_tokenize__(self) -> str:
        return str(self.token)

    def renamed(self, token: str) -> dict[Any, Any]:
        """New keys for all that follows from the partitions, since a scheduler takes one key for one value."""
        readers: dict[Any, list[Any]] = {}
        for key, task in self.graph.items():
            for read in task.dependencies:
                readers.setdefault(read, []).append(key)
        names, pending = {}, list(self.places)
        while pending:
            if (key := pending.pop()) not in names:
                names[key] = (f"{key[0]}-{token}", *key[1:]) if isinstance(key, tuple) else f"{key}-{token}"
                pending += readers.get(key, ())
        return names


class Pin(Filter):  # type: ignore[misc]
    """Its frame, which the optimiser must leave as it is.

    That would move a filter by a result to before another filter or a shuffle, and compute the result there from other
    rows. But it moves none past a frame that has two filters. With no axes, a pin has no say in what is aligned.
    """

    ndim = 0

    @staticmethod
    def operation(frame: Any, _number: int) -> Any:
        return frame

    def _simplify_up(self, parent: Any, dependents: Any) -> None:
        return None


class Aligned(CumulativeAggregations):  # type: ignore[misc]
    """Further operands are a pin for each table of `work`, of which `frame` is the first, and then other pins."""

    _parameters = ["frame", "work", "lengths"]

    @functools.cached_property
    def _meta(self) -> Any:
        return self.work.meta

    @property
    def tables(self) -> Any:
        return self.operands[len(self._parameters) :][: len(self.lengths)]

    def _simplify_up(self, parent: Any, dependents: Any) -> None:
        return None

    def _lower(self) -> Any:
        """The optimiser joins the partitions of files from which few columns are read."""
        lengths = tuple(
            known if len(known) == table.npartitions else Partitions(new_collection(table.frame)).lengths
            for known, table in zip(self.lengths, self.tables, strict=True)
        )
        return None if lengths == self.lengths else type(self)(self.frame, self.work, lengths, *self.operands[3:])

    def _layer(self) -> dict[Any, Any]:
        work = self.work
        names = work.renamed(tokenize(sorted(table._name for table in self.tables)))
        layer = {
            names.get(key, key): task.substitute(names, key=names[key]) if key in names else task
            for key, task in work.graph.items()
        }
        for (inputs, edges), table, lengths in zip(work.inputs, self.tables, self.lengths, strict=True):
            keys, actual = table.__dask_keys__(), edges_of(lengths)
            for key, span in zip(inputs, itertools.pairwise(edges), strict=True):
                layer[names[key]] = rows_between(names[key], keys, actual, *span)
        chunks, make = [names.get(key, key) for key in work.keys], functools.partial(labelled, work.make)
        for k, span in enumerate(itertools.pairwise(edges_of(self.lengths[0]))):
            values = rows_between(None, chunks, work.edges, *span)
            layer[self._name, k] = Task((self._name, k), make, values, TaskRef((self.frame._name, k)))
        return layer


def aligned_with(tables: Sequence[Partitions], array: Any, meta: Any, make: Callable[[Any, Any], Any]) -> Any:
    """With the first of the call's tables. `make` gives a partition of its values and its index."""
    own = [table.table.expr for table in tables]
    sources = {part._name: part for expr in own for part in expr.walk() if part.ndim > 0}
    pins = [*(Pin(expr, 0) for expr in own), *(Pin(part, k) for part in sources.values() for k in range(2))]
    lengths = tuple(table.lengths for table in tables)
    return new_collection(Aligned(own[0], Work(array, meta, make, tables), lengths, *pins))
