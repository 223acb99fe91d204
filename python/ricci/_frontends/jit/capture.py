"""A function, and all that it refers to, as plain data that JSON can hold."""

from __future__ import annotations

import ast
import bisect
import builtins
import cmath
import contextlib
import datetime
import inspect
import math
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

from ricci._arrays.unwrapping import unwrap
from ricci._errors import BadType, BadValue
from ricci._frontends.jit.rotations import join_rotations

# A dictionary with a "kind", and what that kind needs.
Captured = dict[str, Any]
MOST_CALLS = 4096  # of Python functions, with those that they make in turn


def refuse(function: Captured, node: ast.AST, what: str, remedy: str) -> NoReturn:
    line = getattr(node, "lineno", 1)
    text = function["source"].split("\n")[line - 1].strip()
    raise BadValue(f"{what} ({place_of(function, node)})\n  {text}\n  {remedy}")


@contextlib.contextmanager
def refusing_depth(name: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise BadValue(
            f"{name} nests deeper than Python's recursion limit lets ricci.jit follow\n"
            "  split a long expression or chain of elifs into statements, or call sys.setrecursionlimit"
        ) from None


def refuse_calls(function: Captured, node: ast.AST) -> NoReturn:
    what = f"the function has more than the limit of {MOST_CALLS} calls once they are inlined"
    refuse(function, node, what, "make calls that repeat in a loop")


def place_of(function: Captured, node: ast.AST) -> str:
    return f"{function['file']}, line {function['line'] + getattr(node, 'lineno', 1) - 1}"


def definition_of(function: Captured) -> ast.FunctionDef:
    source = function["source"]
    is_indented = source[:1].isspace()
    tree: Any = ast.parse("if 1:\n" + source if is_indented else source)
    node = ast.increment_lineno(tree.body[0].body[0], -1) if is_indented else tree.body[0]
    if not isinstance(node, ast.FunctionDef):
        refuse(function, node, "ricci.jit takes only a function that def has made", "write it with def")
    join_rotations(node)
    return node


def dotted(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute):
        base = dotted(node.value)
        return base and f"{base}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def local_names(definition: ast.FunctionDef) -> set[str]:
    parts = [part for statement in definition.body for part in ast.walk(statement)]
    stored = {part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
    return stored | {part.arg for part in ast.walk(definition.args) if isinstance(part, ast.arg)}


def number(value: bool | int | float | complex) -> Captured:
    """By its text, which keeps infinities and NaN."""
    return dict(kind="number", type=type(value).__name__, text=repr(value))


def library_name(value: Any) -> str | None:
    """Under which `library.py` may know it."""
    name = getattr(value, "__name__", None)
    if isinstance(name, str) and name == "prange" and str(value.__module__).startswith("numba"):
        return "range"
    for prefix, module in (("", builtins), ("np.", np), ("math.", math), ("cmath.", cmath), ("bisect.", bisect)):
        if isinstance(name, str) and vars(module).get(name) is value:
            return prefix + name
    return None


def makes_times(value: Any) -> bool:
    kinds = datetime.date, datetime.timedelta, np.datetime64, np.timedelta64
    return isinstance(value, type) and issubclass(value, kinds)


class Capturer:
    def __init__(self, overrides: Mapping[str, Callable[..., Any]], cpp: str) -> None:
        self.overrides, self.cpp = overrides, cpp
        self.open: list[Any] = []
        self.functions = 0

    def value(self, value: Any) -> Captured:
        if value is None or isinstance(value, str):
            return dict(kind="constant", value=value)
        is_numpy = isinstance(value, np.ndarray | np.generic)
        if isinstance(value, datetime.date | datetime.timedelta) or (is_numpy and value.dtype.kind in "mM"):
            return self.value(unwrap("a time that the function uses", value).values)
        if is_numpy and value.dtype.kind in "biufc":
            items = self.value(value.tolist()) if value.size <= 4096 else None
            return dict(kind="array", dtype=value.dtype.name, items=items)
        for plain in (bool, int, float, complex):
            if isinstance(value, plain):
                return number(plain(value))  # type: ignore[arg-type]
        if isinstance(value, tuple | list):
            return dict(kind="tuple", items=[self.value(item) for item in value])
        if makes_times(value):
            return dict(kind="time")
        if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
            return dict(kind="dtype", name=np.dtype(value).name)
        if name := library_name(value):
            return dict(kind="library", name=name)
        if isinstance(captured := getattr(value, "_captured", None), dict):
            return captured
        function = getattr(value, "py_func", value)  # Numba's
        if isinstance(function, types.FunctionType) and not str(function.__module__).startswith(("numpy", "scipy")):
            return dict(kind="recursion") if function in self.open else self.function(function)
        return dict(kind="other", type=type(value).__name__)

    def look_up(self, function: types.FunctionType, name: str, call: ast.Call | None = None) -> Captured:
        """With `call`, the time that the class of that name makes, if its arguments are literals."""
        first, *attributes = name.split(".")
        scope = vars(builtins) | function.__globals__
        for free, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            scope.pop(free, None)
            if cell != types.CellType():
                scope[free] = cell.cell_contents
        scope |= self.overrides
        if first not in scope:
            return dict(kind="recursion" if first == function.__name__ else "cpp" if self.cpp else "missing")
        value = scope[first]
        for attribute in attributes:
            if not hasattr(value, attribute):
                return dict(kind="missing")
            value = getattr(value, attribute)
        if call is not None:
            with contextlib.suppress(ValueError, TypeError, OverflowError):
                positional = list(map(ast.literal_eval, call.args))
                named = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
                # The clock would be read only once.
                if not {"now", "today"} & {str(given).lower() for given in (*positional, *named.values())}:
                    value = value(*positional, **named)
        return self.value(value)

    def function(self, function: types.FunctionType) -> Captured:
        code = function.__code__
        captured: Captured = dict(kind="function", name=function.__name__, file=repr(code.co_filename)[1:-1])
        try:
            lines, captured["line"] = inspect.getsourcelines(code)
        except OSError:
            return dict(kind="no source", name=function.__name__)
        captured["source"] = "".join(lines)
        if code.co_name == "<lambda>":
            return dict(kind="other", type="lambda")
        definition = definition_of(captured)
        if definition.name != code.co_name:
            return dict(kind="no source", name=function.__name__)
        if self.functions > MOST_CALLS:
            refuse_calls(captured, definition)
        self.functions += 1
        self.open.append(function)
        own = local_names(definition)
        names = {dotted(part) for statement in definition.body for part in ast.walk(statement)}
        outer = sorted(name for name in names if name and name.partition(".")[0] not in own)
        captured["names"] = {name: self.look_up(function, name) for name in outer}
        for call in (part for statement in definition.body for part in ast.walk(statement)):
            if isinstance(call, ast.Call) and captured["names"].get(dotted(call.func)) == dict(kind="time"):
                captured["names"][ast.unparse(call)] = self.look_up(function, str(dotted(call.func)), call)
        parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
        captured["defaults"] = {one.name: self.value(one.default) for one in parameters if one.default is not one.empty}
        self.open.pop()
        return captured


def capture(function: Any, overrides: Mapping[str, Callable[..., Any]], cpp: str) -> Captured:
    """`overrides` hide the globals of their names."""
    with refusing_depth(getattr(function, "__name__", "the function")):
        captured = Capturer(overrides, cpp).value(function)
    if captured["kind"] == "no source":
        raise BadValue(
            f"Python has no source for {captured['name']}, and ricci.jit reads a function from that\n"
            "  define it in a file or a notebook, or pass a program's text to ricci.kernel"
        )
    if captured["kind"] != "function":
        raise BadType("ricci.jit takes a function that def has made\n  for a program's text, call ricci.kernel")
    definition = definition_of(captured)
    if rest := definition.args.vararg or definition.args.kwarg:
        refuse(captured, rest, "a jit function cannot take *args or **kwargs", "name each argument")
    return captured
