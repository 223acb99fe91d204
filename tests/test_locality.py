"""What a CPU keeps in its cache between launches: arrays that are overwritten in place, and interleaved recurrences."""

import random

import backends
import numpy as np
import pytest
from compare import assert_same
from seeds import seeds

import ricci

FORWARD = "y[k,s] = min(abs(X[k,s] - (y[k-1,s] ?? 0)), 5)\n"
BACK = "z[k,s] = max(abs({} - (z[k+1,s] ?? 0)), 1) % 7 for k in range(len(X)), s in range(X.shape[1])\n"


def table(rows, columns, order="C"):
    return np.random.default_rng(0).integers(-4, 5, (rows, columns)).astype(np.float64, order=order)


def is_interleaved(plan):
    return "goes on to its rows of the next launch" in plan


@pytest.mark.parametrize(
    "read, returned, interleaves, tables",
    [
        ("y[k,s]", "z", True, 0),
        ("y[k,s]", "y, z", True, 0),
        ("y[k,s] + y[0,s]", "z", True, 1),
        ("y[k,X.shape[1]-1-s]", "z", False, 1),
        ("y[k,s] + y[k,0]", "z", False, 1),
        ("y[k,(s+1) % X.shape[1]]", "z", False, 1),
    ],
)
def test_a_sweep_there_and_back(read, returned, interleaves, tables):
    source, X = FORWARD + BACK.format(read) + f"return {returned}", table(40, 3000)
    plan = ricci.kernel(source).explain(X=X)
    assert (is_interleaved(plan), plan.scratch_bytes // X.nbytes) == (interleaves, tables), plan
    assert_same(ricci.run(source, X=X), backends.REFERENCE.run(source, X=X))


def test_a_plain_loop_there_and_back():
    def thomas(a, b, c, d):
        n, m = d.shape
        w, x = np.empty_like(d), np.empty_like(d)
        for s in range(m):
            w[0, s], x[0, s] = c[0, s] / b[0, s], d[0, s] / b[0, s]
            for k in range(1, n):
                pivot = b[k, s] - a[k, s] * w[k - 1, s]
                w[k, s] = c[k, s] / pivot
                x[k, s] = (d[k, s] - a[k, s] * x[k - 1, s]) / pivot
            for k in range(n - 2, -1, -1):
                x[k, s] -= w[k, s] * x[k + 1, s]
        return x

    X = table(30, 3000)
    arguments = dict(a=X, b=X + 20, c=X[::-1].copy(), d=X + 1)
    assert is_interleaved(ricci.jit(thomas).explain(**arguments))
    np.testing.assert_allclose(ricci.jit(thomas)(**arguments), thomas(**arguments), atol=1e-14)


def test_a_map_overwrites_what_it_reads_last():
    source, X = "y[k,s] = X[k,s] + (y[k-1,s] ?? 0); z[k,s] = y[k,s] - max[i,j](y[i,j])\nreturn z", table(400, 3000)
    assert ricci.kernel(source).explain(X=X).scratch_bytes < X.nbytes
    assert_same(ricci.run(source, X=X), X.cumsum(0) - X.cumsum(0).max())


def test_an_input_that_is_also_the_result():
    source = (
        "y[k,s] = min(abs(X[k,X.shape[1]-1-s] - (y[k-1,s] ?? 0)), 5) for k in range(len(X)), s in range(X.shape[1])\n"
    )
    source += BACK.format("y[k,s]") + "return z"
    X = table(40, 3000)
    expected = backends.REFERENCE.run(source, X=X)
    assert_same(ricci.run(source, X=X, out=X), expected)


def random_sweeps(seed):
    """Recurrences over the same rows, which read and overwrite each other's tables here and there."""
    choose = random.Random(seed)
    places = ["k,s"] * 8 + ["K-1-k,s", "0,s", "k,S-1-s", "k,0", "k,(s+1) % S"]
    names, lines = ["X", "W"], []
    for number in range(choose.randint(2, 4)):
        target = choose.choice([f"y{number}"] * 3 + names[1:])
        others = [name for name in names if name != target]
        reads = [f"{name}[{choose.choice(places)}]" for name in [others[-1], choose.choice(others)]]
        reads = reads[: choose.randint(1, 2)] + [f"{target}[k,s]"] * (target in names and choose.random() < 0.5)
        before, steps = choose.choice([("k-1", "range(K)"), ("k+1", "reversed(range(K))")])
        step = choose.choice([f"({target}[{before},s] ?? 0)"] * 4 + ["1"])
        lines += [f"{target}[k,s] = abs({' + '.join(reads)} - {step}) % 7 for k in {steps}, s in range(S) in order"]
        names += [target] * (target not in names)
    block = choose.random() < 0.2
    if block:
        lines = ["for n in range(3):", *(f"  {line}" for line in [*lines, f"W[k,s] = {names[-1]}[k,s] + n"])]
    return "\n".join([*lines, f"r = W[0,0] + X[0,0]\nreturn r, {'W' if block else names[-1]}"])


def sweeps_arguments(seed):
    choose = random.Random(seed)
    K, S = choose.choice([5, 20, 35]), choose.choice([19, 40, 70])
    return dict(X=table(K, S, choose.choice("CCF")), W=table(K, S, choose.choice("CCF")) + 1, K=K, S=S)


@pytest.mark.parametrize("seed", seeds(24))
@pytest.mark.sweep
def test_random_sweeps(seed):
    source = random_sweeps(seed)
    print(source)
    expected = backends.REFERENCE.run(source, **sweeps_arguments(seed))
    assert_same(backends.CPU_TINY.run(source, **sweeps_arguments(seed)), expected)


def test_some_random_sweeps_are_interleaved_and_some_not():
    plans = [backends.CPU_TINY.explain(random_sweeps(seed), **sweeps_arguments(seed)) for seed in range(24)]
    assert 3 <= sum(map(is_interleaved, plans)) <= 20
