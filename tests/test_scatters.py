"""Each kind of scatter on each distribution of bins, against the interpreter; and sums that are exact."""

import math
import re
from fractions import Fraction

import device
import ml_dtypes
import numpy as np
import pytest
from backends import CPU, CPU_TINY, GPU, GPU_TINY, REFERENCE
from compare import assert_same
from gradients import gradient_of

import ricci

C = "c[a[i]]"
UPDATES = {
    "add": (f"{C} += b[i]", "f4", "scatter:"),
    "subtract, filtered": (f"{C} -= b[i] if b[i] != 1", "i8", "scatter:"),
    "add halves": (f"{C} += b[i]", ml_dtypes.bfloat16, "scatter:"),
    "add complex": (f"{C} += 1j * b[i]", "c8", "scatter:"),
    "multiply": (f"{C} *= 1 if b[i] > 0 else -1", "i4", "scatter:"),
    "multiply floats": (f"{C} *= 1 if b[i] > 0 else -1", "f4", "scatter by *"),
    "or": (f"{C} |= b[i] << i % 5", "u1", "scatter:"),
    "minimum": (f"{C} = min(b[i] * i, {C})", "i2", "in order within each bin"),
    "maximum": (f"{C} = max({C}, b[i] * i)", "f8", "scatter:"),
    "last write": (f"{C} = b[i] + i", "f4", "scatter:"),
    "affine": (f"{C} = b[i] - {C}", "f4", "in order within each bin"),
    "no algebra": (f"{C} = abs({C} - b[i]) if b[i] != {C}", "f2", "in order within each bin"),
}


def distributions(count):
    random = np.random.default_rng(0)
    yield 1, np.zeros(count, int)
    yield 7, random.integers(0, 7, count)
    yield count // 9, np.sort(random.integers(0, count // 9, count))
    yield count // 9, (count // 9) ** random.random(count) // 1 - 1
    yield count, random.integers(0, count, count)
    yield 200 * count, random.integers(0, 50, count) * 4 * count


@pytest.mark.parametrize("backend", [CPU_TINY, GPU_TINY, *[CPU, GPU] * device.REAL], ids=lambda backend: backend.name)
@pytest.mark.parametrize("name", UPDATES)
@pytest.mark.sweep
def test_update(backend, name):
    source, dtype, explanation = UPDATES[name]
    count = 1501 if "tiny" in backend.name else 200_003
    b = np.random.default_rng(1).integers(0 if dtype == "u1" else -2, 3, count).astype(dtype)
    for bins, a in distributions(count):
        given = dict(a=a.astype(np.int32), b=b)
        actual, expected = (one.run(source, c=np.ones(bins, dtype), **given) for one in (backend, REFERENCE))
        assert_same(actual, expected, ulps=0)
        assert bins != 7 or explanation in backend.explain(source, c=actual, **given)


@pytest.mark.parametrize("width", [3, 16])
@pytest.mark.parametrize("nodes", [2, 2000])
def test_rows_of_features(tiled, nodes, width):
    random = np.random.default_rng(0)
    X, H = random.integers(-3, 4, (50, width)).astype("f4"), np.ones((nodes, width), "f4")
    source, target = random.integers(0, 50, 900), (nodes ** random.random(900)).astype(int) - 1
    expected = H.copy()
    np.add.at(expected, target, 2 * X[source])
    program = "H[target[e],f] += 2 * X[source[e],f]"
    assert_same(tiled.run(program, H=H, X=X, source=source, target=target), expected, ulps=0)
    source[700], target[800] = 50, -1
    with pytest.raises(IndexError, match="at e = 700, f = 0"):
        tiled.run(program, H=H, X=X, source=source, target=target)
    assert_same(H, expected, ulps=0)


def test_a_target_with_gaps_that_runs_backwards(tiled):
    memory, a = np.zeros((300, 8), np.int32), np.arange(100) ** 2 % 150
    tiled.run("c[a[i], i % 4] += 1", c=memory[::-2, ::2], a=a)
    assert memory.sum() == 100
    assert (memory[::-2, ::2][a, np.arange(100) % 4] > 0).all()


@pytest.mark.parametrize("dtype", ["f2", "f4", "i1"])
@pytest.mark.parametrize("update", ["+= b[i]", "= b[i]", "= 2 * c[a[i]] - b[i]"])
def test_scratch_follows_the_updates(on_device, update, dtype):
    given = dict(c=np.zeros(20_000_000, dtype), a=np.arange(100) ** 3, b=np.ones(100, dtype))
    assert int(on_device.explain(f"c[a[i]] {update}", **given).split()[4]) < 20_000


