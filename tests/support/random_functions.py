"""Random Python functions of plain loops, whose own results are what `ricci.jit` must give.

All numbers stay small and whole, so that every order of a sum gives the same bits, and every loop ends.
"""

import linecache
import random

import numpy as np

VECTORS, MATRICES, LOCALS, COUNTERS = ["a", "b", "c"], ["A", "B"], ["s", "t", "u"], ["p", "q"]
HELPERS = """
TAPS = (2.0, -1.0, 0.0)
GRID = np.arange(12.0).reshape(3, 4) % 5

def halve(v):
    steps = 0
    while abs(v) >= 1:
        if steps == 3:
            return v, steps
        v, steps = v // 2 if v > 0 else -(-v // 2), steps + 1
    return -1.0, steps

def bump(row, k, v):
    if v > 0:
        row[k] = (row[k] + v) % 7
"""


class Function:
    def __init__(self, seed, has_faults=False):
        self.seed, self.has_faults = seed, has_faults
        self.random = random.Random(seed)
        self.wholes = random.Random(f"wholes {seed}")  # apart, since it changes nothing else about a function
        self.lines, self.count = [], 0
        self.length = self.random.choice([5, 9, 17, 40])
        for _ in range(self.random.randint(1, 3)):
            self.loop(1, []) if self.chance(0.85) else self.statement(1, [], False)
        start = ["s, t, u = 0.0, 1.0, x", "p, q = 0, 1", "y = np.zeros(n)", "w = np.empty(n)", "w[:] = a"]
        results = self.random.sample(["s", "t", "u", "p", "q", "y", "w"], self.random.randint(1, 4))
        lines = [f"    {line}" for line in start] + self.lines + ["    return"]
        lines = [f"{line} {', '.join(results)}," if line.endswith("return") else line for line in lines]
        self.source = "\n".join([HELPERS, "def f(a, b, c, A, B, at, ptr, n, x):", *lines, ""])

    def compiled(self):
        name = f"<random function {self.seed}>"
        linecache.cache[name] = len(self.source), None, self.source.splitlines(keepends=True), name
        names = dict(np=np, __name__=__name__)
        exec(compile(self.source, name, "exec"), names)
        return names["f"]

    def arguments(self):
        numbers, n = np.random.default_rng(self.seed), self.length
        made = {name: numbers.integers(-3, 4, (n,) * (1 + name.isupper())) * 1.0 for name in VECTORS + MATRICES}
        at = numbers.integers(-n, n, n)
        if self.has_faults:
            at[numbers.integers(0, n, 2)] = n + 3, -n - 2
        ptr = numbers.integers(0, n, n + 1)
        return made | dict(at=at, ptr=np.sort(ptr) if self.seed % 4 else ptr, n=n, x=2.0)

    def chance(self, share):
        return self.random.random() < share

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def emit(self, depth, line):
        self.lines.append("    " * depth + line)

    def subscript(self, indices):
        """Each index is in `range(n)`."""
        if not indices:
            return self.pick("0", "1", "-1", "p % n")
        i = indices[-1] if self.chance(0.65) else self.random.choice(indices)
        if self.chance(0.65):
            return i
        return self.pick(
            f"{i} - 1", f"{i} - 2", f"({i} + 1) % n", f"n - 1 - {i}", f"at[{i}]", "0", "p % n", f"{i} // 2"
        )

    def element(self, indices):
        if self.chance(0.7 if len(indices) < 2 else 0.4):
            return f"{self.pick(*VECTORS, 'y', 'w')}[{self.subscript(indices)}]"
        return f"{self.pick(*MATRICES)}[{self.subscript(indices[:-1] or indices)}, {self.subscript(indices)}]"

    def from_a_whole_array(self, indices):
        i = self.wholes.choice([*indices, "p % n"])
        row = self.wholes.choice([*VECTORS, "y", f"A[{i}]"])
        forms = [f"TAPS[{i} % 3]", f"GRID[{i} % 3, q % 4]", f"np.searchsorted(GRID[0], a[{i}])", f"np.max({row})"]
        forms += [
            f"np.argmin({row})",
            f"({row}.sum() % 3)",
            f"(np.dot({row}, c) % 3)",
            f"int(any(v > 2 for v in {row}))",
        ]
        return self.wholes.choice(forms)

    def value(self, indices, depth=2):
        if depth == 0 or self.chance(0.3):
            leaf = self.element(indices) if self.chance(0.65) else self.pick(*LOCALS, "1.0", "x", *indices[-1:])
            return self.from_a_whole_array(indices) if self.wholes.random() < 0.04 else leaf
        a, b = self.value(indices, depth - 1), self.value(indices, depth - 1)
        return self.pick(
            f"({a} + {b})",
            f"({a} - {b})",
            f"({a} % 3 * ({b} % 3))",
            f"max({a}, {b})",
            f"min({a}, {b})",
            lambda: f"({a} if {self.condition(indices)} else {b})",
            lambda: f"sum({self.element([*indices, 'k'])} % 3 for k in range({self.pick('n', '3', *indices[-1:])}))",
            lambda: f"halve({a})[{self.pick(0, 1)}]" if self.chance(0.3) else a,
        )

    def condition(self, indices):
        a, b = self.value(indices, 0), self.pick("0", "1", lambda: self.value(indices, 0))
        test = f"{a} {self.pick('<', '>', '>=', '==', '!=')} {b}"
        return self.pick(test, test, test, lambda: f"({test} {self.pick('and', 'or')} {self.value(indices, 0)} > 0)")

    def block(self, depth, indices, is_in_loop):
        for _ in range(self.random.choice([1, 1, 2, 2, 3])):
            self.statement(depth, indices, is_in_loop)

    def statement(self, depth, indices, is_in_loop):
        kind = self.random.choices(["write", "local", "idiom", "if", "loop", "jump"], [5, 3, 2, 2, 2, 0.7])[0]
        if kind == "if" and depth < 5:
            for header in ["if", "elif", "else"][:: self.pick(1, 2, 3, 3)]:
                self.emit(depth, "else:" if header == "else" else f"{header} {self.condition(indices)}:")
                self.block(depth + 1, indices, is_in_loop)
        elif kind == "loop" and depth < 4 and len(indices) < 2 + (self.length < 10):
            self.loop(depth, indices)
        elif kind == "jump" and is_in_loop:
            self.emit(depth, f"if {self.condition(indices)}:")
            if self.chance(0.5):
                self.emit(depth + 1, f"q = {self.pick('p', *indices)}")
            self.emit(depth + 1, self.pick("break", "continue", "continue", "return"))
        elif kind == "idiom":
            self.idiom(depth, indices)
        else:
            target = self.pick(*LOCALS) if kind == "local" else self.element(indices)
            value = self.value(indices)
            # A total has no part in its own items, and so grows slowly.
            self.emit(
                depth,
                self.pick(f"{target} = {value} % 5", f"{target} += {value} % 3", f"{target} = {self.element(indices)}"),
            )

    def idiom(self, depth, indices):
        value, local, index = self.value(indices, 1), self.pick(*LOCALS), self.pick(*indices[-1:] or ["2"])
        lines = self.pick(
            [f"if {value} {self.pick('>', '>=', '<', '<=')} {local}:", f"    {local} = {value}", f"    q = {index}"],
            [f"if {self.condition(indices)}:", f"    y[p % n] = {value} % 5", "    p += 1"],
            [f"p += {self.pick('1', '2', '-1')}"],
            [f"{local} = max({local}, {value} % 9)"],
            ["s, t = t, s"],
            [f"a[{index}], b[{index} - 1] = b[{index} - 1], a[{index}]"],
            [f"bump({self.pick(*VECTORS, f'A[{index}]')}, {self.subscript(indices)}, {value})"],
            [self.pick("a, b = b, a", "y, w = w, y", "a, b, y = b, y, a") if len(indices) < 2 else "pass"],
        )
        for line in lines:
            self.emit(depth, line)

    def loop(self, depth, indices):
        self.count += 1
        i = f"i{self.count}"
        if self.chance(0.2):
            self.emit(depth, f"{i} = {self.pick('-1', '0')}")
            self.emit(depth, f"while {i} < n - 1{self.pick('', lambda: f' and {self.condition(indices)}')}:")
            self.emit(depth + 1, f"{i} += 1")
        else:
            ranges = ["n", "n", "n", "len(a)", "1, n", "n - 1, -1, -1", "0, n, 2", "3", "0", "q % n"]
            for outer in indices[-1:]:
                ranges += [outer, f"{outer} + 1, n", f"ptr[{outer}], ptr[{outer} + 1]", f"0, n, {outer} + 1"]
                ranges += [f"max({outer} - 2, 0), min({outer} + 2, n)"]
            self.emit(
                depth,
                f"for {i} in {self.pick('range({})', 'range({})', 'reversed(range({}))').format(self.pick(*ranges))}:",
            )
        self.block(depth + 1, [*indices, i], True)
        if self.chance(0.1):
            self.emit(depth + 1, f"if {self.condition([*indices, i])}: {self.pick('continue', 'continue', 'break')}")
            self.emit(depth + 1, self.pick(f"q = {i}", "t = 3.0", f"u = a[{i}]"))
            self.emit(depth + 1, self.pick("return", "return", "break"))


