"""What holds for the columns and frames of pandas, polars, Arrow and Dask alike, and for several in one call."""

import datetime as dt
import decimal

import numpy as np
import pytest
from backends import RAISED, REFERENCE
from tables import ADD, COPY, DAY, MATVEC, SECOND, advice, is_not_copied, mended, read, run

import ricci

pd = pytest.importorskip("pandas", reason="pandas is not installed")
pa = pytest.importorskip("pyarrow", reason="pyarrow is not installed")
pl = pytest.importorskip("polars", reason="polars is not installed")
dd = pytest.importorskip("dask.dataframe", reason="Dask is not installed")

NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype(), pa.float32(): pd.Float32Dtype()}


def in_pandas(table):
    return table.to_pandas(types_mapper=NULLABLE.get)


def in_dask(table):
    return dd.from_pandas(table.to_pandas(types_mapper=NULLABLE.get, date_as_object=False), npartitions=2)


def in_chunks(table):
    return pa.concat_tables([table[:1], table[1:1], table[1:]])


LIBRARIES = {
    "pandas": in_pandas,
    "pandas on Arrow": lambda table: in_chunks(table).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda table: pl.from_arrow(in_chunks(table), rechunk=False),
    "Arrow": in_chunks,
    "Dask": in_dask,
}


@pytest.fixture(params=LIBRARIES)
def frame(request):
    """Makes one of its columns."""
    return lambda **columns: LIBRARIES[request.param](pa.table(columns))


def names_of(frame):
    return list(frame.column_names if isinstance(frame, pa.Table) else frame.columns)


def test_a_frame_has_two_axes(frame):
    X = frame(a=[1.0, 2, 3], b=[10.0, 20, 30])
    program = "Y[i,j] = X[i,j] - m[j]; rows[i] = sum[j](X[i,j]); s = sum[i](rows[i]); return Y, rows, s"
    Y, rows, s = run("m[j] = mean[i](X[i,j]); " + program, X=X)
    assert (type(Y), names_of(Y), read(Y).tolist()) == (type(X), ["a", "b"], [[-1, -10], [0, 0], [1, 10]])
    assert (type(rows), read(rows).tolist(), float(s)) == (type(X["a"]), [11, 22, 33], 66)
    assert names_of(run("C[j,k] = sum[i](X[i,j] * X[i,k])", X=X)) == ["a", "b"]
    assert run("T[i,j,k] = X[i,j] * X[i,k]", X=X).shape == (3, 2, 2)


def test_a_column_gives_a_frame_only_beside_one(frame):
    X = frame(a=[1.0, 2], b=[3.0, 4])
    Y = run("Y[i,j] = w[i] * X[i,j]", w=X["a"], X=X)
    assert (type(Y), names_of(Y), read(Y).tolist()) == (type(X), ["a", "b"], [[1, 3], [4, 8]])
    outer = run("Y[i,j] = w[i] * w[j]", w=X["a"])
    assert (hasattr(outer, "__array_function__"), np.asarray(outer).tolist()) == (True, [[1, 2], [2, 4]])


def test_mixed_numbers_lose_no_bits(frame):
    assert read(frame(a=pa.array([1, 2], "int8"), b=[True, False], c=pa.array([3, 4], "uint8"))).dtype == "int16"
    assert read(frame(a=[2**62 + 1, 0], b=[True, False])).tolist() == [[2**62 + 1, 1], [0, 0]]
    assert read(frame(a=[2**62, -(2**63)], b=[0.5, 1])).tolist() == [[2**62, 0.5], [-(2**63), 1]]
    for large in (2**53 + 1, 2**63 - 1):
        for other in ([0.5, 1], pa.array([1, 2], "uint64")):
            with pytest.raises(ValueError, match=rf"x\['id'\] has {large}, which the float64 .* at position 1"):
                read(frame(price=other, id=[0, large]))


def test_empty_frames(frame):
    assert read(frame(a=pa.array([], "float64"), b=pa.array([], "int64"))).shape == (0, 2)
    assert read(frame(a=pa.array([], pa.timestamp("s")))["a"]).dtype == "int64"
    assert read(COPY(x=frame(a=pa.array([], "float64")))).shape == (0, 1)
    assert read(frame()).shape == (0, 0)


