"""Faults that other libraries have had, small and repeated across every tile boundary."""

import device
import numpy as np
import pytest
from backends import CPU, GPU
from compare import assert_same

import ricci

INF, NAN = np.inf, np.nan


def f32(values):
    return np.array(values, np.float32)


@pytest.fixture(params=["small", "tiled"])
def repeats(request, tiled):
    """How often to repeat a trap's data. The emulator is too slow for as many as a device takes."""
    return 1 if request.param == "small" else 12_001 if tiled.gpu and not device.REAL else 250_001


def exactly(actual, expected):
    assert_same(actual, expected, ulps=0)


def test_the_last_write_wins(tiled, repeats):
    c = np.zeros(3, int)
    tiled.run("c[a[i]] = b[i]", c=c, a=np.tile([1, 1, 1, 2], repeats), b=np.arange(4 * repeats) + 9 - 4 * repeats)
    exactly(c, [0, 7, 8])


@pytest.mark.parametrize("bad", [-1, 3])
def test_a_bad_subscript_changes_nothing(tiled, repeats, bad):
    c, a = f32([1, 2, 3]), np.repeat([0, bad], repeats)
    with pytest.raises(IndexError, match=rf"(?s)at i = {repeats}\b.*a\[i\] is {bad}"):
        tiled.run("c[a[i]] += b[i]", c=c, a=a, b=f32(np.ones(len(a))))
    exactly(c, f32([1, 2, 3]))


def test_a_half_bin_does_not_stall(tiled):
    c = np.zeros(1, np.float16)
    tiled.run("c[a[i]] += b[i]", c=c, a=np.zeros(4096, int), b=np.ones(4096, np.float16))
    exactly(c, np.float16([4096]))


def test_a_scattered_maximum_keeps_nan(tiled, repeats):
    c = f32([-INF, -INF])
    tiled.run("c[a[i]] = max(c[a[i]], b[i])", c=c, a=np.tile([0, 0, 1, 1], repeats), b=f32([NAN, 2, 3, NAN] * repeats))
    exactly(c, f32([NAN, NAN]))


@pytest.fixture(params=[CPU, GPU], ids=lambda backend: backend.name)
def fast_device(request):
    if request.param.gpu and not device.REAL:
        pytest.skip("billions of iterations need a real GPU")
    return request.param


def test_more_updates_than_32_bits_count(fast_device):
    c = np.zeros(1, int)
    fast_device.run("c[a[i]] += 1", c=c, a=np.broadcast_to(np.int32(0), 2**32 + 3))
    exactly(c, [2**32 + 3])


def test_offsets_beyond_31_bits(fast_device):
    n = 2**31 + 77
    x = np.zeros(n, np.uint8)
    x[-2] = 9
    program = """
        x[i] += uint8(i >> 31)
        total = sum[i](x[i]); top = argmax[i](x[i])
        x[i] = uint8(x[i] + x[i-1]) in order
        return total, top"""
    exactly(fast_device.run(program, x=x), (77 + 9, n - 2))
    exactly(x[[0, 2**31 - 1, 2**31, -1]], np.uint8([0, 0, 1, 86]))


def test_an_update_in_order(tiled, repeats):
    y = np.tile([3, 1, 4, 1, 5], repeats)
    expected = y.cumsum()
    tiled.run("y[i] += y[i-1] in order", y=y)
    exactly(y, expected)


def test_an_overflowing_factor_invents_no_nan(tiled, repeats):
    x = f32([0] + [2.0**100] * 3 * repeats)
    exactly(tiled.run("y[t] = (y[t-1] ?? 1) * x[t]", x=x), 0 * x)


def test_an_underflowing_factor_invents_no_zero(tiled, repeats):
    x = f32([2.0**-100, 2.0**-100, 2.0**100, 2.0**100] * repeats)
    exactly(tiled.run("y[t] = (y[t-1] ?? 2.0**100) * x[t]", x=x), f32([1, 2.0**-100, 1, 2.0**100] * repeats))


