"""Dask's Series and frames, as Dask arrays whose chunks are the partitions."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas
from dask.base import tokenize

from ricci._arrays import refusals, unwrapping
from ricci._arrays.wrapper import Categories, Contents, Labels, Wrapper
from ricci._errors import BadType
from ricci._interop.dask.aligned import aligned_with
from ricci._interop.dask.partitions import Partitions
from ricci._interop.dask.steps import edges_of

PANDAS: Any = unwrapping.wrapper_of(pandas.Index([]))


def numbers_of(name: str, meta: Any, start: int, partition: Any) -> Any:
    """A partition may list the same categories as `meta` in another order."""

    def recoded(own: str, column: Any, dtype: Any) -> Any:
        array = column.array
        if isinstance(dtype, np.dtype) and dtype.kind in "biu" and column.dtype.kind in "fO":
            if len(column) == 0:
                return np.empty(0, dtype)
            raise BadType(
                f"{own} is {dtype} to Dask, but a partition is {column.dtype}, as one with nulls becomes\n"
                f"  replace it with {own}.astype(float), which has NaN for them"
            )
        return array.set_categories(dtype.categories) if isinstance(array, pandas.Categorical) else array

    if meta.ndim == 2:
        dtypes = zip(partition.items(), meta.dtypes, strict=True)
        columns = [(key, recoded(f"{name}[{key!r}]", column, dtype)) for (key, column), dtype in dtypes]
        return PANDAS.stacked(name, columns, len(partition), start)
    with refusals.naming(name, PANDAS.remedies, [start]):
        return unwrapping.contents_of(name, recoded(name, partition, meta.dtype)).values


def check_column(name: str, meta: Any) -> None:
    """By its type alone, so that the call raises, and not a task."""
    if isinstance(meta.dtype, pandas.CategoricalDtype) and not dd.utils.has_known_categories(meta):
        raise BadType(f"{name} has categories that are not known\n  replace it with {name}.cat.as_known()")
    with refusals.naming(name, DaskFrames.remedies):
        if meta.dtype == object:
            raise refusals.of_type("other", meta.dtype)
        unwrapping.contents_of(name, meta)


def partition_of(meta: Any, values: Any, index: Any) -> Any:
    if meta.ndim == 1:
        return pandas.Series(values, index, name=meta.name, copy=False)
    return pandas.DataFrame(values, index, meta.columns, copy=False)


def table_of(array: Any, meta: Any, rows: Labels) -> Any:
    """`rows` are the labels of the array's first axis. Without keys, it is numbered."""
    if isinstance(home := rows.keys, Partitions):
        found = [home, *(part for own in rows.beside for part in (own.keys, own.owner) if isinstance(part, Partitions))]
        tables = list({table.inputs[0]: table for table in found}.values())
        meta = meta.set_axis(home.table._meta.index)
        array = array.rechunk((home.lengths, *[-1] * (array.ndim - 1)))
        return aligned_with(tables, array, meta, functools.partial(partition_of, meta))
    index = pandas.RangeIndex(len(array)) if home is None else pandas.Index(home) if isinstance(home, list) else home
    indexes = [index[start:stop] for start, stop in itertools.pairwise(edges_of(array.chunks[0]))]
    meta = meta.set_axis(index[:0])
    array = array.rechunk((array.chunks[0], *[-1] * (array.ndim - 1)))
    name, make = f"ricci-table-{tokenize(array.name, meta, indexes)}", functools.partial(partition_of, meta)
    tasks = {(name, k): (make, (array.name, k, 0)[: 1 + array.ndim], index) for k, index in enumerate(indexes)}
    return dd.from_graph({**array.__dask_graph__(), **tasks}, meta, (None,) * (len(tasks) + 1), list(tasks), "ricci")


class DaskFrames(Wrapper):
    remedies = {
        **PANDAS.remedies,
        "text": 'replace it with {0}.astype("category").cat.as_known() for codes, or leave it out',
        "period": "replace it with {0}.dt.to_timestamp()",
    }

    def unwrap(self, name: str, value: Any) -> Contents:
        if isinstance(value, dd.Index):
            values, (rows,) = self.unwrap(name, value.to_series())
            return Contents(values, [Labels(owner=rows.keys)])
        meta = value._meta
        for own, column in [(name, meta)] if meta.ndim == 1 else [(f"{name}[{k!r}]", c) for k, c in meta.items()]:
            check_column(own, column)
        empty, parts = numbers_of(name, meta, 0, meta), Partitions(value)
        layer = f"ricci-numbers-{tokenize(name, parts.keys, parts.lengths)}"
        tasks = {
            (layer, k, 0)[: 1 + meta.ndim]: (functools.partial(numbers_of, name, meta, parts.edges[k]), key)
            for k, key in enumerate(parts.inputs)
        }
        inputs = dict(zip(parts.inputs, parts.keys, strict=True))
        chunks = (parts.lengths, *((extent,) for extent in empty.shape[1:]))
        return Contents(da.Array(parts.graph | inputs | tasks, layer, chunks, meta=empty), self.labels(value, parts))

    def categories(self, value: Any) -> Categories | None:
        found: Categories | None = PANDAS.categories(value._meta)
        return found and found._replace(recoded="{0}.cat.set_categories({1})")

    def labels(self, value: Any, parts: Partitions) -> list[Labels]:
        dtypes = [value.dtype] if value.ndim == 1 else list(value.dtypes)
        if all(isinstance(dtype, np.dtype) for dtype in dtypes):
            by_position = "{0}.to_dask_array(lengths=True)"
        else:
            by_position = "{0}.compute().array" if value.ndim == 1 else "{0}.compute().set_axis({1})"
        rows = Labels(parts, None, value, 0, "{0}.index.compute()", "", by_position)
        if value.ndim == 1:
            return [rows]
        renamed = "{0}.rename(columns=dict(zip({0}.columns, {1})))"
        return [rows, Labels(value.columns, None, value, 1, "{0}.columns", "{0}[list({1})]", renamed)]

    def wrap(self, like: Any, name: str, array: Any, labels: Sequence[Labels], has_frame: bool) -> Any:
        if isinstance(like, dd.Index) or not 1 <= array.ndim <= 1 + has_frame or type(array._meta) is not np.ndarray:
            return array
        empty = np.empty((0, *array.shape[1:]), array.dtype)
        if array.ndim == 1:
            return table_of(array, pandas.Series(empty, name=name), labels[0])
        columns = keys.index() if isinstance(keys := labels[1].keys, Partitions) else keys
        return table_of(array, pandas.DataFrame(empty, columns=columns), labels[0])

    def head(self, value: Any, length: int) -> Any:
        array, labels = self.unwrap("a result", value)
        return self.wrap(value, getattr(value, "name", ""), array[:length], [Labels(), *labels[1:]], True)


WRAPPER = DaskFrames()
