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
