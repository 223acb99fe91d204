"""Reductions, filters, `??` and functions inside each other, at sizes where loops are and are not written out."""

import numpy as np
import pytest
from compare import assert_same
from gradients import gradient_of


@pytest.mark.parametrize("length", [40, 1000, 20_000])
@pytest.mark.parametrize("width", [3, 12, 21, 32])
def test_a_window_that_falls_back_as_a_whole(backend, width, length):
    x = np.arange(float(length))
    expected = np.concatenate([np.zeros(width - 1), np.convolve(x, np.ones(width), "valid")])
    found = backend.run("y[t] = (sum[k in range(w)](x[t-k]) ?? 0) for t in range(len(x))", x=x, w=width)
    assert_same(found, expected, 0)


@pytest.mark.parametrize("rows", [2, 1000, 5000])
def test_a_filtered_mean_of_sums(backend, rows):
    given = dict(A=np.ones((rows, 9, 3)), m=np.tile(np.arange(9) < 3, (rows, 1)))
    assert_same(backend.run("y[i] = mean[k](sum[j](A[i,k,j]) if m[i,k])", **given), np.full(rows, 3.0), 0)


@pytest.mark.parametrize("rows", [2, 4000])
def test_a_filtered_maximum_that_falls_back(backend, rows):
    source, A = "y[i] = (max[k](A[i,k] if m[k]) ?? 0)", np.random.default_rng(0).normal(size=(rows, 10))
    m = np.arange(10) % 3 == 1
    assert_same(backend.run(source, A=A, m=m), A[:, m].max(1), 0)
    assert_same(backend.run(source, A=A, m=m & ~m), np.zeros(rows), 0)


@pytest.mark.parametrize("rows", [1, 10_000])
def test_the_gradient_of_a_reduction_that_a_loop_repeats(backend, rows):
    backward = gradient_of(backend.kernel("y[i,j] = logsumexp[k](A[i,k]) for j in range(2)"), "A")
    given = {"A": np.zeros((rows, 2)), "grad y": np.ones((rows, 2)), "result y": np.full((rows, 2), np.log(2))}
    assert_same(backend.call(backward, given)[0], np.ones((rows, 2)))


@pytest.mark.parametrize("length", [2, 20_000])
def test_a_read_in_an_empty_reduction_says_nothing_of_its_bounds(backend, length):
    source = "y[i] = sum[k in range(K)](x[i]) + (x[i-1] ?? 7) for i in range(len(x) + 3)"
    assert_same(backend.run(source, x=np.ones(length), K=0), np.array([7] + [1.0] * length + [7, 7]), 0)


@pytest.mark.parametrize("length", [1, 20_000])
def test_a_subscript_in_a_function_does_not_widen_its_argument(backend, length):
    source = "def f(u) = u if (t[u] ?? 1) > 0 else u; y[i] = f(x[i] + x[i])"
    assert_same(backend.run(source, x=np.full(length, 200, np.uint8), t=np.ones(256)), np.full(length, 144, np.uint8))
