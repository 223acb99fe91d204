"""Seeded random programs, and arguments for them.

Data are small whole numbers, and now and then a NaN or an infinity. Float arithmetic on them is exact however it is
grouped, so a comparison, an argmax or a cast of a total has one right answer.
"""

import random
import re
from dataclasses import dataclass

import ml_dtypes
import numpy as np

INTEGERS = ["int8", "int16", "int32", "int32", "int64", "uint8", "uint16", "uint32"]
REALS = ["float32", "float32", "float32", "float64", "float16", ml_dtypes.bfloat16]
INDICES = "ijk"


@dataclass
class Argument:
    dtype: object
    axes: tuple  # an index for each axis; "i+1" is one longer, and "ij" as long as both
    role: str = "data"  # or "target", "sign", "offsets", or the index whose values it holds

    @property
    def holds_positions(self):
        return self.role in ("offsets", *INDICES)


class Program:
    families = ("integer", "integer", "real", "real", "real", "mixed", "complex", "uint64")
    extents = (0, 1, 2, 3, 4, 5, 8, 17, 31, 32, 33, 64, 70, 129, 256, 300, 600, 1100, 2100, 5000)
    most_points = 6000

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.family = self.pick(self.families)
        self.dtypes = [self.draw_dtype(), self.draw_dtype()]
        self.arrays, self.scalars, self.defined, self.ranged = {}, {}, [], set()
        self.options = {"regroup": not self.chance(0.1), "deterministic": self.chance(0.1)}
        self.options["check"] = "deferred" if self.chance(0.1) else "now"
        self.layout_seed = self.random.random()
        forms = [self.map] * 3 + [self.update, self.total, self.block] + [self.scatter] * 2 + [self.recurrence] * 4
        forms += [self.block, self.coupled]
        lines = [self.pick(forms)() for _ in range(self.pick([1, 1, 1, 2, 3]))]
        if self.defined:
            returned = self.defined[-1:] if self.chance(0.4) else self.defined
            lines.append("return " + ", ".join(name for name, _ in returned))
        self.source = "\n".join(lines)

    def pick(self, choices):
        return self.random.choice(list(choices))

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, indices, least=0):
        return self.random.sample(list(indices), self.random.randint(min(least, len(indices)), len(indices)))

    def draw_dtype(self):
        choices = dict(integer=INTEGERS, real=REALS, mixed=INTEGERS + REALS, complex=["complex64", "complex128"])
        return self.pick(choices.get(self.family, ["uint64"]))

    def array(self, axes, role="data", dtype=None):
        name = f"a{len(self.arrays)}"
        self.arrays[name] = Argument(dtype or self.pick(self.dtypes), tuple(axes), role)
        return name

    def target(self, axes):
        return self.array(axes, "target", self.pick(REALS) if self.family == "mixed" else None)

    def extent(self, index):
        self.scalars[f"n{index}"] = index
        return f"n{index}"

    def read(self, indices, role="data", dtype=None):
        return element(self.array(indices, role, dtype), indices)

    def subscripts_into(self, index, scope):
        return self.read(self.some(scope, 1), index, self.pick(["int32", "int64", "uint16", "int16"]))

    def leaf(self, scope):
        kind, indices = self.random.random(), self.some(scope, 1)
        usable = [element(name, axes) for name, axes in self.defined if set(axes) <= set(scope)]
        if kind < 0.15 and usable:
            return self.pick(usable)
        if kind < 0.25 and indices:
            shift = self.pick(["-1", "+1", "-2", "+4"])
            return f"({element(self.array(indices), [indices[0] + shift, *indices[1:]])} ?? {self.pick('012')})"
        if kind < 0.3 and indices:
            return element(self.array([indices[0] + "+1", *indices[1:]]), [indices[0] + "+1", *indices[1:]])
        if kind < 0.37 and indices:
            gather = element(self.array("k"), [self.subscripts_into("k", scope)])
            return f"({gather} ?? 1)" if self.chance(0.4) else gather
        if kind < 0.42 and indices:
            return f"({indices[0]} % 3)"
        if kind < 0.46:
            self.scalars["g"] = None
            return "g"
        return self.read(scope if kind < 0.75 else indices)

    def ordered(self, value):
        return f"real({value})" if self.family == "complex" else value

    def condition(self, scope):
        if scope and self.chance(0.3):
            return self.pick([f"{self.pick(scope)} % 2 == 0", f"{self.pick(scope)} > 1", f"{scope[0]} != {scope[-1]}"])
        test = f"{self.ordered(self.leaf(scope))} {self.pick(['<', '>=', '!='])} 1"
        return f"{test} {self.pick(['and', 'or'])} not {self.condition(scope)}" if self.chance(0.2) else test

    def value(self, scope, depth=2):
        kind = self.random.random()
        if depth == 0 or kind < 0.15:
            return self.leaf(scope)
        if kind < 0.45 and len(scope) < len(INDICES):
            return self.reduction(scope, depth)
        left = self.value(scope, depth - 1)
        if kind < 0.55:
            return f"({left} if {self.condition(scope)} else {self.value(scope, depth - 1)})"
        shapes = ["({} + {})", "({} - {})", "({} * {})", "({} * {} + 1)"]
        if self.family != "complex":
            shapes += ["min({}, {})", "fmax({}, {})", "(abs({}) - sign({}))"]
        if self.family in ("integer", "uint64"):
            shapes += ["({} // {})", "({} % {})", "xor({}, {})", "({} >> {})", "(~{} & {})"]
        return self.pick(shapes).format(left, self.leaf(scope))

    def reduction(self, scope, depth):
        name = self.pick(["sum"] * 6 + ["prod", "min", "max", "argmin", "argmax", "any", "all"])
        free = [index for index in INDICES if index not in scope]
        indices = [self.pick(free)] if name.startswith("arg") else self.some(free, 1)
        body = self.value([*(scope if self.chance(0.7) else self.some(scope)), *indices], depth - 1)
        binders = [f"{index} in range({self.extent(index)})" for index in indices]
        if scope and self.chance(0.15):
            offsets = self.array([scope[0] + "+1", indices[0]], "offsets", "int32")
            binders[0] = f"{indices[0]} in range({offsets}[{scope[0]}], {offsets}[{scope[0]}+1])"
        elif self.chance(0.15):
            binders[0] = f"{indices[0]} in reversed(range(1, {self.extent(indices[0])}, {self.pick('12')}))"
        if name != "sum":
            body = f"sign({self.ordered(body)})" if name == "prod" else self.ordered(body)
        filtered = self.chance(0.2)
        text = f"{name}[{', '.join(binders)}]({body}{f' if {self.condition([*scope, *indices])}' * filtered})"
        if name in ("any", "all"):
            return f"int8({text})" if self.family != "uint64" else f"uint8({text})"
        return f"({text} ?? 2)" if name not in ("sum", "prod") and self.chance(0.7) else text

    def loops(self, indices):
        return " for " + ", ".join(f"{index} in range({self.extent(index)})" for index in indices) if indices else ""

    def define(self, indices):
        return element(f"y{len(self.defined)}", indices), lambda: self.defined.append(
            (f"y{len(self.defined)}", indices)
        )

    def map(self):
        indices = self.some(INDICES)
        left, done = self.define(indices)
        line = f"{left} = {self.value(indices, self.pick([1, 2, 2, 3]))}{self.loops(self.some(indices, 3))}"
        done()
        return line

    def filter(self, scope):
        return f" if {self.condition(scope)}" if self.chance(0.3) else ""

    def update(self):
        indices = self.some(INDICES)
        left = element(self.target(indices), indices)
        sign = self.pick(["=", "+=", "-=", "*="])
        return f"{left} {sign} {self.value(indices)}{self.loops(indices)}{self.filter(indices)}"

    def total(self):
        scope = self.some(INDICES, 1)
        kept = self.some(scope[1:])
        left = element(self.target(kept), kept)
        if len(scope) > 1 and self.chance(0.3):
            left = f"{self.target([scope[0] + scope[1]])}[{scope[0]} + {scope[1]}]"
        return f"{left} += {self.read(scope)} * {self.value(scope, 1)}{self.loops(scope)}{self.filter(scope)}"

    def scatter(self):
        scope = self.some("ij", 1)
        axes, subscripts = ["k"], [self.subscripts_into("k", scope[:1])]
        if len(scope) > 1:
            axes.append(scope[1])
            subscripts.append(scope[1] if self.chance(0.7) else self.subscripts_into(scope[1], scope))
        left = element(self.target(axes), subscripts)
        value = f"{self.read(scope)} * {self.value(scope, 1)}"
        shapes = ["{0} += {1}"] * 5 + ["{0} -= {1}", "{0} = {1}", "{0} = {1} - {0}"]
        if self.family != "complex":
            shapes += ["{0} = max({0}, {1})", "{0} = min({1}, {0})", "{0} *= sign({1})"]
        if self.family == "integer":
            shapes += ["{0} |= {1}", "{0} &= {1}"]
        return self.pick(shapes).format(left, value) + self.loops(scope) + self.filter(scope)

    def recurrence(self):
        indices = self.some(INDICES[: self.pick([1, 2, 2, 3])], 1)
        time, way = self.pick(indices), self.pick("--+")
        in_place = self.chance(0.2)
        left, done = (element(self.target(indices), indices), lambda: None) if in_place else self.define(indices)

        def earlier(along, distance):
            subscripts = [f"{index}{way}{distance}" if index == along else index for index in indices]
            return f"({element(left.split('[')[0], subscripts)} ?? {self.pick('01')})"

        state, item = earlier(time, 1), left if in_place else self.value(indices, 1)
        shapes = ["{s} + {x}", "{x} - {s}", "{x} + {a} * {s}", "{a} * ({s} - {x})", "{x} + (0 if {c} else {s})"]
        shapes += ["{x} if {c} else {s}", "{x} + {a} * {s2}", "{x} + {s} - {s2}", "{x} + {a} * {s} + {a2} * {s2}"]
        if self.family != "complex":
            shapes += ["max({s}, {x})", "min({x}, {s})", "clip({s} + {x}, 0, 5)", "max({s} + {x} - 1, 0)"]
            shapes += ["abs({s} - {x})", "min({s}, {other}) + {x}", "{s} if {s} > {x} else {x}"]
        if self.family in ("integer", "uint64"):
            shapes += ["3 * {s} + {x}", "xor({s}, {x})", "{s} * {x} + {other}", "{s} | {x}"]
        shape = self.pick(shapes)
        parts = dict(s=lambda: state, x=lambda: item, c=lambda: self.condition(indices), s2=lambda: earlier(time, 2))
        parts |= dict(a=lambda: self.read(self.some(indices), "sign"), other=lambda: earlier(self.pick(indices), 1))
        parts |= dict(a2=lambda: "0")
        step = shape.format(**{name: make() for name, make in parts.items() if f"{{{name}}}" in shape})
        done()
        loops = self.loops(indices)
        if in_place and way == "+":
            loops = " for " + ", ".join(f"{index} in reversed(range({self.extent(index)}))" for index in indices)
        return f"{left} = {step}{loops}{' in order' * in_place}"

    def coupled(self):
        """Each step reduces over the step before."""
        indices = ["i", "j"]
        left, done = self.define(indices)
        before = f"({left.split('[')[0]}[i-1, k] ?? 1)"
        shape = "sum[{}]({} * {}) % 5" if self.family in ("integer", "uint64") else "max[{}]({} + {})"
        body = (f"k in range({self.extent('j')})", self.ordered(before), self.ordered(self.read(["i"])))
        line = f"{left} = {self.value(indices, 0)} + {shape.format(*body)}{self.loops(indices)}"
        done()
        return line

    def block(self):
        rows = self.some("jk")
        state, done = self.define(rows)
        lines = [f"{state} = {self.leaf(rows)}{self.loops(rows)}"]
        done()
        scope = ["i", *rows]
        other = element(self.target(rows), rows)
        steps = self.pick(["range({})", "reversed(range({}))"]).format(self.extent("i"))
        lines.append(f"for i in {steps}:")
        lines.append(f"  {state} = {self.value(scope, 1)} {self.pick('+-')} {state}{self.loops(rows)}")
        if self.chance(0.3):
            lines.append(f"  {state} = {other} - {state}{self.loops(rows)}{self.filter(scope)}")
            lines.append(f"  {other} -= {state}{self.loops(rows)}")
        elif self.chance(0.5):
            lines.append(f"  {other} += {state}{self.loops(rows)}{self.filter(scope)}")
        if self.chance(0.7):
            indices = self.some(scope, 3)
            lines.append(f"  {element(self.target(indices), indices)} = {state}{self.loops(rows)}")
        return "\n".join(lines)

    def arguments(self, draw, origin=0):
        """The same `draw` gives the same values in new memory. Draws share a layout, and so mostly share kernels."""
        chooser, layouts = random.Random(f"{self.source} {draw}"), random.Random(self.layout_seed)
        numbers = np.random.default_rng(chooser.getrandbits(32))
        names = set(re.findall(r"\w+", self.source))
        used = [index for index in INDICES if index in names]
        sizes = dict.fromkeys(INDICES, 10**9)
        while (
            np.prod([max(1, sizes[index]) for index in used], dtype=float) > self.most_points
            or max(sizes.values()) > 5000
        ):
            sizes = {index: chooser.choice(self.extents[0 if chooser.random() < 0.1 else 2 :]) for index in INDICES}
        values = {name: sizes[index] if index else chooser.choice([0, 1, 2]) for name, index in self.scalars.items()}
        for name, argument in self.arrays.items():
            if name in names:
                items = contents(argument, sizes, numbers)
                if origin and argument.holds_positions:
                    items += 1
                values[name] = laid_out(items, layouts, argument.role == "target")
        return {name: value for name, value in values.items() if name in names}


