"""Each form on Dask arrays: its values, how it is split, and what it refuses."""

import subprocess
import sys

import backends
import chunked
import dask
import dask.array as da
import numpy as np
import pytest
import random_programs
import scipy.signal
from compare import assert_same
from dask.sizeof import sizeof
from seeds import CHOSEN, seeds

import ricci
from ricci._interop.dask import tasks

N = 120
UNEVEN = (25, 0, 40, 1, 30, 24)
NUMBERS = np.random.default_rng(0)
x, gates, bins = NUMBERS.normal(size=N), NUMBERS.uniform(0.5, 1.1, N), NUMBERS.integers(0, 7, N)
A = NUMBERS.normal(size=(N, 12))


@pytest.fixture(autouse=True)
def on_this_thread_with_no_room_to_spare():
    with dask.config.set({"scheduler": "sync", "array.chunk-size": "64 B"}):
        yield


def lazy(arguments, chunks=UNEVEN):
    """Arrays of the length N are cut; matrices along both axes."""
    return {
        name: da.from_array(value, (chunks, 5)[: value.ndim]) if np.shape(value)[:1] == (N,) else value
        for name, value in arguments.items()
    }


def check(source, manner, options=None, backend=backends.CPU, ulps=64, **arguments):
    copies = {name: np.copy(value) if isinstance(value, np.ndarray) else value for name, value in arguments.items()}
    expected = backends.REFERENCE.run(source, options, **copies)
    assert manner in backend.explain(source, options, **lazy(arguments)).partition("on Dask")[2]
    result = backend.run(source, options, **lazy(arguments))
    assert all(isinstance(array, da.Array) for array in chunked.as_tuple(result))
    chunked.as_tuple(result)[0].dask.validate()
    assert_same(dask.compute(result)[0], expected, ulps, scale=1)


@pytest.mark.parametrize("seed", seeds(150))
def test_random_program_in_random_chunks(seed):
    with dask.config.set({"array.chunk-size": "1 MiB"}):
        backend = backends.CPU_TINY if CHOSEN or seed % 50 == 0 else backends.REFERENCE
        chunked.check_random_program(random_programs.Program(seed), 0, backend)


@pytest.mark.parametrize(
    "source",
    [
        "y[i] = x[i] * i + len(x)",
        "y[i] = (x[i-3] ?? 7) + x[i] + (x[i+2] ?? i)",
        "y[i] = x[2*i+1] - x[2*i]",
        "y[i] = x[len(x) - 1 - i] for i in range(len(x))",
        "y[i] = x[i] - x[-1] + x[0]",
        "y[i] = x[(i+1) % len(x)] + x[i] + x[i // 3]",
        "y[i] = x[i] + mean[k in range(max(i - 4, 0), i + 1)](x[k])",
        "y[i,j] = x[i] * x[j]",
    ],
)
def test_maps(source):
    check(source, "all run in parallel", backend=backends.REFERENCE, x=x)


@pytest.mark.parametrize("source", ["p = prod[i](x[i])", "p[k] = 1.0 for k in range(1); p[a[i]] *= x[i]"])
def test_no_part_of_a_product_overflows_by_itself(source):
    factors = np.concatenate([np.full(25, 1e-12), np.full(40, 1e12), np.full(55, 0.5)])
    check(source, "", x=factors, **(dict(a=bins * 0) if "a[" in source else {}))


def test_a_scan_of_minus_zeros():
    assert np.signbit(
        ricci.kernel("y[0] = x[0]; y[t] = y[t-1] + x[t]")(**lazy(dict(x=np.full(N, -0.0)))).compute()
    ).all()


