"""polars' columns and frames."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars

from ricci._arrays import refusals
from ricci._arrays.frames import Array, Frames, column_names
from ricci._arrays.wrapper import Categories, Contents, Labels
from ricci._errors import BadType

INTEGERS = [getattr(polars, f"{sign}Int{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)]
CATEGORIES = (polars.Categorical, polars.Enum)
TIMES = (polars.Datetime, polars.Date, polars.Duration)
PROBLEMS = {polars.String: "text", polars.Binary: "text", polars.Decimal: "decimal", polars.Null: "untyped"}


def numbers_of(column: Any) -> Any:
    """They may still be times, which polars gives in UTC."""
    kind = column.dtype.base_type()
    if column.dtype.is_float():
        return column.to_numpy()
    if kind is polars.Null and column.is_empty():
        return np.empty(0)
    if kind not in (polars.Boolean, *INTEGERS, *CATEGORIES, *TIMES):
        raise refusals.of_type(PROBLEMS.get(kind, "other"), column.dtype)
    if column.null_count():
        raise refusals.of_nulls(column.is_null())
    return (column.to_physical().cast(polars.Int64) if kind in CATEGORIES else column).to_numpy()


class Polars(Frames):
    remedies = {
        "null": "replace it with {0}.fill_null(value), or leave out such rows",
        "text": "replace it with {0}.cast(polars.String).cast(polars.Categorical) for codes, or leave it out",
        "decimal": "replace it with {0}.cast(polars.Float64), which rounds",
        "untyped": "replace it with {0}.cast(polars.Float64), which gives NaN",
    }

    def unwrap(self, name: str, value: Any) -> Contents:
        if isinstance(value, polars.LazyFrame):
            raise BadType(f"{name} is a LazyFrame\n  pass {name}.collect()")
        if isinstance(value, polars.Series):
            return Contents(numbers_of(value))
        reordered, renamed = "{0}.select(map(str, {1}))", "{0}.rename(dict(zip({0}.columns, map(str, {1}))))"
        labels = [Labels(), Labels(value.columns, None, value, 1, "{0}.columns", reordered, renamed)]
        dtype, *others = set(value.dtypes) or [polars.Null()]
        if not others and (dtype.is_float() or (dtype in INTEGERS and not any(c.null_count() for c in value))):
            return Contents(value.to_numpy(), labels)
        return Contents(self.stacked(name, zip(value.columns, value, strict=True), value.height), labels)

    def categories(self, value: Any) -> Categories | None:
        if not isinstance(value, polars.Series) or value.dtype.base_type() not in CATEGORIES:
            return None
        own = value.dtype.categories
        keys, rest = (own, "") if isinstance(own, polars.Series) else (own.to_series(), ".to_series().drop_nulls()")
        recoded = "{0}.cast(polars.String).cast(polars.Enum({1}))"
        return Categories(keys.drop_nulls().to_list(), "{0}.dtype.categories" + rest, recoded)

    def column(self, name: str, array: Array, rows: Labels) -> Any:
        return polars.Series(name, array)

    def frame(self, array: Array, rows: Labels, columns: Labels) -> Any:
        return polars.DataFrame(dict(zip(column_names(columns, array.shape[1]), array.T, strict=True)))


WRAPPER = Polars()
