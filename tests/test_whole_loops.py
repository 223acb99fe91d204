"""Loops that stay in one kernel, where their parts would each take a pass; and scatters in which a first write wins."""

import backends
import numpy as np
import pytest
from outcomes import check_function
from random_functions import PairFunction
from seeds import seeds

import ricci

RAISED_FOR_GPU = backends.Backend(
    "raised-gpu", interpret=True, tuning=backends.TINY | dict(atomic_steps=1, serial_share=0, jammed_steps=1)
)
MANY = 1 << 18


def floats(*shape):
    return np.empty(shape, np.float32)


def integers(*shape):
    return np.empty(shape, np.int32)


def passes(function, place, arguments, **options):
    """The launches that do much of the work."""
    launches = ricci.jit(function, **options).explain(place, **arguments).launches
    assert all(launch.times == 1 for launch in launches)
    return [launch for launch in launches if launch.operations > max(one.operations for one in launches) / 20]


def both_ends(x, near, count):
    force, energy, largest = np.zeros_like(x), 0.0, 0.0
    for i in range(len(x)):
        for k in range(count[i]):
            j = near[i, k]
            v = np.exp(x[i] - x[j])
            force[i] += v
            force[j] -= v
            energy += v * v
            largest = max(largest, v)
    return force, energy, largest


def one_end(x, near, count):
    mean, square = np.zeros_like(x), np.zeros_like(x)
    for i in range(len(x)):
        for k in range(count[i]):
            v = np.exp(x[i] - x[near[i, k]])
            mean[i] += v
            square[i] += v * v
    return mean, square


def springs(x, near, count):
    force = np.zeros((len(x), 2), x.dtype)
    for e in range(len(near)):
        i, j = near[e, 0], near[e, 1]
        angle = np.arctan2(x[i], x[j]) / count[e]
        force[i, 0] += angle * x[i]
        force[i, 1] += angle * x[j]
        force[j, 0] -= angle * x[i]
        force[j, 1] -= angle * x[j]
    return force


NEIGHBOURS = dict(x=floats(MANY), near=integers(MANY, 40), count=integers(MANY))


@pytest.mark.parametrize("function", [both_ends, one_end, springs])
def test_what_a_pair_shares_is_computed_once(function):
    (on_gpu,), (on_cpu,) = (passes(function, place, NEIGHBOURS) for place in ("cuda", "cpu"))
    assert not on_gpu.is_serial and on_cpu.is_serial == (function is not one_end)


@pytest.mark.parametrize("options", [dict(deterministic=True), dict(regroup=False)], ids=str)
def test_sums_that_must_keep_their_bits_do_not_race(options):
    assert "a thread for each independent step" not in ricci.jit(both_ends, **options).explain("cuda", **NEIGHBOURS)


def moments(x, key, bins, signs):
    total = 0.0
    for i in range(len(x)):
        v = np.exp(x[i]) * np.cos(x[i])
        bins[key[i], 0] += v
        bins[key[i], 1] += v * v
        bins[key[i], 2] += v * x[i]
        bins[key[i], 3] += v + x[i]
        signs[int(v > 0)] += v
        total += v
    return total


def moments_of(items, dtype, signs=2):
    arrays = dict(x=np.broadcast_to(dtype(0.5), items), key=np.broadcast_to(np.int32(0), items))
    return arrays | dict(bins=np.zeros((MANY, 4), dtype), signs=np.zeros(signs, dtype))


def test_a_total_in_a_whole_loop_is_as_accurate_as_a_reduction():
    arguments = moments_of(1 << 21, np.float32)
    assert [launch.is_serial for launch in passes(moments, "cpu", arguments)] == [True]
    assert ricci.jit(moments)(**arguments) == pytest.approx(np.exp(0.5) * np.cos(0.5) * (1 << 21), rel=1e-5)


@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_a_loop_is_not_kept_whole_where_a_bin_would_stall(place):
    assert len(passes(moments, place, moments_of(1 << 25, np.float32, MANY))) > 1
    assert len(passes(moments, place, moments_of(1 << 25, np.float64, MANY))) <= 2


def test_threads_do_not_queue_for_a_few_bins():
    assert "private bins" in ricci.jit(moments).explain("cuda", **moments_of(1 << 22, np.float64))


def descend(x, child):
    y = np.empty_like(x)
    for i in range(len(x)):
        total = 0.0
        for tree in range(len(child)):
            node = 0
            while child[tree, node] > 0:
                node = child[tree, node] + int(x[i] > node)
            total += node * x[i]
        y[i] = total
    return y


def test_inner_steps_have_threads_only_where_the_outer_ones_are_few():
    many, few = (ricci.jit(descend).explain("cuda", x=floats(n), child=integers(200, 64)) for n in (MANY, 2000))
    assert len(many.launches) == 1 and many.scratch_bytes == 0 and len(few.launches) > 1


def distances(P):
    counts = np.zeros(50, np.int64)
    for i in range(len(P)):
        for j in range(i + 1, len(P)):
            square = 0.0
            for d in range(3):
                square += (P[i, d] - P[j, d]) ** 2
            r = np.sqrt(square)
            if r < 5:
                counts[int(10 * r)] += 1
    return counts