class PairFunction(Function):
    """One loop whose steps mostly meet only by adding, as those over a list of neighbours do."""

    def __init__(self, seed, has_faults=False):
        self.seed, self.has_faults = seed, has_faults
        self.random = random.Random(seed)
        self.lines = []
        self.length = self.random.choice([9, 40, 70])
        self.emit(1, f"for i in {self.pick('range(n)', 'range(n)', 'range(1, n)', 'reversed(range(n))')}:")
        self.emit(2, f"u = {self.pick('0.0', 'a[i]')}")
        inner = self.pick("range(ptr[i] % 5)", "range(ptr[i] % 5)", "range(ptr[i], ptr[i + 1])", "range(n)", None)
        self.emit(2, f"for k in {inner}:" if inner else "if a[i] != 2:")
        self.emit(3, f"j = {self.pick('at[k]', 'at[k]', 'int(A[i, k])', 'at[k] // 2') if inner else 'at[i]'}")
        if self.chance(0.7 if inner == "range(n)" else 0.1):
            self.emit(3, "while j % 4:")
            self.emit(4, "j -= 1 if j > 0 else -1")
        if self.chance(0.3):
            self.emit(3, "v = 0.0")
            self.emit(3, "for d in range(3):")
            self.emit(4, f"v += B[i, d] * B[{self.pick('j', 'n - 1 - i')}, d]")
        else:
            self.emit(3, f"v = {self.pick('a[i] - a[j]', 'a[i] * b[j] // 2', 'b[j] % 3')}")
        depth = self.pick(3, 4)
        if depth == 4:
            self.emit(3, f"if v {self.pick('>', '!=', '<')} 0:")
        for _ in range(self.random.randint(2, 6)):
            self.emit(depth, self.spoiler() if self.chance(0.06) else self.update())
        self.emit(2, self.pick("w[i] = u", "w[i] = u", "s += u", "pass"))
        start = ["s, t, p = 1.0, -9.0, 0", "y, w, Y, m = np.zeros(n), np.zeros(n), B.copy(), np.zeros(n, np.int32)"]
        results = f"s, t, p, y, w, Y, m{self.pick('', '', '', '', ', u')}"
        lines = [f"    {line}" for line in ["u = 0.0", *start]] + self.lines + [f"    return {results}"]
        self.source = "\n".join(["def f(a, b, c, A, B, at, ptr, n, x):", *lines, ""])

    def update(self):
        end, item = self.pick("i", "j", "j"), self.pick("v", "v * v", "x", "v % 3", "b[j]")
        added = self.pick(f"y[{end}]", f"y[{end}]", f"c[{end}]", f"Y[{end}, {self.pick(0, 1)}]", "y[0]", "s", "u")
        others = [f"m[{end}] += 1", f"t = max(t, {item})", "p += 1"]
        return f"{added} {self.pick('+=', '-=')} {item}" if self.chance(0.75) else self.pick(*others)

    def spoiler(self):
        """It may order the steps."""
        return self.pick("y[j] = v", "u += y[j] % 3", "c[j] = max(c[j], v)", "if c[j] < 0: c[j] = v", "u += s % 2")
