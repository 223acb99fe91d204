"""Sorts, filters, quantiles and searches: their values beside NumPy's, and plans that follow what is read."""

import bisect
import re

import backends
import ml_dtypes
import numpy as np
import pytest
import random_sequences
from compare import assert_same
from gradients import check_by_differences
from numpy.lib.stride_tricks import sliding_window_view
from outcomes import check_function, outcome
from seeds import seeds

import ricci

SEEDS = seeds(96)
PLACES = "at[k] = filter[t](t if x[t] > 0)[k]"


def ties(*shape, dtype=np.float32):
    """With all that is special to the type."""
    random = np.random.default_rng(0)
    made = random.integers(-9, 9, shape).astype(dtype)
    is_exact = np.dtype(dtype).kind in "iu"
    specials = [np.iinfo(dtype).min, np.iinfo(dtype).max] if is_exact else [np.nan, -np.nan, np.inf, -np.inf, -0.0]
    for special in specials:
        made[random.random(shape) < 0.03] = special
    return made


def order_of(x, axis=-1):
    return np.argsort(x.astype(float) if x.dtype.kind == "V" else x, axis, kind="stable")


def assert_same_bits(actual, wanted):
    """But for the sign and payload of a NaN."""
    assert_same(actual, wanted)
    if wanted.dtype.kind not in "biu":
        numbers = ~np.isnan(wanted.astype(float))
        assert actual[numbers].tobytes() == wanted[numbers].tobytes()


def check_order(backend, X, positions):
    loops = f" for k in range({positions})" if positions else ""
    source = f"S[i,k] = sort[j](X[i,j])[k]{loops}; P[i,k] = argsort[j](X[i,j])[k]{loops}; return S, P"
    values, places = backend.run(source, X=X)
    assert_same(places, order_of(X)[:, :positions])
    assert_same_bits(values, np.take_along_axis(X, places, 1))


SHAPES = {"top_k": ((70, 300), 3), "sort_rows": ((70, 300), None), "radix_sort": ((2, 20_000), None)}
TYPES = [bool, "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", ml_dtypes.bfloat16, "f4", "f8"]


@pytest.mark.parametrize("skeleton", SHAPES)
@pytest.mark.parametrize("dtype", TYPES, ids=lambda dtype: np.dtype(dtype).name)
@pytest.mark.sweep
def test_every_type_is_ordered_stably(on_device, skeleton, dtype):
    shape, positions = SHAPES[skeleton]
    check_order(on_device, ties(*shape, dtype=dtype), positions)


