"""The language's types, from its manual."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

HALVES = ["float16", "bfloat16"]
REALS = [*HALVES, "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
ALL = ["bool", *INTEGERS, *REALS, *COMPLEX]

LITERAL, COUNTER, STRONG = range(3)


class Type(NamedTuple):
    name: str
    strength: int = STRONG

    @property
    def kind(self):
        return next(k for k, names in enumerate((["bool"], INTEGERS, REALS, COMPLEX)) if self.name in names)

    @property
    def is_inexact(self):
        return self.kind >= 2

    @property
    def varying(self):
        """Of a reduction or a new array with such values."""
        return Type(self.name, max(self.strength, COUNTER))

    @property
    def inexact(self):
        return self if self.is_inexact else Type("float64", self.strength)

    @property
    def widened(self):
        """In a total or a subscript."""
        return (
            Type("uint64" if self.name == "uint64" else "int64") if self.kind == 1 and self.strength == STRONG else self
        )


BOOL, INDEX = Type("bool"), Type("int64", COUNTER)


def numpy_type(name):
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def promote(a, b):
    if a.strength < STRONG and b.strength < STRONG:
        return Type(max(a, b, key=lambda side: side.kind).name, max(a.strength, b.strength))
    if a.strength < STRONG:
        a, b = b, a
    if b.strength == STRONG:
        if {a.name, b.name} == set(HALVES):
            return Type("float32")
        name = np.promote_types(*(side.name.replace("bfloat", "float") for side in (a, b))).name
        return Type("bfloat16" if name == "float16" and "bfloat16" in (a.name, b.name) else name)
    if b.kind > a.kind:
        return promote(a, Type("complex64")) if (a.kind, b.kind) == (2, 3) else Type(b.name)
    return a.widened if a.kind == b.kind == 1 and b.strength == COUNTER else a