def test_booleans(frame):
    flags = frame(a=[k % 3 == 0 for k in range(20)])["a"]
    assert np.flatnonzero(read(COPY(x=flags))).tolist() == list(range(0, 20, 3))


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_times(frame, unit):
    moments = [dt.datetime(1970, 1, 2, tzinfo=dt.UTC), dt.datetime(1969, 12, 31, 23, 59, 59, tzinfo=dt.UTC)]
    X = frame(
        naive=pa.array(moments, pa.timestamp(unit)),
        aware=pa.array(moments, pa.timestamp(unit, "Asia/Tokyo")),
        span=pa.array([dt.timedelta(1), dt.timedelta(seconds=-1)], pa.duration(unit)),
        day=[dt.date(1970, 1, 2), dt.date(1970, 1, 1)],
    )
    assert read(X).tolist() == [[DAY] * 4, [-SECOND] * 3 + [0]]
    assert read(X["aware"]).tolist() == [DAY, -SECOND]


def test_a_time_that_does_not_fit(frame):
    with pytest.raises(ValueError, match=r"x\['until'\] has 9999-12-31.* does not fit .* at position 2"):
        read(frame(n=[1, 2, 3], until=[dt.datetime(2024, 1, 1)] * 2 + [dt.datetime(9999, 12, 31)]))


def test_a_null_float_is_nan(frame):
    X = frame(a=pa.array([1, None, 3], "float32"), b=[None, 2.0, np.nan])
    np.testing.assert_array_equal(read(X["a"]), np.float32([1, np.nan, 3]), strict=True)
    np.testing.assert_array_equal(read(X), [[1, np.nan], [np.nan, 2], [3, np.nan]])


@pytest.mark.parametrize(
    "value, number",
    [
        (7, 7),
        (True, 1),
        (dt.datetime(1970, 1, 2), DAY),
        (dt.datetime(1970, 1, 2, tzinfo=dt.UTC), DAY),
        (dt.timedelta(1), DAY),
        ("a", 0),
    ],
    ids=repr,
)
def test_any_other_null_is_refused(frame, value, number):
    column = pa.array([value, value, value, None, None])
    X = frame(price=[0.5] * 5, k=column.dictionary_encode() if value == "a" else column)
    for x, name in [(X["k"], "x"), (X, r"x\['k'\]")]:
        got = mended(x, rf"^{name} has a (null|NaT) at position 3\n", value=value)
        assert got.tolist() == [got[0]] * 5
        assert value == "a" or got[0] == number


def test_categories_give_codes(frame):
    codes = read(frame(k=pa.array(["b", "a", "b", "c"]).dictionary_encode())["k"])
    assert codes.dtype == "int64" and codes[0] == codes[2] and len(set(codes)) == 3


def count_equal(a, b):
    n = 0
    for i in range(len(a)):
        own = a[i]
        if own == b[i]:
            n += 1
    return n


@pytest.mark.parametrize("other", LIBRARIES)
def test_codes_are_compared_only_if_they_agree(frame, other):
    a = frame(k=pa.array(["x", "y", "y"]).dictionary_encode())["k"]
    b = LIBRARIES[other](pa.table(dict(k=pa.array(["y", "z", "y"]).dictionary_encode())))["k"]
    if isinstance(b, pl.Series):
        b = b.cast(pl.String).cast(pl.Enum(["y", "z"]))
    equal = REFERENCE.kernel("y[i] = a[i] == b[i]")
    (fix,) = advice(lambda: equal(a=a, b=b), "categories differ", a=a, b=b)
    assert read(equal(a=a, b=fix)).tolist() == [False, False, True]
    assert read(equal(a=a, b=a)).all()


def test_what_counts_as_a_comparison_of_codes():
    a, b = pd.Series(["x", "y"], dtype="category"), pd.Series(["y", "z"], dtype="category")
    for program in ("c = zeros(2); c[int(a[i] != b[i])] += 1", "u[i] = a[i]; y[i] = (b[i]) < (u[i])"):
        with pytest.raises(ValueError, match="categories differ"):
            run(program, a=a, b=b)
    with pytest.raises(ValueError, match="categories differ"):
        REFERENCE.jit(count_equal)(a, b)
    assert run("c = zeros(2, 2); c[a[i], b[i]] += 1  # not a == b", a=a, b=b).tolist() == [[1, 0], [0, 1]]
    assert run("y[i] = n[a[i]] == b[i]", a=a, b=b, n=[1, 1]).tolist() == [False, True]
    many = pd.Categorical(range(100))
    assert run("y[i] = a[i] * 100 + b[i]", a=many, b=many[::-1])[-1] == 9900


def by_attribute(r):
    return r[0].price


def by_key(r):
    return r["price"][0]


