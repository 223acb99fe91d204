"""Seeded random reductions over windows, with the small whole numbers of `random_programs`."""

import random

import numpy as np
from random_programs import laid_out

REDUCERS = ["sum"] * 4 + ["mean", "min", "max", "argmin", "argmax", "prod", "any", "all", "first", "last"]
# Their results are rounded, so nothing compares them.
SMOOTH = ["var", "std", "logsumexp", "centred", "covariance", "weighted", "softmax"]


class Program:
    def __init__(self, seed, smooth=False):
        """With `smooth`, one that has a gradient."""
        self.random, self.smooth = random.Random(seed), smooth
        self.dtype = "float64" if smooth else self.pick(["float32", "float64", "float64", "int32", "int8"])
        self.options = {"regroup": not self.chance(0.1)}
        self.layout_seed = self.random.random()
        self.axes = self.pick([["t"], ["t"], ["t", "c"], ["c", "t"]])
        self.edge = self.pick(["inside", "inside", "pad", "filter", "around"] + ["fail"] * (not smooth))
        self.band = ""
        self.binder, self.position, self.second = self.window()
        self.source = self.pick([self.statement] * 4 + [self.update, self.loops, self.in_block])()

    def pick(self, choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def window(self):
        """The reduction's indices, the subscript along time, and that of the other axis."""
        kind = self.pick(["fixed"] * 5 + ["shifted", "clipped", "data", "band"] + ["square"] * len(self.axes[1:]))
        if kind == "fixed":
            steps = self.pick(["range(w)"] * 4 + ["reversed(range(w))", "range(-2, w)", "range(1, 2 * w, 2)"])
            return f"k in {steps}", self.pick(["t + k", "t + k", "t - k", "t - k", "2 * t + k", "t + 3 * k"]), "c"
        if kind == "band":
            self.band = self.pick(["t - w < k <= t", "abs(k - t) < w", "k >= t + 1 and t + w > k", "t <= k < 2 * t"])
            return "k in range(n)", "k", "c"
        if kind == "square":
            return "k in range(w), j in range(v)", self.pick(["t + k", "t - k"]), "c + j"
        ranges = dict(
            shifted=["range(t, t + w)", "range(t, t - w, -1)", "reversed(range(t - w, t + 2))"],
            clipped=["range(max(0, t - w + 1), t + 1)", "range(max(t - w, 0), min(t + w, n))", "range(t + 1)"],
            data=["range(lo[t], t + 1)", "range(lo[t], hi[t])", "reversed(range(lo[t], hi[t]))", "range(t // 2, t)"],
        )
        return f"k in {self.pick(ranges[kind])}", "k", "c"

    def at(self, name, time="t", column="c"):
        return f"{name}[{', '.join(time if axis == 't' else column for axis in self.axes)}]"

    def item(self, name):
        read = self.at(name, self.position, self.second)
        return f"({read} ?? 1)" if self.edge == "pad" else read

    def filter(self):
        tests = [self.band] * bool(self.band) + [f"0 <= {self.position} < n"] * (self.edge == "filter")
        if self.chance(0.3):
            tests.append(self.pick([f"{self.item('z')} > -1"] * 3 + [f"({self.position}) % 3 != 0", "t % 4 != 1"]))
        return f" if {' and '.join(tests)}" if tests else ""

    def value(self):
        x, z, here, test = self.item("x"), self.item("z"), self.at("z"), self.filter()
        names = ["sum", "mean", "max", "min", "first", "last", "prod"] if self.smooth else REDUCERS
        name = self.pick(names + SMOOTH * self.dtype.startswith("float"))
        if "j" in self.binder and name in ("argmin", "argmax", "first", "last"):
            name = "max"

        def over(reducer, body, options=""):
            return f"{reducer}[{self.binder}]({body}{test}{options})"

        if name == "centred":
            centre = self.pick([over("mean", x), here])
            return over(
                "sum",
                self.pick(
                    [f"({x} - {centre})**2", f"abs({x} - {centre})**2", f"{x} - {centre}", f"({centre} - {x}) * {z}"]
                ),
            )
        if name == "covariance":
            return over("mean", f"({x} - {over('mean', x)}) * ({z} - {over('mean', z)})")
        if name == "weighted":
            return over("sum", self.pick([f"{here} * {x}", f"{x} * {here} + {z}", f"({x} * {here} if {z} > 0 else 2)"]))
        if name == "softmax":
            return over("sum", f"{z} * exp({x} - {here})")
        if name in ("var", "std"):
            return over("var" if self.smooth else name, x, self.pick(["", ", ddof=1"]))
        if name == "prod":
            return over(name, f"tanh({x})" if self.smooth else f"sign({x})")
        if name in ("any", "all"):
            return "int8(" + over(name, x + self.pick([" < 3", " > 2", " < -2"])) + ")"
        shifted = [f"{x} - {here}", f"{here} - {x}", f"({x} if {z} > 0 else {here})"] * (name in ("min", "max"))
        return over(name, self.pick([x, x, f"{x} * {z}", f"abs({x}) + 1", *shifted]))

    def covered(self):
        value = self.value()
        picks = value.startswith(("min", "max", "arg", "first", "last"))
        return f"({value} ?? 2)" if self.edge == "around" or (picks and self.chance(0.8)) else value

    def ranges(self):
        """Those that keep inside the arrays leave a margin that any window fits in."""
        times = "range(2 * w + 2, (n - 6 * w) // 2)" if self.edge == "inside" else "range(n)"
        return [f"t in {times}" if axis == "t" else "c in range(m)" for axis in self.axes]

    def statement(self):
        value = self.covered() + self.pick(["", "", f" - {self.at('x')}", f" + {self.covered()}"])
        return f"{self.at('y')} = {value} for {', '.join(self.ranges())}"

    def update(self):
        return f"{self.at('y')} += {self.item('x')} for {', '.join(self.ranges())}, {self.binder}{self.filter()}"

    def loops(self):
        heads = [f"for {loop}:" for loop in self.ranges()]
        inner = [f"for {loop}:" for loop in self.binder.replace(", j", "; j").split("; ")]
        inner += [f"{test.strip()}:" for test in [self.filter()] if test]
        inner.append(self.pick(["s += {}", "s = max(s, {})"]).format(self.item("x")))
        body = [f"s = {self.dtype}(0)", *nested(inner), f"{self.at('y')} = s"]
        return "\n".join(nested(heads) + ["  " * len(heads) + line for line in body])

    def in_block(self):
        lines = [f"{self.at('y')} += {self.covered()} for {', '.join(self.ranges())}"]
        lines += [f"{self.at('x')} -= {self.at('z')}"] * self.chance(0.5)
        return "\n  ".join(["for r in range(2):", *lines])

    def arguments(self, draw):
        numbers, layouts = np.random.default_rng([draw, *self.source.encode()]), random.Random(self.layout_seed)
        w, v, m = (int(numbers.choice(sizes)) for sizes in ([0, 1, 3, 4, 4, 5, 5, 8, 9], [1, 3, 4], [1, 2, 5]))
        n = int(numbers.choice([5, 31, 32, 60] if self.edge != "inside" else [60, 97, 120]))

        def data(columns, dtype):
            shape = [n if axis == "t" else columns for axis in self.axes]
            values = numbers.uniform(-3, 3, shape) if self.smooth else numbers.integers(-3, 4, shape).astype(dtype)
            if values.dtype.kind == "f" and not self.smooth and numbers.random() < 0.3:
                values.flat[numbers.integers(values.size, size=2)] = numbers.choice([np.nan, np.inf, -np.inf], 2)
            return laid_out(values, layouts, True)

        lo = np.clip(np.arange(n) - numbers.integers(0, 4 * w + 1, n), -(self.edge == "fail"), None)
        hi = np.minimum(lo + numbers.integers(-1, 5 * w + 1, n), n)
        lo, hi = (np.sort(lo), np.sort(hi)) if numbers.random() < 0.7 else (lo, hi)
        wide = m + v - 1
        values = dict(x=data(wide, self.dtype), z=data(wide, self.dtype), y=data(m, "float64"), lo=lo, hi=hi)
        words = set("".join(letter if letter.isalnum() else " " for letter in self.source).split())
        return {name: value for name, value in (values | dict(n=n, m=m, w=w, v=v)).items() if name in words}


def nested(lines):
    return ["  " * depth + line for depth, line in enumerate(lines)]
