"""Seeded random recurrences of a matrix, `S = gate * S + key * value`, in their many spellings."""

import random

import numpy as np
from random_programs import laid_out

GATES = ["g[b,t,h,i]"] * 3 + ["g[b,t,h,j]", "g[b,t,h]", "g[b,t,h]", "g[h]", "g[b,t]", "0.75", None]
MOODS = ["mild", "steep", "zeros", "negative", "growing", "huge", "special"]


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.gate, self.is_log = self.pick(GATES), self.chance(0.5)
        self.has_first, self.has_last, self.has_resets = self.chance(0.4), self.chance(0.3), self.chance(0.15)
        self.is_backward = self.chance(0.15)
        self.key = self.pick(["k[b,t,h,i]"] * 3 + ["k[b,t,i]"])
        self.product = self.pick(["{} * v[b,t,h,j]"] * 3 + ["v[b,t,h,j] * {} / 2", "w[b,t,h] * v[b,t,h,j] * {}"])
        self.product = self.product.format(self.key)
        self.source = "\n".join(self.pick([self.statements] * 3 + [self.block] * 2 + [self.border])())

    def pick(self, choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def gated(self, before):
        gate = f"exp({self.gate})" if self.is_log and self.gate != "0.75" else self.gate
        kept = f"{gate} * {before}" if self.gate else before
        return f"(0 if r[b,t] else {kept})" if self.has_resets else kept

    def reader(self, state):
        return self.pick(
            [f"o[b,t,h,j] = sum[i](q[b,t,h,i] * {state})"] * 3
            + [
                f"o[b,t,h,i] = sum[j]({state} * tanh(u[b,t,h,j])) + q[b,t,h,i]",
                f"o[b,t,h,j] = sum[i](q[b,t,h,i] * ({state} + {self.product}))",
                f"o[b,t,j] = sum[h,i](q[b,t,h,i] * {state}) / 4",
            ]
        )

    def statements(self):
        before = f"(S[b,t{'+' if self.is_backward else '-'}1,h,i,j] ?? {'s[b,h,i,j]' if self.has_first else 0})"
        lines = [f"p[b,t,h,i,j] = {self.product}"] * ("h" in self.key and self.chance(0.2))
        lines.append(f"S[b,t,h,i,j] = {self.gated(before)} + {'p[b,t,h,i,j]' if lines else self.product}")
        lines.append(self.reader(self.pick(["S[b,t,h,i,j]"] * 3 + [before])))
        return lines + self.ending(f"S[b,{0 if self.is_backward else 'v.shape[1]-1'},h,i,j]")

    def border(self):
        lines = ["S[b,0,h,i,j] = s[b,h,i,j]", f"S[b,t+1,h,i,j] = {self.gated('S[b,t,h,i,j]')} + {self.product}"]
        return [*lines, self.reader("S[b,t+1,h,i,j]"), *self.ending("S[b,v.shape[1],h,i,j]")]

    def block(self):
        state = "S[b,h,i,j]"
        step = self.pick(
            [
                [f"{state} = {self.gated(state)} + {self.product}"],
                [f"{state} = {self.gated(state)}", f"{state} += {self.product}"],
            ]
        )
        step.insert(self.pick([0, 2, 2]), self.reader(state))
        steps = "reversed(range(v.shape[1]))" if self.is_backward else "range(v.shape[1])"
        return [f"{state} = s[b,h,i,j]", f"for t in {steps}:", *(f"  {line}" for line in step), *self.ending(state)]

    def ending(self, last):
        return [f"l[b,h,i,j] = {last}", "return o, l"] if self.has_last else ["return o"]

    def arguments(self, mood, dtype=np.float64):
        numbers = np.random.default_rng([MOODS.index(mood), *self.source.encode()])
        sizes = random.Random(self.source)
        extents = dict(b=sizes.choice([1, 2]), t=sizes.choice([12, 13, 19]), h=2, i=sizes.choice([3, 4]), j=4)
        shapes = dict(q="bthi", u="bthj", v="bthj", w="bth", s="bhij", k=self.key[2:-1].replace(",", ""))
        values = {name: numbers.uniform(-1, 1, [extents[axis] for axis in axes]) for name, axes in shapes.items()}
        if "g[" in self.source:
            values["g"] = self.gates(numbers, [extents[axis] for axis in self.gate[2:-1].split(",")], mood)
        values = {name: value.astype(dtype) for name, value in values.items() if f"{name}[" in self.source}
        chosen = values[numbers.choice(sorted(values))]
        if mood == "special":
            chosen.flat[numbers.integers(chosen.size)] = np.nan
        if mood == "huge":
            values["v"] *= 1e12
        values |= dict(r=numbers.random((extents["b"], extents["t"])) < 0.2) if self.has_resets else {}
        return {name: laid_out(value, sizes, False) for name, value in values.items()}

    def gates(self, numbers, shape, mood):
        gates = numbers.uniform(0.5, 1.5 if mood == "growing" else 1, shape)
        odd = numbers.random(shape) < 0.5
        gates[odd] *= dict(steep=1e-15, zeros=0, negative=1 if self.is_log else -1).get(mood, 1)
        with np.errstate(divide="ignore"):
            return np.log(gates) if self.is_log else gates
