"""Calls, and a whole function."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ricci._frontends.jit import library
from ricci._frontends.jit.capture import MOST_CALLS, Captured, definition_of, refuse_calls, refusing_depth
from ricci._frontends.jit.statements import Statements
from ricci._frontends.jit.values import (
    NONE,
    Array,
    Callee,
    Constant,
    DType,
    Function,
    NewArray,
    Prefix,
    Scalar,
    Value,
    bare,
    called,
    combined,
    literal,
)
from ricci._frontends.jit.webs import Webs
from ricci._frontends.jit.writer import MARK, Frame, copy_of

FOLDS = ("sum", "min", "max", "any", "all", "math.prod")

# How a call's value is made of its kernel's results: None, a result's position, ("prefix", array, length) with two
# positions, or ("tuple", ...) with more forms.
Form = Any


class Translation(NamedTuple):
    source: str
    arguments: tuple[tuple[int, str], ...]  # the parameters that it uses: their positions, and its names for them
    form: Form


def parameters_of(definition: ast.FunctionDef) -> list[ast.arg]:
    return [*definition.args.posonlyargs, *definition.args.args, *definition.args.kwonlyargs]


class Translator(Statements):
    def inline(self, function: Captured, bind: Callable[[ast.FunctionDef], None]) -> Value:
        """`bind` gives the parameters their values."""
        definition, outer = definition_of(function), getattr(self, "frame", None)
        frame = self.frame = Frame(function, Webs(definition), self.indentation, len(self.blocks))
        frame.first_line, self.node = len(self.lines), definition
        self.lines.append("")
        bind(definition)
        early = [part for statement in definition.body for part in ast.walk(statement) if part is not statement]
        has_early_return = any(isinstance(part, ast.Return) for part in early)
        if has_early_return:
            self.emit("def:")
        self.indentation += has_early_return
        if has_early_return:
            self.emit("pass")
        if self.body(definition.body):
            frame.results.append(NONE)
        self.indentation -= has_early_return
        self.node = definition
        if any(result != frame.results[0] for result in frame.results):
            self.refuse(
                f"{function['name']} does not return the same things on every path",
                "return as many values each time, with the same arrays, and end the function with a return",
            )
        result = self.swap_back(frame.results[0] if frame.results else NONE)
        for name, (owner, blocks) in list(self.made_in.items()):
            self.made_in[name] = (outer if owner is frame and outer else owner, blocks)
        self.frame = outer or frame
        return result

    def call_function(self, function: Captured, positional: list[Value], named: dict[str, Value]) -> Value:
        definition, node = definition_of(function), self.node
        self.calls += 1
        if self.calls > MOST_CALLS:
            refuse_calls(self.frame.function, node)
        if definition.args.vararg or definition.args.kwarg:
            self.refuse(f"{function['name']} takes *args or **kwargs", "name each of its arguments")
        names = [parameter.arg for parameter in parameters_of(definition)]
        most = len(names) - len(definition.args.kwonlyargs)
        given = dict(zip(names, positional, strict=False))
        lacking = set(names) - given.keys() - named.keys()
        if (
            len(positional) > most
            or named.keys() - (set(names) - given.keys())
            or lacking - function["defaults"].keys()
        ):
            self.refuse(f"these are not the arguments of {function['name']}", f"it takes {', '.join(names)}")
        given |= named | {name: self.captured(name, function["defaults"][name]) for name in lacking}

        def bind(own: ast.FunctionDef) -> None:
            for parameter in parameters_of(own):
                self.bind(parameter.arg, parameter, given[parameter.arg])

        result = self.inline(function, bind)
        self.node = node
        return result

    def call(self, node: ast.Call) -> Value:
        callee = self.value(node.func)
        if any(keyword.arg is None for keyword in node.keywords):
            self.refuse("a jit function cannot pass **arguments", "name each")
        is_fold = isinstance(callee, Callee) and callee.name in FOLDS and bool(node.args)
        if isinstance(callee, Callee) and is_fold and (len(node.args) == 1 or callee.name == "sum"):
            return self.fold(callee.name, node)
        values = self.values([*node.args, *(keyword.value for keyword in node.keywords)])
        positional = values[: len(node.args)]
        named = {str(key.arg): value for key, value in zip(node.keywords, values[len(node.args) :], strict=True)}
        if isinstance(callee, Function):
            return self.call_function(callee.captured, positional, named)
        if isinstance(callee, DType) and len(positional) == 1:
            return Scalar(callee.cast(self.as_number(positional[0]).text), self.as_number(positional[0]).is_on_host)
        if not isinstance(callee, Callee):
            self.refuse(f"{ast.unparse(node.func)} is no function", "subscript an array in square brackets")
        if callee.is_cpp and not named:
            return Scalar(called(callee.name, *map(self.as_number, positional)).text)
        if callee.name in ("min", "max") and not named and positional:
            return functools.reduce(functools.partial(called, f"first_{callee.name}"), map(self.as_number, positional))
        if callee.name == ".fill" and len(positional) == 1:
            self.write_all(library.as_array(self, callee.bound[0]), positional[0])
            return NONE
        return self.call_library(callee, node, positional, named)

    def call_library(self, callee: Callee, node: ast.Call, positional: list[Value], named: dict[str, Value]) -> Value:
        function = library.FUNCTIONS.get(callee.name)
        if function is None:
            self.refuse(
                f"a jit function cannot call {ast.unparse(node.func)}", "write it as a loop, or call it outside"
            )
        try:
            inspect.signature(function).bind(self, *callee.bound, *positional, **named)
        except TypeError:
            self.refuse(f"{ast.unparse(node.func)} does not take these arguments here", "write it as a loop")
        return function(self, *callee.bound, *positional, **named)

    def each_item(self, source: ast.expr, take: Callable[[Scalar], None], only_first: bool = False) -> None:
        """Of a generator, or of anything that a loop runs over. With `only_first`, there must be one, and no filter."""
        is_generator = isinstance(source, ast.GeneratorExp | ast.ListComp)
        name = ast.Name("item", ast.Load())
        parts = source.generators if is_generator else [ast.comprehension(name, source, [], 0)]  # type: ignore[attr-defined]
        outside = dict(self.frame.values)
        with contextlib.ExitStack() as blocks:
            for part in parts:
                items = library.as_iterable(self, self.value(part.iter))
                if only_first:
                    self.require_an_item(items.count())
                    self.store(part.target, items.at("0"))
                else:
                    blocks.enter_context(self.loop_over(part.target, items, [source]))
                for test in part.ifs:
                    blocks.enter_context(self.block(f"if {bare(self.condition(test).text)}"))
            take(self.number(source.elt if is_generator else name))  # type: ignore[attr-defined]
        self.frame.values = outside

    def fold(self, name: str, node: ast.Call) -> Value:
        options = [*node.args[1:], *(keyword.value for keyword in node.keywords if keyword.arg == "start")]
        if len(options) < len(node.keywords) + len(node.args) - 1:
            self.refuse(f"{name} takes no such option here", "write it as a loop, with a start of your own")
        total, source = self.new_name(name.rpartition(".")[2]), node.args[0]
        if name in ("min", "max"):
            return self.extreme(name, total, source)
        starts = {"sum": literal(0), "math.prod": literal(1), "any": literal(False), "all": literal(True)}
        self.assign(total, self.number(options[0]) if options else starts[name])
        if name in ("sum", "math.prod"):
            self.each_item(source, lambda item: self.emit(f"{total} {'+*'[name != 'sum']}= {bare(item.text)}"))
            return Scalar(total)

        def settle(item: Scalar) -> None:
            with self.block(f"if {'not ' * (name == 'all')}{item.text}"):
                self.assign(total, literal(name == "any"))
                self.emit("return")

        with self.block("def"):
            self.each_item(source, settle)
        return Scalar(total)

    def extreme(self, name: str, best: str, source: ast.expr) -> Value:
        """As Python's: the first item stays until one compares as better."""
        parts = getattr(source, "generators", [])
        if len(parts) <= 1 and not any(part.ifs for part in parts) and not self.calls_functions(source):
            self.each_item(source, lambda item: self.emit(f"{best} = {bare(item.text)}"), only_first=True)
            self.each_item(source, lambda item: self.emit(f"{best} = first_{name}({best}, {bare(item.text)})"))
            return Scalar(best)
        has_item = self.assign(self.new_name("has_item"), literal(False))
        self.assign(best, literal(False))

        def take(item: Scalar) -> None:
            item = self.kept_number(item)
            self.assign(best, combined(f"first_{name}({best}, {{0}}) if {{1}} else {{0}}", item, has_item))
            self.assign(has_item.text, literal(True))

        self.each_item(source, take)
        self.require_an_item(has_item)
        return Scalar(best)

    def calls_functions(self, node: ast.AST) -> bool:
        return any(
            self.has_statements(part.func) or self.has_statements(ast.Call(part.func, [], []))
            for part in ast.walk(node)
            if isinstance(part, ast.Call)
        )

    def form_of(self, value: Value, results: list[str]) -> Form:
        if value == NONE:
            return None
        if isinstance(value, tuple):
            return ("tuple", *(self.form_of(item, results) for item in value))
        if isinstance(value, Prefix):
            return "prefix", self.form_of(value.array, results), self.form_of(value.length, results)
        if isinstance(value, NewArray) or (isinstance(value, Array) and value.row):
            value = self.kept(value if isinstance(value, NewArray) else copy_of(value))
        if not isinstance(value, Array | Scalar):
            self.refuse("a jit function returns arrays, numbers, a tuple of those, or nothing", "return one of those")
        if isinstance(value, Scalar) and (value.is_on_host or value not in self.frame.variables.values()):
            value = self.assign(self.new_name("result"), value)
        name = value.name if isinstance(value, Array) else value.text
        results += [] if name in results else [name]
        return results.index(name)


