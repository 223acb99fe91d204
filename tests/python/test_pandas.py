import datetime as dt
import fractions
import runpy

import numpy as np
import pytest
from backends import REFERENCE
from programs import ROOT
from tables import ADD, COPY, DAY, SECOND, advice, mended, run

import ricci

pd = pytest.importorskip("pandas", reason="pandas is not installed")
PRICES = pd.Series([1.0, 2.0, 4.0], pd.date_range("2020-01-01", periods=3))


@pytest.mark.parametrize("program", ["y[t] = x[t] + (y[t-1] ?? 0)", "y[0] = x[0]; y[t] = x[t] + y[t-1]"])
def test_labels_go_along(program):
    pd.testing.assert_series_equal(ricci.run(program, x=PRICES), PRICES.cumsum().rename("y"))


def test_labels_stay_off_results_that_only_happen_to_fit():
    program = "c[k] = 0 for k in range(3); c[a[i]] += b[i]; s = sum[i](b[i]); O[i,j] = b[i] * b[j]; return c, s, O"
    c, s, outer = ricci.run(program, b=PRICES, a=[2, 2, 0])
    pd.testing.assert_series_equal(c, pd.Series([4.0, 0, 3], name="c"))
    assert (type(s), s, type(outer)) == (np.float64, 7, np.ndarray)


def test_a_filter_gives_no_labels_to_a_result_of_its_length():
    y = run("y[i] = x[i+k] * w[k]", x=PRICES, w=pd.Series(dict(now=1, next=10)))
    assert y.to_dict() == {0: 21, 1: 42}


def test_series_side_by_side_need_the_same_labels():
    with pytest.raises(ValueError, match=r"labels differ\n.*b.reindex\(a.index\)"):
        ricci.run("y[i] = w[i] * a[i] - b[i]", a=PRICES, b=PRICES[::-1], w=[1, 1, 1])
    positions = pd.Series([2, 0, 1], list("abc"))
    assert ricci.run("y[i] = x[a[i]]", x=PRICES, a=positions).to_dict() == dict(a=4, b=1, c=2)


def test_the_first_array_chooses_the_library():
    assert type(ricci.run("y[i] = w[i] * x[i]", w=np.ones(3), x=PRICES)) is np.ndarray
    assert ricci.run("c[a[i]] += b[i]", a=pd.Index([0, 0, 1]), b=PRICES, c=np.zeros(2)).tolist() == [3, 4]


def test_a_series_is_never_written():
    with pytest.raises(ValueError, match="read-only"):
        ricci.run("x[i] += 1", x=PRICES)
    with pytest.raises(ValueError, match="read-only"):
        ricci.run("y[i] = x[i]", x=[1, 2, 3], out=PRICES)


@pytest.mark.parametrize("g", [PRICES.iloc[1], np.int8(2), np.float16(2), fractions.Fraction(2)], ids=repr)
def test_scalars_are_weak(g):
    y = ricci.run("y[i] = g * x[i]", g=g, x=np.ones(1, "f4"))
    assert (y.dtype, y[0]) == ("float32", 2)


@pytest.mark.parametrize("program", ["d[t] = p[t] - q[t] for t in range(len(p))", "d[t] = p[t] - (q[t-1] ?? 0)"])
def test_shared_labels_in_another_order_are_refused_however_they_are_read(program):
    with pytest.raises(ValueError, match="labels differ"):
        ricci.run(program, p=PRICES, q=PRICES[::-1])


@pytest.mark.parametrize(
    "other", [PRICES[::-1], PRICES.shift(1, "D"), PRICES.iloc[[0, 0, 1]], PRICES.index.to_series()[::-1]]
)
def test_what_is_advised_for_labels_works(other):
    fixes = advice(lambda: ADD(a=PRICES, b=other), "a and b are read by position", a=PRICES, b=other)
    assert len(fixes) == 1 + other.index.sort_values().equals(PRICES.index)
    for b in fixes:
        pd.testing.assert_index_equal(ADD(a=PRICES, b=b).index, PRICES.index)


