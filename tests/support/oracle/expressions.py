"""Writes random expressions, each as ricci's text and as Python."""

import dataclasses
import math
import random
import re
from collections.abc import Callable
from typing import NamedTuple

from oracle import data, dtypes
from oracle.dtypes import BOOL, COUNTER, HALVES, INDEX, LITERAL, STRONG, Type, promote

# On both sides of where a plan changes.
ITEMS = [0, 1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 18, 21, 31, 32, 33, 49, 50, 64, 100, 255, 256, 257, 513, 1025, 4100]
REDUCERS = ["sum"] * 5 + ["mean", "mean", "min", "max", "max", "argmin", "argmax", "prod", "logsumexp", "any", "all"]
FLOAT_OPERATIONS = {"+": "balls.add({}, {})", "-": "balls.sub({}, {})", "*": "balls.mul({}, {})"}
FLOAT_OPERATIONS |= {"/": "balls.div({}, {})", "min": "balls.minimum({}, {})", "max": "balls.maximum({}, {})"}
FLOAT_OPERATIONS |= {"fmin": "balls.minimum({}, {}, True)", "fmax": "balls.maximum({}, {}, True)"}
COMPARISONS = {"<": "balls.less({}, {})", "<=": "balls.less_equal({}, {})", "==": "balls.equal({}, {})"}


class Context(NamedTuple):
    wide: Type | None = None  # the type that integers are computed in, within a total or a subscript
    is_exact: bool = False  # within a comparison or a cast to an integer, which reads half arrays rounded


@dataclasses.dataclass
class Expression:
    text: str
    type: Type
    write: Callable[[Context], str]  # its Python
    is_cast: bool = False
    is_sum: bool = False

    def type_in(self, context):
        return context.wide if context.wide and self.type.kind == 1 and self.type.strength == STRONG else self.type

    def code(self, context, to=None):
        """With `to`, converted for use beside that type."""
        own = self.type_in(context)
        code = self.write(Context(context.wide if own is context.wide else None, context.is_exact or own.kind < 2))
        return code if to is None or to.name == self.type.name == own.name else f"convert({code}, {to.name!r})"

    def total(self, is_exact=False):
        """The context of the whole body of a total."""
        return Context(self.type.widened if self.type.kind == 1 and not self.is_cast else None, is_exact)

    def subscript(self):
        return self.code(Context(self.type.widened, True), INDEX)


@dataclasses.dataclass(eq=False)
class Index:
    """Its values are within `range(extent)`. `count` is how many it has, or typically has."""

    name: str
    extent: int
    count: int
    text: str  # of its range
    code: str
    is_plain: bool = False  # it runs over all of range(extent), so that its range may be left out
    is_given: bool = False  # by a whole subscript

    @property
    def value(self):
        return formula(self.name)

    @property
    def loop(self):
        return f"for {self.name} in each({self.name!r}, {self.code})"


@dataclasses.dataclass(frozen=True)
class Scope:
    indices: tuple = ()
    room: int = 1  # for the items of reductions
    is_covered: bool = False  # left of ??
    values: tuple = ()  # parameters, and other expressions that may be used
    reads_new: bool = True  # arrays that the program has written

    def replace(self, **changes):
        return dataclasses.replace(self, **changes)


def formula(text):
    """Of indices and integer literals, which reads the same in both languages."""
    strength = COUNTER if re.search("[a-z]", text) else LITERAL
    return Expression(text if text.isalnum() else f"({text})", Type("int64", strength), lambda _: f"({text})")


def literal(value):
    if isinstance(value, int):
        return formula(str(value))
    return Expression(f"({value!r})", Type("float64", LITERAL), lambda _: f"number({value!r})")


def cast(a, dtype):
    write = lambda context: f"cast({a.code(context._replace(wide=None))}, {dtype!r})"  # noqa: E731
    return Expression(f"{dtype}({a.text})", Type(dtype), write, is_cast=True)


def binary(symbol, a, b):
    if a.type.kind == b.type.kind == 0:
        a = cast(a, "int8")
    type = promote(a.type, b.type)
    type = type.inexact if symbol == "/" else type

    def write(context):
        own = context.wide or type
        operands = a.code(context, own), b.code(context, own)
        if own.is_inexact:
            return FLOAT_OPERATIONS[symbol].format(*operands)
        return f"integers({symbol.removeprefix('f')!r}, {', '.join(operands)}, {own.name!r})"

    text = f"{symbol}({a.text}, {b.text})" if symbol.isalpha() else f"({a.text} {symbol} {b.text})"
    return Expression(text, type, write, is_sum=symbol in "+-")