@pytest.mark.parametrize("shape", [(6000, 1), (6000, 20)], ids=["one row", "many"])
@pytest.mark.parametrize("order", ["t,b", "b,t"])
@pytest.mark.parametrize("step", ["y[<] + 2e-8 * x[@]", "min(y[<] + 2e-8 * x[@], 1e5)", "logaddexp(y[<], x[@] - 10)"])
def test_nothing_jumps_where_chunks_meet(step, order, shape):
    """The loop stalls, and the summaries do not."""
    source = f"y[@] = {step.replace('y[<]', '(y[<] ?? 4000)')}".replace("@", order)
    prices = np.full(shape if order == "t,b" else shape[::-1], 4000, np.float32)
    with dask.config.set({"array.chunk-size": "1 MiB"}):
        result = ricci.run(source.replace("<", order.replace("t", "t-1")), x=da.from_array(prices, 1500)).compute()
    assert result.max() > 4000.2 and np.abs(np.diff(result, axis=order.index("t") // 2)).max() < 0.0005


@pytest.mark.parametrize("name", ["sum", "prod", "min", "max", "mean", "argmin", "argmax", "logsumexp"])
def test_reductions(name):
    manner = "pass on summaries" if name == "prod" else "joined in a tree"
    check(f"y[j] = {name}[i](A[i,j] if i != 3)", manner, backend=backends.REFERENCE, A=A)


def test_the_first_extreme_or_nan_wins_across_chunks():
    values = np.zeros(N)
    assert ricci.run("k = argmin[i](x[i])", **lazy(dict(x=values))).compute() == 0
    values[[10, 70, 110]] = -1, np.nan, np.nan
    assert ricci.run("k = argmin[i](x[i])", **lazy(dict(x=values))).compute() == 70


@pytest.mark.parametrize(
    "source",
    [
        "r[k] = sum[t in range(len(x) - k)](x[t] * x[t+k]) for k in range(3)",
        "y[i] = argmax[j in reversed(range(i, len(x)))](x[j]) for i in range(len(x))",
    ],
)
def test_a_long_range_that_depends_on_an_index(source):
    check(source, "joined in a tree", backend=backends.REFERENCE, x=x)


def test_softmax_along_a_chunked_axis():
    source = "m[j] = max[i](A[i,j]); e[i,j] = exp(A[i,j] - m[j]); y[i,j] = e[i,j] / sum[k](e[k,j]); return y"
    check(source, "partial results of max", A=A)


def test_a_reduction_that_is_not_reached_does_not_fail():
    check("y[j] = sum[i](A[i,j-1]) if j > 0 else 0 for j in range(12)", "of sum", backend=backends.REFERENCE, A=A)


@pytest.mark.parametrize(
    ("update", "manner"),
    [
        ("+= x[i]", "joined by +"),
        ("= max(c[a[i]], x[i])", "joined by max"),
        ("= x[i] if x[i] > 0", "the last write wins"),
        ("= c[a[i]] / 2 + x[i]", "passes its state on"),
    ],
)
def test_scatters(update, manner):
    check(f"c[a[i]] {update}", manner, c=np.arange(9.0), a=bins, x=x)


RECURRENCES = {
    "y[t] = x[t] + 0.9 * (y[t-1] ?? 0) + 0 * g[t]": "affine",
    "y[t] = x[t] + g[t] * (y[t+1] ?? 5)": "affine",
    "y[t] = x[t] + (0 if g[t] < 0.55 else (y[t-1] ?? 0))": "affine",
    "y[t] = x[t] * g[t] + 1.2 * (y[t-1] ?? 0) - 0.5 * (y[t-2] ?? 1)": "linear in 2",
    "y[t] = max(y[t-1] ?? -inf, x[t] * g[t])": "associative in max",
    "y[t] = logaddexp(y[t-1] ?? -inf, x[t] * g[t])": "associative in logaddexp",
    "y[t] = clip((y[t-1] ?? 0) + x[t], -g[t], 3)": "clamped",
    "s = 0; b = 0\nfor t in range(len(x)):\n  s = g[t]*s + b + x[t]; b = (b - s) / 9; y[t] = s\nreturn y, b": "in 2",
    "y[t] = tanh(x[t] + g[t] * (y[t-1] ?? 0))": "passes its state on",
    "y[t] = ((y[t-1] ?? 1) + g[t]) / ((y[t-1] ?? 1) + 2 + x[t] * x[t])": "passes its state on",
    "y[t] = max(abs(x[t]), g[t] * (y[t-1] ?? 0))": "max-times",
    "y[t] = 1 if x[t] > 1 else -1 if x[t] < -1 else 0 if (y[t-1] ?? 0) * g[t] > 1 else (y[t-1] ?? 0)": "a table of 3",
    "y[t] = max((y[t-1] ?? 0) + x[t], (y[t-2] ?? 1) - g[t], (y[t-3] ?? 2) + g[t] * x[t])": "max-plus in 3",
}


@pytest.mark.parametrize(("source", "manner"), RECURRENCES.items())
def test_recurrences(source, manner):
    check(source, manner, x=x, g=gates)


@pytest.fixture
def runs(monkeypatch):
    """How often a task has run from a state."""
    roles, run = [], tasks.Piece.run
    monkeypatch.setattr(tasks.Piece, "run", lambda piece, *chunks: roles.append(piece.role) or run(piece, *chunks))
    return lambda: roles.count(tasks.Role.RESUME)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("source", [source for source, manner in RECURRENCES.items() if "passes" not in manner])
def test_summaries_guess_right(source, dtype, runs):
    with dask.config.set({"array.chunk-size": "1 MiB"}):
        dask.compute(ricci.run(source, **lazy(dict(x=x.astype(dtype), g=gates.astype(dtype)), 20)))
    assert runs() == N // 20 - 1


def test_a_fault_after_a_wrong_guess_is_no_fault():
    """The loop overflows and stays there, and its summary does not."""
    source = "s = 1.0\nfor t in range(len(g)):\n  s = g[t] * s; y[t] = z[0 if t < 40 or s > 9 else 5]\nreturn y"
    arguments = dict(g=planted(1, _30_32=1e200, _32_34=1e-200), z=np.arange(1.0, 3))
    check(source, "affine", **arguments)
    with pytest.raises(IndexError, match="t = 40"):
        ricci.run(source, **lazy(arguments | dict(g=planted(1)))).compute()


def test_the_chunks_of_a_scan_share_only_small_values():
    y = backends.REFERENCE.run("y[t] = x[t] + (x[t-1] ?? 0) + 0.5 * (y[t-1] ?? 0)", x=da.ones(8000, chunks=1000))
    needs = y.dask.get_all_dependencies()
    large = {key for key, value in zip(needs, dask.get(y.dask, list(needs)), strict=True) if sizeof(value) > 4000}

    def chunks_under(key):
        return set().union(*map(chunks_under, needs[key] & large)) or {key}

    assert all(len(chunks_under(key)) == 1 for key in needs)


def test_rows_of_a_recurrence_are_cut_too():
    check("y[t,j] = sin(A[t,j] + (y[t-1,j] ?? j))", "j in 3 and t in 4", backend=backends.REFERENCE, A=A)


def test_without_regrouping_the_bits_are_the_loops():
    check("y[t] = x[t] + 0.9 * (y[t-1] ?? 0)", "passes its state on", dict(regroup=False), ulps=0, x=x)
    check("s += x[i]", "passes its state on", dict(regroup=False), ulps=0, x=x, s=np.array(0.1))


def planted(base, **changes):
    values = np.full(N, base, float)
    for span, value in changes.items():
        values[slice(*map(int, span.split("_")[1:]))] = value
    return values


@pytest.mark.parametrize(
    ("g", "x"),
    [
        (planted(1, _30_32=1e200, _32_34=1e-200), planted(0)),  # the loop overflows, and the summary would not
        (planted(1, _30_32=1e-200, _32_34=1e200), planted(0)),
        (planted(1, _0_1=1e300, _30_32=1e-200, _32_34=1e150), planted(0)),
        (planted(4), planted(-3)),  # a fixed point that is not stable
        (planted(1, _70_71=0), planted(1, _30_31=np.inf)),
        (planted(1e100), planted(0, _0_1=-1e100)),  # a zero state times factors that overflow
    ],
)
def test_summaries_that_cannot_be_trusted(g, x):
    check("y[t] = g[t] * (y[t-1] ?? 1) + x[t]", "affine", g=g, x=x)


@pytest.mark.parametrize(("order", "cutoff", "chunk"), [(8, 0.02, 500), (8, 0.05, 100), (3, 0.001, 700), (4, 0.2, 500)])
@pytest.mark.parametrize("kind", ["lowpass", "highpass"])
def test_a_filter_that_rings_is_as_accurate_as_its_loop(order, cutoff, chunk, kind):
    source = """
        fed[t] = sum[k](b[k] * (x[t-k] ?? 0)) for t in range(len(x))
        y[t] = fed[t] - sum[k in range(1, len(a))](a[k] * (y[t-k] ?? 0))"""
    (b, a), noise = scipy.signal.butter(order, cutoff, kind), np.random.default_rng(0).normal(size=4000)
    exact = scipy.signal.lfilter(*(array.astype(np.longdouble) for array in (b, a, noise)))
    whole, cut = (backends.REFERENCE.run(source, a=a, b=b, x=x) for x in (noise, da.from_array(noise, chunk)))
    assert np.abs(cut.compute() - exact).max() < 10 * np.abs(whole - exact).max()


def test_a_nan_in_a_maximum_that_is_spelled_as_a_branch():
    source = "def f(s, v) = s if s > v else v\ny[t] = f(y[t-1] ?? 0, x[t])"
    for values in (planted(0, _0_1=9, _30_31=np.nan), planted(0, _24_25=np.nan)):
        check(source, "associative", backend=backends.REFERENCE, x=values)


def test_a_clamped_sum_that_wraps():
    source = "y[t] = int8(max(int8((y[t-1] ?? 0) + x[t]), -100))"
    check(source, "clamped", backend=backends.REFERENCE, x=np.full(N, 9, np.int8))


def test_a_half_target_is_rounded_once():
    check("y[t] = (y[t-1] ?? 2048) + x[t]", "affine", backend=backends.REFERENCE, ulps=0, x=np.full(N, 0.03, "f2"))


def test_a_block_whose_state_is_large_runs_a_step_at_a_time():
    source = "for t in range(3):\n  v[i] = (u[i-1] ?? t) + u[i] + (u[i+1] ?? 0)\n  u[i] = v[i] / max[k](v[k])\nreturn u"
    check(source, "partial results of max", backend=backends.REFERENCE, u=x)


def test_mismatched_chunks_and_numpy_arguments():
    a, b = da.from_array(x, 50), da.from_array(gates, (UNEVEN,))
    y = ricci.run("y[i] = a[i] * b[i] + w[i % 2] * c", a=a, b=b, w=[1, 2], c=np.float32(3))
    assert_same(y.compute(), x * gates + np.tile([3.0, 6.0], N // 2))


def test_results_keep_the_chunks_of_their_arguments():
    values = da.from_array(x, (UNEVEN,))
    for source in ("y[i] = 2 * x[i]", "y[0] = x[0]; y[t] = y[t-1] + x[t] for t in range(1, len(x))", "x[i] += 1"):
        assert ricci.run(source, x=values).chunks == values.chunks
    assert ricci.run("d[t] = x[t+1] - x[t]", x=da.from_array(x, 40)).chunks == ((40, 40, 39),)


def test_empty_arrays():
    nothing = da.zeros((0, 3), chunks=2)
    assert ricci.run("y[j] = sum[i](A[i,j])", A=nothing).compute().tolist() == [0, 0, 0]
    assert ricci.run("y[i,j] = A[i,j] + (y[i-1,j] ?? 0)", A=nothing).compute().shape == (0, 3)


def test_nothing_runs_until_it_is_asked_for_and_then_only_what_is_needed():
    made = []
    values = da.zeros(N, chunks=30).map_blocks(lambda c, block_id: made.append(block_id) or c, meta=np.zeros(0))
    y = ricci.run("y[i] = x[i] + i", x=values)
    assert not made
    assert (y[35].compute(), made) == (35, [(1,)])


def test_an_update_returns_a_new_array():
    held, c = da.from_array(x, 30).persist(), np.zeros(7)
    doubled, counts = ricci.run("x[i] *= 2; c[a[i]] += 1; return x, c", x=held, c=c, a=da.from_array(bins, 30))
    c[:] = 100
    assert_same(dask.compute(doubled, counts, held), (2 * x, np.bincount(bins).astype(float), x))


def test_equal_calls_have_equal_names():
    values = da.from_array(x, 30)
    names = [ricci.run("y[i] = g * x[i]", x=values, g=g).name for g in (2, 2, 2.0, 3)]
    assert names[0] == names[1] and len(set(names)) == 3


def test_errors_speak_of_the_whole_array():
    a = bins.copy()
    a[100] = 9
    for source, arguments in [
        ("c[a[i]] += 1", dict(c=np.zeros(7), a=a)),
        ("y[i] = x[i+21] if a[i] > 7 else 0", dict(x=x, a=a)),
        ("x[i+100] = 0 if a[i] > 7", dict(x=x.copy(), a=a)),
        ("y[i] = 2 ** (8 - a[i])", dict(a=a)),
    ]:
        with pytest.raises(ricci.Error) as whole:
            ricci.run(source, **arguments)
        with pytest.raises(type(whole.value)) as in_chunks:
            ricci.run(source, **lazy(arguments)).compute()
        assert str(in_chunks.value) == str(whole.value)


@pytest.mark.parametrize(
    ("source", "needed"),
    [
        ("y[i] = A[a[i], 0]", "all of axis 0 of A"),
        ("A[a[i], 0] += 1", "all of axis 0 of A"),
        ("y[i] = sum[k in range(a[i])](A[k, 0])", "of axis 0 of A"),
    ],
)
def test_a_large_array_on_one_worker_is_refused(source, needed):
    arguments = dict(A=da.from_array(A, (10, 2)), a=da.from_array(bins, 10))
    with pytest.raises(ValueError, match=rf"(?s)one worker would need.*{needed}.*A\.rechunk\(\{{0: -1\}}\)"):
        ricci.run(source, **arguments)
    allowed = ricci.run(source, **arguments | dict(A=arguments["A"].rechunk({0: -1})))
    assert_same(allowed.compute(), ricci.run(source, A=A.copy(), a=bins))


def test_other_refusals():
    values = da.from_array(x, 30)
    for error, text, source, arguments in [
        (TypeError, "takes no out", "y[i] = x[i]", dict(x=values, out=np.zeros(N))),
        (ValueError, "compute_chunk_sizes", "y[i] = x[i]", dict(x=values[values > 0])),
        (ValueError, "add x to the return", "x[i] += 1; y[i] = x[i]", dict(x=values)),
        (TypeError, "MaskedArray", "y[i] = x[i]", dict(x=da.ma.masked_less(values, 0))),
        (TypeError, "dask.array.stack", "y[i,j] = x[i,j]", dict(x=[values, values])),
        (ValueError, "a step at a time", "for t in range(5000): x[i] = x[i] + sum[j](x[j]) in order", dict(x=values)),
        (TypeError, "elements of type", "y[i] = x[i]", dict(x=values.astype(object))),
        (ValueError, "two different extents", "y[i] = x[i] + w[i]", dict(x=values, w=values[1:])),
        (ValueError, "use larger chunks", "s = sum[i,j](x[i] * x[j] + 1)", dict(x=da.zeros(5000, chunks=1))),
    ]:
        with pytest.raises(error, match=text):
            ricci.run(source, **arguments)


@pytest.mark.parametrize("lie", [lambda chunk: chunk[1:], lambda chunk: chunk.astype("f4"), lambda chunk: list(chunk)])
def test_a_chunk_that_is_not_what_its_array_says(lie):
    with pytest.raises(ricci.Error, match="a chunk of x is"):
        ricci.run("y[i] = x[i]", x=da.from_array(x, 30).map_blocks(lie, meta=x[:0])).compute()


@pytest.mark.parametrize(
    "source",
    ["y[t] = x[t] + (x[t-1] ?? 0) + (y[t-1] ?? 0)", "c[k] = 0 for k in range(2); c[x[i]] += 1", "k = argmin[i](x[i])"],
)
def test_the_graph_grows_linearly(source):
    small, large = (len(ricci.run(source, x=da.zeros(10 * n, dtype=int, chunks=10)).dask) / n for n in (100, 1000))
    assert large < 1.05 * small < 10


def test_diagonals_and_shared_tables_make_no_square_graphs():
    n = 200
    square, table = da.zeros((10 * n, 10 * n), chunks=(10, -1)), da.zeros(10 * n, chunks=10)
    with dask.config.set({"array.chunk-size": "1 MiB"}):
        marked = ricci.run("Y[i,j] = X[i,j]; Y[i,i] = 1", X=square)
        gathered = ricci.run("y[i] = w[int(x[i])]", w=table, x=table + 1)
    assert marked.chunks == square.chunks
    for result in (marked, gathered):
        assert sum(map(len, result.dask.get_all_dependencies().values())) < 10 * n


def test_importing_ricci_does_not_import_dask():
    script = "import ricci, sys; ricci.run('y = 1'); assert 'dask' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("chunks", [(2, 40), (2, 20)])
@pytest.mark.parametrize("count", ["40", "i + 30"])
def test_a_sum_that_continues_a_total_keeps_the_sign_of_a_zero(count, chunks):
    source = f"""
        y = zeros(4)
        for i in range(4):
            s = A[i,0]
            for j in range({count}):
                s += A[i,j]
            y[i] = s
        return y
    """
    with dask.config.set({"array.chunk-size": "1 MiB"}):
        assert np.signbit(ricci.run(source, A=da.full((4, 40), -0.0, chunks=chunks)).compute()).all()
