"""The kernel that `ricci.jit` gives: one program for each way in which its function is called."""

from __future__ import annotations

import ast
import copyreg
import dataclasses
import functools
import json
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ricci import _core
from ricci._arrays.unwrapping import Unwrapped, is_wrapped, read_once, wrapper_of
from ricci._call import dynamo
from ricci._call.arguments import type_and_shape
from ricci._call.explanation import Explanation
from ricci._call.kernel import FORMAT, PYTHON_FORMAT, STORED_LATER, Kernel, Recipe, check_device, kernel_of
from ricci._errors import BadType, BadValue
from ricci._frontends.jit.capture import Captured, definition_of, refuse
from ricci._frontends.jit.expressions import NUMBERS
from ricci._frontends.jit.translate import Form, parameters_of, translate

Specialised = tuple[Kernel, tuple[tuple[int, str], ...], Form]
PLAIN_KINDS = {bool: 0, int: 0, float: 0, complex: 0, type(None): None}
UNREAD = ...  # the kind of a wrapped value that does not say its rank


class WarmCall(NamedTuple):
    """All that a call by position needs. The extension reads these by position."""

    kernel: Kernel
    names: tuple[str | None, ...]  # the kernel's, for the arguments that it uses
    defaults: dict[str, Any]
    finish: Callable[[Any], Any] | None  # of the results, unless they are the call's value


def kind_of(value: Any) -> Any:
    """See `translate`."""
    if type(value) in PLAIN_KINDS:
        return PLAIN_KINDS[type(value)]
    if (rank := getattr(value, "ndim", None)) is not None:
        return rank
    if isinstance(value, str):
        return value
    if type(value) is not Unwrapped and is_wrapped(value):
        return UNREAD
    rank = len(type_and_shape("an argument", value)[1])
    return (rank,) if isinstance(value, list | tuple) else rank


@functools.lru_cache(maxsize=256)
def specialised(text: str, kinds: tuple[Any, ...]) -> Specialised:
    stored = json.loads(text)
    source, arguments, form = translate(stored["function"], kinds)
    recipe = dataclasses.replace(Recipe.read(stored["options"]), source=source, python=True)
    return kernel_of(recipe.text()), arguments, form


def formed(form: Form, results: Any) -> Any:
    if not isinstance(form, tuple):
        return None if form is None else results[form]
    if form[0] == "tuple":
        return tuple([formed(part, results) for part in form[1:]])  # noqa: C409, as torch.compile reads it
    try:
        length = int(results[form[2]])
    except TypeError as error:
        if not hasattr(type(results[form[2]]), "__int__"):
            raise BadValue(
                "return out[:n] must read n and slice out, which these arrays' library cannot do\n  return out, n"
            ) from error
        raise BadValue(
            "return out[:n] has a length that depends on data, which a traced call cannot have\n  return out, n"
        ) from error
    array = results[form[1]]
    wrapper = None if dynamo.is_tracing() else wrapper_of(array)
    return array[:length] if wrapper is None else wrapper.head(array, length)


def finished(form: Form, results: Any) -> Any:
    if form is not None:
        return results if form == 0 else formed(form, results)
    if hasattr(type(results), "__dask_graph__") and results.__dask_graph__() is not None:
        raise BadValue("a call on Dask arrays changes no argument\n  return the arrays that the function updates")
    return None


def value_of(known: Captured) -> Any:
    """Of a parameter's default."""
    if known["kind"] == "number":
        return NUMBERS[known["type"]](known["text"])
    if known["kind"] == "tuple":
        return [value_of(item) for item in known["items"]]
    if known["kind"] == "array" and known["items"]:
        return np.array(value_of(known["items"]), known["dtype"])
    if known["kind"] == "dtype":
        return known["name"]
    if known["kind"] != "constant":
        raise BadType("a default of a jit function is a number, a small array, a type, a string or None")
    return known["value"]


def refuse_fields(function: Captured, name: str, value: Any) -> None:
    """If the function takes one of the parameter's fields or columns by name."""
    fields = getattr(getattr(value, "dtype", None), "names", None)
    if fields is None and is_wrapped(value):
        fields = getattr(value, "column_names", None) or getattr(value, "columns", None)
    for node in ast.walk(definition_of(function)):
        match node:
            case ast.Attribute(base, str(field)) | ast.Subscript(base, ast.Constant(str(field))):
                is_own = isinstance(node, ast.Attribute) and field in ("shape", "ndim", "size", "dtype")
                if fields is not None and field in list(fields) and not is_own:
                    what = f"a jit function cannot take {field} from {name} by name"
                    refuse(function, base, what, f"pass {name}[{field!r}] for an argument of its own")


