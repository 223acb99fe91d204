"""A swap through a third name, as the assignment side by side that it is."""

from __future__ import annotations

import ast
import collections
from collections.abc import Sequence


def renaming(statement: ast.stmt) -> tuple[str, str]:
    """The two names of `a = b`, or else empty ones."""
    match statement:
        case ast.Assign([ast.Name(target)], ast.Name(source)):
            return target, source
    return "", ""


def rotation_length(statements: Sequence[ast.stmt]) -> int:
    """Of the `t = a; a = b; b = t` that they start with, through any number of names; or 0."""
    spare, source = renaming(statements[0])
    seen = {spare}
    for length, statement in enumerate(statements[1:], 2):
        if source in seen or renaming(statement)[0] != source:
            return 0
        seen.add(source)
        source = renaming(statement)[1]
        if source == spare:
            return length
    return 0


def join_rotations(definition: ast.FunctionDef) -> None:
    uses = collections.Counter(node.id for node in ast.walk(definition) if isinstance(node, ast.Name))
    for body in [getattr(node, field, None) for node in ast.walk(definition) for field in ("body", "orelse")]:
        for k, first in enumerate(body) if isinstance(body, list) else ():
            assert isinstance(body, list)
            length = rotation_length(body[k:]) if uses[renaming(first)[0]] == 2 else 0
            if length > 2:
                targets = [statement.targets[0] for statement in body[k + 1 : k + length]]
                values = [statement.value for statement in [*body[k + 1 : k + length - 1], first]]
                joined = ast.Assign([ast.Tuple(targets, ast.Store())], ast.Tuple(values, ast.Load()))
                body[k : k + length] = [ast.fix_missing_locations(ast.copy_location(joined, first))]