@pytest.mark.parametrize("skeleton", SHAPES)
def test_along_the_first_axis(tiled, skeleton):
    (rows, length), positions = SHAPES[skeleton]
    check_order(tiled, ties(length // 4, rows).T, positions)


@pytest.mark.parametrize("length", [1, 2, 31, 33, 257, 1025, 4097, 10_753, 70_001])
@pytest.mark.sweep
def test_lengths_about_the_tiles(on_device, length):
    x = ties(length)
    check_order(on_device, x[None], None)
    assert_same(on_device.run(PLACES, x=x), np.flatnonzero(x > 0))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("width", [1, 4, 33, 200])
@pytest.mark.sweep
def test_rolling_median(on_device, width):
    x = np.random.default_rng(0).integers(0, 50, 3000).astype(np.float32)
    x[[700, 2000]] = np.nan, np.inf
    y = on_device.run("y[t] = median[k in range(w)](x[t+k])", x=x, w=width)
    assert_same(y, np.median(sliding_window_view(x, width), 1))


@pytest.mark.sweep
def test_one_position_of_a_long_row(tiled):
    x = np.random.default_rng(0).standard_normal(3000).round(1)
    y, at = tiled.run("y = quantile[j](x[j], 0.3); at = argsort[j](x[j])[1234]; return y, at", x=x)
    assert y == np.quantile(x, 0.3) and at == order_of(x)[1234]


@pytest.mark.parametrize("table_is_sorted", [True, False])
@pytest.mark.parametrize("queries_are_sorted", [True, False])
def test_a_search_is_the_same_however_it_is_planned(on_device, table_is_sorted, queries_are_sorted):
    random = np.random.default_rng(0)
    a, v = random.integers(0, 999, 5000), random.integers(-9, 1009, 3000)
    a, v = np.sort(a) if table_is_sorted else a, np.sort(v) if queries_are_sorted else v
    y = on_device.run("y[i] = bisect[j](a[j] < v[i])", a=a, v=v)
    assert y.tolist() == [bisect.bisect_left(a, one) for one in v]


def test_what_a_step_stores_stays_in_its_loop(tiled):
    source = """
        for t in range(3):
            at[t] = argsort[j](X[t,j] if free[j])[-1]
            free[at[t]] = False
            spread[t] = median[j](abs(x[j] - median[m](x[m])))
            x[i] *= 2
        return at, spread"""
    X, x = np.tile(np.arange(20_000.0), (3, 1)), np.arange(1001.0)
    at, spread = tiled.run(source, X=X, free=np.ones(20_000, bool), x=x)
    assert at.tolist() == [19_999, 19_998, 19_997] and spread.tolist() == [250, 500, 1000]


GROUPS = "y[g] = median[j](x[j] if key[j] == g) for g in range(G)"
SEGMENTS = """
    y = zeros_like(x)
    y[k] = sort[j in range(p[g], p[g+1])](x[j])[k - p[g]] for g in range(len(p) - 1), k in range(p[g], p[g+1])"""


@pytest.mark.sweep
def test_groups_and_segments(tiled):
    random = np.random.default_rng(0)
    x, key = random.integers(0, 99, 900).astype(float), random.integers(-1, 31, 900)
    assert_same(tiled.run(GROUPS, x=x, key=key, G=30), np.array([np.median(x[key == g]) for g in range(30)]))
    p = np.cumsum([0, *np.bincount(key + 1)])
    assert_same(tiled.run(SEGMENTS, x=x, p=p), np.concatenate([np.sort(part) for part in np.split(x, p)]))


# Plans.


def plan_of(source, device, wanted=(), **shapes):
    arguments = {name: np.empty(v, np.float32) if isinstance(v, tuple) else v for name, v in shapes.items()}
    return ricci.kernel(source).explain(device, *[list(wanted)] * bool(wanted), **arguments)


def skeletons_of(plan):
    return [launch.kind for launch in plan.launches]


def work_of(plan):
    return sum(launch.times * (launch.operations + launch.bytes_moved) for launch in plan.launches)


on_both = pytest.mark.parametrize("device", ["cpu", "cuda"])
FEW = {
    "the first": "y[i,k] = sort[j](X[i,j])[k] for k in range(8)",
    "the last": "y[i,k] = argsort[j](X[i,j])[X.shape[1] - 1 - k] for k in range(8)",
    "of negated items": "y[i,k] = -sort[j](-X[i,j])[k] for k in range(8)",
    "the second": "y[i] = sort[j](X[i,j] if X[i,j] > 0)[-2] ?? nan",
    "their sum": "y[i] = sum[k in range(4)](sort[j](X[i,j])[k])",
    "by name": "S[i,k] = sort[j](X[i,j])[k]; y[i] = S[i,0] + S[i,2]",
}


@on_both
@pytest.mark.parametrize("name", FEW)
def test_a_few_positions_are_a_top_k(device, name):
    plan = plan_of(FEW[name], device, X=(4096, 4096))
    assert "top_k" in skeletons_of(plan) and plan.scratch_bytes < 1 << 20


@on_both
def test_no_distance_is_stored(device):
    source = "y[q,r] = argsort[p](sum[d]((Q[q,d] - P[p,d])**2))[r] for r in range(8)"
    assert plan_of(source, device, Q=(16384, 3), P=(16384, 3)).scratch_bytes < 1 << 20
    assert plan_of(source, device, Q=(16384, 64), P=(16384, 64)).scratch_bytes <= 32 << 20


@on_both
def test_rows_are_sorted_on_the_chip_or_by_radix(device):
    source = "y[i,k] = 2 * sort[j](abs(X[i,j]))[k]"
    assert skeletons_of(plan_of(source, device, X=(4096, 500))) == ["sort_rows"]
    assert set(skeletons_of(plan_of(source, device, X=(2, 1 << 20)))) == {"radix_sort"}


@on_both
def test_one_position_is_a_selection(device):
    assert "radix_sort" not in skeletons_of(plan_of("y = median[j](x[j])", device, x=(1 << 24,)))


@on_both
def test_groups_share_their_sorts(device):
    few, many = (plan_of(GROUPS, device, x=(1 << 20,), key=(1 << 20,), G=count) for count in (20, 20_000))
    assert work_of(many) < 2 * work_of(few) and many.scratch_bytes < 64 << 20
    assert "radix_sort" in skeletons_of(plan_of(SEGMENTS, device, x=(1 << 20,), p=np.zeros(1000, int)))


@on_both
@pytest.mark.parametrize(
    "source",
    [
        "y[i,r] = argsort[j](abs(x[i] - x[j]))[r] for r in range(500)",
        "y[i] = median[j](abs(x[i] - x[j]))",
        "y[i] = sum[k](x[k] * x[argsort[j in range(len(x))](uniform(0, i, j))[k]]) for i in range(len(x))",
    ],
)
def test_items_of_many_long_rows_are_stored_a_slab_at_a_time(device, source):
    plan = plan_of(source, device, x=(50_000,))
    assert plan.scratch_bytes < 256 << 20 and work_of(plan) < 1000 * 50_000**2


ROLLING = {
    "whole": "y[t] = median[k in range(w)](x[t+k])",
    "a band": "y[t] = median[k](x[k] if t - w < k <= t) for t in range(len(x))",
    "clipped": "y[t] = median[k in range(w)](x[clip(t + k - w // 2, 0, len(x) - 1)]) for t in range(len(x))",
    "wrapped": "y[t] = median[k in range(w)](x[(t + k) % len(x)]) for t in range(len(x))",
}


@on_both
@pytest.mark.parametrize("name", ROLLING)
def test_a_rolling_median_does_not_sort_each_window(device, name):
    narrow, wide = (plan_of(ROLLING[name], device, x=(1 << 20,), w=w) for w in (33, 1001))
    assert work_of(wide) < 3 * work_of(narrow)


@on_both
@pytest.mark.parametrize("rest", ["", " ?? -1 for k in range(100)"])
def test_a_filter_is_one_pass(device, rest):
    plan = plan_of(PLACES + rest, device, x=(1 << 20,))
    assert [launch.kind for launch in plan.launches if launch.bytes_moved >= 1 << 20] == ["filter"]


@on_both
def test_the_gradient_of_a_top_k_sorts_no_row(device):
    plan = plan_of(FEW["the first"], device, ["X"], X=(4096, 4096))
    assert not {"sort_rows", "radix_sort"} & set(skeletons_of(plan)) and plan.scratch_bytes < 4 << 20


# Gradients.


def test_a_gradient_goes_to_the_first_of_equal_items(backend):
    kernel = ricci._call.kernel.gradient_of(backend.kernel("y[k] = sort[j](x[j])[k] for k in range(2)"), ("x",))
    (found,) = backend.call(kernel, {"x": np.array([1.0, 0, 1, 5]), "grad y": np.array([2.0, 3])})
    assert found.tolist() == [3, 2, 0, 0]


def test_a_quantile_has_a_gradient_too():
    random = np.random.default_rng(0)
    given = dict(x=random.normal(size=9), q=np.array([0.1, 0.55]))
    check_by_differences(backends.CPU.kernel("y[m] = quantile[j](x[j], q[m])"), given, ["x", "q"], random)


# Lengths from data, in other libraries.


def test_pytorch_differentiates_through_a_length():
    torch = pytest.importorskip("torch")
    kernel = ricci.kernel("y[k] = filter[t](x[t]**2 if x[t] > 0)[k]")
    for values, slopes in [([1.0, -2, 3], [2, 0, 6]), ([-1.0, 2, -3], [0, 4, 0]), ([-1.0, -2, -3], [0, 0, 0])]:
        x = torch.tensor(values, requires_grad=True)
        kernel(x=x).sum().backward()
        assert x.grad.tolist() == slopes


def compiled_by_pytorch(kernel):
    torch = pytest.importorskip("torch")
    torch.compile(lambda x: kernel(x=x), backend="eager", fullgraph=True)(torch.ones(3))


def compiled_by_jax(kernel):
    jax = pytest.importorskip("jax")
    jax.jit(lambda x: kernel(x=x))(np.ones(3))


def in_chunks(kernel):
    kernel(x=pytest.importorskip("dask.array").ones(4, chunks=2))


@pytest.mark.parametrize("call", [compiled_by_pytorch, compiled_by_jax, in_chunks])
def test_a_graph_needs_a_fixed_size(call):
    with pytest.raises(Exception, match=r"(?s)data decide the length.*\?\? -1 for k in range\(room\)"):
        call(ricci.kernel(PLACES))


def test_arrays_of_jax_may_have_such_a_length():
    jnp = pytest.importorskip("jax.numpy")
    assert ricci.run("y[k] = filter[t](x[t] if x[t] > 0)[k]", x=jnp.array([1, 0, 2])).tolist() == [1, 2]


def test_out_must_have_that_length(backend):
    out = np.zeros(2, np.int64)
    backend.run(PLACES, x=np.array([1, 0, 2]), out=out)
    with pytest.raises(ricci.BadValue, match="shape"):
        backend.run(PLACES, x=np.array([0, 0, 2]), out=out)
    assert out.tolist() == [0, 2]


def test_each_chunk_sorts_its_own_rows():
    X = ties(60, 500)
    y = ricci.run("y[i,k] = sort[j](X[i,j])[k]", X=pytest.importorskip("dask.array").from_array(X, (20, 500)))
    assert y.numblocks == (3, 1)
    assert_same(y.compute(), np.sort(X))


def test_long_rows_that_can_fail_in_chunks():
    x, p = ties(1 << 17), np.tile(np.arange(1 << 17), (4, 1))
    kernel, from_array = ricci.kernel("y[i,k] = sort[j](x[p[i,j]])[k]"), pytest.importorskip("dask.array").from_array
    assert_same(kernel(x=x, p=from_array(p, (2, -1))).compute()[3], np.sort(x))
    p[3, 77] = -1
    with pytest.raises(ricci.BadIndex, match="at i = 3, k = 0, j = 77"):
        kernel(x=x, p=from_array(p, (2, -1))).compute()


# Python's searches.


def searches(a, v):
    found = np.empty((len(v), 5), np.int64)
    for i in range(len(v)):
        found[i, 0] = np.searchsorted(a, v[i])
        found[i, 1] = a.searchsorted(v[i], side="right")
        found[i, 2] = bisect.bisect_left(a, v[i])
        found[i, 3] = bisect.bisect(a, v[i])
        found[i, 4] = bisect.bisect_right(a, v[i], i % 3, hi=len(a) // 2)
    return found, np.searchsorted(a, v), np.searchsorted(a, 0.1), bisect.bisect(a, 0.1)


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_each_search_treats_nan_in_its_own_way(backend, dtype):
    a = np.sort(np.append(ties(90, dtype=dtype), np.array([0.1, 0.1]).astype(dtype)))
    check_function(backend, searches, lambda: dict(a=a, v=ties(100, dtype=dtype)))


# Random programs.


def check_random(backend, seed):
    program = random_sequences.Program(seed)
    print(program.source, program.options, sep="\n")
    (error, arrays), expected = outcome(backend, program, 0), outcome(backends.REFERENCE, program, 0)
    # The sizes alone may show a fault, which then has no position; and of two like reads, either may be blamed.
    wanted, found = ((text or "").partition("\n")[0] for text in (expected[0], error))
    assert found in (wanted, re.sub(r" at \w = [^(]*\d", "", wanted))
    for actual, wanted in zip(arrays, expected[1], strict=True) if not error else ():
        if re.search(r"quantile|sum\[k|\+=|0\.5", program.source):
            assert actual.dtype == wanted.dtype
            np.testing.assert_allclose(actual, wanted, rtol=1e-3 if actual.itemsize == 2 else 1e-5, atol=1e-5)
        else:
            assert_same_bits(actual, wanted)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_sequence(seed):
    check_random(backends.RAISED_TINY, seed)


@pytest.mark.parametrize("seed", SEEDS[::3])
@pytest.mark.sweep
def test_random_sequence_in_kernels(seed):
    check_random(backends.GPU_TINY if seed % 2 else backends.CPU_TINY, seed)


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_random_gradient(seed):
    program = random_sequences.Program(seed, smooth=True)
    print(program.source, program.options, sep="\n")
    given = program.arguments(0)
    wanted = [name for name in "XTxc" if name in given]
    error, results = outcome(backends.RAISED_TINY, program, 0)
    if error or not wanted or results[0].dtype.kind != "f" or np.isnan(results[0]).any():
        return
    kernel = backends.RAISED_TINY.kernel(program.source, **program.options)
    check_by_differences(kernel, given, wanted, np.random.default_rng(seed))
