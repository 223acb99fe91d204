"""Values that are not numbers. What finds one knows neither the user's name for it, nor the library to mend it in."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ricci._errors import BadType, BadValue

# By problem: a line of advice, in which {0} stands for the name.
Remedies = Mapping[str, str]

ANYWHERE: Remedies = {
    "null": "pass a value in its place",
    "null scalar": "pass a value in its place",
    "range": "keep times within the years 1678 to 2261 and durations within 292 years, or pass integers",
    "fraction": "round it to nanoseconds",
    "unit": "give it a unit of a fixed length, from weeks down",
    "target": "round the value in the program, or give {0} another unit",
}
OTHERWISE = "convert it to numbers, times or categories"


class Refusal(Exception):
    def __init__(self, problem: str, text: str, position: Sequence[int] | None = None) -> None:
        """With a position, it is of one element, and otherwise of their type. `text` follows the name."""
        super().__init__(text)
        self.problem, self.text, self.position = problem, text, position


def of_type(problem: str, dtype: object) -> Refusal:
    return Refusal(problem, "holds text" if problem == "text" else f"has elements of type {dtype}")


def first_of(flags: Any) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(flags), np.shape(flags))))


def of_nulls(flags: Any) -> Refusal:
    return Refusal("null", "has a null", first_of(np.asarray(flags)))


@contextlib.contextmanager
def naming(name: str, remedies: Remedies, start: Sequence[int] = ()) -> Iterator[None]:
    """Turns a `Refusal` into the user's error. `start` is where the part that is read lies in the whole."""
    try:
        yield
    except Refusal as refusal:
        remedy = remedies.get(refusal.problem) or ANYWHERE.get(refusal.problem, OTHERWISE)
        position = [at + (start[axis] if start else 0) for axis, at in enumerate(refusal.position or ())]
        where = f" at position {position[0] if len(position) == 1 else tuple(position)}" if position else ""
        kind = BadType if refusal.position is None else BadValue
        raise kind(f"{name} {refusal.text}{where}\n  {remedy.format(name)}") from None