def function(name, a):
    type = a.type.inexact
    python = dict(abs="absolute").get(name, name)
    if name == "real":
        type = Type(type.name.replace("complex64", "float32").replace("complex128", "float64"), type.strength)
    write = lambda context: f"balls.{python}({a.code(context, a.type.inexact)})"  # noqa: E731
    return Expression(f"{name}({a.text})", type, write)


def detach(a):
    return dataclasses.replace(a, text=f"detach({a.text})", write=lambda context: f"detach({a.write(context)})")


def compare(symbol, a, b):
    type = promote(a.type, b.type)

    def write(context):
        if a.type.is_inexact or b.type.is_inexact:
            return COMPARISONS[symbol].format(a.code(context, type), b.code(context, type))
        return f"({a.code(context)} {symbol} {b.code(context)})"

    return Expression(f"({a.text} {symbol} {b.text})", Type("bool", type.strength), write)


def choice(test, a, b):
    type = promote(a.type, b.type)

    def write(context):
        own = context.wide or type
        return f"({a.code(context, own)} if {test.code(Context())} else {b.code(context, own)})"

    return Expression(f"({a.text} if {test.text} else {b.text})", type, write)


def fallback(a, b):
    type = promote(a.type, b.type)

    def write(context):
        own = context.wide or type
        return f"fallback(lambda: {a.code(context, own)}, lambda: {b.code(context, own)})"

    return Expression(f"({a.text} ?? {b.text})", type, write)


def element(name, type, subscripts, is_held_wider=False):
    def write(context):
        code = f"{name}[{tuple_of(subscripts)}]"
        return f"cast({code}, {type.name!r})" if is_held_wider and context.is_exact else code

    return Expression(name + (f"[{', '.join(s.text for s in subscripts)}]" if subscripts else ""), type, write)


def tuple_of(subscripts):
    return f"({''.join(f'{subscript.subscript()}, ' for subscript in subscripts)})"