class WithRequirements(Program):
    """Some reads pass through a traced function that fails at a number that is not finite, or for integers at 3."""

    def __init__(self, seed):
        super().__init__(seed)
        holds = ("isfinite", [0], 0) if self.family in ("real", "mixed", "complex") else ("not_equal", [0, 1], 0)
        self.options["functions"] = [("checked", 1, [("", [], 3), holds, ("require", [2, 0], 7)], 3)]

    def leaf(self, scope):
        return ("checked({})" if self.chance(0.4) else "{}").format(super().leaf(scope))


class FromOne:
    """A program as it is written for origin=1. It has the same results, and its errors have positions one higher."""

    def __init__(self, program):
        self.program, self.options = program, program.options | dict(origin=1)
        text = re.sub(r"range\(1, (n\w),", r"range(2, \1 + 1,", program.source)
        text = re.sub(r"range\((n\w)\)", r"range(1, \1 + 1)", text)
        text = re.sub(r"\b([ijk]) %", r"(\1 - 1) %", text)
        text = re.sub(r"\b([ijk]) > 1", r"\1 > 2", text)
        text = re.sub(r"\[([ijk] \+ [ijk])\]", r"[\1 - 1]", text)
        for start in reversed([found.start() for found in re.finditer("argm", text)]):
            depths = np.cumsum([(c in "([") - (c in ")]") for c in text[start:]])
            end = start + next(k for k, depth in enumerate(depths) if depth == 0 and text[start + k] == ")") + 1
            text = f"{text[:start]}({text[start:end]} - 1){text[end:]}"
        self.source = text

    def arguments(self, draw):
        return self.program.arguments(draw, origin=1)


