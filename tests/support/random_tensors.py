"""Random programs of the kinds that have tiled or fused kernels: contractions, passes over rows, and stencils.

Their data are small whole numbers, so that most results are exact in any order.
"""

import random

import ml_dtypes
import numpy as np

REALS = [np.float32, np.float32, np.float32, np.float64, np.float16, ml_dtypes.bfloat16]
INTEGERS = [np.int8, np.int32, np.int64]
EXTENTS = [1, 2, 3, 4, 5, 8, 9, 12, 16, 17, 33, 40, 64, 70, 150, 300]
MOST_POINTS = 150_000


class Program:
    def __init__(self, seed):
        self.seed, self.random, self.arrays = seed, random.Random(seed), {}
        self.options = dict(deterministic=self.random.random() < 0.3)
        self.dtype = self.pick(REALS + INTEGERS)
        kinds = [self.contraction, self.nested, self.product, self.rows, self.stencil, self.permutation]
        self.source = kinds[seed % len(kinds)]()

    def pick(self, choices):
        return self.random.choice(list(choices))

    def read(self, *subscripts):
        """A new array, with its axes in any order. A subscript is an index, or the sum of two."""
        name = f"a{len(self.arrays)}"
        self.arrays[name] = self.random.sample(subscripts, len(subscripts))
        return f"{name}[{','.join(self.arrays[name])}]"

    def target(self, indices):
        return f"y[{','.join(self.random.sample(indices, len(indices)))}]" if indices else "y"

    def pair(self, a, b):
        return self.pick(
            [f"{a} * {b}", f"{a} + {b}", f"({a} - {b})**2", f"abs({a}) * (1 + {b})", f"({a} if {b} > 0 else 1)"]
        )

    def reduce(self, indices, body, filters=()):
        names = ["sum", "sum", "min", "max"] + (["argmin", "argmax"] if len(indices) == 1 else [])
        name = self.pick(names)
        test = f" if {self.pick(filters)}" if filters and name == "sum" and self.random.random() < 0.3 else ""
        return f"{name}[{','.join(indices)}]({body}{test})"

    def groups(self):
        return (self.pick(choices) for choices in (["", "", "b"], ["", "i", "i", "ih"], ["j", "jl"], ["k", "k", "kd"]))

    def contraction(self):
        batch, rows, columns, depth = self.groups()
        a = self.read(*batch, *rows, *depth)
        slides = rows and self.random.random() < 0.2
        axes = [f"{columns[0]}+{depth[0]}", *columns[1:], *depth[1:]] if slides else columns + (rows and depth)
        b = self.read(*batch, *axes)
        filters = [] if slides else [f"{a} != 1", f"{depth[0]} <= {columns[0]}"]
        body = self.reduce(depth, self.pair(a, b) if not slides else f"{a} * {b}", filters)
        return f"{self.target(batch + rows + columns)} = {body}" + self.pick(["", " + 1", f" - {columns[0]}"])

    def nested(self):
        batch, rows, columns, depth = self.groups()
        rows = rows or "i"
        pair = self.pair(self.read(*batch, *rows, *depth), self.read(*batch, *columns, *depth))
        inner = f"sum[{','.join(depth)}]({pair})"
        hidden = f"D[{','.join(batch + rows + columns)}]"
        first, item = self.pick([("", inner), (f"{hidden} = {inner}\n", hidden)])
        item += f" * {self.read(*columns)}" if self.random.random() < 0.5 else ""
        outputs, reduced = (batch + rows, columns) if self.random.random() < 0.8 else ("", batch + rows + columns)
        return f"{first}{self.target(outputs)} = {self.reduce(reduced, item, ['j != i'])}"

    def product(self):
        self.dtype = self.pick([*REALS, np.complex64, np.complex128, np.int64])
        batch, rows, columns, depth = self.groups()
        factors = [self.read(*batch, *rows, *depth), self.read(*batch, *depth, *columns)]
        outputs = batch + rows + columns
        if self.random.random() < 0.4:
            last = self.pick(["", "m"])
            factors.append(self.read(*columns, *last))
            outputs, depth = batch + rows + last, depth + columns
        total = f"sum[{','.join(depth)}]({' * '.join(self.random.sample(factors, len(factors)))})"
        return f"{self.target(outputs)} = {total}" + self.pick(["", "", " + 1"])

    def rows(self):
        outer, along = self.pick(["i", "i", "bi"]), self.pick(["j", "j", "jl"])
        self.arrays["x"] = list(outer + along)
        x, row = f"x[{','.join(outer + along)}]", ",".join(outer)
        lines = [f"m[{row}] = {self.reduce(along, x, ['j > 0'])}"]
        lines += [f"E[{row},{','.join(along)}] = {x} - m[{row}]"]
        centred = self.pick([f"E[{row},{','.join(along)}]", f"({x} - m[{row}])"])
        lines += [f"s[{row}] = {self.reduce(along, self.pair(centred, self.read(*along)), [f'{x} != 2'])}"]
        last = self.pick([f"y[{row}] = m[{row}] + s[{row}]", f"y[{row},{','.join(along)}] = {centred} * 2 + s[{row}]"])
        return "\n".join([*lines, last])

    def stencil(self):
        indices = self.pick(["i", "ij", "ij", "bij"])
        self.arrays["x"] = list(indices)

        def neighbour():
            shifts = [self.pick(["", "+1", "-1", "+2"]) for _ in indices[1:]] + [self.pick(["+1", "-1", "-2"])]
            self.random.shuffle(shifts)
            return f"(x[{','.join(map(str.__add__, indices, shifts))}] ?? {self.pick('013')})"

        terms = [f"x[{','.join(indices)}]", *(neighbour() for _ in range(self.random.randint(1, 4)))]
        if self.random.random() < 0.3:
            self.arrays = dict(x=[*indices[:-1], indices[-1] + "+k"])
            terms = [f"sum[k](x[{','.join(self.arrays['x'])}] * {self.read('k')})"]
        return f"{self.target(indices)} = {' + '.join(terms)}" + self.pick(["", " + (i == 0)"])

    def permutation(self):
        indices = self.pick(["ij", "bij", "bijk"])
        reads = [self.read(*indices) for _ in range(self.random.randint(1, 3))]
        return f"{self.target(indices)} = {' - '.join(reads)}" + self.pick(["", " + j"])

    def arguments(self, draw):
        choose, numbers = random.Random(f"{self.seed} {draw}"), np.random.default_rng([self.seed, draw])
        used = sorted({index for axes in self.arrays.values() for axis in axes for index in axis.split("+")})
        extents = {index: choose.choice(EXTENTS) for index in used}
        while np.prod(list(extents.values())) > MOST_POINTS:
            index = choose.choice(used)
            extents[index] = max(1, extents[index] // 2)
        arrays = {}
        for name, axes in self.arrays.items():
            shape = [sum(extents[index] - 1 for index in axis.split("+")) + 1 for axis in axes]
            steps = [choose.choice([1] * 8 + [2, -1]) for _ in axes]
            margin = choose.choice([0, 0, 1, 4])
            whole = numbers.integers(-2, 3, [n * abs(step) + margin for n, step in zip(shape, steps, strict=True)])
            whole = whole.astype(self.dtype, order=choose.choice("CCF"))
            arrays[name] = whole[(slice(margin, None),) * len(axes)][tuple(slice(None, None, s) for s in steps)]
        return arrays
