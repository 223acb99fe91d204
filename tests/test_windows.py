"""Reductions over windows: their values, their faults and gradients, and a cost that does not follow their width."""

import dataclasses
import re

import backends
import numpy as np
import pytest
import random_windows
from compare import assert_same
from gradients import gradient_of, noise_like, outputs_of
from numpy.lib.stride_tricks import sliding_window_view
from outcomes import check_function, outcome
from seeds import CHOSEN, seeds

import ricci

SEEDS = seeds(24)
UNSLID = dataclasses.replace(backends.RAISED_TINY, tuning=backends.TINY_CPU | dict(sliding_items=1 << 30))


def slides(plan):
    return "suffixes" in plan


def noise(shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


ALL_OF_X = " for t in range(len(x))"
SPELLINGS = {
    **{name: f"y[t] = {name}[k in range(w)](x[t+k])" for name in ("sum", "prod", "argmin", "logsumexp", "std")},
    "padded": "y[t] = max[k in range(w)](x[t-k] ?? -inf)" + ALL_OF_X,
    "with no value at the edge": "y[t] = mean[k in range(w)](x[t-k]) ?? nan" + ALL_OF_X,
    "filtered": "y[t] = last[k in range(w)](x[t+k] if x[t+k] > 0) ?? nan" + ALL_OF_X,
    "clipped": "y[t] = mean[k in range(max(0, t-w+1), t+1)](x[k] if not isnan(x[k]))" + ALL_OF_X,
    "padded with the middle": "y[t] = max[k in range(-w, w)](x[t+k] ?? x[t])" + ALL_OF_X,
    "shifted": "y[t] = min[k in range(w)](x[t] - x[t+k]) for t in range(len(x) - w)",
    "a band": "y[t] = max[k](x[k] if t - w < k <= t)" + ALL_OF_X,
    "a band about the middle": "y[t] = sum[k](x[k] if abs(k - t) < w)" + ALL_OF_X,
    "down columns": "y[t,c] = min[k in range(w)](X[t+k,c])",
    "square": "y[i,j] = mean[p in range(w), q in range(w)](X[i+p,j+q])",
    "centred": "m[t] = mean[k in range(w)](x[t+k]); y[t] = sum[k in range(w)]((x[t+k] - m[t]) * x[t+k])",
    "an update": "y = zeros(len(x) - w); y[t] += x[t+k] for t in range(len(y)), k in range(w)",
    "loops": "for t in range(len(x) - w):\n  s = x[t]\n  for k in range(t, t + w):\n    s = max(s, x[k])\n  y[t] = s",
}


def plan_at(source, w, length=1 << 20, wanted=()):
    arrays = dict(x=np.empty(length, np.float32), X=np.empty((2048, length >> 9), np.float32))
    arrays = {name: array for name, array in arrays.items() if f"{name}[" in source}
    return ricci.kernel(source).explain("cuda", *[list(arrays)] * bool(wanted), w=w, **arrays)


def work_of(plan):
    return sum(launch.times * (launch.operations + launch.bytes_moved) for launch in plan.launches)


@pytest.mark.parametrize("name", SPELLINGS)
def test_cost_does_not_follow_the_width(name):
    narrow, wide = (plan_at(SPELLINGS[name], w) for w in (40, 1000))
    assert slides(narrow) and work_of(wide) < 3 * work_of(narrow)


@pytest.mark.parametrize("name", ["sum", "std", "padded", "clipped", "a band about the middle"])
def test_nor_does_that_of_a_gradient(name):
    narrow, wide = (plan_at(SPELLINGS[name], w, wanted=True) for w in (40, 1000))
    assert work_of(wide) < 3 * work_of(narrow)
    assert all(launch.operations < 100_000 for launch in wide.launches if launch.is_serial)


def test_time_and_scratch_grow_linearly():
    short, long = (plan_at(SPELLINGS["sum"], 1000, length) for length in (1 << 20, 1 << 24))
    assert work_of(long) < 17 * work_of(short) and long.scratch_bytes <= 4 << 24
    assert sum(launch.bytes_moved for launch in long.launches) < 5.1 * (4 << 24)  # two passes


def test_windows_stay_apart(on_device):
    """No infinity, NaN or huge value leaves a trace in a window that does not hold it."""
    x, w = noise(3000), 50
    x[[100, 400, 700, 720, 1000, 1500]] = np.inf, np.nan, np.inf, -np.inf, 1e30, -1e18
    x[2000:2200] = 0.1
    source = "; ".join(f"{name}_[t] = {name}[k in range(w)](x[t+k])" for name in ("sum", "max", "var"))
    source += "\nreturn sum_, max_, var_"
    assert slides(on_device.explain(source, x=x, w=w))
    total, peak, variance = on_device.run(source, x=x, w=w)
    windows = sliding_window_view(x.astype(np.float64), w)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(total, windows.sum(1), rtol=1e-5, atol=1e-5)
        np.testing.assert_array_equal(peak, windows.max(1))
        np.testing.assert_allclose(variance, windows.var(1).astype(np.float32), rtol=1e-5, atol=1e-20)
    assert not variance[2000:2151].any()


def test_a_weight_of_zero_hides_a_huge_item():
    x, ok = noise(60, float), np.arange(60) % 7 > 0
    source = "y[t] = sum[k in range(9)](w[t+k] * (x[t+k] - x[t+4])) for t in range(52)"
    given = dict(w=ok * 0.5, x=np.where(ok, x, 1e200))
    assert slides(backends.CPU_TINY.explain(source, **given))
    np.testing.assert_allclose(backends.RAISED_TINY.run(source, **given), backends.REFERENCE.run(source, **given))


@pytest.mark.parametrize(("dtype", "size"), [("f4", 1e-25), ("f8", 1e-170), ("f4", 1e25)])
@pytest.mark.parametrize(
    "item", ["(p[t+k] / m[t])**2", "((p[t+k] - 2 * m[t]) / m[t])**2", "p[t+k] / m[t] * p[t+k] / m[t]"]
)
def test_a_scale_that_keeps_items_in_range_still_does(dtype, size, item):
    source = f"m[t] = max[k in range(40)](p[t+k]); y[t] = sum[k in range(40)]({item})"
    np.testing.assert_allclose(backends.RAISED_TINY.run(source, p=np.full(300, size, dtype)), 40, rtol=1e-5)


def test_moments_of_data_far_from_zero(on_device):
    X, w = noise((700, 9)) + np.float32(1e5), 64
    source = """
        m[t,c] = mean[k in range(w)](X[t+k,c])
        v[t,c] = mean[k in range(w)]((X[t+k,c] - m[t,c])**2)"""
    assert slides(on_device.explain(source, X=X, w=w))
    expected = sliding_window_view(X.astype(np.float64), w, axis=0).var(-1)
    np.testing.assert_allclose(on_device.run(source, X=X, w=w), expected, rtol=1e-5)


@pytest.mark.parametrize("w", [0, 1, 2, 3, 19, 20, 39, 40, 41, 100])
@pytest.mark.parametrize("name", ["sum", "padded", "with no value at the edge", "clipped"])
def test_widths(name, w):
    source = SPELLINGS[name].replace("?? -inf)", "?? -inf) ?? 0") + " for t in range(len(x) - w + 1)" * (name == "sum")
    x = np.arange(40.0) % 7
    assert_same(backends.RAISED_TINY.run(source, x=x, w=w), backends.REFERENCE.run(source, x=x, w=w))


def test_a_window_of_time(on_device):
    x, stamps = np.round(noise(3000) * 9), np.cumsum(np.random.default_rng(1).geometric(0.2, 3000) ** 2)
    x[1000], lo = np.nan, np.searchsorted(stamps, stamps - 9000)
    source = "y[t] = sum[k in range(lo[t], t + 1)](x[k])"
    assert slides(on_device.explain(source, x=x, lo=lo))
    assert_same(on_device.run(source, x=x, lo=lo), np.array([x[k : t + 1].sum() for t, k in enumerate(lo)]))


@pytest.mark.parametrize("is_sorted", [True, False])
def test_its_gradient(is_sorted):
    random = np.random.default_rng(2)
    lo = np.maximum(np.arange(150) - random.integers(0, 50, 150), 0)
    source = "y[t] = sum[k in range(lo[t], t + 1)](x[k] * x[k])"
    given = {"x": noise(150, float), "lo": np.sort(lo) if is_sorted else lo, "grad y": noise(150, float)}
    assert slides(gradient_of(backends.CPU_TINY.kernel(source), ["x"])._explain(given, False)[0])
    holds = (given["lo"][:, None] <= np.arange(150)) & np.tri(150, dtype=bool)
    [gradient] = gradient_of(backends.RAISED_TINY.kernel(source), ["x"])(**given)
    np.testing.assert_allclose(gradient, 2 * given["x"] * (given["grad y"] @ holds))


@pytest.mark.sweep
def test_a_fault_is_the_first_of_the_loop(on_device):
    a = np.arange(2000) % 10
    a[[700, 900]] = 10
    source, given = "y[t] = sum[k in range(64)](x[a[t+k]])", dict(x=noise(10))
    assert slides(on_device.explain(source, a=a, **given))
    with pytest.raises(ricci.BadIndex, match="at t = 637, k = 63"):
        on_device.run(source, a=a, **given)


def test_without_regrouping_only_exact_reducers_slide():
    x, options = noise(2000), dict(regroup=False)
    assert slides(backends.CPU.explain(SPELLINGS["padded"], options, x=x, w=64))
    assert not slides(backends.CPU.explain(SPELLINGS["std"], options, x=x, w=64))


def rolling_deviation(x, w):
    y = np.empty(len(x) - w + 1)
    for t in range(len(y)):
        mean = sum(x[t + k] for k in range(w)) / w
        squares = 0.0
        for k in range(t, t + w):
            squares += (x[k] - mean) ** 2
        y[t] = np.sqrt(squares / w) / x.std(ddof=1)
    return y


def test_a_jit_function():
    assert slides(ricci.jit(rolling_deviation).explain(x=np.empty(10_000), w=100))
    check_function(backends.RAISED_TINY, rolling_deviation, lambda: dict(x=noise(40, float), w=6))


def test_a_chunk_needs_only_a_halo():
    da = pytest.importorskip("dask.array")
    x = np.round(noise(6000) * 9)
    y = ricci.run(SPELLINGS["sum"], x=da.from_array(x, 1000), w=64)
    assert y.numblocks == (6,)
    assert_same(y.compute(), sliding_window_view(x, 64).sum(1))


def test_a_bad_subscript_names_no_array_of_the_plan():
    source = "y[t] = first[k in range(9)](x[t - k] if (t - k) % 3 != 0) for t in range(len(x))"
    with pytest.raises(ricci.BadIndex, match="\n  it is -1, but axis 0 of x has 60 elements"):
        backends.RAISED_TINY.run(source, x=np.ones(60))


def check_random(backend, program, draw):
    error, arrays = outcome(backend, program, draw)
    expected = outcome(backends.REFERENCE, program, draw)
    # Raising a loop may change how its indices are named.
    assert error == expected[0] or (expected[0] and error == outcome(UNSLID, program, draw)[0])
    is_rounded = re.search(r"mean|var|std|exp|\*\*", program.source)
    tolerance = 0 if not is_rounded else 1e-5 if program.dtype == "float32" else 1e-12
    for actual, wanted in zip(arrays, expected[1], strict=True) if not error else ():
        assert actual.dtype == wanted.dtype
        scale = np.max(np.abs(wanted), where=np.isfinite(wanted), initial=1)
        np.testing.assert_allclose(actual, wanted, rtol=tolerance, atol=tolerance * scale)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_window(seed):
    program = random_windows.Program(seed)
    print(program.source, program.options, sep="\n")
    for draw in range(3 if CHOSEN else 1):
        check_random(backends.RAISED_TINY, program, draw)


@pytest.mark.parametrize("seed", SEEDS[::3])
@pytest.mark.sweep
def test_random_window_in_kernels(seed):
    program = random_windows.Program(seed)
    print(program.source, program.options, sep="\n")
    check_random(backends.GPU_TINY if seed % 2 else backends.CPU_TINY, program, 0)


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_random_gradient(seed):
    program, random = random_windows.Program(seed, smooth=True), np.random.default_rng(seed)
    print(program.source, program.options, sep="\n")
    given = program.arguments(0)
    kernels = [
        backend.kernel(program.source, **program.options) for backend in (backends.REFERENCE, backends.RAISED_TINY)
    ]
    try:
        given |= {f"grad {name}": noise_like(y, random) for name, y in outputs_of(kernels[0], given).items()}
    except (ricci.BadIndex, ricci.BadValue):
        return
    expected, found = (gradient_of(kernel, [name for name in "xz" if name in given])(**given) for kernel in kernels)
    for actual, wanted in zip(found, expected, strict=True):
        scale = np.max(np.abs(wanted), where=np.isfinite(wanted), initial=1)
        np.testing.assert_allclose(actual, wanted, rtol=1e-9, atol=1e-9 * scale)


@pytest.mark.parametrize(("target", "inside"), [("t-1", "t > 0"), ("t+1", "t < 299"), ("t-1", "t > 0 and x[t+k] > 0")])
def test_an_update_whose_filter_keeps_its_target_in_bounds(target, inside):
    source = f"y[{target}] += x[t+k] for t in range(300), k in range(300) if {inside}"
    results = (
        backend.run(source, x=np.arange(600.0), y=np.zeros(300)) for backend in (backends.RAISED, backends.REFERENCE)
    )
    assert_same(*results)


def test_steps_of_such_an_update_write_nothing_beside_the_target(on_device):
    source = "for t in range(2):\n y[i-1] += 2 for i in range(0, 9, 2), k in range(9) if i > 0"
    assert on_device.run(source, y=np.zeros(9, int)).tolist() == [0, 36] * 4 + [0]
