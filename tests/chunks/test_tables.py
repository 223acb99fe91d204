"""Dask's Series and frames, and its arrays of times. tests/python/test_frames.py has what all frames share."""

import numpy as np
import pytest
from tables import ADD, COPY, SECOND, advice, mended, read, run

pd = pytest.importorskip("pandas", reason="pandas is not installed")
pytest.importorskip("pyarrow", reason="pyarrow is not installed")
dd = pytest.importorskip("dask.dataframe", reason="Dask is not installed")
da = pytest.importorskip("dask.array", reason="Dask is not installed")

TICKS = pd.DataFrame(
    dict(p=np.arange(12.0), n=np.arange(12) % 5), pd.date_range("2024", periods=12, tz="UTC", name="at")
)
LAZY = dd.from_pandas(TICKS, npartitions=4)


def same(lazy, expected):
    dd.assert_eq(lazy, expected, check_freq=False, sort_results=False)


def test_lengths_need_not_be_known():
    def kept(ticks):
        return ticks.p[(ticks.p < 2) | (ticks.p > 6)]  # which empties a partition

    y = run("y[t] = x[t] + (y[t-1] ?? 0)", x=kept(LAZY))
    assert y.divisions == LAZY.divisions
    same(y, kept(TICKS).cumsum().rename("y"))
    same(run("y[t] = x[t+1] - x[t]", x=kept(LAZY)), kept(TICKS).diff()[1:].reset_index(drop=True).rename("y"))


def test_frames_and_indexes():
    same(COPY(x=LAZY), TICKS.astype(float))
    same(run("y[j] = sum[i](x[i,j])", x=LAZY), TICKS.sum().rename("y"))
    pd.testing.assert_frame_equal(run("y[j,i] = x[i,j]", x=LAZY).compute(), TICKS.T, check_freq=False)
    y = COPY(x=LAZY.index)
    assert (type(y), y.compute().tolist()) == (da.Array, TICKS.index.as_unit("ns").asi8.tolist())


def test_rows_must_agree_however_they_are_cut():
    for b in (LAZY.n, LAZY.n.repartition(npartitions=3), dd.from_pandas(TICKS.n, npartitions=5), TICKS.n):
        same(ADD(a=LAZY.p, b=b), (TICKS.p + TICKS.n).rename("y"))
    swapped = TICKS.n.iloc[[*range(10), 11, 10]]
    for b in (
        swapped,
        *(dd.from_pandas(column, npartitions=3, sort=False) for column in (swapped, swapped.astype("Int8"))),
    ):
        (fix,) = advice(lambda b=b: ADD(a=LAZY.p, b=b), "labels differ", a=LAZY.p, b=b)
        same(ADD(a=LAZY.p, b=fix), (TICKS.p + swapped.to_numpy()).rename("y"))


def test_the_columns_of_a_shuffled_frame_stay_together():
    frame = dd.from_pandas(pd.DataFrame(dict(a=range(400), b=range(0, -400, -1), k=[0, 1] * 200)), npartitions=20)
    shuffled = frame.shuffle("k", npartitions=2, ignore_index=True, shuffle_method="disk")
    y, z = run("y[i] = a[i] + b[i]; z[i] = a[i]; return y, z", a=shuffled.a, b=shuffled.b)
    assert not y.compute().any() and sorted(z.compute()) == list(range(400))


def test_categories_are_those_of_the_whole_column():
    parts = [pd.Series(pd.Categorical(["a", "b"], order)) for order in (["a", "b"], ["b", "a"])]
    assert read(dd.from_map(lambda k: parts[k], [0, 1], meta=parts[0][:0])).tolist() == [0, 1, 0, 1]
    unknown = dd.from_pandas(pd.Series(["b", "b", "a", "b"]), npartitions=2).astype("category")
    codes = mended(unknown, "x has categories that are not known")
    assert codes[0] == codes[1] == codes[3] != codes[2]


def test_beside_dask_arrays():
    assert type(ADD(a=da.ones(12, chunks=5), b=LAZY.p)) is da.Array
    for a, b in [(da.ones(12, chunks=5), TICKS.p), (TICKS.p, da.ones(12, chunks=5))]:
        assert ADD(a=a, b=b).compute().tolist() == (TICKS.p + 1).tolist()


def test_a_lazy_scalar_must_be_computed():
    assert mended(LAZY.p.max(), "does not take") == 11


def test_arrays_of_times():
    t = np.arange(6).astype("M8[s]")
    assert COPY(x=da.from_array(t, 4)).compute().tolist() == [k * SECOND for k in range(6)]
    for target in (da.from_array(t, 4), t):
        later = run("t[i] += d[i]", t=target, d=da.ones(6, chunks=2, dtype="m8[m]"))
        np.testing.assert_array_equal(later.compute(), np.arange(60, 66).astype("M8[s]"), strict=True)
    with pytest.raises(ValueError, match="cannot hold .* at position 5"):
        run("t[i] += i // 5", t=da.from_array(t, 4)).compute()
    t[5] = "NaT"
    with pytest.raises(ValueError, match="x has a NaT at position 5"):
        COPY(x=da.from_array(t, 4)).compute()


