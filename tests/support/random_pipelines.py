"""Random programs of several steps, for the fuser, each in many spellings.

A pipeline is a list of values over the rows `i`, the columns `j` and a short axis `d`. Their data are small whole
numbers, so that results are exact in any order.
"""

import itertools
import random
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

EXTENTS = dict(i="I", j="J", d="D")
INPUTS = dict(x="ij", w="ij", u="i", v="j", p="ijd", c="d")


@dataclass(frozen=True)
class Value:
    """`at(read, subscripts)` is its text, and `read(name, subscripts)` that of another value or an input."""

    name: str
    indices: str
    at: Callable | None = None
    statements: Callable | None = None  # from `read`, for a value that can only be named


@dataclass(frozen=True)
class Spelling:
    inline: frozenset = frozenset()
    defined: frozenset = frozenset()  # by `def`
    guarded: frozenset = frozenset()  # by a condition that only data can show to be true
    returned: tuple = ()
    transposed: bool = False


def loops(indices):
    return " for " + ", ".join(f"{index} in range({EXTENTS[index]})" for index in indices) if indices else ""


def element(name, subscripts):
    return f"{name}[{','.join(subscripts)}]" if subscripts else name


class Program:
    """With `writes`, some statements also update arrays in place, run in blocks, or fail."""

    def __init__(self, seed, writes=False):
        self.seed, self.random, self.options = seed, random.Random(seed), {}
        self.values = [Value(name, indices) for name, indices in INPUTS.items()]
        self.fresh = (f"k{number}" for number in itertools.count())
        self.can_fail = writes and self.random.random() < 0.3
        kinds = [self.map] * 4 + [self.reduction] * 3 + [self.stencil, self.gather, self.recurrence, self.scatter]
        if writes:
            kinds += [self.update, self.update, self.pieces, self.sweeps, self.states, self.table, self.triangle]
            kinds += [self.neighbours]
        for number in range(self.random.randint(2, 6)):
            self.values.append(self.pick(kinds)(f"y{number}"))
        self.made = self.values[len(INPUTS) :]
        self.results = [value.name for value in self.made if not self.is_read(value)]
        self.source = self.spelled(self.spellings()[-1] if writes else Spelling())

    def pick(self, choices):
        return self.random.choice(list(choices))

    def earlier(self, having="", within="ijd"):
        """Mostly a recent one."""
        fitting = [value for value in self.values if set(having) <= set(value.indices) <= set(within)]
        return fitting[-1] if self.random.random() < 0.6 else self.pick(fitting)

    def is_read(self, value):
        later = "\n".join(self.named(other, element) for other in self.made if other is not value)
        return re.search(rf"\b{value.name}\b", later) is not None

    @staticmethod
    def of(read, value, subscripts):
        return read(value.name, [subscripts[index] for index in value.indices])

    def map(self, name):
        a, b = self.earlier(), self.earlier() if self.random.random() < 0.3 else self.pick(self.values)
        form = self.pick(["{0} + {1}", "{0} - 2 * {1}", "max({0}, {1})", "min({0} * {1}, 3)", "{0} if {1} > 0 else 1"])
        indices = "".join(index for index in "ijd" if index in a.indices + b.indices)
        return Value(name, indices, lambda read, at: form.format(self.of(read, a, at), self.of(read, b, at)))

    def reduction(self, name):
        index = self.pick("ijjd")
        a, reducer = self.earlier(index), self.pick(["sum", "sum", "max", "min"])

        def at(read, subscripts):
            own = next(self.fresh)
            return f"{reducer}[{own} in range({EXTENTS[index]})]({self.of(read, a, subscripts | {index: own})})"

        return Value(name, a.indices.replace(index, ""), at)

    def stencil(self, name):
        index = self.pick("ij")
        a = self.earlier(index)
        form = self.pick(["({} if {} > 0 else 0)", "{}"])
        moved = "({} - 1)" if "if" in form else self.pick(["max({} - 1, 0)", f"({{}} + 1) % {EXTENTS[index]}"])

        def at(read, subscripts):
            other = self.of(read, a, subscripts | {index: moved.format(subscripts[index])})
            return f"{self.of(read, a, subscripts)} - {form.format(other, subscripts[index])}"

        return Value(name, a.indices, at)

    def gather(self, name):
        index = self.pick("ij")
        a = self.earlier(index)
        return Value(name, a.indices, lambda read, at: self.of(read, a, at | {index: f"by_{index}[{at[index]}]"}))

    def neighbours(self, name):
        a, shifts = self.pick(self.values[:3]), self.pick([[0, 1], [1, 0], [2, 1, 0], [0, 2]])
        last = a.indices[-1]
        by = "ij"[last != "i"]

        def at(read, subscripts):
            place = f"int(by_{by}[{subscripts[by]}] * ({EXTENTS[last]} - 1) / {EXTENTS[by]})"
            reads = [self.of(read, a, subscripts | {last: f"{place} + {shift}"}) for shift in shifts]
            return " - 2 * ".join(reads)

        return Value(name, a.indices, at)

    def own(self, name, indices, text):
        """A value whose `text` has `{a}`, `{b}` and so on for earlier values, and `{y}` for itself."""
        others = {key: self.earlier(within=indices) for key in "ab"}
        at = dict(zip("ijd", "ijd", strict=True))

        def statements(read):
            reads = {key: self.of(read, value, at) for key, value in others.items()}
            return text.format(y=name, own=element(name, indices), loops=loops(indices), **reads)

        return Value(name, indices, statements=statements)

    def recurrence(self, name):
        indices = self.pick(["j", "ij", "ij", "ijd"])
        before = f"({element('{y}', indices).replace('j', self.pick(['j-1', 'j-1', 'j+1']))} ?? 0)"
        step = self.pick(["{a} + #", "max({a}, #)", "{a} - #", "min(abs(# - {a}), 5) + {b}"]).replace("#", before)
        return self.own(name, indices, f"{{own}} = {step}{{loops}}")

    def scatter(self, name):
        a, at = self.earlier("i"), dict(zip("ijd", "ijd", strict=True))
        more = self.pick([[], [], [self.earlier(within=a.indices)]])
        bin_ = self.pick(["by_i[i]", "(by_i[i] + d) % I" if "d" in a.indices else "by_i[i]"])

        def statements(read):
            updates = (f"{name}[{bin_}] += abs({self.of(read, one, at)}){loops(a.indices)}" for one in [a, *more])
            return "\n".join([f"{name}[i] = 0 * u[i]", *updates])

        return Value(name, "i", statements=statements)

    def update(self, name):
        target = self.pick(["s[i,j]", "s[i,j]", "s[0,j]", "t[i]"])
        change = self.pick(["=", "+=", "= {b} +"])
        indices = "".join(index for index in "ij" if index in target)
        condition = self.pick(["", "", " if {b} > 0"])
        seen = self.pick([target, target.replace("j", "0")])
        lines = [f"{{own}} = {seen} + {{b}}{{loops}}", f"{target} {change} {{a}}{condition}{{loops}}"]
        return self.own(name, indices, "\n".join(self.random.sample(lines, 2)))

    def pieces(self, name):
        lines = ["{y}[i,0] = u[i]", "{y}[i,j] = {a} for i in range(I), j in range(1, J)"]
        lines += self.pick([[], ["{own} *= 2"], ["{own} = {b} if {a} > 0{loops}"], ["{y}[0,j] = v[j]"]])
        return self.own(name, "ij", "\n".join(lines))

    def sweeps(self, name):
        inner = " for i in range(1, I - 1), j in range(1, J - 1)"
        a, b = self.pick([("{y}", "{y}b"), ("s", "{y}"), ("{y}", "s")])
        sweep = f"  {b}[i,j] = min({a}[i-1,j] + {a}[i,j+1] - {a}[i+1,j], 4 + n){inner}"
        back = self.pick(
            [f"  {a}[i,j] = {b}[i,j]", f"  {a}[i,j] = {b}[i,j]{inner}", f"  {a}[i,j] -= {b}[i,j-1]{inner}"]
        )
        edge = self.pick([[], [f"  {a}[0,j] = v[j] + n"]])
        lines = ["{own} = {a}{loops}", "{y}b[i,j] = {b}{loops}", f"for n in range({self.pick([1, 2, 5, 8, 11])}):"]
        return self.own(name, "ij", "\n".join([*lines, *edge, sweep, back]))

    def states(self, name):
        lines = ["{y}h[i,d] = c[d] + u[i]", "for j in range(J):"]
        lines += self.pick([["  {y}e[i] = x[i,j]"], ["  {y}e[i] = min(abs(sum[d](p[i,j,d] * {y}h[i,d])), 3)"]])
        lines += ["  {y}h[i,d] = max({y}h[i,d] + {y}e[i] * p[i,j,d], -9)"]
        lines += [f"  {{own}} = {self.pick(['sum', 'max'])}[d]({{y}}h[i,d] * c[d]) + {{a}} for i in range(I)"]
        return self.own(name, "ij", "\n".join(lines))

    def table(self, name):
        cell = "max({y}T[i,j-1,d-1] + p[i,j,d], {y}T[i,j-1,d] - 1, {y}T[i,j,d-1] - 1)"
        filled = self.pick(
            [
                "{y}T[i,j,d] = " + re.sub(r"(\{y\}T\[.*?\])", r"(\1 ?? 0)", cell),
                "{y}T[i,0,d] = p[i,0,d]\n{y}T[i,j,0] = x[i,j] for i in range(I), j in range(1, J)\n"
                f"{{y}}T[i,j,d] = {cell} for i in range(I), j in range(1, J), d in range(1, D)",
            ]
        )
        reads = ["max[j,d]({y}T[i,j,d])", "{y}T[i,J-1,D-1]", "sum[d]({y}T[i,J-1,d])", "sum[d,j]({y}T[i,j,d] * c[d])"]
        return self.own(name, "i", f"{filled}\n{{own}} = {self.pick(reads)}{{loops}}")

    def triangle(self, name):
        step = "  {y}[i,j,n] = min({y}[i,j,n] - sum[k in range(n)]({y}[i,j,k] * p[i,j,k]), 7)"
        return self.own(name, "ijd", f"{{own}} = {{a}}{{loops}}\nfor n in range(D):\n{step}")

    def named(self, value, read):
        if value.statements:
            return value.statements(read)
        text = value.at(read, dict(zip(value.indices, value.indices, strict=True)))
        return f"{element(value.name, value.indices)} = ({text}){loops(value.indices)}"

    def spellings(self):
        """The first has all values named. Each of the next changes one thing, and the last changes all at random."""
        choose = random.Random(self.seed)
        free = [value.name for value in self.made if value.at and value.name not in self.results]
        hidden = [value.name for value in self.made if value.name not in self.results]
        guardable = [value.name for value in self.made if value.at]
        # A function cannot see an array that is assigned more than once.
        tainted = set()
        for value in self.made:
            text = self.named(value, element)
            if "\n" in text or (value.name in free and tainted & set(re.findall(r"\w+", text))):
                tainted.add(value.name)
        definable = [name for name in free if name not in tainted]

        def some(names):
            return frozenset(name for name in names if choose.random() < 0.4)

        plain = Spelling()
        changes = [dict(inline=frozenset(free)), dict(defined=frozenset(definable)), dict(transposed=True)]
        changes += [dict(returned=(choose.choice(hidden),))] if hidden else []
        changes += [dict(guarded=frozenset([choose.choice(guardable)]))] if guardable else []
        inline, defined = some(free), some(definable)
        mixed = Spelling(inline, defined - inline, some(guardable), tuple(sorted(some(hidden) - inline - defined)))
        return [plain, *(replace(plain, **change) for change in changes), mixed]

    def spelled(self, spelling):
        values = {value.name: value for value in self.made}

        def text_of(value, subscripts):
            text = value.at(read, dict(zip(value.indices, subscripts, strict=True)))
            test = f"flags[{subscripts[0]}]" if value.indices else "flags[0]"
            return f"(({text}) if {test} else 0)" if value.name in spelling.guarded else f"({text})"

        def read(name, subscripts):
            if name in spelling.inline:
                return text_of(values[name], subscripts)
            return f"{name}({', '.join(subscripts)})" if name in spelling.defined else element(name, subscripts)

        lines = []
        for value in self.made:
            if value.name in spelling.defined:
                lines += [f"def {value.name}({', '.join(value.indices)}) = {text_of(value, value.indices)}"]
            elif value.statements:
                lines += [value.statements(read)]
            elif value.name not in spelling.inline:
                lines += [
                    f"{element(value.name, value.indices)} = {text_of(value, value.indices)}{loops(value.indices)}"
                ]
        return "\n".join([*lines, f"return {', '.join([*self.results, *spelling.returned])},"])

    def arguments(self, draw, extents=None, source=None, transposed=False):
        choose, numbers = random.Random(f"{self.seed} {draw}"), np.random.default_rng([self.seed, draw])
        sizes = dict(
            I=choose.choice([3, 8, 17, 40]), J=choose.choice([3, 12, 33, 70]), D=choose.choice([2, 3, 4, 8, 20])
        )
        sizes |= extents or {}
        dtype = choose.choice([np.int32, np.int64, np.float64])

        def array(indices):
            shape = [sizes[EXTENTS[index]] for index in indices]
            return numbers.integers(-2, 3, shape).astype(dtype, order="F" if transposed else "C")

        given = {name: array(indices) for name, indices in (INPUTS | dict(s="ij", t="i")).items()}
        given |= {f"by_{index}": numbers.integers(0, sizes[EXTENTS[index]], sizes[EXTENTS[index]]) for index in "ij"}
        for index in "ij" if self.can_fail else "":
            given[f"by_{index}"][numbers.integers(0, sizes[EXTENTS[index]], choose.randint(0, 2))] = -3
        given |= sizes | dict(flags=np.ones(max(sizes.values()), bool))
        return {name: value for name, value in given.items() if re.search(rf"\b{name}\b", source or self.source)}
