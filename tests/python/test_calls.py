"""The Python interface on NumPy arrays."""

import concurrent.futures
import doctest
import re
import tomllib
import traceback

import numpy as np
import pytest
from programs import ROOT

import ricci

DISCOUNT = "y[t] = x[t] + g * (y[t-1] ?? 0)"


def test_the_docstring_runs():
    assert doctest.testmod(ricci) == (0, 2)


def test_lists_are_numpy_arrays():
    result = ricci.run(DISCOUNT, x=[1, 1], g=0.5)
    assert type(result) is np.ndarray
    assert result.tolist() == [1, 1.5]


def test_given_memory_is_the_result():
    x, out = np.ones(3), np.zeros(3)
    assert ricci.run("y[i] = 2 * x[i]", x=x, out=out) is out
    assert ricci.run("x[i] += y[i]", x=x, y=out) is x
    assert x.tolist() == [3, 3, 3]


def test_a_large_result_is_an_ordinary_array():
    result = ricci.run("y[i] = i for i in range(n)", n=1 << 20)
    result[0] = 5
    again = ricci.run("y[i] = -i for i in range(n)", n=1 << 20)
    assert (result[0], result[-1], again[-1]) == (5, 2**20 - 1, 1 - 2**20)


def test_one_kernel_takes_new_types_sizes_and_scalars():
    discount = ricci.kernel(DISCOUNT)
    for dtype, length, g in [(np.float32, 2, 0.5), (np.float32, 3, 2.0), (np.float64, 3, 0.25), (np.int32, 4, 3)]:
        expected = np.cumsum(g ** np.arange(length))
        np.testing.assert_array_equal(discount(g=g, x=np.ones(length, dtype)), expected)


def test_threads_share_a_kernel():
    discount = ricci.kernel(DISCOUNT)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        lasts = pool.map(lambda k: discount(x=np.full(200_000 + k, k, np.float32), g=0.5)[-1], range(32))
    assert list(lasts) == [2 * k for k in range(32)]


def test_explain_gives_types_ranges_and_reasons():
    text = ricci.kernel("y[b,t] = tanh(x[b,t] + (y[b,t-1] ?? 0))").explain(x=np.ones((2, 5), np.float32))
    for part in (
        "y: float32[2, 5], new",
        "b in range(0, 2), independent",
        "t in range(0, 5)\n",
        "no algebra, because of tanh(",
    ):
        assert part in text


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        (lambda: ricci.kernel("y[i] = x[i]")(np.ones(1)), TypeError, "by name"),
        (lambda: ricci.kernel(b"y = 1"), TypeError, "must be strings"),
        (lambda: ricci.kernel("y = 1", check="later"), ValueError, "deferred"),
        (lambda: ricci.run("y = x", x="1"), TypeError, "builtins.str"),
        (lambda: ricci.run("y = x", x=None), TypeError, "NoneType"),
        (lambda: ricci.run("y = x", x=2**64), ValueError, "does not fit"),
        (lambda: ricci.run("y[i] = x[i]", x=["a"]), TypeError, "x holds text"),
        (lambda: ricci.run("y[i] = x[i]", x=[[1], []]), ValueError, "not a rectangular list"),
        (lambda: ricci.run("y[i] = x[i]", x=np.ones(2, np.longdouble)), TypeError, "has elements of type"),
        (lambda: ricci.run("y[i] = x[i]", x=np.ma.masked_array([1], [True])), TypeError, "mask"),
        (lambda: ricci.run("y[i] = x[i,1]", x=[[1, 2], np.ma.masked_array([1, 2], [0, 1])]), TypeError, "mask"),
        (lambda: ricci.run("y[i] = x[i,1]", x=([1, 2], [1, np.ma.masked])), TypeError, "mask"),
        (lambda: ricci.run("y = x[0]", x=(circle := [], circle.append(circle))[0]), ValueError, "16 axes"),
        (lambda: ricci.run("x[i] = 0", x=np.frombuffer(bytes(9), "f4", offset=1)), ValueError, "read-only"),
        (lambda: ricci.run("y = 1", deterministic=True), TypeError, "run takes no options"),
        (lambda: ricci.run("y[i] = x[i]", x=[1], out=3), TypeError, "out must be an array"),
        (lambda: ricci.run("y[i] = 1 for i in range(n)", n=2**50), ricci.Error, "out of memory"),
    ],
)
def test_a_bad_call_says_why(call, kind, text):
    with pytest.raises(kind, match=text) as caught:
        call()
    assert isinstance(caught.value, ricci.Error)
    assert getattr(ricci, type(caught.value).__name__) is type(caught.value)
    assert re.match(r"ricci\.\w+: ", traceback.format_exception_only(caught.value)[0])


def test_the_version():
    assert ricci.__version__ == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def test_an_array_that_is_not_aligned_can_be_read():
    x = np.frombuffer(b"." + np.arange(3.0).tobytes(), offset=1)
    assert ricci.run("y[i] = 2 * x[i]", x=x).tolist() == [0, 2, 4]
