"""Each skeleton against NumPy, at sizes on either side of a vector, a warp and a tile."""

import numpy as np
import pytest
from backends import CPU
from compare import assert_same

LENGTHS = [0, 1, 2, 3, 31, 32, 33, 63, 65, 255, 257, 271, 272, 273, 767, 769, 1023, 1025, 4099, 20_011]
SHAPES = [(1, 1), (3, 5), (33, 64), (64, 33), (2, 2100), (2100, 2), (130, 131), (5, 4096)]


def whole_numbers(shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)


def test_map(tiled):
    for length in LENGTHS:
        for start in (0, 1):
            x = whole_numbers(length + start)[start:]
            assert_same(tiled.run("y[i] = 2 * x[i] + i", x=x), 2 * x + np.arange(length, dtype=np.float32), 0)


@pytest.mark.parametrize("name", ["argmin", "argmax"])
def test_the_first_extreme_of_a_long_row(name):
    worst = np.inf if name == "argmin" else -np.inf
    for length in (300, 1025, 9000, 200_000):
        X = whole_numbers((17, length))
        X[1], X[2], X[3, 200::77], X[4, -1], X[5, :-1] = worst, 0.0, np.nan, -worst, worst
        X[2, 150:] = -0.0
        assert_same(CPU.run(f"a[i] = {name}[j](X[i,j])", X=X), getattr(X, name)(1))
        assert_same(CPU.run(f"a[i] = {name}[j](X[i,j] if j >= 280)", X=X), 280 + getattr(X[:, 280:], name)(1))
    assert_same(CPU.run(f"a[i] = {name}[j](X[i,j] > 2)", X=X), getattr(X > 2, name)(1))


def test_whole_sum(tiled):
    for length in LENGTHS:
        x = whole_numbers(length)
        assert_same(tiled.run("s = sum[i](x[i])", x=x), x.sum(), 0)


@pytest.mark.parametrize("order", "CF")
def test_rows_and_columns(tiled, order):
    for shape in SHAPES:
        X = np.asarray(whole_numbers(shape), order=order)
        assert_same(tiled.run("s[i] = 1 + sum[j](X[i,j])", X=X), 1 + X.sum(1), 0)


@pytest.mark.parametrize("bins", [1, 100, 30_000])
def test_scatter(tiled, bins):
    for length in LENGTHS[::3] + LENGTHS[-1:]:
        a, b, c = np.arange(length) * 7 % bins, whole_numbers(length), np.ones(bins, np.float32)
        tiled.run("c[a[i]] += b[i]", a=a, b=b, c=c)
        assert_same(c, np.float32(1 + np.bincount(a, b, bins)), 0)


def test_scan_of_one_row(tiled):
    for length in LENGTHS:
        x = whole_numbers(length)
        signs = np.float32(-1) ** np.arange(length, dtype=np.float32)
        assert_same(tiled.run("y[t] = x[t] - (y[t-1] ?? 0)", x=x), (x * signs).cumsum() * signs, 0)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.sweep
def test_scan_of_rows_backwards(tiled, order):
    for shape in SHAPES:
        X = np.asarray(whole_numbers(shape), order=order)
        assert_same(tiled.run("Y[b,t] = X[b,t] + (Y[b,t+1] ?? 0)", X=X), X[:, ::-1].cumsum(1)[:, ::-1], 0)
