"""Random sums of products for matrix instructions: any layout, factor, filter and sink, on small whole numbers."""

import random

import ml_dtypes
import numpy as np

BF16 = ml_dtypes.bfloat16
TYPES = [(BF16, BF16)] * 4 + [(np.float16,) * 2, (np.float64,) * 2, (np.float32,) * 2, (np.float32, np.float64)]
TYPES += [(np.int8, np.int8), (np.uint8, np.int8), (np.int8, np.uint8), (np.uint8, np.uint8), (np.int8, BF16)]
FILTERS = ["k <= i", "k + 1 > j", "i <= j", "k % 3 != 0", "k <= i and k >= j - 9"]


class Program:
    def __init__(self, seed):
        self.seed, self.random, self.options = seed, random.Random(seed), dict(deterministic=True, tf32=True)
        pick = self.random.choice
        self.types = pick(TYPES)
        self.extents = {index: pick([5, 8, 16, 16, 19, 32, 48]) for index in "ijk"} | dict(b=2, r=3, s=pick([2, 8]))
        self.arrays = {}
        batch, more_rows, more_depth = pick(["", "", "b"]), pick(["", "", "s"]), pick(["", "r"])
        rows = self.read("A", batch + more_rows + "ik" + more_depth)
        if more_depth and self.random.random() < 0.7:
            rows = self.window(pick("ik"))
        item = f"{self.factor(rows, 'i')} * {self.factor(self.read('B', batch + 'jk' + more_depth), 'j')}"
        if self.random.random() < 0.3:
            item += f" if {pick(FILTERS)}" + pick(["", "", " else 0"])
        ranges = ", ".join(f"{index} in range({self.extents[index]})" for index in "k" + more_depth)
        total, outputs = f"sum[{ranges}]({item})", batch + more_rows + "i"
        if reducer := pick(["", "", "", "max", "argmin"]):
            total = f"{reducer}[j in range({self.extents['j']})]({total} - j % 3)"
        else:
            total, outputs = total + pick(["", "", " * 2 + (i < j)"]), outputs + "j"
        loops = ", ".join(f"{index} in range({self.extents[index]})" for index in outputs)
        self.source = f"C[{','.join(self.random.sample(outputs, len(outputs)))}] = {total} for {loops}"

    def read(self, name, indices):
        self.arrays[name] = self.random.sample(indices, len(indices))
        return f"{name}[{','.join(self.arrays[name])}]"

    def window(self, index):
        self.arrays["A"].remove("r")
        subscripts = [f"{own}+r-1" if own == index else own for own in self.arrays["A"]]
        return f"(A[{','.join(subscripts)}] ?? {self.random.choice('001')})"

    def factor(self, read, index):
        return self.random.choice([read] * 5 + [f"max({read}, 1)", f"({read} if k != {index} else 0)", f"({read} + 1)"])

    def arguments(self, draw):
        choose, numbers = random.Random(f"{self.seed} {draw}"), np.random.default_rng([self.seed, draw])
        arrays = {}
        for (name, axes), dtype in zip(self.arrays.items(), self.types, strict=True):
            shape = [self.extents[index] for index in axes]
            top = 3 if BF16 in self.types or np.dtype(dtype).kind == "f" else 256
            start = choose.choice([0, 0, 0, 1])
            values = numbers.integers(-top, top, start + np.prod(shape)).astype(dtype)
            if np.dtype(dtype).kind not in "iu" and choose.random() < 0.4:
                values[numbers.integers(len(values), size=2)] = np.inf, np.nan
            arrays[name] = values[start:].reshape(shape)
        return arrays
