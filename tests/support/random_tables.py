"""Random programs that reduce, gather from, or multiply away a table of products."""

import re

import numpy as np

PRODUCTS = ["sum[d](x[n,d] * W[c,d])", "sum[d](x[n,d] * V[d,c])", "sum[d](tanh(x[n,d]) * W[c,d])"]
SCORES = [
    "{}",
    "{} + b[c]",
    "3 * tanh({} / 3)",
    "{} * a[n]",
    "{} if c <= n + 3 else -inf",
    "{} if c >= y[n] or c % 5 == 4 else -inf",
    "max({}, 0) + r[n - c + b.shape[0] - 1]",
]
# Each gives t from z.
TABLES = [
    "t[n,c] = exp(z[n,c])",
    "t[n,c] = exp(z[n,c] - logsumexp[k](z[n,k]))",
    "m[n] = max[c](z[n,c]); e[n,c] = exp(z[n,c] - m[n]); t[n,c] = e[n,c] / sum[k](e[n,k])",
    "m[n] = max[c](z[n,c]); s[n] = sum[c](exp(z[n,c] - m[n])); l[n] = m[n] + log(s[n]); t[n,c] = exp(z[n,c] - l[n])",
    "t[n,c] = sigmoid(z[n,c]); t[n,c] += sum[d](x[n,d] * V[d,c])",
    "u[c] = sum[n](exp(z[n,c])); t[n,c] = exp(z[n,c]) / (1 + u[c])",
    "t[n,c] = exp(z[n,c]) * sum[d](x[n,d] * V[d,c]) if y[n] != 1 else 0",
]
READERS = [
    "{} = mean[n](logsumexp[c](t[n,c]) - t[n,y[n]])",
    "{}[n] = logsumexp[c](t[n,c]) - t[n,y[n]] if y[n] != 2 else 0",
    "{}[n,d] = sum[c](t[n,c] * W[c,d])",
    "{}[c,d] = sum[n](t[n,c] * x[n,d])",
    "{}[n,d] = sum[c](t[n,c] * W[c,d] if t[n,c] > 0.3)",
    "{}[c] = mean[n](t[n,c] * a[n]) + b[c]",
    "{} = sum[n,c](t[n,c] ** 2)",
    "{}[n] = t[n,0] + (t[n,y[n] + 2] ?? 1)",
    "{}[n] = var[c](t[n,c])",
    "{}[n] = argmax[c](t[n,c] + b[c])",
    "{} = sum[n](sum[c](t[n,c]) * a[n])",
    "{}[c] = t[b.shape[0] % 3,c] - min[n](t[n,c] + a[n])",
]


def program(seed):
    """Its source, and its arguments."""
    random = np.random.default_rng(seed)
    readers = [random.choice(READERS).format(f"o{k}") for k in range(random.integers(1, 3))]
    lines = ["z[n,c] = " + random.choice(SCORES).format(random.choice(PRODUCTS)), random.choice(TABLES), *readers]
    source = "\n".join(lines) + "\nreturn " + ", ".join(f"o{k}" for k in range(len(readers)))
    n, c = random.permutation([random.integers(17, 26), random.integers(20, 70)])
    d = random.integers(2, 5)
    shapes = dict(x=(n, d), W=(c, d), V=(d, c), a=(n,), b=(c,), r=(n + c - 1,))
    arguments = {name: random.uniform(-1, 1, shape) for name, shape in shapes.items()}
    arguments["y"] = random.integers(c, size=n)
    return source, {name: value for name, value in arguments.items() if re.search(rf"\b{name}[.[]", source)}