@pytest.mark.parametrize("function", [by_attribute, by_key])
def test_jit_takes_no_field_by_name(function):
    records = np.array([(1, 2.5)], [("k", "u1"), ("price", "f8")])
    for r in (records, pd.DataFrame(records), pl.DataFrame(records), pa.table(pd.DataFrame(records))):
        with pytest.raises(ValueError, match=r"cannot take price from r by name(.|\n)*pass r\['price'\]"):
            REFERENCE.jit(function)(r)


def test_text_is_refused_by_name(frame):
    X = frame(price=[1.0, 2, 3], symbol=["b", "a", "b"])
    for x, name in [(X["symbol"], "x"), (X, r"x\['symbol'\]")]:
        codes = mended(x, f"^{name} holds text")
        assert codes[0] == codes[2] != codes[1]


def test_decimals_are_not_rounded_unasked(frame):
    prices = [decimal.Decimal("1.25"), decimal.Decimal("2.50")]
    X = frame(price=prices)
    if isinstance(X, dd.DataFrame):  # which takes objects for text
        X = dd.from_pandas(pa.table(dict(price=prices)).to_pandas(types_mapper=pd.ArrowDtype))
    assert mended(X, r"x\['price'\] has elements of type").tolist() == [1.25, 2.5]


def test_a_time_of_day_is_refused(frame):
    with pytest.raises(TypeError, match=r"x\['at'\] (has elements of type|holds text)"):
        read(frame(at=[dt.time(1), dt.time(2)]))


def test_they_are_never_written(frame):
    X = frame(a=[1.0, 2])
    for call in (lambda: run("x[i] += 1", x=X["a"]), lambda: COPY(x=np.ones((2, 1)), out=X)):
        with pytest.raises(ValueError, match="is written, but is read-only"):
            call()
    assert read(run("new[i] = old[i]; new[i] += 1", old=X["a"])).tolist() == [2, 3]


def test_out_beside_them(frame):
    X, out = frame(a=[1.0, 2]), np.zeros((2, 1))
    if isinstance(X, dd.DataFrame):
        with pytest.raises(TypeError, match="takes no out"):
            COPY(x=X, out=out)
    else:
        assert COPY(x=X, out=out) is out and out.tolist() == [[1], [2]]


@pytest.mark.parametrize("other", LIBRARIES)
def test_columns_must_agree(frame, other):
    a, b = frame(p=[1.0, 2], q=[10.0, 20]), LIBRARIES[other](pa.table(dict(q=[100.0, 200], p=[1000.0, 2000])))
    by_label, by_position = advice(lambda: ADD(a=a, b=b), "axis 1 of a and axis 1 of b .* labels differ", a=a, b=b)
    assert read(ADD(a=a, b=by_label))[0].tolist() == [1001, 110]
    assert read(ADD(a=a, b=by_position))[0].tolist() == [101, 1010]


def dots(X, w):
    y = np.zeros(X.shape[0])
    for i in range(X.shape[0]):
        y[i] = sum(X[i, j] * w[j] for j in range(X.shape[1]))
    return y


@pytest.mark.parametrize("kernel", [MATVEC, RAISED.jit(dots)], ids=["text", "jit"])
def test_weights_meet_columns(frame, kernel):
    X, w = frame(p=[1.0, 2], q=[10.0, 20]), pd.Series(dict(q=1.0, p=100.0))
    by_label, by_position = advice(lambda: kernel(X=X, w=w), "labels differ", X=X, w=w)
    y = kernel(X=X, w=by_label)
    assert (type(y), read(y).tolist()) == (type(X["p"]), [110, 220])
    assert read(kernel(X=X, w=by_position)).tolist() == [1001, 2002]


def evens(x):
    out = np.empty_like(x)
    for i in range(len(x)):
        out[i] = 2 * (i + 1)
    n = 0
    for v in x:
        n += int(v > 0)
    return out[:n]


def test_jit_with_a_length_from_data(frame):
    x, kernel = frame(a=[-1.0, 2, -3, 4])["a"], REFERENCE.jit(evens)
    for _ in range(2):
        y = kernel(x)
        assert (type(y), read(y).tolist()) == (type(x), [2, 4])
    with pytest.raises(ValueError, match="^x has a null at position 1"):
        read(kernel(frame(a=[1, None])["a"]))


