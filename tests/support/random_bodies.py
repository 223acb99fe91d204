"""Random programs whose functions have bodies, and are called from every kind of place. Python gives their results.

`ricci.jit` inlines functions by itself, so only text reaches the checker's inliner. Numbers stay small and whole.
"""

import random
import re

import numpy as np

LOCALS = ["u", "v", "s"]
TABLES = "W = [3, -1, 0, 2, 5]\nK = [[0, 1, -2], [4, 0, 1]]"


def in_python(text):
    """Each form that Python lacks is written so that a pattern finds it."""
    text = re.sub(r"\(x\[(\w+) - 2\] \?\? 1\)", r"(x[\1 - 2] if \1 >= 2 else 1)", text)
    text = re.sub(r"K\[(\w+ % 2), (\w+ % 3)\]", r"K[\1][\2]", text)
    text = re.sub(r"\[(k\d+) in (range\([^()]*\))\]\(", r"_of(\2, lambda \1: ", text)
    return re.sub(r"(?m)^(def .*?\)) = ", r"\1: return ", text)


def reducer(reduce):
    return lambda steps, item: reduce([item(k) for k in steps])


REDUCERS = dict(sum=sum, max=max, min=min, first=lambda items: items[0], last=lambda items: items[-1])


class Program:
    def __init__(self, seed):
        self.seed, self.random, self.count = seed, random.Random(seed), 0
        self.length = self.random.choice([1, 5, 40, 150])
        self.functions, self.lines, self.calls = {}, [TABLES], 0  # the functions' numbers of results
        for _ in range(self.random.randint(1, 3)):
            self.function()
        self.lines.append("y[i] = 0 * x[i]; z[i] = 0 * x[i]")
        start = "\n".join(self.lines)
        texts, loops = zip(*(self.use() for _ in range(self.random.randint(1, 2))), strict=True)
        self.source = "\n".join([start, *texts, "return y, z"])
        self.python = in_python("\n".join([start.rpartition("\n")[0], *loops]))

    def arguments(self):
        return dict(x=np.random.default_rng(self.seed).integers(-9, 10, self.length), n=self.length)

    def expected(self):
        names = {f"{name}_of": reducer(reduce) for name, reduce in REDUCERS.items()}
        names |= dict(x=self.arguments()["x"].tolist(), n=self.length, y=[0] * self.length, z=[0] * self.length)
        exec(self.python, names)
        return names["y"], names["z"]

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def name(self, letter):
        self.count += 1
        return f"{letter}{self.count}"

    def call(self, names, depth, results=1):
        callable_ = [name for name, own in self.functions.items() if own == results]
        if not callable_ or self.calls >= 3:
            return ", ".join(self.value(names, 0) for _ in range(results))
        self.calls += 1
        return f"{self.pick(*callable_)}({self.value(names, depth)}, {self.value(names, 0)})"

    def value(self, names, depth=2):
        a = self.pick(*names)
        if depth == 0:
            shifted = [f"(x[{a} - 2] ?? 1)"] * (a == "i")
            return self.pick(a, a, a, f"x[{a} % n]", f"W[{a} % 5]", f"K[{a} % 2, {names[-1]} % 3]", "2", *shifted)

        def part(*more):
            return self.value([*names, *more], self.random.randrange(depth))

        def reduction():
            k = self.name("k")
            return f"{self.pick(*REDUCERS)}[{k} in range({self.pick('3', f'1 + {a} % 4', '1, 9, 3')})]({part(k, k)})"

        return self.pick(
            lambda: f"({part()} {self.pick('+', '-', '% 4 *')} {part()})",
            lambda: f"{self.pick('min', 'max')}({part()}, {part()})",
            lambda: f"({part()} if {self.condition(names, depth - 1)} else {part()})",
            lambda: f"x[{part()} % n]",
            reduction,
            *[lambda: self.call(names, depth - 1)] * 3,
        )

    def condition(self, names, depth=1):
        def test():
            return (
                f"{self.value(names, self.random.randint(0, depth))} {self.pick('<', '>=', '!=')} {self.pick(*names)}"
            )

        return self.pick(test, test, lambda: f"({test()} {self.pick('and', 'or', 'and not')} {test()})")

    def function(self):
        name, results, self.calls = self.name("f"), self.pick(1, 1, 1, 2), 0
        if self.functions and results == 1 and self.pick(True, False, False):
            self.lines.append(f"def {name}(u, v) = {self.value(['u', 'v'])}")
        else:
            body = ["s = u - v", *self.block(LOCALS, results, 2, False), self.returned(LOCALS, results)]
            self.lines += [f"def {name}(u, v):", *indented(body)]
        self.functions[name] = results

    def returned(self, names, results):
        return "return " + ", ".join(f"{self.value(names, self.pick(0, 1))} % 11" for _ in range(results))

    def block(self, names, results, depth, is_in_loop):
        count = self.random.randint(1, 2)
        return [line for _ in range(count) for line in self.statement(names, results, depth, is_in_loop)]

    def statement(self, names, results, depth, is_in_loop):
        kind = self.pick("local", "local", "pair", "jump", *["if", "for", "while"] * bool(depth))
        if kind == "local":
            return [f"{self.pick(*LOCALS)} {self.pick('=', '+=')} {self.value(names)} % 7"]
        if kind == "pair":
            return [f"{', '.join(self.random.sample(LOCALS, 2))} = {self.call(names, 0, 2)}"]
        if kind == "jump":
            jump = self.pick(lambda: self.returned(names, results), *["break", "continue"] * is_in_loop)
            return [f"if {self.condition(names)}:", f"    {jump}"]
        if kind == "if":
            headers = [f"if {self.condition(names)}:", f"elif {self.condition(names)}:", "else:"]
            return [
                line
                for header in headers[:: self.pick(1, 2, 3)]
                for line in [header, *indented(self.block(names, results, depth - 1, is_in_loop))]
            ]
        t = self.name("t")
        if kind == "for":
            start = [f"for {t} in {self.pick('range(3)', 'range(v % 4)', 'reversed(range(u % 3, 4))')}:"]
        else:
            start = [f"{t} = 0", f"while {t} < 3 and {self.condition(names)}:", f"    {t} += 1"]
        return start + indented(self.block([*names, t], results, depth - 1, True))

    def use(self):
        """A statement or a block, as text and as Python."""
        self.calls, names, each = 0, ["i"], "for i in range(n)"
        value, test = f"{self.call(names, 1)} + {self.value(names)}", self.condition(names)

        def statement(assignment, test=None, mark=""):
            text = f"{assignment} {each}{f' if {test}' * bool(test)}{mark}"
            return text, f"{each}:\n    if {test or True}: {assignment}"

        def block(*lines):
            return ("\n".join([f"{each}:", *indented(lines)]),) * 2

        t = self.name("t")
        return self.pick(
            lambda: statement(f"y[i] = {value}"),
            lambda: statement(f"z[i] = {value}", test),
            lambda: statement(f"y[i], z[i] = {self.call(names, 1, 2)}"),
            lambda: statement(f"y[({self.call(names, 1)} + x[i]) % n] += ({value}) * 1", self.pick(None, test)),
            lambda: statement(f"z[i] = {self.call(['i'], 1)} + z[(i + 3) % n] % 5", mark=" in order"),
            lambda: block(
                f"if {test}:", f"    y[i] = {value}", "else:", f"    {self.pick('continue', 'break')}", "z[i] += 1"
            ),
            lambda: block(
                f"{t} = x[i]", f"while z[i] % 4 < 3 and {self.condition([t, 'i'])}:", "    z[i] += 1", f"    {t} -= 1"
            ),
            lambda: block(f"for {t} in range({self.call(names, 0)} % 3):", f"    y[i] += {self.value([t, 'i'])} % 5"),
        )


def indented(lines):
    return [f"    {line}" for line in lines]
