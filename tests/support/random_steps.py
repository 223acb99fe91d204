"""Random recurrences for which every plan must give the loop's bits: they have integers, or regroup=False."""

import random
import re

import numpy as np


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.has_floats = self.random.random() < 0.4
        self.row = self.random.choice(["", "", "b,"])

    def pick(self, *choices):
        return self.random.choice(choices)

    def input(self):
        x = f"x[{self.row}t]"
        return self.pick(x, x, f"(x[{self.row}t-{self.pick(4, 6)}] ?? 2)", f"k[{self.row}t]", "(t % 5)", "1")

    def step(self, states):
        a, b, x = self.pick(*states), self.pick(*states), self.input()
        general = [
            f"{a} + {x}",
            f"max({a} + {x} - 1, {b} - {self.input()})",
            f"min({a} + abs({x}), {b} + 2, 40)",
            f"abs({a} - {x})",
            f"(0 if {a} > 9 or {b} < -9 else {a} + {x})",
            f"(1 if {x} > 2 else -1 if {x} < -2 else {a} if {b} != 0 else 0)",
            f"({x} if {self.input()} == 3 else {a})",
        ]
        floats = [f"{x} + {a} * 0.7 - {b} / 9", f"{x} + 1 / (2 + {a} * {b})", f"max({x}, 0.9 * {a})"]
        integers = [
            f"({a} * 3 + {b} + {x}) % {self.pick(3, 5, 1009)}",
            f"({a} + {x}) // 2",
            f"(T[{a}, k[{self.row}t]] ?? 1)",
        ]
        integers.append(f"T[abs({a}) % 9 if {x} == 9 else abs({a}) % 5, k[{self.row}t]]")
        return self.pick(*general, *2 * (floats if self.has_floats else integers))

    def statement(self):
        sign = self.pick("-", "-", "+")
        lags = self.pick([1], [1], [1, 2], [2, 3], [12], [19], [20, 30], [17, 18])
        states = [f"(y[{self.row}t{sign}{lag}] ?? {self.pick(0, 1)})" for lag in lags]
        steps = "range(x.shape[-1])" if sign == "-" else "reversed(range(x.shape[-1]))"
        return f"y[{self.row}t] = {self.step(states)} for t in {steps} in order"

    def block(self):
        slot = self.pick("0", "0", f"k[{self.row}t]", f"k[{self.row}t] // 3", "t % 7", "(t + 3) % 7")
        states = [f"{name}[{self.row}{slot}]" for name in "pqr"[: self.pick(1, 2, 3)]]
        lines = [f"{own} = {self.step(states[: k + 1] if self.pick(0, 1) else states)}" for k, own in enumerate(states)]
        if self.pick(0, 0, 1):
            lines.append(
                f"for j in range(3):\n        p[{self.row}j] = {self.step([f'p[{self.row}j]', f'p[{self.row}j+1]'])}"
            )
        if self.pick(0, 0, 1):
            states.append(f"p[{self.row}k[{self.row}t]{self.pick('', ' // 2', ' // 7')}]")
        lines[0] += self.pick("", "", f" if {self.input()} != 0")
        lines.insert(
            self.random.randrange(len(lines) + 1), f"y[{self.row}t] {self.pick('=', '+=')} {self.pick(*states)}"
        )
        steps = self.pick("range(x.shape[-1])", "range(3, x.shape[-1], 2)", "range(x.shape[-1] - 1, -1, -1)")
        return "\n    ".join([f"for t in {steps}:", *lines])


def draw(seed):
    """A program, its arguments and its options."""
    writer, numbers = Writer(seed), np.random.default_rng(seed)
    source = writer.pick(writer.block, writer.statement)()
    rows = (writer.pick(1, 2, 3),) * bool(writer.row)
    shape, order = (*rows, writer.random.randrange(520, 1300)), writer.pick("C", "F")
    dtype = writer.pick("f4", "f8") if writer.has_floats else writer.pick("i4", "i8")
    given = dict(x=numbers.integers(-3, 4, shape).astype(dtype, order), y=np.ones(shape, dtype, order))
    given |= dict(k=numbers.integers(0, 7, shape), T=numbers.integers(0, 5, (5, 7)).astype(dtype))
    given |= {name: numbers.integers(0, 3, (*rows, 7)).astype(dtype) for name in "pqr"}
    used = {name: array for name, array in given.items() if re.search(rf"\b{name}[.[]", source)}
    return source, used, dict(regroup=not writer.has_floats)
