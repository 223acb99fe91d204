"""Random programs with a table of scores: attention in many spellings, kernel sums, and two layers."""

import random
import re

import ml_dtypes
import numpy as np

MASKS = [None, None, "j <= i", "j <= i", "j <= i + 3", "0 <= i - j < 9", "abs(i - j) <= 20 or j < 2"]
MASKS += ["i // 16 == j // 16", "j < n[b]", "not j > i", "doc[i] == doc[j % len(doc)]", "j <= i and j < n[b]"]
CHANGES = ["{}", "{} / 3", "{} * g", "2 * tanh({} / 2)", "{} - 0.1 * (h + 1) * abs(i - j)", "{} + lag[i - j + 70]"]
CHANGES += ["{} + key[b,j]", "{} * (1 + 0.1 * row[i])", "{} + pair[i,j]"]
TYPES = ["f4", "f4", "f8", "f2", ml_dtypes.bfloat16, ml_dtypes.bfloat16]


class Program:
    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        pick = self.random.choice
        self.options = dict(deterministic=self.random.random() < 0.1)
        self.dtype = np.dtype(pick(TYPES))
        self.sizes = dict(b=pick([1, 2]), h=pick([1, 2]), i=pick([5, 19, 33, 48]), d=pick([4, 8, 16, 20]))
        self.sizes |= dict(j=pick([max(self.sizes["i"], 17), 17, 32, 50]), e=pick([self.sizes["d"] % 20 or 5, 3, 16]))
        self.mask, self.is_transposed = pick(MASKS), self.random.random() < 0.2
        self.k, self.v = pick([("k[b,h,j,d]", "v[b,h,j,e]")] * 3 + [("k[b,h//2,j,d]", "v[b,h//2,j,e]")])
        items = [f"q[b,h,i,d] * {self.k}"] * 4 + [f"g * {self.k} * q[b,h,i,d]", f"abs(q[b,h,i,d]) * {self.k}"]
        score = pick([f"sum[d]({item})" for item in items] + [f"-0.1 * sum[d]((q[b,h,i,d] - {self.k}) ** 2)"])
        self.score = pick(CHANGES).format(score)
        self.source = pick([self.by_logsumexp, self.by_maximum, self.filtered, self.ragged, self.unnormalised])()
        if self.random.random() < 0.1:
            self.source = self.by_lags()

    def masked(self):
        if not self.mask:
            return f"s[b,h,i,j] = {self.score}"
        forms = [f"{self.score} if {self.mask} else -inf", f"{self.score} + (0 if {self.mask} else -inf)"]
        return "s[b,h,i,j] = " + self.random.choice([*forms, f"where(not ({self.mask}), -inf, {self.score}) * 0.5"])

    def by_logsumexp(self):
        return f"""{self.masked()}
m[b,h,i] = logsumexp[j](s[b,h,i,j])
o[b,h,i,e] = sum[j](exp(s[b,h,i,j] - m[b,h,i]) * {self.v})
return o{self.random.choice(["", ", m"])}"""

    def by_maximum(self):
        start = f"{self.masked()}\nw[b,h,i,j] = exp(s[b,h,i,j] - max[l](s[b,h,i,l]))\n"
        return start + self.random.choice(
            [
                f"p[b,h,i,j] = w[b,h,i,j] / sum[l](w[b,h,i,l])\no[b,h,i,e] = p[b,h,i,j] * {self.v}",
                f"o[b,i,h,e] = sum[j](w[b,h,i,j] * {self.v}) / sum[j](w[b,h,i,j]) + row[i]",
                f"o[b,h,i,e] = sum[j](w[b,h,i,j] * {self.v} * (uniform(1, h, i, j) > 0.2)) / sum[j](w[b,h,i,j])",
            ]
        )

    def filtered(self):
        test = f" if {self.mask}" if self.mask else ""
        return f"""s[b,h,i,j] = {self.score}
m[b,h,i] = logsumexp[j](s[b,h,i,j]{test})
o[b,h,i,e] = sum[j](exp(s[b,h,i,j] - m[b,h,i]) * {self.v}{test})"""

    def ragged(self):
        columns = f"j in range({self.random.choice(['', 'max(0, i - 6), '])}min(i + 1, k.shape[2]))"
        return f"""s[b,h,i,j] = {self.score}
m[b,h,i] = logsumexp[{columns}](s[b,h,i,j])
o[b,h,i,e] = sum[{columns}](exp(s[b,h,i,j] - m[b,h,i]) * {self.v})"""

    def by_lags(self):
        k, v = (one.replace(",j,", ",i-w,") for one in (self.k, self.v))
        return f"""s[b,h,i,w] = (sum[d](q[b,h,i,d] * {k}) + lag[w]) ?? -inf for w in range(18), i in range(len(row))
m[b,h,i] = logsumexp[w](s[b,h,i,w])
o[b,h,i,e] = sum[w](exp(s[b,h,i,w] - m[b,h,i]) * ({v} ?? 0))"""

    def unnormalised(self):
        weight = self.random.choice(["sigmoid({})", "max({}, 0)", "{}", "exp({} / 9)"]).format("s[b,h,i,j]")
        if self.mask:
            weight = f"({weight} if {self.mask} else 0)"
        last = [f"o[b,h,i,e] = sum[j]({weight} * {self.v})"] * 3 + [f"o[b,h,j] = sum[i]({weight})"]
        return f"s[b,h,i,j] = {self.score}\n" + self.random.choice([*last, "o[b,h,i] = min[j](s[b,h,i,j])"])

    def arguments(self, draw):
        """From draw 1 on, one number is not finite."""
        numbers = np.random.default_rng([self.seed, draw])
        axes = dict(q="bhid", k="bhjd", v="bhje", key="bj", row="i", pair="ij")
        given = {name: numbers.normal(size=[self.sizes[axis] for axis in own]) / 2 for name, own in axes.items()}
        given["lag"] = numbers.normal(size=140)
        if draw > 0:
            spoiled = given[numbers.choice(["q", "k", "v", "v"])]
            spoiled.flat[numbers.integers(spoiled.size)] = numbers.choice([np.nan, np.inf, -np.inf])
        given = {
            name: np.asarray(value, self.dtype, "F" if self.is_transposed else "C") for name, value in given.items()
        }
        given |= dict(
            g=0.4, n=numbers.integers(self.sizes["j"] + 1, size=self.sizes["b"]), doc=np.arange(self.sizes["i"]) // 7
        )
        return {name: value for name, value in given.items() if name in re.findall(r"\w+", self.source)}
