"""Steps that no scan's algebra holds: each kind runs in parallel, and gives what its loop gives."""

import re

import device
import numpy as np
import pytest
from backends import CPU, CPU_TINY, GPU, GPU_TINY, REFERENCE
from compare import assert_same

import ricci

GUESS = "starts from a guess"
STEPS = "for t in range(len(x)):\n"
FORWARD = f"""p[j] = 1 for j in range(len(A))\n{STEPS}
    q[j] = E[t,j] * sum[i](p[i] * A[i,j])
    p[j] = q[j] / sum[i](q[i])
    y[t,j] = p[j]"""
KALMAN = f"m = 0; P = 1\n{STEPS} K = (P + 0.01) / (P + 0.01 + u[t]); m += K * (x[t] - m); P = K * u[t]; y[t] = m"
ENVELOPE = f"e = 0\n{STEPS} e += (0.5 if abs(x[t]) > e else 0.1) * (abs(x[t]) - e); y[t] = e"
KEYED = f"s[j] = j for j in range(50)\n{STEPS}"

# The program, what `explain` says of it, and whether it has the loop's own bits.
KINDS = {
    "pivots": ("y[t] = u[t] / (3 + u[t] - (y[t-1] ?? 0))", "a Möbius map", False),
    "a continued fraction, backwards": ("y[t] = 1 + u[t] + 1 / (y[t+1] ?? inf)", "a Möbius map", False),
    "a forward pass": (FORWARD, "projective in 3 values", False),
    "max-plus": ("y[t,j] = E[t,j] + max[i]((y[t-1,i] ?? 0) + A[i,j])", "max-plus in 3", False),
    "min-plus in integers": ("y[t] = min((y[t-1] ?? 0) + k[t], (y[t-2] ?? 5) + 7)", "min-plus in 2", True),
    "log-sum-exp": ("y[t,j] = E[t,j] - 2 + logsumexp[i]((y[t-1,i] ?? 0) + A[i,j])", "log-sum-exp in 3", False),
    "a peak meter": ("y[t] = max(abs(x[t]), 0.999 * (y[t-1] ?? 0))", "max-times", False),
    "an automaton": ("y[t] = T[y[t-1] ?? 0, k[t]]", "a table of 4 states", True),
    "a position": (f"p = 0\n{STEPS} p = 1 if x[t] > 2 and p == 0 else -1 if x[t] < -2 and p == 0 else 0 if p * x[t] < -1 else p; y[t] = p", "a table of 3 states", True),
    "a path traced back": ("y[len(x)-1] = 1; y[t] = argmax[i](E[t,i] + A[i,y[t+1]])", "a table of 3 states", True),
    "a Kalman filter": (KALMAN, "a cascade of 2", False),
    "a follower and its sum": (ENVELOPE + "; c += e if t > 0 else 0; z[t] = c\nreturn y, z".replace("; c +=", "; c +="), "", False),
    "a follower": (ENVELOPE, GUESS, True),
    "saturation": ("y[t] = x[t] + 0.5 * (y[t-1] ?? 0) / (1 + abs(y[t-2] ?? 1))", GUESS, True),
    "chaos": ("y[t] = 3.9 * (y[t-1] ?? u[0] / 2) * (1 - (y[t-1] ?? u[0] / 2)) for t in range(len(u))", GUESS, True),
    "two types": (f"n = 0; s = 0\n{STEPS} n = 0 if s > 3 else n + 1; s = x[t] + (s / 2 if n > 1 else 0); y[t] = n\nreturn y, s", GUESS, True),
    "an echo": ("y[t] = x[t] + 0.8 * (y[t-37] ?? 0)", "37 apart", False),
    "two echoes, backwards": ("y[t] = x[t] + abs(y[t+20] ?? 1) / 2 - (y[t+50] ?? 0) / 4", "10 apart", True),
    "a ring": (f"r[j] = j for j in range(23)\n{STEPS} v = r[(t + 5) % 23]; r[(t + 5) % 23] = x[t] - abs(v) / 2; y[t] = v\nreturn y, r", "23 apart", True),
}  # fmt: skip
KINDS["a follower and its sum"] = (f"c = 0; {ENVELOPE}; c += e; z[t] = c\nreturn y, z", "", False)
ON_GPU = {
    "a plucked string": ("y[t] = x[t] + ((y[t-40] ?? 0) + (y[t-41] ?? 0)) / 2", "40 steps in a row", True),
    "a sum for each key": (KEYED + " s[k[t]] += x[t]; y[t] = s[k[t]]\nreturn y, s", "sorted by their key", False),
    "any step for each key": (KEYED + " y[t] = s[k[t] // 9]; s[k[t] // 9] = abs(y[t] - k[t])", "sorted by their key", True),
    "a mean for each key": (KEYED + " s[k[t]] += 1; m[k[t]] += (x[t] - m[k[t]]) / s[k[t]]; y[t] = m[k[t]]", "sorted by their key", False),
}  # fmt: skip
BACKENDS = [CPU_TINY, GPU_TINY, CPU, *[GPU] * device.REAL]
each_backend = pytest.mark.parametrize("backend", BACKENDS, ids=lambda backend: backend.name)


def inputs(source, n, dtype="f8"):
    random = np.random.default_rng(1)
    floats = dict(x=random.normal(size=n), u=0.5 + random.random(n), E=0.1 + random.random((n, 3)))
    floats |= dict(A=random.random((3, 3)) + 3 * np.eye(3), m=np.zeros(50))
    arrays = {name: array.astype(dtype) for name, array in floats.items()}
    arrays |= dict(k=random.integers(0, 50, n), T=np.array([random.permutation(4) for _ in range(50)], "u1").T.copy())
    return {name: array for name, array in arrays.items() if re.search(rf"\b{name}\[|\({name}\)", source)}


def length_for(backend):
    return 1500 if "tiny" in backend.name else 100_003


def check(backend, source, given, exact=True, options=None):
    def run(way):
        own = {name: array.copy() for name, array in given.items()}
        result = way.run(source, options, **own)
        return (*(result if isinstance(result, tuple) else [result]), *own.values())

    for got, expected in zip(run(backend), run(REFERENCE), strict=True):
        if exact or got.dtype.kind != "f":
            assert_same(got, expected)
        else:
            tolerance = 4000 * np.finfo(got.dtype).eps
            np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


def repairs_little(text):
    return "in order" not in re.sub(r"(?m)^.*(again, in order|first fault in order|serial_rows).*$", "", text)


@each_backend
@pytest.mark.parametrize("name", KINDS)
def test_kind(backend, name):
    source, explanation, exact = KINDS[name]
    given = inputs(source, length_for(backend), "f4" if len(name) % 2 else "f8")
    assert explanation in backend.explain(source, **given)
    check(backend, source, given, exact)


@pytest.mark.parametrize("backend", [GPU_TINY, *[GPU] * device.REAL], ids=lambda backend: backend.name)
@pytest.mark.parametrize("name", ON_GPU)
def test_kind_that_a_cpu_takes_in_order(backend, name):
    source, explanation, exact = ON_GPU[name]
    given = inputs(source, length_for(backend))
    assert explanation in backend.explain(source, **given)
    check(backend, source, given, exact)