def test_a_state_that_underflows_stays_zero(tiled, repeats):
    x = f32([2.0**-100] * 2 + [1] * repeats + [2.0**100] * 2 + [1] * repeats)
    exactly(tiled.run("y[t] = (y[t-1] ?? 1) * x[t]", x=x), f32([2.0**-100] + [0] * (len(x) - 1)))


def test_an_unstable_fixed_point_holds(tiled, repeats):
    x = f32(np.ones(4 * repeats))
    exactly(tiled.run("y[t] = 2 * (y[t-1] ?? 1) - x[t]", x=x), x)


def test_an_unstable_filter_holds_its_fixed_point(tiled, repeats):
    x = f32(np.ones(4 * repeats))
    exactly(tiled.run("y[t] = (y[t-1] ?? 1) + (y[t-2] ?? 1) - x[t]", x=x), x)


def test_a_long_decay_keeps_its_tail(tiled):
    r = np.zeros(40_000)
    r[[0, 20_000]] = 2.0**1000
    exactly(tiled.run("y[t] = r[t] + 0.5 * (y[t-1] ?? 0)", r=r), np.tile(np.ldexp(1.0, 1000 - np.arange(20_000)), 2))


def test_a_clamped_sum_wraps_as_the_loop_does(tiled, repeats):
    x = np.tile(np.int64([2**62, 2**62, 1]), repeats)
    exactly(tiled.run("y[t] = max((y[t-1] ?? 0) + x[t], 0)", x=x)[-2:], [0, 1])


def test_decay_does_not_lose_an_infinity(tiled, repeats):
    x = f32(np.ones(4 * repeats))
    exactly(tiled.run("y[t] = 0.5 * (y[t-1] ?? inf) + x[t]", x=x), INF * x)


def test_a_clamp_absorbs_infinities(tiled, repeats):
    exactly(tiled.run("y[t] = clip((y[t-1] ?? 0) + x[t], 0, 10)", x=f32([INF, -INF] * repeats)), f32([10, 0] * repeats))


def test_regroup_off_keeps_the_loops_rounding(tiled, repeats):
    x = f32([2**24] + [1, 1, 0] * repeats)
    exactly(tiled.run("y[t] = (y[t-1] ?? 0) + x[t]", dict(regroup=False), x=x), f32([2**24] * len(x)))


def test_a_running_total_widens(tiled, repeats):
    x = np.uint8([200, 100] * repeats)
    exactly(tiled.run("y[t] = (y[t-1] ?? 0) + x[t]", x=x), x.cumsum(dtype=np.int64))


def test_no_tail_is_cut_off(tiled, repeats):
    length = 64 if repeats == 1 else 1000
    r = np.zeros((min(repeats, 20), length))
    r[:, -1] = 2.0 ** (length - 1)
    expected = np.broadcast_to(2.0 ** np.arange(length), r.shape)
    exactly(tiled.run("G[b,t] = r[b,t] + 0.5 * (G[b,t+1] ?? 0)", r=r), expected)


def test_a_transposed_view_is_read_first(tiled, repeats):
    side = 3 if repeats == 1 else 131
    X = np.arange(side * side).reshape(side, side)
    expected = X + X.T
    tiled.run("X[i,j] += Y[i,j]", X=X, Y=X.T)
    exactly(X, expected)


def test_a_reversed_view(tiled, repeats):
    x = np.uint32([1, 2, 3, 4] * repeats)
    exactly(tiled.run("y[i] = 2 * x[i]", x=x[::-1]), np.uint32([8, 6, 4, 2] * repeats))


def test_the_device_is_usable_after_an_error(on_device):
    with pytest.raises(ricci.Error):
        on_device.run("y[i] = x[a[i]]", x=[1.0], a=[2**40])
    exactly(on_device.run("y[i] = x[a[i]]", x=[1.0], a=[0]), [1.0])