def test_chunks_that_are_packed():
    records = np.zeros(6, "u1,f8")
    records["f1"] = np.arange(6)
    x = da.from_array(records, 4).map_blocks(lambda chunk: chunk["f1"], dtype=float)
    assert run("y[t] = x[t] + (y[t-1] ?? 0)", x=x).compute().tolist() == [0, 1, 3, 6, 10, 15]


PARTS = [pd.DataFrame(dict(a=np.arange(50.0) + 50 * k, b=np.arange(50) % 7, c=1.0, d=2.0)) for k in range(4)]
SUM = "y[t] = x[t] + (y[t-1] ?? 0)"


def part_at(k):
    return PARTS[k]


@pytest.fixture(params=["map", "csv", "parquet", "columns", "filtered", "cast", "one", "sorted", "persisted"])
def unknown(request, tmp_path):
    """A frame in the order of its column a, most often with no divisions, and with an index that repeats."""
    for k, part in enumerate(PARTS):
        part.to_csv(tmp_path / f"{k}.csv", index=False)
        part.to_parquet(tmp_path / f"{k}.parquet", index=False)
    mapped = dd.from_map(part_at, range(4))
    return dict(
        map=lambda: mapped,
        csv=lambda: dd.read_csv(tmp_path / "*.csv"),
        parquet=lambda: dd.read_parquet(tmp_path / "*.parquet"),
        columns=lambda: dd.read_parquet(tmp_path / "*.parquet", columns=["a", "b"]),  # which Dask reads in pairs
        filtered=lambda: mapped[(mapped.a < 40) | (mapped.a > 110)],
        cast=lambda: mapped[mapped.b > 1].astype(dict(b=float)),
        one=lambda: mapped.repartition(npartitions=1),
        sorted=lambda: mapped.assign(a=-mapped.a).sort_values("a"),
        persisted=mapped.persist,
    )[request.param]()


def test_a_result_is_aligned_with_its_frame(unknown):
    whole, total = unknown.compute(), run(SUM, x=unknown.a)
    both = unknown.assign(y=COPY(x=unknown.a), z=total, w=ADD(a=total, b=unknown.b))
    expected = whole.assign(y=whole.a, z=whole.a.cumsum().array, w=whole.a.cumsum().array + whole.b.array)
    pd.testing.assert_frame_equal(both.compute(), expected)
    pd.testing.assert_frame_equal(both[["w"]].compute(), expected[["w"]])
    pd.testing.assert_frame_equal(both.head(3), expected.head(3))
    pd.testing.assert_frame_equal(unknown[abs(total) > 500].compute(), whole[abs(expected.z.array) > 500])
    assert (total - unknown.a).compute().tolist() == (expected.z - whole.a).tolist()
    doubled = ADD(a=unknown[["a", "b"]], b=unknown[["a", "b"]])
    assert (doubled - unknown[["a", "b"]]).compute().values.tolist() == whole[["a", "b"]].values.tolist()
    assert len(unknown[run("y[i] = abs(x[i]) > 150", x=unknown.a)]) == (abs(whole.a) > 150).sum()
    assert unknown.assign(y=doubled.a).y.compute().tolist() == (2 * whole.a).tolist()


def test_the_first_array_gives_its_partitions():
    frame, whole = dd.from_map(part_at, range(4)), pd.concat(PARTS)
    for a in (whole.b, dd.from_map(part_at, range(4)).b.repartition(npartitions=3)):
        assert frame.assign(y=ADD(b=frame.a, a=a)).compute().y.tolist() == (whole.a + whole.b).tolist()


@pytest.mark.parametrize("method", ["disk", "tasks"])
def test_a_result_follows_a_shuffle_of_its_frame(method):
    frame = dd.from_pandas(pd.DataFrame(dict(a=range(400), b=range(0, -400, -1), k=[0, 1] * 200)), npartitions=20)
    keys = dd.from_pandas(pd.DataFrame(dict(k=[0, 1], v=[5, 6])), npartitions=2)
    for mixed in (
        frame.shuffle("k", npartitions=2, ignore_index=True, shuffle_method=method),
        frame.merge(keys, on="k", shuffle_method=method, broadcast=False),
    ):
        got = mixed.assign(y=run(SUM, x=mixed.a), z=ADD(a=mixed.a, b=mixed.b))[["a", "y", "z"]].compute()
        assert got.y.tolist() == got.a.cumsum().tolist() and not got.z.any()
        assert len(mixed[run(SUM, x=mixed.a * 0 + 1) > 390].compute()) == 10


def test_a_partition_may_not_change_its_length():
    parts = list(PARTS)
    y = COPY(x=dd.from_map(lambda k: parts[k], range(4)).a)
    parts[1] = parts[1][1:]
    with pytest.raises(ValueError, match="has changed its length"):
        y.compute(scheduler="sync")


def test_integers_that_have_become_floats():
    for x in (LAZY.n.where(LAZY.n > 1), LAZY[["n"]].where(LAZY[["n"]] > 1)):
        np.testing.assert_array_equal(mended(x, "is int64 to Dask"), TICKS.n.where(TICKS.n > 1))


def test_the_same_instants_in_two_zones():
    for b in (other := TICKS.n.tz_convert("Asia/Tokyo"), dd.from_pandas(other, npartitions=3)):
        same(ADD(a=LAZY.p, b=b), (TICKS.p + TICKS.n).rename("y"))