def test_the_same_instants_in_two_zones():
    a = PRICES.tz_localize(dt.UTC)
    for zone in ("Etc/UTC", "Asia/Tokyo"):
        b = a.tz_convert(zone)
        assert ADD(a=a, b=b).tolist() == [2, 4, 8]
        assert ADD(a=pd.concat(dict(k=a)), b=pd.concat(dict(k=b))).tolist() == [2, 4, 8]
    for b in (PRICES, PRICES.tz_localize("Asia/Tokyo")):
        with pytest.raises(ValueError, match="labels differ"):
            ADD(a=a, b=b)


def test_axes_that_are_read_apart_may_share_labels():
    x, z = PRICES, PRICES[::-1]
    assert run("y[i,j] = x[i] * z[j]", x=x, z=z).tolist() == np.outer(x, z).tolist()
    pd.testing.assert_series_equal(run("y[i] = sum[j](x[i] * z[j])", x=x, z=z), (7 * x).rename("y"))
    for program in ("y[i,j] = x[i] * z[j] * (z[i] ?? 0)", "y[i,j] = x[i] * z[j] * (x[j-1] ?? 0) * (z[i-1] ?? 0)"):
        with pytest.raises(ValueError, match="labels differ"):
            run(program, x=x, z=z)


@pytest.mark.parametrize(
    "first",
    [dt.date(1970, 1, 1), dt.datetime(1970, 1, 1), dt.datetime(1970, 1, 1, tzinfo=dt.UTC), dt.timedelta(0)]
    + [pd.Timestamp(0), pd.Timedelta(0)],
    ids=repr,
)
def test_a_column_of_objects_is_not_read_one_by_one(first, monkeypatch):
    items = [first + dt.timedelta(k) for k in range(-1, 3)]
    if type(first) is not pd.Timedelta:
        far = (first.as_unit("s") if isinstance(first, pd.Timestamp) else first) + dt.timedelta(106_000) * 2
        with pytest.raises(ValueError, match=r"x\[4\] is .* does not fit"):
            COPY(x=pd.Series([*items, far], dtype=object))
    monkeypatch.delattr(ricci._arrays, "unwrapped_items")
    assert COPY(x=pd.Series(items, dtype=object)).tolist() == [-DAY, 0, DAY, 2 * DAY]


def test_each_axis_keeps_its_labels():
    rows = pd.MultiIndex.from_tuples([("a", 1), ("a", 1), ("b", 2)], names=["k", "n"])
    X = pd.DataFrame(np.array([[1.0, 2], [3, 5], [8, 9]]), rows, pd.Index(["p", "q"], name="field"))
    pd.testing.assert_frame_equal(run("Y[j,i] = X[i,j]", X=X), X.T)
    pd.testing.assert_frame_equal(run("Y[t,j] = X[t,j] + (Y[t-1,j] ?? 0)", X=X), X.cumsum())
    pd.testing.assert_frame_equal(run("C[j,k] = sum[i](X[i,j] * X[i,k])", X=X), X.T @ X)
    pd.testing.assert_series_equal(run("m[j] = max[i](X[i,j])", X=X), X.max().rename("m"))
    pd.testing.assert_frame_equal(run("D[t,j] = X[t+1,j] - X[t,j]", X=X), X.diff()[1:].reset_index(drop=True))
    for b in advice(lambda: ADD(a=X, b=X[::-1]), "axis 0 of a and axis 0 of b", a=X, b=X[::-1]):
        pd.testing.assert_index_equal(ADD(a=X, b=b).index, rows)


def test_the_axes_of_one_frame_are_compared_only_if_an_index_joins_them():
    X = pd.DataFrame([[1, 2], [3, 9]], ["a", "b"], ["b", "a"])
    assert run("y[i] = sum[j](X[i,j] + Z[i,j])", X=X, Z=X).to_dict() == dict(a=6, b=24)
    by_label, by_position = advice(lambda: run("s = sum[i](X[i,i])", X=X), "axis 0 of X and axis 1 of X", X=X)
    assert (run("s = sum[i](X[i,i])", X=by_label), run("s = sum[i](X[i,i])", X=by_position)) == (5, 10)


