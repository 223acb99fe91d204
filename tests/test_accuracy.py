"""The accuracy rules that an answer's digits alone do not show: one value, wider halves, products, and zeros' signs."""

import device
import ml_dtypes
import numpy as np
import pytest
from compare import assert_same
from gradients import gradient_of
from numpy import inf, nan

bfloat16 = ml_dtypes.bfloat16


@pytest.fixture(params=["small", "large"])
def copies(request, on_device):
    """How many times to repeat a case."""
    return 1 if request.param == "small" else 20_000 if on_device.gpu and not device.REAL else 300_000


def gradient(backend, source, wanted, seed, **arguments):
    return backend.call(gradient_of(backend.kernel(source), [wanted]), arguments | {"grad y": seed})[0]


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(actual.view(np.uint8), expected.view(np.uint8))


@pytest.mark.parametrize(
    "source",
    [
        "m[i] = max[j](x[i,j]*s); e[i,j] = exp(x[i,j]*s - m[i]); z[i] = sum[j](e[i,j]); p[i,j] = e[i,j] / z[i]",
        "def e(i, j) = exp(s*x[i,j] + 1 - max[k](x[i,k]*s + 1)); p[i,j] = e(i, j) / sum[k](e(i, k))",
        "p[i,j] = exp(x[i,j]*s - logsumexp[k](x[i,k]*s))",
    ],
)
def test_a_softmax_of_huge_products(on_device, copies, source):
    x = np.tile(np.float32([0.1, 0.7]), (copies, 1))
    assert_same(on_device.run(source, x=x, s=1e12), np.tile(np.float32([0, 1]), (copies, 1)), 0)


def test_a_softmax_of_one_row(on_device, copies):
    source = "m = max[j](x[j]*s); e[j] = exp(x[j]*s - m); z = sum[j](e[j]); p[j] = e[j]/z"
    x = np.float32([0.1] * copies + [0.7])
    assert_same(on_device.run(source, x=x, s=1e12), np.float32([0] * copies + [1]), 0)


@pytest.mark.parametrize(("rows", "depth"), [(3, 5), (40, 64), (300, 300)])
def test_a_repeated_sum_equals_its_own_maximum(on_device, rows, depth):
    source = "def score(i, j) = sum[d](q[i,d] * k[j,d]); y[i] = sum[j](score(i, j) == max[n](score(i, n)))"
    q, k = np.random.default_rng(0).normal(size=(2, rows, depth)).astype(np.float32)
    assert_same(on_device.run(source, q=q, k=k), np.ones(rows, np.int64))


def test_the_gradient_of_a_huge_logsumexp(on_device, copies):
    x, one = np.full(copies, 0.7, np.float32), np.ones((), np.float32)
    found = gradient(on_device, "y = logsumexp[j](s * x[j])", "x", one, x=x, s=1e8)
    assert_same(found, np.full(copies, 1e8 / copies, np.float32))


def test_the_gradient_of_a_huge_log_softmax(on_device, copies):
    x, seed = np.tile(np.float32([0.1, 0.7]), (copies, 1)), np.tile(np.float32([0, 0.3]), (copies, 1))
    found = gradient(on_device, "y[i,j] = x[i,j]*s - logsumexp[k](x[i,k]*s)", "x", seed, x=x, s=1e12)
    assert_same(found, np.zeros_like(x), 0)


def test_naming_a_half_value_does_not_round_it(on_device, copies):
    source, x = "m[n] = logsumexp[c](x[n,c]); y[n,c] = exp(x[n,c] - m[n])", np.full((copies, 2), 300, bfloat16)
    assert_same(on_device.run(source, x=x), np.full_like(x, 0.5), 0)
    expected = np.full(copies, 300, bfloat16), np.full_like(x, 0.5)
    assert_same(on_device.run(source + "; return m, y", x=x), expected, 0)
    assert_same(on_device.run(source, dict(regroup=False), x=x), np.ones_like(x), 0)


PRODUCTS = {
    "a zero and then an overflow": (lambda n: np.arange(2000.0 * n), 0),
    "factors that cancel": (lambda n: np.tile(np.float32([2, 0.5]), 4000 * n), 1),
    "complex ones": (lambda n: np.tile(np.complex128([2j, -0.5j]), 4000 * n), 1),
    "an underflow and then an overflow": (lambda n: np.repeat(np.float32([0.5, 4]), 200 * n), 0),
    "an overflow": (lambda n: np.full(201 * n, -2, np.float32), -inf),
    "subnormal factors": (lambda n: np.tile(np.float32([2.0**100, 2.0**-140, 2.0**40]), 20 * n), 1),
    "a zero and an infinity": (lambda n: np.float32([0] + [1] * 99 * n + [inf]), nan),
}


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("repeats", [1, 101])
def test_a_product_overflows_only_if_its_loop_does(on_device, name, repeats):
    make, expected = PRODUCTS[name]
    x = make(repeats)
    assert_same(on_device.run("p = prod[i](x[i])", x=x), np.array(expected, x.dtype), 0)


