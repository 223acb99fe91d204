import fractions

import numpy as np
import pytest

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


def test_series_side_by_side_need_the_same_labels():
    with pytest.raises(ValueError, match=r"labels differ\n.*b.reindex\(a.index\)"):
        ricci.run("y[i] = w[i] * a[i] - b[i]", a=PRICES, b=PRICES[::-1], w=[1, 1, 1])
    positions = pd.Series([2, 0, 1], list("abc"))
    assert ricci.run("y[i] = x[a[i]]", x=PRICES, a=positions).to_dict() == dict(a=4, b=1, c=2)


def test_the_first_array_chooses_the_library():
    assert type(ricci.run("y[i] = w[i] * x[i]", w=np.ones(3), x=PRICES)) is np.ndarray
    assert ricci.run("c[a[i]] += b[i]", a=pd.Index([0, 0, 1]), b=PRICES, c=np.zeros(2)).tolist() == [3, 4]


def test_nullable_types():
    assert ricci.run("y[i] = 2 * x[i]", x=pd.Series([1, 2], dtype="Int32")).dtype == "int32"
    with pytest.raises(ValueError, match="missing values"):
        ricci.run("y[i] = 2 * x[i]", x=pd.Series([1, None], dtype="Int32"))


@pytest.mark.parametrize(
    "x, reason",
    [
        (pd.Series([5, 7], dtype="category"), "cat.codes"),
        (pd.Series(["a"]), "elements of type"),
        (pd.Series(PRICES.index), "elements of type datetime64"),
        (PRICES.to_frame(), r"pass x.to_numpy\(\)"),
        (pd.NA, "does not take"),
    ],
)
def test_what_is_refused(x, reason):
    with pytest.raises(ricci.Error, match=reason):
        ricci.run("y[i] = x[i]", x=x)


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