class Writer:
    """Makes up the arguments as it goes."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.detaches = random.Random(f"detach {seed}")  # apart, since it changes nothing else about a program
        self.arguments, self.scalars, self.targets, self.functions = {}, {}, {}, []
        self.names = self.misses = 0
        self.flavour = self.pick(data.FLAVOURS)
        self.may_fail = self.chance(0.1)
        self.most_elements, self.infers_ranges = 1 << 18, True
        main = self.pick(["float32"] * 8 + ["float64"] * 4 + dtypes.ALL)
        self.dtypes = [main] * 6 + [self.pick([main, main, *dtypes.ALL])]

    def pick(self, choices):
        return self.random.choice(list(choices))

    def chance(self, probability):
        return self.random.random() < probability

    def name(self, letter):
        self.names += 1
        return f"{letter}{self.names}"

    def dtype(self, kinds=(0, 1, 2, 3)):
        name = self.pick(self.dtypes)
        if Type(name).kind in kinds:
            return name
        return "float32" if 2 in kinds else self.pick(dtypes.INTEGERS) if 1 in kinds else "bool"

    def argument(self, dtype, shape, values=None, is_target=False):
        name, layout = (
            self.name("c" if is_target else "x"),
            self.pick(data.LAYOUTS[: -1 if is_target or values else None]),
        )
        self.arguments[name] = data.Argument(dtype, tuple(shape), values or data.numbers(dtype, self.flavour), layout)
        return name

    def scalar(self, value):
        """A literal, or a host scalar."""
        if self.chance(0.6):
            return literal(value)
        self.scalars[name := self.name("g")] = value
        return dataclasses.replace(literal(value), text=name)

    def index(self, count):
        return Index(self.name("i"), count, count, f"range({self.scalar(count).text})", f"range({count})", True)

    def items(self, room):
        """Mostly as many as there is room for."""
        fitting = [count for count in ITEMS if count <= room]
        return room if self.chance(0.5) else self.pick(fitting if self.chance(0.3) else fitting[-3:])

    def inner_index(self, scope):
        count = self.items(scope.room)
        outer = self.pick(scope.indices) if scope.indices else None
        manner = self.pick(["plain"] * 9 + ["stepped", "reversed", "window", "triangle", "rows", "starts", "ends"])
        if manner == "plain" or outer is None:
            return self.index(count)
        i, n, extent = outer.name, outer.extent, outer.extent
        if manner in ("stepped", "reversed"):
            text, extent = (f"range(1, {2 * count}, 2)", 2 * count)
            text, extent = (f"reversed(range({count}))", count) if manner == "reversed" else (text, extent)
        elif manner == "triangle" and n <= 2 * scope.room:
            text = self.pick([f"range({i})", f"range({i} + 1)", f"range({i}, {n})", f"range({i}, -1, -1)"])
        elif manner in ("window", "triangle"):
            text = f"range(max(0, {i} - {count}), {i} + 1)"
        elif manner == "rows":
            extent = n * count
            bounds = self.argument(self.pick(["int32", "int64"]), [n + 1], data.pointers(extent + self.may_fail))
            return self.ragged(f"range({bounds}[{i}], {bounds}[{i} + 1])", extent, count)
        else:
            extent = self.pick([n, 40]) + 2 * count
            starts = self.argument("int32", [n], data.subscripts(extent - 2 * count + 1, False))
            lengths = self.argument("int32", [n], data.subscripts(2 * count + 1, False)) if manner == "ends" else None
            length = f"{lengths}[{i}]" if lengths else count
            return self.ragged(f"range({starts}[{i}], {starts}[{i}] + {length})", extent, count)
        return Index(self.name("k"), extent, count, text, text)

    def ragged(self, text, extent, count):
        return Index(self.name("k"), extent, count, text, text.replace("]", ",]"))

    def gather(self, indices, extent, is_covered=False):
        """A subscript from data."""
        bad = is_covered or self.may_fail
        dtype = self.pick(["int32", "int64"] + (["uint8", "uint64"] if extent < 256 and not bad else []))
        name = self.argument(dtype, [index.extent for index in indices], data.subscripts(extent, bad))
        return element(name, Type(dtype), [index.value for index in indices])

    def subscript(self, index, scope):
        """It, and the extent of its axis."""
        i, n = index.name, index.extent
        other = self.pick(scope.indices)
        manner = self.pick(["whole"] * 12 + ["mirror", "rotate", "halve", "stride", "window", "window", "gather"])
        if scope.is_covered and self.chance(0.6):
            manner = self.pick(["shift", "shift", "lag", "lag", "short", "gather"])
            self.misses += manner != "short"
        if manner == "gather":
            extent = self.pick([1, 5, 40, max(n, 1)])
            return self.gather([index], extent, scope.is_covered), extent
        if manner in ("window", "lag") and other is not index:
            j, m = other.name, other.extent
            return (formula(f"{j} + {i}"), n + m) if manner == "window" else (formula(f"{j} - {i}"), m)
        if manner in ("shift", "lag"):
            return formula(f"{i} {self.pick('+-')} {self.pick([1, 1, 2, 16, 17])}"), n
        forms = dict(mirror=(f"{n} - 1 - {i}", n), rotate=(f"({i} + 3) % {n}", n), halve=(f"{i} // 2", n // 2 + 1))
        forms |= dict(stride=(f"2 * {i} + 1", 2 * n), short=(i, n // 2))
        text, extent = forms.get(manner if n > 1 else "whole", (i, n))
        return formula(text), extent

    def read(self, scope, kinds=(0, 1, 2, 3), values=None):
        """Mostly along the innermost index."""
        chosen = [index for index in scope.indices if self.chance(0.9 if index is scope.indices[-1] else 0.6)]
        self.random.shuffle(chosen) if self.chance(0.3) else None
        axes = [self.subscript(index, scope) for index in chosen]
        while math.prod(extent for _, extent in axes) > self.most_elements and len(axes) > 1:
            del axes[0]
        if self.chance(0.05):
            axes.insert(0, (literal(self.pick([0, 1])), 2))
        return self.read_at(axes, scope, kinds, values)

    def read_at(self, axes, scope, kinds=(0, 1, 2, 3), values=None):
        """Of an array that there is already, or of a new argument."""
        shape = tuple(extent for _, extent in axes)
        for index in scope.indices:
            index.is_given |= not scope.is_covered and any(subscript.text == index.name for subscript, _ in axes)
        new = [name for name, target in self.targets.items() if target.shape == shape and target.is_readable]
        new = [name for name in new if self.targets[name].type.kind in kinds]
        if new and scope.reads_new and not values and self.chance(0.7):
            target = self.targets[name := self.pick(new)]
            return element(name, target.type, [s for s, _ in axes], target.is_new and target.type.name in HALVES)
        known = [name for name, given in self.arguments.items() if given.shape == shape and name.startswith("x")]
        known = [name for name in known if Type(self.arguments[name].dtype).kind in kinds]
        known = [name for name in known if self.arguments[name].dtype in self.dtypes]
        if known and not values and self.chance(0.5):
            name = self.pick(known)
        else:
            dtype = self.dtype(kinds)
            name = self.argument(dtype, shape, values and values(dtype))
        return element(name, Type(self.arguments[name].dtype), [subscript for subscript, _ in axes])

    def whole(self, indices, scope=None, kinds=(0, 1, 2, 3), values=None):
        """A read by plain subscripts."""
        axes = [(index.value, index.extent) for index in indices]
        return self.read_at(axes, scope or Scope(tuple(indices)), kinds, values)

    def leaf(self, scope):
        if scope.values and self.chance(0.3):
            return self.pick(scope.values)
        if scope.indices and self.chance(0.06):
            return self.pick(scope.indices).value
        return self.scalar(self.pick([0, 1, 2, 3, 0.5, -1.5, 0.25])) if self.chance(0.12) else self.read(scope)

    def real(self, a):
        return function("real", a) if a.type.kind == 3 else a

    def test(self, scope, depth=1):
        manner = self.pick(["mask", "mask", "values", "values", "indices", "both"])
        if manner == "mask":
            name = self.argument("bool", [(index := self.pick(scope.indices)).extent] if scope.indices else [])
            return element(name, BOOL, [index.value] if scope.indices else [])
        if manner == "indices" and scope.indices:
            other = self.pick([*(index.value for index in scope.indices), literal(0), literal(2)])
            return compare(self.pick(COMPARISONS), self.pick(scope.indices).value, other)
        if manner == "both":
            a, b, word = self.test(scope, 0), self.test(scope, 0), self.pick(["and", "or", "and not"])
            type = Type("bool", max(a.type.strength, b.type.strength))
            return Expression(f"({a.text} {word} {b.text})", type, lambda c: f"({a.code(c)} {word} {b.code(c)})")
        other = self.real(self.leaf(scope)) if self.chance(0.5) else literal(self.pick([0, 1]))
        return compare(self.pick(COMPARISONS), self.real(self.value(scope, depth)), other)

    def data(self, scope, depth):
        """A value that is not weak."""
        a = self.value(scope, depth)
        return a if a.type.strength == STRONG else binary("*", a, self.read(scope))

    def value(self, scope, depth):
        if depth <= 0:
            return self.perhaps_detached(self.leaf(scope))
        manners = ["binary"] * 6 + ["function", "function", "choice", "fallback", "fallback", "cast", "leaf"]
        manners += ["reduction"] * (5 if scope.room > 1 else 1) + ["call"] * (3 if self.functions else 0)
        return self.perhaps_detached(getattr(self, f"draw_{self.pick(manners)}")(scope, depth - 1))

    def perhaps_detached(self, a):
        return detach(a) if self.detaches.random() < 0.04 else a

    def draw_leaf(self, scope, _depth):
        return self.leaf(scope)

    def draw_binary(self, scope, depth):
        a, b = self.data(scope, depth), self.value(scope, depth - self.pick([0, 1]))
        kind = promote(a.type, b.type).kind
        symbols = ["+", "+", "-", "*", "*"] + [[], ["//", "%", "&", "|", "xor"], ["/", "fmin", "fmax"], []][kind]
        symbol = self.pick(symbols + (["min", "max"] if kind < 3 else []))
        if symbol == "/" and self.chance(0.7):
            b = binary("+", function("abs", cast(b, promote(a.type, b.type).name)), literal(1))
        return binary(symbol, *((a, b) if symbol == "/" or self.chance(0.7) else (b, a)))

    def draw_function(self, scope, depth):
        a = self.data(scope, depth)
        if a.type.kind == 3:
            return function(self.pick(["conj", "real"]), a)
        name = self.pick(["tanh", "sin", "sigmoid", "exp", "sqrt", "log1p"] + ["abs", "floor"] * a.type.is_inexact)
        if name in ("sqrt", "log1p", "exp"):
            a = function("abs" if name != "exp" else "tanh", a if a.type.is_inexact else cast(a, "float64"))
        return function(name, a)

    def draw_choice(self, scope, depth):
        return choice(self.test(scope, depth), self.data(scope, depth), self.value(scope, depth - 1))

    def draw_cast(self, scope, depth):
        return cast(self.real(self.data(scope, depth)), self.pick([*self.dtypes, *dtypes.ALL]))

    def missing(self, scope):
        """A read that ?? can do something for."""
        index = self.pick(scope.indices)
        return self.read_at([(formula(f"{index.name} - 1"), index.extent)], scope)

    def draw_fallback(self, scope, depth):
        if not scope.indices:
            return self.leaf(scope)
        covered, misses = scope.replace(is_covered=True), self.misses
        a = self.draw_reduction(covered, depth) if scope.room > 1 and self.chance(0.5) else self.data(covered, depth)
        if self.misses == misses:
            a = binary(self.pick("+*"), a, self.missing(covered))
        self.misses = misses
        return fallback(a, self.value(scope, depth - 1))

    def draw_call(self, scope, depth):
        called = self.pick(self.functions)
        return called.call(self, scope, depth) if called.work <= scope.room else self.leaf(scope)

    def draw_reduction(self, scope, depth):
        reducer = self.pick(REDUCERS)
        indices = [self.inner_index(scope)]
        room = scope.room // max(indices[0].count, 1)
        if not reducer.startswith("arg") and self.chance(0.15):
            indices.append(self.inner_index(scope.replace(indices=(*scope.indices, *indices), room=room)))
            room //= max(indices[1].count, 1)
        is_filtered = self.chance(0.3)
        may_be_empty = is_filtered or not all(index.is_plain and index.count > 0 for index in indices)
        is_covered = may_be_empty and reducer.removeprefix("arg") in ("min", "max")
        if all(index.count > 0 for index in indices) and (self.may_fail or scope.is_covered):
            is_covered = False
        inner = scope.replace(indices=(*scope.indices, *indices), room=room, is_covered=is_covered or scope.is_covered)
        misses = self.misses
        if reducer in ("any", "all"):
            body = self.test(inner, depth)
        elif reducer == "prod" and self.chance(0.8):
            body = self.read(inner, (2, 3), data.factors)
        else:
            body = self.data(inner, depth)
        result = self.reduction(reducer, indices, body, self.test(inner, depth) if is_filtered else None)
        if not is_covered:
            return result
        self.misses = misses
        return fallback(result, literal(self.pick([0, 3])))

    def reduction(self, reducer, indices, body, test=None):
        if reducer not in ("sum", "mean", "prod"):
            body = self.real(body)
        is_total = reducer in ("sum", "mean", "prod", "var", "std")
        item = body.type_in(body.total()) if is_total else body.type
        type = Type("int64", item.strength) if is_total and item.kind == 0 else item
        type = (type.inexact if reducer in ("mean", "logsumexp", "var", "std") else type).varying
        type = INDEX if reducer.startswith("arg") else type

        def write(context):
            own = item if type is INDEX else context.wide or type
            code = body.code(body.total(context.is_exact) if is_total and not context.wide else context, own)
            code = f"({indices[0].name}, {code})" if reducer.startswith("arg") else code
            loops = " ".join(index.loop for index in indices) + (f" if {test.code(Context())}" if test else "")
            if reducer in ("first", "last"):
                return f"(lambda {indices[0].name}: {code})(reduce({reducer!r}, None, ({indices[0].name} {loops})))"
            return f"reduce({reducer!r}, {own.name!r}, ({code} {loops}))"

        def binder(index):
            is_inferred = index.is_plain and index.is_given and self.chance(0.7) and self.infers_ranges
            return index.name if is_inferred else f"{index.name} in {index.text}"

        binders = map(binder, indices)
        return Expression(
            f"{reducer}[{', '.join(binders)}]({body.text}{f' if {test.text}' if test else ''})", type, write
        )