@pytest.mark.parametrize("bins", [1, 100_000, 50_000_000])
def test_a_total_does_not_stall(on_device, bins):
    if on_device.gpu and not device.REAL:
        pytest.skip("a hundred million updates need a real GPU")
    a, b = np.broadcast_to(np.int32(0), 10**8), np.broadcast_to(np.float32(1), 10**8)
    assert on_device.run("c[a[i]] += b[i]", c=np.zeros(bins, "f4"), a=a, b=b)[0] == pytest.approx(10**8, rel=1e-5)


def test_subnormals_are_not_flushed(on_device):
    c, b = np.full(100, 1e-40, "f4"), np.float32([0, 1e-40])
    expected = c + np.pad(b, (0, 98))
    assert_same(on_device.run("c[a[i]] += b[i]", c=c, a=[0, 1], b=b), expected, ulps=0)


def rounded(exact):
    """The nearest float32, with no second rounding."""
    near = np.float32(float(exact))
    choices = [near, np.nextafter(near, np.float32(-np.inf)), np.nextafter(near, np.float32(np.inf))]
    return min(choices, key=lambda choice: (abs(Fraction(float(choice)) - exact), choice.view("u4") & 1))


@pytest.mark.parametrize("bins", [5, 70])
def test_a_reproducible_float32_sum_is_exactly_rounded(tiled, bins):
    random = np.random.default_rng(0)
    a, old = random.integers(0, bins, 6000), random.standard_normal(bins, "f4")
    b = np.ldexp(random.standard_normal(6000), a * 53 % 240 - 150 + random.integers(0, 30, 6000)).astype("f4")
    b[3000:4000], a[3000:4000] = -b[:1000], a[:1000]
    old[::2] = 0
    expected = [rounded(sum(map(Fraction, [float(old[k]), *b[a == k].tolist()]))) for k in range(bins)]
    assert tiled.run("c[a[i]] += b[i]", dict(deterministic=True), c=old, a=a, b=b).tolist() == expected


def test_a_reproducible_sum_keeps_what_is_not_finite(on_device):
    big, inf, nan = 3e38, np.inf, np.nan
    b = np.float32([[inf, 1, 1], [inf, -inf, 1], [nan, 1, inf], [-inf, 1, 1], [big, big, -big], [big, big, 1]])
    c, a = np.float32([0, 0, 0, 0, 0, 0, -inf, -0.0]), np.arange(18) // 3
    on_device.run("c[a[i]] += b[i]", dict(deterministic=True), c=c, a=a, b=b.ravel())
    assert_same(c, np.float32([inf, nan, nan, -inf, big, inf, -inf, 0]), ulps=0)


@pytest.mark.parametrize("dtype", ["f8", "c8"])
def test_other_reproducible_sums(tiled, dtype):
    random, count = np.random.default_rng(0), 500_000 if device.REAL else 5000
    a = (40 ** random.random(count)).astype(int)
    b = np.ldexp(random.random(count), 2 * a).astype(dtype)
    first, second = (
        tiled.run("c[a[i]] += b[i]", dict(deterministic=True), c=np.zeros(40, dtype), a=a, b=b) for _ in range(2)
    )
    assert first.tobytes() == second.tobytes()
    assert_same(first, np.array([math.fsum(b[a == k].real) for k in range(40)], dtype), ulps=64)


RAGGED = "y[i{f}] = 1 + sum[k in range(ptr[i], ptr[i+1])](val[k] * x[col[k]{f}])"


@pytest.mark.parametrize("features", [(), (9,)], ids=["vector", "matrix"])
@pytest.mark.sweep
def test_ragged_ranges_of_any_length(tiled, features):
    random = np.random.default_rng(0)
    lengths = [0, 1, 3, 40, 0, 700, 2, 140_000 if device.REAL or not tiled.gpu else 9000, *[5] * 100]
    ptr, x = np.cumsum([0, *lengths]), random.integers(-3, 4, (20, *features)).astype("f4")
    given = dict(ptr=ptr, x=x, col=random.integers(0, 20, ptr[-1]), val=random.integers(-2, 3, ptr[-1]).astype("f4"))
    source = RAGGED.format(f=",f" * len(features))
    assert_same(tiled.run(source, **given), REFERENCE.run(source, **given), ulps=0)
    given["ptr"][-1] = 2**62
    with pytest.raises(IndexError, match=rf"at i = {len(lengths) - 1}.*k = {len(given['val'])}"):
        tiled.run(source, **given)


