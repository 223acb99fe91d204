"""Seeded random programs that sort, filter, search and draw numbers, on small whole numbers with many ties."""

import random
import re

import numpy as np
from random_programs import laid_out


class Program:
    def __init__(self, seed, smooth=False):
        """With `smooth`, one that has a gradient, and no ties."""
        self.random, self.smooth = random.Random(seed), smooth
        types = ["float32", "float32", "float64", "int32", "int64", "uint8", "uint64", "int16", "float16"]
        self.dtype = "float64" if smooth else self.pick(types)
        self.options = {"regroup": not self.chance(0.1)}
        self.layout_seed = self.random.random()
        self.may_fail = not smooth and self.chance(0.15)
        self.rows, self.length = self.pick([(1, 700), (2, 300), (3, 200), (5, 70), (20, 33), (40, 9), (9, 2), (4, 0)])
        is_counted = seed % 8 == 7
        self.has_row = self.chance(0.8) and not is_counted
        self.test = None  # by which each row picks its items
        self.binder, self.element = self.span()
        forms = [self.statement] * 6 + [
            self.siblings,
            self.named,
            self.update,
            self.loops,
            self.loops,
            self.search,
            self.segments,
        ]
        self.source = self.counted() if is_counted else self.pick(forms)()

    def pick(self, choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def span(self):
        """The sequence's index, and the element that it runs along."""
        kinds = ["axis", "window", "window", "ends", "ragged", "picked", "picked"] if self.has_row else ["ends"]
        kind = self.pick(["axis"] * 4 + kinds)
        if kind == "picked":
            self.rows, self.length = self.pick([(30, 90), (9, 300), (60, 60)])
            keys = ["p[j] % 7 == i", "i == p[j] // 4", "s[j] == u[i]", "j % 5 == lo[i]", "int32(p[j]) % 9 == i % 11"]
            self.test = self.pick([*keys, "i - w < j <= i", "abs(j - i) < w", "j <= i"])
            return self.pick(["j"] * 4 + ["j in reversed(range(n))", "j in range(w % 3, 0, -2)"]), "x[j]"
        if kind == "axis":
            binder = self.pick(["j"] * 5 + ["j in range(1, n)", "j in reversed(range(n))", "j in range(0, n, 3)"])
            subscript = "p[j]" if self.chance(0.6 if self.may_fail else 0.1) else "j"
            return binder, self.pick(
                [f"X[i,{subscript}]"] * 3 + [f"T[{subscript},i]"]
            ) if self.has_row else f"x[{subscript}]"
        if not self.has_row:
            return "j in range(lo[0], hi[0])", "x[j]"
        if kind == "ragged":
            return self.pick(["j in range(hi[i])", "j in range(min(i, n))", "j in range(lo[i], hi[i])"]), "X[i,j]"
        self.rows, self.length = self.pick([(150, 170), (40, 200), (300, 320)])
        if kind == "window":
            return "j in range(w)", self.pick(
                [
                    "x[min(i+j, n-1)]",
                    "x[(i-j) % n]",
                    "x[i+j]",
                    "x[i+j]",
                    "(x[i-j] ?? 1)",
                    "x[p[i+j]]",
                    "(x[2*i+j] ?? 2)",
                ]
            )
        ranges = ["max(0, i - w + 1), i + 1", "i + 1", "i, i + w", "lo[i], hi[i]", "lo[i], hi[i]", "ptr[i], ptr[i+1]"]
        return f"j in range({self.pick(ranges)})", "x[j]"

    def items(self):
        v = self.element
        costly = [f"sum[d in range(20)]({v} * (d % 3))", f"abs({v} - sort[m](c[m])[1])"] * (self.dtype != "float16")
        item = self.pick(
            [v] * 5
            + [f"-{v}", f"{v} * {v}", f"{v} + c[j % 3]", f"float64({v})", *costly]
            + [f"{v} > 1"] * (not self.smooth)
        )
        if not self.smooth and self.chance(0.05):
            item = "uniform(seed, j)" if self.layout_seed < 0.5 else "floor(4 * normal(seed, j))"
            self.binder = self.binder if " in " in self.binder else "j in range(n)"
        tests = [f"{v} > 0", f"not isnan({v})", "j % 3 != 1", f"{v} == 3"]
        tests = [self.pick(tests)] * self.chance(0.4) + [self.test] * bool(self.test)
        return item + (f" if {' and '.join(tests[:: self.pick([1, -1])])}" if tests else "")

    def sequence(self, names=("sort", "sort", "argsort", "filter")):
        return f"{'sort' if self.smooth and self.chance(0.7) else self.pick(names)}[{self.binder}]({self.items()})"

    def read(self, sequence, position):
        return f"{sequence}[{position}]" if self.may_fail and self.chance(0.5) else f"({sequence}[{position}] ?? 7)"

    def value(self):
        """With the range of its position, if it has one."""
        kind = self.pick(["positions"] * 5 + ["one", "one", "quantile", "quantile", "total", "both"])
        if kind == "quantile":
            return self.pick(
                [
                    f"median[{self.binder}]({self.items()})",
                    f"quantile[{self.binder}]({self.items()}, {self.pick(['0', '0.25', 'q', '1'])})",
                ]
            ), None
        sequence = self.sequence()
        if kind == "one":
            return self.read(
                sequence, self.pick(["0", "2", "-1", "-3", "n // 2", "lo[i]" if self.has_row else "lo[1]"])
            ), None
        if kind == "total":
            return f"sum[k in range({self.pick([3, 100])})]({self.read(sequence, 'k')})", None
        position = self.pick(
            ["k", "k", "k", "k + 1", "k - 2", "n - 1 - k", "2 * k", "p[k % len(p)]" if self.length else "k"]
        )
        value = self.read(sequence, position)
        if kind == "both":
            other = re.sub("^(arg)?sort", self.pick(["sort", "argsort"]), sequence)
            value += f" - {self.pick([1, 2])} * int8({self.read(other, self.pick([position, 'k + 1']))} > 1)"
        return value, self.pick([1, 3, 3, 8, 30, "n", "n + 2"])

    def assignment(self, name, value, positions):
        loops = ["i in range(rows)"] * self.has_row + [f"k in range({positions})"] * (positions is not None)
        subscripts = ",".join(loop[0] for loop in (loops[::-1] if self.chance(0.2) else loops))
        return f"{name}[{subscripts}] = {value} for {', '.join(loops)}" if loops else f"{name} = {value}"

    def statement(self):
        return self.assignment("y", *self.value())

    def siblings(self):
        sequence, count = self.sequence(["sort", "filter"]), self.pick([2, 8, "n"])
        other = "arg" + sequence if sequence.startswith("sort") else re.sub(r"\]\(.*? if", "](j if", sequence, count=1)
        statements = [
            self.assignment(name, self.read(own, "k"), count) for name, own in (("y", sequence), ("z", other))
        ]
        return "\n".join([*statements, "return y, z"])

    def named(self):
        row = "i," * self.has_row
        loops = "i in range(rows), " * self.has_row
        reader = self.pick([(f"S[{row}k]", 2), (f"S[{row}n // 2] + S[{row}n]", None), (f"2 * S[{row}n - k]", "n")])
        return f"S[{row}k] = {self.read(self.sequence(), 'k')} for {loops}k in range(n + 1)\n" + self.assignment(
            "y", *reader
        )

    def update(self):
        value, positions = self.value()
        loops = ["i in range(rows)", *[f"k in range({positions})"] * (positions is not None)]
        return f"y = zeros(3)\ny[{self.pick(['i % 3', '1'])}] += float64({value}) for {', '.join(loops)}"

    def loops(self):
        value, positions = self.value()
        value = f"sum[k in range(min({positions}, 3))]({value})" if positions is not None else value
        steps = ["c[i % 3] = c[(i + 1) % 3]", "x[m] = -x[m] for m in range(i, n, 2)", "p[m] = (p[m] + 1) % n"]
        step = "" if self.smooth or self.chance(0.3) else "\n    " + self.pick(steps)
        body = self.pick(
            [f"y[i] = {value}", f"if i % 2 == 0:\n        y[i] = {value}", f"y[i] = {value} + 0.5 * (y[i-1] ?? 0)"]
        )
        return f"y = zeros(rows)\nfor i in range(min(rows, 12)):\n    {body}{step}\nreturn y"

    def segments(self):
        """With as many positions as each has items."""
        self.rows, self.length, self.test = *self.pick([(40, 200), (100, 150)]), None
        start, stop = self.pick([("ptr[i]", "ptr[i+1]"), ("ptr[i]", "ptr[i+1]"), ("lo[i]", "hi[i]")])
        self.binder, self.element = f"j in range({start}, {stop})", "x[j]"
        value = self.read(self.sequence(), self.pick([f"k - {start}", f"{stop} - 1 - k"]))
        return f"y = zeros(n + 1)\ny[k] = {value} for i in range(rows), k in range({start}, {stop}) in order"

    def counted(self):
        """A length from data, and what reads it."""
        before = self.pick(
            ["", "", "", "c[m] += c[m]\n", "x[m] = -x[m] for m in range(n // 2)\n"][: 3 if self.smooth else 5]
        )
        items = self.items() if self.chance(0.3) else f"{self.element} if {self.element} > 0"
        name = self.pick(["filter", "filter", "sort"] + ["argsort"] * (not self.smooth))
        read = f"{name}[{self.binder}]({items})[{self.pick(['k'] * 5 + ['k + 1'])}]"
        first = self.pick([f"a[k] = {read}"] * 3 + [f"a[k] = 2 * {read} + k", f"a[k] = {read} ?? 1"])
        later = [
            "y[k] = a[k] * c[1]",
            "y[k] = a[k] * c[1]",
            "y = sum[k](float64(a[k]))",
            "y[k,d] = a[k] * c[d]",
            "y = len(a) * c[0]",
        ]
        later += ["y[k] = a[k+1] - a[k]", "y[k] = a[k-1] ?? 3", "y = a[-1]", "y[k] = filter[m](a[m] if a[m] > 1)[k]"]
        later += [f"y[k] = filter[{self.binder}](j if {self.element} > 0)[k]", "y[k] = a[k] + (y[k-1] ?? 0)"]
        return before + first + self.pick(["", *[f"\n{self.pick(later)}\nreturn {self.pick(['y', 'y, a'])}"] * 3])

    def search(self):
        self.rows, self.length = self.pick([(100, 300), (1500, 200), (40, 1), (7, 50), (5, 0)])
        table = self.pick(["s[j]", "s[j]", "-s[j]", "x[j]", "s[p[j]]" if self.may_fail else "s[j] + 1"])
        query = self.pick(["v[i]", "v[i]", "-v[i]", "u[i]", "v[i] - 1"])
        test = self.pick(
            ["{0} < {1}", "{0} <= {1}", "not {1} < {0}", "{0} > {1}", "{0} >= {1}", "not {0} <= {1}", "{0} * {1} < 9"]
        )
        binder = self.pick(["j"] * 4 + ["j in range(1, n, 2)", "j in reversed(range(n))", "j in range(lo[i], hi[i])"])
        place = f"bisect[{binder}]({test.format(table, query)})"
        return self.pick(
            [
                f"y[i] = x[{place} - 1] ?? 5",
                f"y[i,d] = c[d] * (x[{place}] ?? 0)",
                *[f"y[i] = {place}"] * (not self.smooth),
            ]
        )

    def numbers(self, rng, *shape):
        if self.smooth:
            made = rng.normal(size=shape)
            ranks = np.abs(made).argsort(None).argsort().reshape(shape)
            return made + np.sign(made) * ranks * 1e-5  # further apart than a finite difference's steps
        made = rng.integers(0 if self.dtype[0] == "u" else -4, self.pick_from(rng, [5, 5, 100]), shape).astype(
            self.dtype
        )
        if self.dtype[0] == "f":
            for special in (-0.0, np.nan, np.inf, -np.inf):
                made[rng.random(shape) < self.pick_from(rng, [0, 0, 0.002, 0.1])] = special
        elif rng.random() < 0.2 and "float" not in self.source:
            made[rng.random(shape) < 0.1] = self.pick_from(rng, [np.iinfo(self.dtype).min, np.iinfo(self.dtype).max])
        return made

    @staticmethod
    def pick_from(rng, choices):
        return choices[rng.integers(len(choices))]

    def arguments(self, draw):
        rng, rows, n = np.random.default_rng([int(self.layout_seed * 2**32), draw]), self.rows, self.length
        beyond = int(self.may_fail and rng.random() < 0.6)
        lo = rng.integers(0, n + 1, max(rows, 2))
        p = rng.permutation(n)
        p[rng.random(n) < 0.02 * beyond] = n
        given = dict(
            X=self.numbers(rng, rows, n), T=self.numbers(rng, n, rows), x=self.numbers(rng, n), c=self.numbers(rng, 3)
        )
        given |= dict(s=np.sort(self.numbers(rng, n)), v=np.sort(self.numbers(rng, rows)), u=self.numbers(rng, rows))
        given |= dict(
            p=p, lo=(lo - beyond)[: max(rows, 2)], hi=np.minimum(lo + rng.integers(-2, 60, len(lo)), n + beyond)
        )
        given |= dict(ptr=np.sort(rng.integers(0, n + 1 + beyond, rows + 1)))
        layouts = random.Random(self.layout_seed)
        given = {name: laid_out(array, layouts, self.smooth or name == "c") for name, array in given.items()}
        given |= dict(
            n=n, rows=rows, w=int(rng.integers(1, 21)), q=float(rng.integers(9)) / 8, seed=int(rng.integers(1 << 40))
        )
        names = set(re.findall(r"[A-Za-z]\w*", self.source))
        return {name: value for name, value in given.items() if name in names}
