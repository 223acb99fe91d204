"""Every function and operator against NumPy and SciPy, and every pair of types against NumPy's promotion."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from backends import CPU, REFERENCE
from compare import assert_same
from scipy import special

ALIKE = "abs sign sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
ALIKE += " round isnan isinf isfinite real imag conj angle"
ON_COMPLEX = {f"{name}(a[i])": lambda a, b, name=name: getattr(np, name)(a) for name in ALIKE.split()}
ON_COMPLEX |= {"log1p(a[i])": lambda a, b: special.log1p(a)}  # NumPy's is inaccurate for small complex numbers
ON_COMPLEX |= {"rsqrt(a[i])": lambda a, b: 1 / np.sqrt(a), "sigmoid(a[i])": lambda a, b: 1 / (1 + np.exp(-a))}


def operators(symbols):
    return {f"a[i] {symbol} b[i]": lambda a, b, symbol=symbol: eval(f"a {symbol} b") for symbol in symbols.split()}


def binary(**functions):
    return {f"{name}(a[i], b[i])": function for name, function in functions.items()}


ON_COMPLEX |= operators("+ - * / ** == !=") | {"-a[i]": lambda a, b: -a}
ORDERED = operators("< <= > >= // %") | binary(min=np.minimum, max=np.maximum, fmin=np.fmin, fmax=np.fmax)
ORDERED |= {f"{name}(a[i])": lambda a, b, name=name: getattr(np, name)(a) for name in ("floor", "ceil", "trunc")}
ORDERED |= {"clip(a[i], 1, b[i])": lambda a, b: np.clip(a, 1, b)}
ON_REALS = ON_COMPLEX | ORDERED | binary(logaddexp=np.logaddexp, atan2=np.atan2, hypot=np.hypot, copysign=np.copysign)
ON_REALS |= {"cbrt(a[i])": lambda a, b: np.cbrt(a), "erf(a[i])": lambda a, b: special.erf(a)}
ON_REALS |= {"erfc(a[i])": lambda a, b: special.erfc(a), "lgamma(abs(a[i]))": lambda a, b: special.gammaln(abs(a))}
ON_INTEGERS = ORDERED | operators("+ - * & | << >> == !=") | binary(xor=np.bitwise_xor)
ON_INTEGERS |= {"~a[i]": lambda a, b: ~a, "-a[i]": lambda a, b: -a, "a[i] ** (b[i] & 7)": lambda a, b: a ** (b & 7)}
ON_INTEGERS |= {"abs(a[i])": lambda a, b: abs(a), "sign(a[i])": lambda a, b: np.sign(a)}


def pairs(values, dtype):
    return (np.array(column, dtype) for column in zip(*itertools.product(values, repeat=2), strict=True))


def check_table(backend, table, a, b, wide, ulps, scale=0):
    """One kernel computes all the rows of the table."""
    branches = list(table)
    while len(branches) > 1:
        step = next(size for size in (1, 2, 4, 8, 16, 32, 64) if -(-len(table) // size) == len(branches))
        halves = itertools.zip_longest(branches[::2], branches[1::2])
        branches = [f"where(f & {step}, {odd}, {even})" if odd else even for even, odd in halves]
    result = backend.run(f"y[f,i] = {branches[0]} for f in range({len(table)})", a=a, b=b)
    for (text, function), row in zip(table.items(), result, strict=True):
        with np.errstate(all="ignore"):
            expected = np.asarray(function(a.astype(wide), b.astype(wide))).astype(a.dtype)
        print(text)
        assert_same(row, expected, ulps, scale)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_reals(backend, dtype):
    a, b = pairs([0.0, -0.0, 1e-20, 0.3, -0.5, 1, -1, 1.5, 2.5, -3, 7, 30, -60, np.inf, -np.inf, np.nan], dtype)
    table = dict(ON_REALS)
    if dtype == np.float32:  # float64 would find other quotients
        table["a[i] // b[i]"] = lambda a, b: a.astype(dtype) // b.astype(dtype)
    check_table(backend, table, a, b, np.float64, 16 if dtype == np.float32 else 256, 1e-30)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh"])
def test_the_vectorised_functions_are_within_three_units(name, dtype):
    random, info = np.random.default_rng(0), np.finfo(dtype)
    patterns = random.integers(0, 256, 100_000 * info.dtype.itemsize, np.uint8).view(dtype)
    ordinary = random.uniform(-1, 1, 400_000) * np.tile([1, 3, 110, 760], 100_000)
    x = np.concatenate([patterns, ordinary, [0, -0.0, 1, -1, np.inf, -np.inf, info.max]], dtype=dtype)
    actual = CPU.run(f"y[i] = {name}(x[i])", x=x)
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(x.astype(np.longdouble))
        rounded = exact.astype(dtype)
        finite = np.isfinite(rounded) & (rounded != 0) & (abs(rounded) != info.max)
        assert np.max(abs(actual - exact)[finite] / np.spacing(abs(rounded[finite]))) <= 3
    np.testing.assert_allclose(actual[~finite], rounded[~finite], rtol=0, atol=info.smallest_subnormal)
    assert np.signbit(actual[rounded == 0]).tolist() == np.signbit(rounded[rounded == 0]).tolist()


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex(backend, dtype):
    a, b = pairs([0.3 + 0.4j, -2 + 0.1j, -2 - 0.1j, 1e-3j, 3, -0.5, 0.1 - 3j, 5 + 5j, -4, 2j], dtype)
    check_table(backend, ON_COMPLEX, a, b, np.complex128, 128)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.uint64])
def test_integers(backend, dtype):
    info = np.iinfo(dtype)
    values = [0, 1, 2, 7, 33, 100, info.max] + ([-1, -7, info.min] if info.min else [])
    check_table(backend, ON_INTEGERS, *pairs(values, dtype), dtype, 0)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_half_is_read_and_rounded_exactly(backend, dtype):
    halves = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        exact = halves.astype(np.float32)
        assert_same(backend.run("y[i] = float32(x[i])", x=halves), exact, 0)
        ties = exact[:-1] / 2 + exact[1:] / 2
        wide = np.concatenate([ties, np.nextafter(ties, np.inf), np.float32([65520, 1e30, 3.4e38, 1e-45])])
        assert_same(backend.run(f"y[i] = {np.dtype(dtype).name}(x[i])", x=wide), wide.astype(dtype), 0)


def test_arrays_promote_as_in_numpy():
    for one, other in itertools.product("?bhilBHILefdFD", repeat=2):
        a, b = np.ones(1, one), np.ones(1, other)
        assert_same(REFERENCE.run("y[i] = a[i] * b[i]", a=a, b=b), a * b)


def test_host_scalars_promote_as_in_numpy():
    for code, g in itertools.product("?bhilBHILefdFD", [True, 3, 0.5, 1j]):
        a = np.ones(1, code)
        assert_same(REFERENCE.run("y[i] = a[i] * g", a=a, g=g), a * g)
