"""Writes statements, blocks and functions, each as ricci's text and as Python."""

import contextlib
import dataclasses
import re

from oracle import data
from oracle.dtypes import HALVES, INDEX, Type, promote
from oracle.expressions import (
    Context,
    Expression,
    Index,
    Scope,
    Writer,
    binary,
    cast,
    element,
    fallback,
    formula,
    literal,
    tuple_of,
)


@dataclasses.dataclass
class Target:
    type: Type
    shape: tuple
    is_new: bool
    is_readable: bool = False  # by any expression, as it is once its statement or its block has ended


@dataclasses.dataclass
class Function:
    """Of indices, and perhaps of a number. One that `is_inline` is written out wherever it is called."""

    name: str
    indices: list
    number: Expression | None
    body: Expression
    work: int
    is_inline: bool

    def at(self, *arguments):
        text = f"{self.name}({', '.join(argument.text for argument in arguments)})"
        if self.is_inline:
            texts = {index.name: argument.text for index, argument in zip(self.indices, arguments, strict=True)}
            text = re.sub(r"\w+", lambda word: texts.get(word[0], word[0]), self.body.text)
        write = lambda c: f"{self.name}({', '.join(a.code(c._replace(wide=None)) for a in arguments)})"  # noqa: E731
        return dataclasses.replace(self.body, text=text, write=write)

    def call(self, writer, scope, depth):
        arguments = []
        for index in self.indices:
            n, same = index.extent, [other.name for other in scope.indices if other.extent == index.extent]
            forms = ["{0}", "{0}", "{0}", "({0} + 1) % {1}", "{1} - 1 - {0}"] if n > 1 else ["{0}"]
            arguments.append(formula(writer.pick(forms).format(writer.pick(same), n) if same else "0"))
            if n == 0 and not same:
                return writer.leaf(scope)
        if self.number:
            a = cast(writer.real(writer.data(scope, depth)), self.number.type.name)
            arguments.append(binary("+", a, a))
        return self.at(*arguments)


class Program(Writer):
    def __init__(self, seed):
        super().__init__(seed)
        self.seed, self.lines, self.code, self.results = seed, [], [], []
        self.options = dict(deterministic=self.chance(0.12), regroup=not self.chance(0.08))
        self.indent, self.written = "", []
        self.samples = None  # if there is too much work, how many values of each index the last statement checks
        self.keeps_zero_signs = True
        self.has_gradient = True

    @property
    def source(self):
        return "\n".join([*self.lines, f"return {', '.join(self.results)},"])

    def define(self, indices, body, work=1, number=None, is_inline=False):
        """The body reads only arguments, and is a float or a cast, so that it is the same wherever it is called."""
        made = Function(self.name("f"), indices, number, body, work, is_inline)
        parameters = ", ".join([index.name for index in indices] + ([number.text] if number else []))
        self.lines += [] if is_inline else [f"def {made.name}({parameters}) = {body.text}"]
        self.code += ["@once", f"def {made.name}({parameters}):", f"    return {body.code(Context())}"]
        return made

    def add_function(self, extent, room):
        index = Index(self.name("p"), extent, extent, "", "")
        name, type = self.name("u"), Type(self.dtype((1, 2)))
        number = Expression(name, type, lambda _: name) if self.chance(0.5) else None
        scope = Scope((index,), room, values=(number,) if number else (), reads_new=False)
        self.infers_ranges = False  # an argument of 0 would make a whole subscript of `k + p`
        body = self.draw_reduction(scope, 1)
        self.infers_ranges = True
        if number and type.kind == 1:
            table = self.argument("float32", [256], data.numbers("float32", "tame"))
            entry = fallback(element(table, Type("float32"), [number]), literal(1))
            body = binary("+", binary("+", body, entry), number)
        body = body if body.type.is_inexact else cast(body, body.type.name)
        self.functions.append(self.define([index], body, room, number))

    def new(self, type, shape):
        self.targets[name := self.name("y")] = Target(type.varying, tuple(shape), True)
        self.code.insert(0, f"{name} = Array({name!r}, {type.name!r}, {tuple(shape)})")
        self.results.append(name)
        return name

    def passed(self, dtype, shape, values=None):
        name = self.argument(dtype, shape, values, is_target=True)
        self.targets[name] = Target(Type(dtype), tuple(shape), False)
        self.results.append(name)
        return name

    def own(self, name, *subscripts):
        """An element of an array that the statement or the block is writing."""
        return element(name, self.targets[name].type, [formula(s) if isinstance(s, str) else s for s in subscripts])

    def assign(self, name, subscripts, value, loops, *, update=None, test=None, is_total=False, mark="", infers=False):
        """With `is_total`, the value's integers are computed in 64 bits."""
        target = self.own(name, *subscripts)
        subscripts = [formula(s) if isinstance(s, str) else s for s in subscripts]
        text = f"{target.text} {update or ''}= {value.text}"
        if infers and all(index.is_plain and index.is_given for index in loops) and self.chance(0.7):
            loops = sorted(loops, key=lambda index: re.search(rf"\b{index.name}\b", text).start())
        elif loops:
            text += f" for {', '.join(f'{index.name} in {index.text}' for index in loops)}"
        self.lines.append(f"{self.indent}{text}{f' if {test.text}' if test else ''}{mark}")

        whole = binary(update, target, value) if update else value
        code = whole.code(whole.total() if is_total or (update and not value.is_cast) else Context())
        body = [f"{index.loop}:" for index in loops]
        if self.samples:
            body = [f"for {i.name} in each({i.name!r}, some({i.code}, {self.samples})):" for i in loops]
        body += [f"if {test.code(Context())}:"] if test else []
        body.append(f"{name}.assign(lambda: {tuple_of(subscripts)}, lambda: {code})")
        self.code += [] if self.indent else [f"begin({name})"]
        self.code += [f"{self.indent}{'    ' * depth}{line}" for depth, line in enumerate(body)]
        self.written.append(name)
        if not self.indent:
            self.end()

    def end(self):
        self.code.append(f"end({', '.join(dict.fromkeys(self.written))})")
        for name in self.written:
            self.targets[name].is_readable = True
        self.written = []

    @contextlib.contextmanager
    def block(self, time):
        """Its statements read the program's own arrays only by `own`."""
        for target in self.targets.values():
            target.is_readable = False
        self.lines.append(f"for {time.name} in {time.text}:")
        self.code += ["begin()", f"{time.loop}:"]
        self.indent = "    "
        yield
        self.indent = ""
        self.end()

    def let(self, loops, value):
        """A new array with an axis for each loop. Returns a read of it at any subscripts."""
        name = self.new(value.type, [index.extent for index in loops])
        self.assign(name, [index.value for index in loops], value, loops, infers=True)
        target = self.targets[name]
        return lambda *at: element(name, target.type, [getattr(k, "value", k) for k in at], target.type.name in HALVES)

    def again(self, *indices):
        """Indices with the same ranges, for another statement."""
        return [self.index(index.extent) for index in indices]

    def stored(self, value, name):
        """The value, cast if the array's type does not hold it."""
        type = self.targets[name].type
        value = value if type.kind == 3 else self.real(value)
        return value if promote(type, value.type) == type and value.type is not INDEX else cast(value, type.name)
