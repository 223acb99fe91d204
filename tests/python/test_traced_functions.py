import functools
import math

import backends
import numpy as np
import pytest
import scipy.special
from compare import assert_same

import ricci
from ricci._call.kernel import Recipe
from ricci._frontends import tracing

X = np.array([-2.5, -1, -0.25, 0, 0.5, 1, 3])


def interpreted(function, *arrays):
    names = "uvw"[: len(arrays)]
    source = f"y[i] = h({', '.join(f'{name}[i]' for name in names)})"
    recipe = Recipe(source, functions=[tracing.trace("h", function, len(arrays))], interpret=True)
    return recipe.kernel()(**dict(zip(names, arrays, strict=True)))


def huber(v, delta=1.0):
    if abs(v) <= delta:
        return 0.5 * v**2
    return delta * (abs(v) - 0.5 * delta)


def newton(v):
    root = 1.0
    for _ in range(500):
        root -= (root * root - abs(v) - 1) / (2 * root)
    return root


@pytest.mark.parametrize(
    "function",
    [
        huber,
        newton,
        functools.partial(huber, delta=2),
        lambda v: max(v, 0) + min(v, 0.5, -v),
        lambda v: (v > 0 and v < 2) * 3.0 + (1 if not v else 2) + (-1 < v <= 1),
        lambda v: np.where(v > 0, np.log(abs(v) + 1), np.float64(2) ** v) + np.clip(v, None, 0.3),
        lambda v: divmod(v, 2)[1] + 7 // (v + 9) + round(v) + math.floor(v),
        lambda v: (v * 1j + 2).conjugate().imag + v.astype(np.int8),
        lambda v: v,
    ],
)
def test_a_function_means_what_it_does_in_python(function):
    np.testing.assert_allclose(interpreted(function, X), [function(v) for v in X], rtol=1e-14)


UFUNCS = [getattr(np, name, None) or getattr(scipy.special, name, None) for name in tracing.FUNCTIONS]


@pytest.mark.parametrize("ufunc", [f for f in UFUNCS if isinstance(f, np.ufunc) and f.nout == 1], ids=repr)
def test_every_ufunc(ufunc):
    x = X if any(types.startswith("d") for types in ufunc.types) else np.arange(7)
    arrays = [x, x[::-1]][: ufunc.nin]
    with np.errstate(all="ignore"):
        assert_same(interpreted(ufunc, *arrays), ufunc(*arrays))


def test_on_each_device(on_device):
    layer = ricci.kernel("z[i] = h(sum[j](A[i,j] * x[j])) + h(x[i], 2)", functions=dict(h=huber, unused=print))
    x = X.astype("f4")
    expected = np.float32([huber(v) + huber(v, 2) for v in x])
    assert_same(on_device.call(layer, dict(A=np.eye(7, dtype="f4"), x=x)), expected)


def test_a_traced_step_is_scanned():
    step = ricci.kernel("y[t] = f(y[t-1] ?? 0, x[t])", functions=dict(f=lambda s, x: 0.9 * s + x))
    assert "scan" in step.explain(x=np.ones(100_000))


def test_the_programs_names_mean_nothing_inside():
    kernel = ricci.kernel(
        "def exp(v) = 0\ny = tanh(inf)", functions=dict(tanh=lambda v: np.tanh(v) + np.exp(-np.inf * v))
    )
    assert kernel(inf=2.0) == np.tanh(2.0)


def test_a_name_is_not_defined_twice():
    with pytest.raises(ValueError, match="h is defined twice"):
        ricci.kernel("def h(v) = v\ny = h(x)", functions=dict(h=abs))(x=1)


def collatz(v):
    while v != 1:
        v = v // 2 if v % 2 == 0 else 3 * v + 1
    return v


def swallows(v):
    try:
        return math.sqrt(v)
    except Exception:
        return 0


@pytest.mark.parametrize(
    "function, reason",
    [
        (lambda v: math.exp(v), r"the math module(.|\n)*np.exp(.|\n)*test_traced_functions.py:\d+: .*math.exp"),
        (swallows, "the math module"),
        (lambda v: [1, 2][v], "a subscript"),
        (lambda v: X[v], "cannot be traced"),
        (lambda v: v in {1, 2}, "its argument's value"),
        (collatz, "ways through its branches"),
        (lambda v: None, "NoneType where a number is needed"),
        (lambda v: (v, v), "tuple where a number is needed"),
        (lambda v: v * X, "ndarray where a number is needed"),
        (scipy.special.j0, "ricci has no j0"),
        (np.max, "ricci has no max"),
        (lambda v: np.exp(v, dtype="f4"), "exp with dtype="),
        (lambda v: round(v, 2), "takes 1 of the 2"),
        (lambda u, v: u, "missing 1 required positional argument"),
        (lambda v: v if v > 0 else 1 / 0, "ZeroDivisionError"),
        (3, "maps names to functions"),
    ],
)
def test_why_a_function_cannot_be_traced(function, reason):
    with pytest.raises(TypeError, match=reason) as raised:
        ricci.kernel("y[i] = h(x[i])", functions=dict(h=function))
    assert isinstance(raised.value, ricci.Error)


def test_a_type_error_points_at_the_call():
    with pytest.raises(TypeError, match=r"y\[i\] = h\(x\[i\]\)\n +\^"):
        backends.CPU.call(ricci.kernel("y[i] = h(x[i])", functions=dict(h=lambda v: v << 1)), dict(x=X))
