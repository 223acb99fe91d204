"""Times and durations as int64 nanoseconds, and back. NumPy's own casts wrap and round silently."""

from __future__ import annotations

import datetime
import itertools
import operator
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from ricci._arrays.refusals import Refusal, first_of

Array = np.ndarray[Any, Any]

LARGEST = 2**63 - 1
NAT = -(2**63)
SECOND = 10**9
NANOSECONDS = dict(W=604_800 * SECOND, D=86_400 * SECOND, h=3_600 * SECOND, m=60 * SECOND) | {
    unit: SECOND / Fraction(1000) ** k for k, unit in enumerate(["s", "ms", "us", "ns", "ps", "fs", "as"])
}
MONTHS = dict(Y=12, M=1)
EPOCH = datetime.datetime(1970, 1, 1)
TOO_FAR = "which does not fit in 64 bits of nanoseconds"


def counts_of(times: Array) -> Array:
    return times.view(np.dtype(np.int64).newbyteorder(times.dtype.byteorder))


def step_of(dtype: np.dtype[Any]) -> Fraction:
    """In nanoseconds."""
    unit, count = np.datetime_data(dtype)
    if unit not in NANOSECONDS:
        raise Refusal("unit", f"is a {dtype}, whose unit has no fixed length")
    return Fraction(NANOSECONDS[unit]) * count


def is_by_calendar(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "M" and np.datetime_data(dtype)[0] in MONTHS


def is_in_nanoseconds(dtype: np.dtype[Any]) -> bool:
    return np.datetime_data(dtype) == ("ns", 1)


def beyond(counts: Array, limit: int) -> Array | None:
    """Flags, if there are any. Most arrays have none, and cost no memory."""
    if counts.size == 0 or (counts.min() >= -limit and (limit == LARGEST or counts.max() <= limit)):
        return None
    return np.asarray((counts < -limit) | (counts > limit))


def nanoseconds(times: Array) -> Array:
    """Since 1970, for a datetime64. It is a view, if that is their unit."""
    counts = counts_of(times)

    def refuse(flags: Array | None, problem: str, why: str) -> None:
        if flags is not None and flags.any():
            position = first_of(flags)
            if np.isnat(times[position]):
                raise Refusal("null", "has a NaT" if position else "is NaT", position)
            raise Refusal(problem, f"has {times[position]}, {why}," if position else f"is {times}, {why}", position)

    if np.datetime_data(times.dtype)[0] == "generic":
        refuse(counts == NAT, "null", "")
    if is_by_calendar(times.dtype):
        unit, count = np.datetime_data(times.dtype)
        refuse(beyond(counts, 12 * 300 // (MONTHS[unit] * count)), "range", TOO_FAR)
        counts, step = counts_of(times.astype("M8[D]")), step_of(np.dtype("M8[D]"))
    else:
        step = step_of(times.dtype)
    refuse(beyond(counts, min(LARGEST, int(LARGEST / step))), "range", TOO_FAR)
    if step.denominator > 1:
        refuse(counts % step.denominator != 0, "fraction", "which is not a whole number of nanoseconds")
        counts = counts // step.denominator
    return np.asarray(counts if step.numerator == 1 else counts * min(step.numerator, LARGEST))


def in_unit(values: Array, dtype: np.dtype[Any]) -> Array:
    """The inverse of `nanoseconds`, except that the lowest int64 gives NaT."""
    step = step_of(np.dtype("M8[D]") if is_by_calendar(dtype) else dtype)
    is_nat = values == NAT
    whole, rest = np.divmod(np.where(is_nat, 0, values), min(step.numerator, LARGEST))
    wrong = (rest != 0) | (abs(whole) > LARGEST // step.denominator)
    counts = np.where(is_nat, NAT, np.where(wrong, 0, whole) * step.denominator)
    if is_by_calendar(dtype):
        times = counts.view("M8[D]").astype(dtype)
        wrong |= counts_of(times.astype("M8[D]")) != counts
    else:
        times = counts.view(dtype.newbyteorder("="))
    if wrong.any():
        position = first_of(wrong)
        raise Refusal("target", f"is a {dtype}, which cannot hold the {values[position]} ns written", position)
    return times


def nanoseconds_in(value: Any) -> int:
    """Of a scalar of NumPy's or of Python's. A datetime with no time zone counts as UTC, as a datetime64 does."""
    if isinstance(value, np.generic):
        return int(nanoseconds(np.asarray(value)))
    span = value
    if isinstance(value, datetime.datetime):
        span = value - (EPOCH if value.utcoffset() is None else EPOCH.replace(tzinfo=datetime.UTC))
    elif isinstance(value, datetime.date):
        span = value - EPOCH.date()
    count: int = span // datetime.timedelta(microseconds=1) * 1000
    if abs(count) > LARGEST:
        raise Refusal("range", f"is {value}, {TOO_FAR}", ())
    return count


def nanoseconds_at_once(items: Sequence[Any]) -> Array | None:
    """Of Python's times of one type. None leaves any others, and any error, to `nanoseconds_in`."""
    kind = type(items[0]) if len(items) else None
    if kind not in (datetime.date, datetime.datetime, datetime.timedelta) or set(map(type, items)) != {kind}:
        return None
    try:
        if kind is datetime.date:
            days = np.fromiter(map(datetime.date.toordinal, items), np.int64, len(items)) - EPOCH.toordinal()
            return nanoseconds(days.view("m8[D]"))
        spans: Any = items
        if kind is datetime.datetime:
            epoch = EPOCH if items[0].utcoffset() is None else EPOCH.replace(tzinfo=datetime.UTC)
            spans = map(operator.sub, items, itertools.repeat(epoch))
        counts = map(operator.floordiv, spans, itertools.repeat(datetime.timedelta(microseconds=1)))
        return nanoseconds(np.fromiter(counts, np.int64, len(items)).view("m8[us]"))
    except (Refusal, OverflowError, TypeError):  # the last if only some have a zone
        return None