def binder_of(function: Captured) -> Callable[..., tuple[Any, ...]]:
    """Takes what the function does, and gives each parameter's value, far faster than `inspect` would."""
    definition = definition_of(function)
    names, written = [parameter.arg for parameter in parameters_of(definition)], definition.args
    groups = ([ast.arg(one.arg) for one in group] for group in (written.posonlyargs, written.args, written.kwonlyargs))
    only_positional, ordinary, only_named = groups
    parameters = ast.arguments(only_positional, ordinary, None, only_named, [None] * len(only_named), None, [])
    body = ast.Tuple([ast.Name(name, ast.Load()) for name in names], ast.Load())
    module = compile(ast.fix_missing_locations(ast.Expression(ast.Lambda(parameters, body))), "<ricci.jit>", "eval")
    binder = types.FunctionType(next(part for part in module.co_consts if isinstance(part, types.CodeType)), globals())
    defaults = {name: value_of(known) for name, known in function["defaults"].items()}
    binder.__qualname__ = function["name"]
    binder.__kwdefaults__ = {one.arg: defaults.pop(one.arg) for one in only_named if one.arg in defaults}
    binder.__defaults__ = tuple(defaults.values())
    return binder


class JitKernel(Kernel):
    """A Python function that compiles itself for the arguments that it is called with. Made by `ricci.jit`."""

    # Pickles hold this name, wherever the class may move.
    __module__ = "ricci"
    __qualname__ = "_JitKernel"

    @staticmethod
    def of(function: Callable[..., Any], captured: Captured, options: Recipe) -> JitKernel:
        made = JitKernel.__new__(JitKernel)
        made.__setstate__(json.dumps(dict(format=PYTHON_FORMAT, function=captured, options=options.text())))
        functools.update_wrapper(made, function, updated=())
        return made

    def __setstate__(self, text: str) -> None:
        stored = json.loads(text)
        if stored["format"] > FORMAT:
            raise BadValue(STORED_LATER)
        self._text, self._captured = text, stored["function"]
        self._bind = binder_of(self._captured)
        self._known: dict[tuple[Any, ...], Specialised] = {}
        self._warm: dict[bytes, WarmCall] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), self._text  # type: ignore[attr-defined]

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        values = self._bind(*positional, **named)
        kinds = tuple(map(kind_of, values))
        if dynamo.is_tracing():
            text, arguments, form = dynamo.substitutes().translated(self._text, kinds)
            results = dynamo.substitutes().call(text, {name: values[k] for k, name in arguments})
        else:
            if (known := self._known.get(kinds)) is None:
                values, known = self._specialise(values)
            kernel, arguments, form = known
            results = kernel(**{name: values[k] for k, name in arguments})
            if not named and (key := _core.warm_key(positional)) is not None:
                names = tuple(map(dict(arguments).get, range(len(positional))))
                defaults = {name: values[k] for k, name in arguments if k >= len(positional)}
                self._warm[key] = WarmCall(
                    kernel, names, defaults, None if form == 0 else functools.partial(finished, form)
                )
        return finished(form, results)

    def _specialise(self, given: tuple[Any, ...]) -> tuple[tuple[Any, ...], Specialised]:
        """Also gives the values to pass."""
        named = zip(self._bind.__code__.co_varnames, given, strict=True)
        values = tuple(read_once(name, value) if kind_of(value) is UNREAD else value for name, value in named)
        kinds = tuple(map(kind_of, values))
        try:
            return values, self._known.get(kinds) or self._known.setdefault(kinds, specialised(self._text, kinds))
        except BadValue as error:
            failure = error
        for name, value in zip(self._bind.__code__.co_varnames, given, strict=True):
            refuse_fields(self._captured, name, value)
        raise failure

    def _program(self, *positional: Any, **named: Any) -> tuple[Kernel, dict[str, Any]]:
        """The kernel that a call runs, and the arguments that it gets."""
        values, (kernel, arguments, _) = self._specialise(self._bind(*positional, **named))
        return kernel, {name: values[k] for k, name in arguments}

    def explain(
        self, device: str | None = None, gradient: Sequence[str] | None = None, /, **arguments: Any
    ) -> Explanation:
        """As for any kernel, with the function's arguments by name."""
        check_device(device)
        kernel, own = self._program(**arguments)
        return kernel.explain(device, gradient, **own)

    def __repr__(self) -> str:
        return f"ricci.jit({self._captured['name']})"


_core.skip_python_call(JitKernel)
_core.take_warm_calls(JitKernel)