@pytest.mark.parametrize(
    "source",
    [
        "p[k] = prod[i in range(ends[k])](x[i])",
        "p[k] = prod[i](x[i] * w[k])",
        "p[k] = w[k]; p[k] *= x[i]",
        "p[k] = w[k]; p[a[i]] *= x[i]",
        "p[k] = prod[i](x[i] * w[k]) / max[i](x[i] * w[k] / 2)",
    ],
)
@pytest.mark.sweep
def test_every_spelling_of_a_product(on_device, source):
    x, w = np.tile(np.float32([2, 0.5]), 40_000), np.ones(64, np.float32)
    given = dict(x=x, w=w, ends=np.full(64, len(x)), a=np.arange(len(x)) // 2 % 64)
    assert_same(on_device.run(source, **{name: given[name] for name in given if f"{name}[" in source}), w, 0)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([1e-30, 1e-30], [1e-30, 1e-30]),
        ([1e30, 1e30], [1e30, 1e30]),
        ([1e-30, -2, 1e-20], [-2e-20, 0, -2e-30]),
        ([0, 1e30, 1e30], [inf, 0, 0]),
        ([0, 1e30, 1e30, 1e-30], [1e30, 0, 0, 0]),
        ([0, 1e-30, 1e-30, 1e30], [1e-30, 0, 0, 0]),
        ([0, 0, 1e30, 1e30], [0, 0, 0, 0]),
    ],
)
def test_the_gradient_of_a_product_that_is_out_of_range(on_device, copies, x, expected):
    x, expected = np.tile(np.float32(x), (copies, 1)), np.tile(np.float32(expected), (copies, 1))
    assert_same(gradient(on_device, "y[r] = prod[i](x[r,i])", "x", np.ones(copies, np.float32), x=x), expected)


def test_the_gradient_of_one_long_product_that_underflows(on_device, copies):
    x = np.float32([1e-30] + [1] * (copies - 1) + [1e-30])
    found = gradient(on_device, "y = prod[i](x[i])", "x", np.ones((), np.float32), x=x)
    assert_same(found, np.where(x == 1, 0, x))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, bfloat16])
@pytest.mark.parametrize("update", ["c[a[i]] += x[i]", "c[a[i]] = max(c[a[i]], x[i])", "c[a[i]] *= x[i]"])
@pytest.mark.parametrize("count", [100, 70_000])
@pytest.mark.sweep
def test_a_bin_that_no_update_names_keeps_its_bits(on_device, count, update, dtype):
    c = np.array([1, -0.0, nan, inf, 1], dtype)
    c[2:4].view(f"u{c.itemsize}")[:] += 1  # a NaN with a payload, and one that signals
    before = c.copy()
    on_device.run(update, c=c, a=np.zeros(count, np.int64), x=np.ones(count, dtype))
    assert_same_bits(c[1:], before[1:])


@pytest.mark.parametrize("source", ["c[a[i]] += x[i]", "c[0] += x[i] * a[i]"])
def test_updates_of_minus_zero_leave_it(on_device, copies, source):
    c = np.float32([-0.0, -0.0])
    on_device.run(source, c=c, a=np.zeros(10 * copies, np.int8), x=np.full(10 * copies, -0.0, np.float32))
    assert_same_bits(c, np.float32([-0.0, -0.0]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("step", ["y[t-1] + x[t]", "0.5 * y[t-1] + x[t]", "min(y[t-1] + x[t], 1)"])
@pytest.mark.parametrize("count", [10, 100_000])
@pytest.mark.sweep
def test_a_scan_of_minus_zeros(on_device, count, step, dtype):
    x = np.full(count, -0.0, dtype)
    assert_same_bits(on_device.run(f"y[0] = x[0]; y[t] = {step}", x=x), x)


def test_a_running_product_keeps_the_sign_of_its_zero(on_device):
    x = np.random.default_rng(0).choice([-1.0, 1.0], 100_000)
    x[5] = 0
    assert_same_bits(on_device.run("y[0] = x[0]; y[t] = y[t-1] * x[t]", x=x), x.cumprod())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_zero_that_was_an_integer_has_no_sign(on_device, copies, dtype):
    x = np.tile(np.array([-0.5, -0.0, 0.5], dtype), copies)
    assert_same_bits(on_device.run(f"y[i] = {x.dtype}(int16(x[i]))", x=x), np.zeros_like(x))