@pytest.mark.parametrize(("reducer", "longest"), [("sum", 7), ("max", 40), ("argmin", 7), ("logsumexp", 90)])
def test_uneven_ranges_that_gather_from_a_large_array(backend, reducer, longest):
    random = np.random.default_rng(0)
    lengths = [*random.integers(1, longest, 150), *[3] * 70, 300, 1]
    ptr, x = np.cumsum([0, *lengths]), random.integers(-3, 4, 1 << 16).astype("f8")
    given = dict(ptr=ptr, x=x, col=random.integers(0, len(x), ptr[-1]))
    source = f"y[i] = {reducer}[k in range(ptr[i], ptr[i+1])](x[col[k]] if k % 5 != 1 or k == ptr[i])"
    np.testing.assert_allclose(backend.run(source, **given), REFERENCE.run(source, **given), rtol=1e-14)
    given["col"][ptr[[40, 41, 100]]] = len(x)
    with pytest.raises(IndexError, match=f"at i = 40, k = {ptr[40]}"):
        backend.run(source, **given)


@pytest.mark.parametrize(
    ("items", "order"), [(1 << 20, "launch launch mark launch launch await"), (10, "launch launch mark await")]
)
def test_a_gpu_fills_new_bins_while_the_host_waits(items, order):
    """Unless the updates go straight into them."""
    kernel = ricci.kernel("c[k] = 0 for k in range(4096); c[a[i]] += b[i]")
    listing = kernel._listing(dict(a=np.zeros(items, "i4"), b=np.zeros(items, "f4")), True)
    assert re.findall(r"^(clear|launch|mark|await)\b", listing, re.MULTILINE) == order.split()


def test_overlapping_ranges_fill_the_queue(tiled):
    x, ends = np.arange(5000) % 7, np.arange(0, 5000, 250)
    assert_same(tiled.run("y[i] = sum[k in range(ends[i])](x[k])", x=x, ends=ends), np.cumsum([0, *x])[ends])


MESSAGES = "H[v,f] = 0 for v in range(m), f in range(X.shape[1]); H[dst[e],f] += w[e] * X[src[e],f]"


@pytest.mark.parametrize(("width", "wanted", "together"), [(64, "Xw", True), (4, "wX", True), (12, "Xw", False)])
def test_a_sum_over_the_rows_of_a_scatter(width, wanted, together):
    """The gradient of weighted messages is such a pair."""
    numbers = np.random.default_rng(0)
    X, seed = numbers.integers(-3, 4, (2, 700, width)).astype("f4")
    src, dst = numbers.integers(0, 700, (2, 1111))
    src[5], dst[7] = 700, -1
    w = numbers.integers(-3, 4, 1111).astype("f4")
    arguments = dict(X=X, src=src, dst=dst, w=w, m=700) | {"grad H": seed}
    expected = gradient_of(REFERENCE.kernel(MESSAGES), wanted, trusted=True)(**arguments)
    for backend in (GPU, GPU_TINY):
        kernel = gradient_of(backend.kernel(MESSAGES), wanted, trusted=True)
        assert ("found by the scatter" in backend.call(kernel.explain, arguments)) == together
        assert_same(backend.call(kernel, arguments), expected, ulps=0)


@pytest.mark.parametrize(("dtype", "name"), [("f4", "sum"), ("f8", "argmax"), ("f2", "max"), ("i1", "sum")])
def test_a_reduction_along_gathered_rows_has_the_same_bits_at_any_address(dtype, name):
    numbers = np.random.default_rng(0)
    source, a = f"y[e] = {name}[f](X[a[e],f] * (X[a[e]+1,f] ?? 2) + w[f])", numbers.integers(0, 30, 70)
    memory, w = (5 * numbers.normal(size=1201)).astype(dtype), np.arange(40).astype(dtype)
    results = [GPU.run(source, X=X.reshape(30, 40), a=a, w=w) for X in (memory[1:], memory[1:].copy())]
    assert_same(*results, ulps=0)
    assert_same(results[0], REFERENCE.run(source, X=memory[1:].reshape(30, 40), a=a, w=w), scale=1000)