def test_explain(frame):
    X = frame(a=[1, 2, 3], b=[0.5, 1, 2])
    kernel = ricci.kernel("y[i] = sum[j](X[i,j] * w[j])")
    assert "X: float64[3, 2]" in kernel.explain("cuda", X=X, w=[1, 2])
    assert ("on Dask" in kernel.explain(X=X, w=[1, 2])) == isinstance(X, dd.DataFrame)
    assert kernel.explain(None, ["X"], X=X, w=[1, 2]).launches
    with pytest.raises(TypeError, match=r"X\['s'\] holds text"):
        kernel.explain(X=frame(s=["a", "b"]), w=[1])


def test_einsum(frame):
    X = frame(a=[1.0, 2], b=[10.0, 20])
    y = ricci.einsum("ij,j->i", X, [1.0, 1])
    assert (type(y), read(y).tolist()) == (type(X["a"]), [11, 22])


@pytest.mark.parametrize("other", ["pandas", "polars", "Arrow"])
def test_the_first_array_chooses_the_library(frame, other):
    a, b = frame(a=[1.0, 2])["a"], LIBRARIES[other](pa.table(dict(b=[10.0, 20])))["b"]
    y = run("y[i] = g * a[i] + b[i]", g=dt.timedelta(microseconds=1), a=a, b=b)
    assert (type(y), read(y).tolist()) == (type(a), [1010, 2020])


def test_beside_what_pytorch_records():
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    w, kernel = torch.ones(2, dtype=torch.float64, requires_grad=True), ricci.kernel("s = sum[i](w[i] * x[i])")
    kernel(w=w, x=pl.Series([1.0, 2])).backward()
    kernel(x=pd.Series([10.0, 20]), w=w).backward()
    assert w.grad.tolist() == [11, 22]
    assert ADD(a=torch.tensor([1j]).conj(), b=pl.Series([1.0])).tolist() == [1 - 1j]


def test_beside_what_jax_traces():
    jax = pytest.importorskip("jax", reason="JAX is not installed")
    x, kernel = pd.Series([1, 2], dtype="float32"), ricci.kernel("y[i] = w[i] * x[i] + g")
    y = jax.jit(lambda w: kernel(w=w, x=x, g=dt.timedelta(microseconds=1)))(jax.numpy.ones(2))
    assert y.tolist() == [1001, 1002]
    assert type(ADD(a=x, b=y)) is pd.Series and isinstance(ADD(a=y, b=x), jax.Array)


def test_memory_is_shared_where_it_can_be():
    x, X = np.arange(8.0), np.arange(8.0).reshape(2, 4).T
    t = np.arange(8).view("M8[ns]")
    aware = pd.Series(t, copy=False).dt.tz_localize("UTC")
    for value, memory in [
        (pd.Series(x, copy=False), x),
        (pd.Series(pd.arrays.FloatingArray(x, np.zeros(8, bool)), copy=False), x),
        (pd.Series(pd.arrays.ArrowExtensionArray(pa.array(x))), x),
        (pd.DataFrame(X, copy=False), X),
        (aware, aware.array.asi8),
        (pa.chunked_array([x[:0], x])[3:], x),
        (pa.table(dict(t=pa.array(t, pa.timestamp("ns", "UTC")))), t),
        (column := pl.Series(t), column.to_numpy()),
        (pl.Series(x)[2:], x),
    ]:
        assert is_not_copied(value, memory), value


def test_polars_own_types():
    assert read(pl.Series(["high", "low"], dtype=pl.Enum(["low", "middle", "high"]))).tolist() == [2, 0]
    symbols = pl.Series(["y", "x", "y"], dtype=pl.Categorical)
    assert read(symbols).tolist() == symbols.to_physical().to_list()
    assert mended(pl.LazyFrame(dict(a=[1])), "x is a LazyFrame").tolist() == [[1]]
    assert np.isnan(mended(pl.Series([None]), "x has elements of type Null"))
    assert read(pl.Series([])).shape == (0,)
    for column in (pl.Series([1], dtype=pl.Int128), pl.Series([[1]]), pl.Series([dict(a=1)])):
        with pytest.raises(TypeError, match="x has elements of type"):
            read(column)


def test_results_that_a_library_cannot_hold_or_name():
    assert COPY(x=pl.Series([1.0])).name == "y"
    assert run("y[i] = x[i] * 1j", x=pl.Series([1.0])).tolist() == [1j]
    assert run("Y[j,i] = X[i,j]", X=pl.DataFrame(dict(a=[1, 2]))).columns == ["column_0", "column_1"]
    twice = pd.DataFrame([[1, 2]], columns=["a", "a"])
    assert run("Y[i,j] = w[i] * X[i,j]", w=pl.Series([2]), X=twice).rows() == [(2, 4)]