def element(name, subscripts):
    return f"{name}[{', '.join(subscripts)}]" if subscripts else name


def contents(argument, sizes, numbers):
    shape = [sum(sizes.get(part, 1) for part in axis.replace("+", "")) for axis in argument.axes]
    dtype = np.dtype(argument.dtype)
    if argument.role == "offsets":
        return np.sort(numbers.integers(0, shape[1] + 1, shape[0])).astype(dtype)
    if argument.role in sizes:
        bins = sizes[argument.role]
        values = numbers.integers(0, max(1, bins if numbers.random() < 0.7 else min(bins, 2)), shape)
        if values.size and numbers.random() < 0.1:
            values = np.where(numbers.random(shape) < 0.05, numbers.choice([-1, bins]), values)
        return np.asarray(values).astype(dtype)
    top = 1 if argument.role == "sign" else 3
    values = np.asarray(numbers.integers(0 if dtype.kind == "u" else -top, top + 1, shape))
    if dtype.kind == "c" and argument.role != "sign":
        values = values + 1j * numbers.integers(-1, 2, shape)
    if dtype.kind in "fV" and values.size and numbers.random() < 0.1:
        values = values.astype(float)
        values.flat[numbers.integers(values.size)] = numbers.choice([np.nan, np.inf, -np.inf])
    return np.asarray(values).astype(dtype)


def laid_out(values, layouts, is_target):
    """The values with permuted axes, gaps, reversals or an odd address; or, if they are only read, broadcast."""
    if values.ndim == 0 or layouts.random() < 0.5:
        return values
    order = layouts.sample(range(values.ndim), values.ndim)
    steps = [layouts.choice([1, 1, 1, -1, 2, -3]) for _ in order]
    start = layouts.choice([0, 0, 1, 4])
    memory = np.zeros([start + values.shape[axis] * abs(steps[axis]) for axis in order], values.dtype)
    view = memory.transpose(np.argsort(order))[(slice(start, None),) * values.ndim]
    view = view[tuple(slice(None, None, step) for step in steps)]
    view[...] = values
    return np.broadcast_to(view[:1], view.shape) if layouts.random() < 0.1 and not is_target else view