def translate(function: Captured, kinds: Sequence[Any]) -> Translation:
    """`kinds` has each argument's number of axes, in a tuple for a list; or itself, if it is None or a string."""
    translator = Translator()
    names: list[str] = []

    def bind(definition: ast.FunctionDef) -> None:
        parameters = parameters_of(definition)
        names.extend(translator.new_name(parameter.arg) for parameter in parameters)
        for parameter, name, kind in zip(parameters, names, kinds, strict=True):
            rank = kind[0] if isinstance(kind, tuple) else kind
            if isinstance(kind, tuple):
                translator.read_only.add(name)
            is_array = isinstance(rank, int)
            value = Constant(kind) if not is_array else Array(name, rank) if rank > 0 else Scalar(name, True)
            translator.bind(parameter.arg, parameter, value)

    results: list[str] = []
    with refusing_depth(function["name"]):
        returned = translator.inline(function, bind)
    translator.node = definition_of(function).body[-1]
    form = translator.form_of(returned, results)
    lines = [line for line in "\n".join(translator.lines).split("\n") if line]
    code = "\n".join(line.partition("  # ")[0] for line in lines)
    written = [name for name in names if name in re.findall(r"(?m)^ *([^\s\[=]+)\[.*\] [-+*]?= ", code)]
    results += [] if results else written[:1] or [translator.new_name("nothing")]
    if not re.search(r"(?m) [-+*]?= ", code) or (form is None and not written):
        lines.append(translator.line(f"{results[0] if form is None else translator.new_name('nothing')} = False", 0))
    words = set(re.findall(r"[^\s()\[\],.:~*+-]+", code)) | set(results)
    is_tuple = isinstance(form, tuple)
    source = "\n".join([MARK, *lines, translator.line(f"return {', '.join(results)}{',' * is_tuple}", 0)])
    return Translation(source, tuple((k, name) for k, name in enumerate(names) if name in words), form)