@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_a_short_total_of_each_pair_is_not_stored(place):
    (launch,) = passes(distances, place, dict(P=floats(20_000, 3)))
    assert launch.scratch_bytes < 1 << 20 and not launch.is_serial


def test_a_histogram_of_distances(on_device):
    check_function(on_device, distances, lambda: dict(P=np.random.default_rng(0).integers(0, 5, (60, 3)) * 1.0))


def spells(X, normal):
    count, excess = np.zeros(X.shape[1], np.int64), np.zeros(X.shape[1], X.dtype)
    for c in range(X.shape[1]):
        run = 0
        for t in range(len(X)):
            run = run + 1 if X[t, c] > normal[t % 7, c] else 0
            count[c] += run == 3
            excess[c] += X[t, c]
    return count, excess


@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_rows_in_order_take_a_total_of_their_input_along(place):
    assert len(passes(spells, place, dict(X=floats(500, 40_000), normal=floats(7, 40_000)))) == 1


def test_steps_that_read_a_period(on_device):
    X, normal = (np.random.default_rng(rows).integers(0, 4, (rows, 300)) * 1.0 for rows in (60, 7))
    check_function(on_device, spells, lambda: dict(X=X, normal=normal))


def first_above(x, width):
    waited = np.full(len(x), -1)
    for t in range(len(x)):
        for k in range(t + 1, min(t + width, len(x))):
            waited[t] = k - t
            if x[k] > x[t]:
                break
    return waited


def test_a_search_in_a_window_is_known_to_end(on_device):
    check_function(on_device, first_above, lambda: dict(x=np.random.default_rng(0).random(300), width=20))
    assert "waits" not in ricci.jit(first_above).explain("cuda", x=floats(1 << 21), width=20)


def first_number(bins, key, x):
    for i in range(len(key)):
        if np.isnan(bins[key[i]]):
            bins[key[i]] = x[i]


def first_positive(bins, key, x):
    for i in range(len(key)):
        if key[i] != 3:
            bins[key[i]] = bins[key[i]] if bins[key[i]] > 0 else x[i]


def first_of_a_moving_test(bins, key, x):
    for i in range(len(key)):
        if bins[key[i]] * x[i] < 0:
            bins[key[i]] = x[i]


@pytest.mark.parametrize("function", [first_number, first_positive, first_of_a_moving_test])
def test_the_first_write_wins(function):
    def arguments():
        random = np.random.default_rng(0)
        bins, x = (random.choice([np.nan, np.nan, -3, -2, -1, 0, 1, 2], size) for size in (300, 1500))
        return dict(bins=bins, key=random.integers(-300, 300, 1500) // random.choice([1, 50], 1500), x=x)

    check_function(backends.GPU, function, arguments)
    plan = ricci.jit(function).explain("cuda", bins=floats(1000), key=integers(MANY), x=floats(MANY))
    assert ("sort" in plan) == (function is first_of_a_moving_test)


def test_a_first_write_reads_no_value_that_the_loop_skips():
    first = "bins[key[i]] = x[at[i]] if bins[key[i]] < 0 else bins[key[i]] in order"
    at = np.r_[1, 0, np.full(998, 7)]
    bins = backends.GPU.run(first, bins=np.array([-1, -1]), key=np.arange(1000) % 2, x=np.array([5, 6]), at=at)
    assert bins.tolist() == [6, 5]


@pytest.mark.parametrize("is_free", ["table[bins[key[i]]] < 0", "2 ** bins[key[i]] < 2"])
def test_a_first_write_tests_no_value_that_the_loop_never_stores(is_free):
    first = f"table = [-1, 1, 1]\nfor i in range(len(key)):\n if {is_free}: bins[key[i]] = x[i] * table[1]\nreturn bins"
    x = np.r_[2, 1, np.full(998, -(10**9))]
    assert backends.GPU.run(first, bins=np.zeros(2, int), key=np.arange(1000) % 2, x=x).tolist() == [2, 1]


def test_a_first_write_reads_no_value_that_a_host_scalar_rules_out():
    first = "bins[key[i]] = x[i+k] if bins[key[i]] < 0 and k < 1 else bins[key[i]] for i in range(1000) in order"
    bins = backends.GPU.run(first, bins=np.array([-1, -1]), key=np.arange(1000) % 2, x=np.arange(1000), k=10**9)
    assert bins.tolist() == [-1, -1]


def test_a_state_that_waits_for_its_first_number_has_no_summary():
    source = "s = nan\nfor t in range(len(x)):\n s = 0.0 if reset[t] else (x[t] if isnan(s) else s)\n y[t] = s"
    assert "has no summary" in ricci.kernel(source).explain("cuda", x=floats(MANY), reset=np.empty(MANY, bool))


@pytest.mark.parametrize("seed", seeds(18))
def test_a_random_loop_keeps_its_meaning_when_it_stays_whole(seed):
    made = PairFunction(2000 + seed, has_faults=seed % 7 == 0)
    for backend in (backends.RAISED_TINY, RAISED_FOR_GPU):
        check_function(backend, made.compiled(), made.arguments)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", seeds(12))
@pytest.mark.parametrize("runner", [backends.CPU_TINY, backends.GPU_TINY], ids=lambda backend: backend.name)
def test_a_compiled_random_loop(runner, seed):
    made = PairFunction(seed, has_faults=seed % 7 == 0)
    check_function(runner, made.compiled(), made.arguments)
