"""Codes belong to their column, so a program must not compare those of columns with different categories."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Mapping

from ricci import _core
from ricci._arrays.unwrapping import Unwrapped
from ricci._arrays.wrapper import Categories
from ricci._errors import BadValue

COMPARISON = re.compile(r"(\w+)[\s)]*(?:[=!<>]=|[<>])[\s(]*(?=(\w+))")
COPY = re.compile(r"(?m)(?:^|[;:])\s*(\w+)\s*=[\s(]*(\w+)[ )]*(?=$|;|\?\?|for\b)")


@functools.lru_cache(maxsize=256)
def compared_in(source: str) -> list[tuple[str, str]]:
    """The names whose elements, or plain copies of them, stand on the two sides of a comparison."""
    text, parts = re.sub("#.*", "", source), []
    while subscripts := re.findall(r"\[([^][]*)\]", text):
        parts += subscripts
        text = re.sub(r"\[[^][]*\]", "", text)
    copies = COPY.findall(text)

    def origins(name: str) -> list[str]:
        found = [name]
        for known in found:
            found += {old for new, old in copies if new == known and old not in found}
        return list(map(_core.canonical_name, found))

    sides = COMPARISON.findall(";".join([text, *parts]))
    return sorted({pair for a, b in sides for pair in itertools.product(origins(a), origins(b)) if pair[0] != pair[1]})


def categories_of(argument: Unwrapped) -> Categories | None:
    return next(filter(None, (wrapper.categories(value) for wrapper, value in argument.layers)), None)


def check_comparisons(source: str, arguments: Mapping[str, Unwrapped]) -> None:
    """Codes agree if one list of categories starts with the other."""
    for first, second in compared_in(source):
        if first not in arguments or second not in arguments:
            continue
        a = categories_of(arguments[first])
        b = a and categories_of(arguments[second])
        if a and b and any(one != other for one, other in zip(a.keys, b.keys, strict=False)):
            both = f"list(dict.fromkeys([*{a.spelled.format(first)}, *{b.spelled.format(second)}]))"
            raise BadValue(
                f"the codes of {first} and {second} are compared, but their categories differ\n"
                f"  pass {b.recoded.format(second, both)} for the same codes"
            )