def test_a_length_from_data_has_no_labels():
    def large(x):
        out, n = np.empty_like(x), 0
        for v in x:
            if v > 1:
                out[n] = v
                n += 1
        return out[:n]

    for y in (REFERENCE.jit(large)(PRICES), run("y[k] = filter[t](x[t] if x[t] > 1)[k]", x=PRICES)):
        assert y.to_dict() == {0: 2, 1: 4}


@pytest.mark.parametrize(
    "x, expected",
    [
        (pd.date_range("1970-01-01 01:00", periods=2, tz="Europe/Paris"), [0, DAY]),
        (pd.date_range("1970-01-02", periods=1).array, [DAY]),
        (pd.to_timedelta([1, 2], unit="s"), [SECOND, 2 * SECOND]),
        (pd.RangeIndex(2), [0, 1]),
        (pd.array([1, 2], "UInt8"), [1, 2]),
        (pd.Categorical([7, 5, 7]), [1, 0, 1]),
        (pd.CategoricalIndex(["b"], ["a", "b"]), [1]),
        (pd.Timestamp("1970-01-01 09:00:00.000000001", tz="Asia/Tokyo"), 1),
        (pd.Timedelta(1, "ns"), 1),
        ([pd.Timedelta("1s"), pd.Timedelta(1, "ns")], [SECOND, 1]),
        ([pd.Series([1, 2]), pd.Series([3, 4])], [[1, 2], [3, 4]]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_has_no_labels_gives_numpy(x, expected):
    y = COPY(x=x)
    assert (type(y), y.tolist()) == (np.ndarray, expected)


def test_other_columns():
    assert COPY(x=pd.Series([1, 2], dtype="Int32")).dtype == "int32"
    np.testing.assert_array_equal(COPY(x=pd.Series([1, np.nan], dtype="Sparse[float]")), [1, np.nan])
    assert COPY(x=PRICES.index.to_series().dt.date).tolist() == PRICES.index.as_unit("ns").asi8.tolist()
    assert COPY(x=pd.DataFrame(columns=["a", "b"])).shape == (0, 2)
    assert COPY(x=pd.DataFrame(index=[5, 6])).index.tolist() == [5, 6]
    assert COPY(x=pd.Series([1j])).tolist() == [1j]


@pytest.mark.parametrize(
    "x, reason, expected",
    [
        (pd.Series(["b", "a"], dtype=object), "x holds text", [1, 0]),
        (pd.Index(["b", "a"]), "x holds text", [1, 0]),
        (pd.Series([1, 2.5], dtype=object), "x has elements of type object", [1, 2.5]),
        (pd.Series([2**70]), "x has elements of type object", [2**70]),
        (pd.Series([-1, 2**63], dtype=object), "x has elements of type object", [-1, 2**63]),
        (pd.Series(pd.period_range("1970-01-02", periods=1)), "x has elements of type period", [DAY]),
        (pd.MultiIndex.from_tuples([("b", 1), ("a", 2)]), "x is a MultiIndex", [1, 0]),
        (pd.to_timedelta([0, None]), "x has a NaT at position 1", [0, DAY]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_refused_has_a_remedy(x, reason, expected):
    assert mended(x, reason, value=pd.Timedelta("1D")).tolist() == expected


@pytest.mark.parametrize(
    "x, reason",
    [
        (pd.NA, "x is <NA>"),
        (pd.NaT, "x is NaT"),
        ([pd.Timestamp(0), pd.NaT], r"x\[1\] is NaT"),
        (pd.Timestamp("9999-01-01"), "does not fit"),
        (pd.Series(pd.interval_range(0, 1)), "x has elements of type interval"),
        (pd.Series([10**400], dtype=object), "within 64 bits"),
        (pd.Period("2020"), "does not take\n  pass a number"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_else_is_refused(x, reason):
    with pytest.raises(ricci.Error, match=reason):
        COPY(x=x)


def test_the_example_of_prices(tmp_path, capsys):
    pytest.importorskip("matplotlib", reason="matplotlib is not installed")
    runpy.run_path(str(ROOT / "examples/prices.py"))["main"](tmp_path / "prices.png")
    assert "agree with pandas" in capsys.readouterr().out
    assert (tmp_path / "prices.png").read_bytes().startswith(b"\x89PNG")
