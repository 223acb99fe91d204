"""pandas' columns, frames and scalars."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
import pandas

from ricci import _arrays
from ricci._arrays import refusals
from ricci._arrays.frames import Array, Frames
from ricci._arrays.wrapper import Categories, Contents, Labels
from ricci._errors import BadType

# By what `infer_dtype` says of a column that has no type of NumPy's.
PROBLEMS = dict(string="text", bytes="text", decimal="decimal", period="period")
PROBLEMS |= dict.fromkeys(["integer", "floating", "mixed-integer-float", "boolean"], "objects")
TIMES = ("date", "datetime", "datetime64", "timedelta", "timedelta64")


def times_of(name: str, items: list[Any]) -> Any:
    """Of a column of objects."""
    if items and type(items[0]) in (pandas.Timestamp, pandas.Timedelta) and len(set(map(type, items))) == 1:
        with contextlib.suppress(OverflowError):
            return np.array([item.value for item in items], np.int64)
    return _arrays.host_array(name, items)


def problem_of(column: Any, held: str) -> str:
    """No type of pandas' holds integers of more than 64 bits, and only floats come near."""
    with contextlib.suppress(OverflowError):
        if PROBLEMS[held] != "objects" or pandas.Series(column).convert_dtypes().dtype != object:
            return PROBLEMS[held]
    try:
        column.astype("float64")
    except (OverflowError, TypeError):
        return "wide"
    return "decimal"


def numbers_of(name: str, column: Any) -> Any:
    """Of a Series, an Index or an ExtensionArray. They may still be times, or Arrow's."""
    dtype, array = column.dtype, getattr(column, "array", column)
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return column.to_numpy()
    if isinstance(dtype, pandas.ArrowDtype):
        return array.__arrow_array__()
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return array.tz_convert(None).to_numpy()
    element = getattr(dtype, "numpy_dtype", None)
    is_categorical = isinstance(dtype, pandas.CategoricalDtype)
    held = pandas.api.types.infer_dtype(column, skipna=True) if dtype.kind == "O" and not is_categorical else ""
    if held in PROBLEMS:
        raise refusals.of_type(problem_of(column, held), dtype)
    if (nulls := array.isna()).any():
        if dtype.kind not in "fc":
            raise refusals.of_nulls(nulls)
        return array.to_numpy(element, na_value=np.nan)
    if is_categorical:
        return array.codes.astype(np.int64)
    if held in (*TIMES, "empty"):
        return times_of(name, np.asarray(array).tolist())
    if (values := array.to_numpy(element)).dtype.kind == "O":
        raise refusals.of_type("other", dtype)
    return values


class Pandas(Frames):
    remedies = {
        "null": "replace it with {0}.fillna(value), or leave out such rows",
        "text": 'replace it with {0}.astype("category") for codes, or leave it out',
        "decimal": 'replace it with {0}.astype("float64"), which rounds',
        "untyped": 'replace it with {0}.astype("float64"), which gives NaN',
        "period": "replace it with pandas.PeriodIndex({0}).to_timestamp()",
        "objects": "replace it with pandas.Series({0}).convert_dtypes()",
        "wide": "keep its integers within 64 bits",
    }

    def unwrap(self, name: str, value: Any) -> Contents:
        if value is pandas.NaT or value is pandas.NA:
            raise refusals.Refusal("null scalar", f"is {value}", ())
        if isinstance(value, pandas.Timestamp | pandas.Timedelta):
            return Contents(value.asm8)
        if isinstance(value, pandas.MultiIndex):
            raise BadType(f"{name} is a MultiIndex\n  pass each level's codes, as in {name}.codes[0]")
        if isinstance(value, pandas.DataFrame):
            return Contents(self.matrix(name, value), [self.labels(value, "index"), self.labels(value, "columns")])
        if not isinstance(value, pandas.Series):
            return Contents(numbers_of(name, value))
        rows = self.labels(value, "index")._replace(by_position="{0}.array")
        return Contents(numbers_of(name, value), [rows])

    def categories(self, value: Any) -> Categories | None:
        if not isinstance(dtype := getattr(value, "dtype", None), pandas.CategoricalDtype):
            return None
        recoded = "{0}.cat.set_categories({1})" if hasattr(value, "cat") else "{0}.set_categories({1})"
        return Categories(dtype.categories.tolist(), "{0}.dtype.categories", recoded)

    def labels(self, value: Any, axis: str) -> Labels:
        reordered = "{0}.reindex({1})" if axis == "index" else "{0}.reindex(columns={1})"
        by_position = f"{{0}}.set_axis({{1}}, axis={axis!r})"
        return Labels(
            getattr(value, axis), None, value, int(axis == "columns"), f"{{0}}.{axis}", reordered, by_position
        )

    def matrix(self, name: str, frame: Any) -> Any:
        dtypes = set(frame.dtypes)
        if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "biufc":
            return frame.to_numpy()
        return self.stacked(name, frame.items(), len(frame))

    def wrap(self, like: Any, name: str, array: Any, *rest: Any) -> Any:
        return super().wrap(like, name, array, *rest) if isinstance(like, pandas.Series | pandas.DataFrame) else array

    def has_type(self, dtype: np.dtype[Any]) -> bool:
        return True

    def column(self, name: str, array: Array, rows: Labels) -> Any:
        return pandas.Series(array, rows.keys, name=name, copy=False)

    def frame(self, array: Array, rows: Labels, columns: Labels) -> Any:
        return pandas.DataFrame(array, rows.keys, columns.keys, copy=False)

    def head(self, value: Any, length: int) -> Any:
        return value.iloc[:length].reset_index(drop=True) if hasattr(value, "iloc") else value[:length]


WRAPPER = Pandas()
