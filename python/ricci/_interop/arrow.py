"""pyarrow's arrays, tables and scalars, and those of any library that has Arrow's PyCapsule interface."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute
from pyarrow import types

from ricci._arrays import refusals
from ricci._arrays.frames import Array, Frames, column_names
from ricci._arrays.unwrapping import contents_of
from ricci._arrays.wrapper import Categories, Contents, Labels
from ricci._errors import BadType

NUMBERS = (types.is_floating, types.is_integer, types.is_boolean, types.is_timestamp, types.is_date, types.is_duration)
TEXTS = ("string", "large_string", "string_view", "binary", "large_binary", "binary_view")


def problem_of(element: Any) -> str:
    if types.is_decimal(element):
        return "decimal"
    return "text" if str(element) in TEXTS else "untyped" if types.is_null(element) else "other"


def unified(column: Any) -> Any:
    """Into one dictionary for all the chunks, which may have more entries than the type of their own codes allows."""
    if any(not chunk.dictionary.equals(column.chunk(0).dictionary) for chunk in column.chunks[1:]):
        return column.cast(pyarrow.dictionary(pyarrow.int64(), column.type.value_type)).unify_dictionaries()
    return column


def codes_of(column: Any) -> Any:
    return pyarrow.chunked_array([chunk.indices.cast("int64") for chunk in unified(column).chunks], pyarrow.int64())


def numbers_of(column: Any) -> Any:
    """Of a ChunkedArray. They may still be times, which Arrow holds in UTC."""
    if types.is_run_end_encoded(column.type):
        column = pyarrow.compute.run_end_decode(column)
    element = column.type
    if types.is_null(element) and len(column) == 0:
        return np.empty(0)
    is_categorical = types.is_dictionary(element)
    if not is_categorical and not any(is_kind(element) for is_kind in NUMBERS):
        raise refusals.of_type(problem_of(element), element)
    if is_categorical and any(chunk.dictionary.null_count for chunk in column.chunks):
        # A code may stand for a null.
        decoded = pyarrow.chunked_array([chunk.dictionary_decode() for chunk in column.chunks])
        if decoded.null_count:
            raise refusals.of_nulls(decoded.is_null())
    if column.null_count and not types.is_floating(element):
        raise refusals.of_nulls(column.is_null())
    column = codes_of(column) if is_categorical else column
    chunks = [chunk for chunk in column.chunks if len(chunk)]
    return (chunks[0] if len(chunks) == 1 else column.combine_chunks()).to_numpy(zero_copy_only=False)


def imported(name: str, value: Any) -> Any:
    """A ChunkedArray or a Table. The interface gives a table as a column of structs."""
    try:
        if not isinstance(value, pyarrow.ChunkedArray):
            has_stream = hasattr(value, "__arrow_c_stream__")
            value = pyarrow.chunked_array(value if has_stream else [pyarrow.array(value)])
    except pyarrow.ArrowException as error:
        raise BadType(f"{name} cannot be read through Arrow: {error}") from error
    if not types.is_struct(value.type):
        return value
    return pyarrow.Table.from_arrays(value.flatten(), [field.name for field in value.type])


class Arrow(Frames):
    remedies = {
        "null": "replace it with {0}.fill_null(value), or leave out such rows",
        "text": "replace it with {0}.dictionary_encode() for codes, or leave it out",
        "decimal": 'replace it with {0}.cast("float64"), which rounds',
        "untyped": 'replace it with {0}.cast("float64"), which gives NaN',
    }

    def takes(self, value: Any) -> bool:
        """DLPack gives a tensor's axes, and the memory of a GPU."""
        return not isinstance(value, pyarrow.Array) or (
            value.is_cpu and not isinstance(value, pyarrow.FixedShapeTensorArray)
        )

    def unwrap(self, name: str, value: Any) -> Contents:
        if isinstance(value, pyarrow.Scalar):
            return Contents(self.number_in(name, value))
        if isinstance(value, pyarrow.Table | pyarrow.RecordBatch):
            return self.table(name, value)
        held = imported(name, value)
        if isinstance(value, pyarrow.Array | pyarrow.ChunkedArray):
            if isinstance(held, pyarrow.Table):
                raise BadType(f"{name} is a column of structs\n  pass pyarrow.table({name})")
            return Contents(numbers_of(held))
        # The remedies are pyarrow's, so errors speak of what it has made of the value.
        if isinstance(held, pyarrow.Table):
            values, (rows, columns) = self.table(f"pyarrow.table({name})", held)
            fields = "spelled", "reordered", "by_position"
            texts = {field: getattr(columns, field).replace("{0}", "pyarrow.table({0})") for field in fields}
            return Contents(values, [rows, columns._replace(**texts)])
        with refusals.naming(f"pyarrow.chunked_array({name})", self.remedies):
            return Contents(contents_of(name, held).values)

    def categories(self, value: Any) -> Categories | None:
        if not isinstance(value, pyarrow.Array | pyarrow.ChunkedArray) or not types.is_dictionary(value.type):
            return None
        keys = [key for chunk in unified(imported("", value)).chunks[:1] for key in chunk.dictionary.to_pylist()]
        whole = "pyarrow.table([{0}], ['k'])['k']"  # also of a column that pandas holds
        recoded = f"pyarrow.compute.index_in({whole}, pyarrow.array({{1}}))"
        return Categories(keys, whole + ".combine_chunks().dictionary.to_pylist()", recoded)

    def number_in(self, name: str, scalar: Any) -> Any:
        if not scalar.is_valid:
            if not types.is_floating(scalar.type):
                raise refusals.Refusal("null scalar", "is null", ())
            return np.nan
        if not any(is_kind(scalar.type) for is_kind in NUMBERS):
            raise BadType(f"{name} is a scalar of type {scalar.type}\n  pass a number or a time")
        return numbers_of(pyarrow.chunked_array([pyarrow.repeat(scalar, 1)]))[0]

    def table(self, name: str, table: Any) -> Contents:
        names = table.column_names
        reordered, renamed = "{0}.select(list(map(str, {1})))", "{0}.rename_columns(list(map(str, {1})))"
        labels = [Labels(), Labels(names, None, table, 1, "{0}.column_names", reordered, renamed)]
        return Contents(self.stacked(name, zip(names, table.columns, strict=True), table.num_rows), labels)

    def wrap(self, like: Any, name: str, array: Any, *rest: Any) -> Any:
        """An Array gives NumPy's, as any other array of DLPack's does."""
        is_ours = isinstance(like, pyarrow.ChunkedArray | pyarrow.Table | pyarrow.RecordBatch)
        return super().wrap(like, name, array, *rest) if is_ours else array

    def column(self, name: str, array: Array, rows: Labels) -> Any:
        return pyarrow.chunked_array([pyarrow.array(array)])

    def frame(self, array: Array, rows: Labels, columns: Labels) -> Any:
        return pyarrow.table(list(array.T), column_names(columns, array.shape[1]))


WRAPPER = Arrow()