def test_arrow_arrays_give_numpy():
    for x, expected in [(pa.array([1, 2, 3])[1:], [2, 3]), (pa.array([True, False, True] * 3)[7:], [False, True])]:
        y = COPY(x=x)
        assert (type(y), y.tolist()) == (np.ndarray, expected)
    assert type(run("s = sum[i](x[i])", x=pa.array([1]))) is np.ndarray
    assert COPY(x=pa.Tensor.from_numpy(np.eye(2))).tolist() == [[1, 0], [0, 1]]


def test_arrow_layouts():
    assert read(pa.array([None, 1, 2])[1:]).tolist() == [1, 2]
    assert read(pa.chunked_array([[k] for k in range(100)])[97:]).tolist() == [97, 98, 99]
    assert read(pa.chunked_array([], "int8")).dtype == "int8"
    assert read(pa.compute.run_end_encode([5, 5, 6])).tolist() == [5, 5, 6]
    assert read(pa.array([dt.date(1970, 1, 2)], pa.date64())).tolist() == [DAY]
    assert COPY(x=pa.record_batch(dict(a=[1]))).to_pydict() == dict(a=[1])
    assert mended(pa.chunked_array([[dict(a=1, b=2)]]), "column of structs").tolist() == [[1, 2]]
    assert mended(pa.array([dict(a=1, b=2)]), "column of structs").tolist() == [[1, 2]]
    assert np.isnan(mended(pa.nulls(1), "x has elements of type null"))


def test_dictionaries_that_differ_between_chunks():
    def chunk(codes, words):
        return pa.DictionaryArray.from_arrays(pa.array(codes, "int8"), words)

    assert read(pa.chunked_array([chunk([0, 1], ["a", "b"]), chunk([0, 1], ["c", "a"])])).tolist() == [0, 1, 2, 0]
    many = pa.chunked_array([chunk(range(100), [f"{k} {j}" for j in range(100)]) for k in range(3)])
    assert read(many).tolist() == list(range(300))
    assert read(chunk([0], ["a", None])).tolist() == [0]
    with pytest.raises(ValueError, match="x has a null at position 1"):
        read(chunk([0, 1], ["a", None]))


def test_arrow_scalars():
    assert COPY(x=pa.compute.max(pa.array([1, 2], pa.timestamp("s", "UTC")))) == 2 * SECOND
    assert COPY(x=pa.scalar(1.5)) == 1.5 and np.isnan(COPY(x=pa.scalar(None, "float32")))
    for scalar, why in [(pa.scalar(None, "int8"), "x is null"), (pa.scalar("a"), "x is a scalar of type string")]:
        with pytest.raises(ricci.Error, match=why):
            COPY(x=scalar)


class Stream:
    def __init__(self, source):
        self.source = source

    def __arrow_c_stream__(self, requested_schema=None):
        return self.source.__arrow_c_stream__(requested_schema)


class Batch:
    def __init__(self, source):
        self.source = source

    def __arrow_c_array__(self, requested_schema=None):
        return self.source.__arrow_c_array__(requested_schema)


def test_any_library_with_the_capsule_interface():
    table = pa.table(dict(a=[1.0, None], b=[3, 4]))
    for x in (Stream(table), Batch(table.to_batches()[0]), table.to_reader()):
        np.testing.assert_array_equal(COPY(x=x), [[1, 3], [np.nan, 4]], strict=True)
    assert COPY(x=Batch(pa.array([True]))).tolist() == [True]
    assert mended(Stream(pa.chunked_array([[1], [None]])), "has a null at position 1", value=5).tolist() == [1, 5]
    assert mended(Batch(pa.array([None, 1])), "has a null at position 0", value=5).tolist() == [5, 1]
    assert mended(Stream(pa.table(dict(s=["a"]))), r"\['s'\] holds text").tolist() == [0]
    a, b = table, Stream(table.select(["b", "a"]))
    by_label, by_position = advice(lambda: ADD(a=a, b=b), "differ", a=a, b=b)
    assert (read(ADD(a=a, b=by_label))[0].tolist(), read(ADD(a=a, b=by_position))[0].tolist()) == ([2, 6], [4, 4])


def test_a_stream_is_read_once():
    table = pa.table(dict(a=[1.0, 2], b=[10.0, 20]))
    assert REFERENCE.jit(dots)(Stream(table.to_reader()), [1, 1]).tolist() == [11, 22]
    assert ricci.einsum("ij,j->i", table.to_reader(), [1.0, 1]).tolist() == [11, 22]
