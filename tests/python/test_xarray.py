import numpy as np
import pytest
from backends import REFERENCE
from tables import ADD, COPY, DAY, MATVEC, advice, is_not_copied, mended, run

import ricci

xr = pytest.importorskip("xarray", reason="xarray is not installed")
pd = pytest.importorskip("pandas", reason="pandas is not installed")

COORDINATES = dict(lat=[0, 10], lon=[10, 20], zone=("lat", ["a", "b"]), area=(("lat", "lon"), np.eye(2)), level=5)
GRID = xr.DataArray([[1.0, 2], [3, 4]], COORDINATES, ["lat", "lon"], "y")
BARE = xr.DataArray(GRID.data, dims=GRID.dims)


def added(a, b):
    y = np.empty_like(a)
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            y[i, j] = a[i, j] + b[i, j]
    return y


def doubled(x):
    for i in range(len(x)):
        x[i] *= 2


def test_dimensions_and_coordinates_go_along():
    assert is_not_copied(GRID.T, GRID.data)
    xr.testing.assert_identical(COPY(x=GRID.T), GRID.T)
    xr.testing.assert_identical(run("y[j,i] = x[i,j]", x=GRID), GRID.T)
    xr.testing.assert_identical(run("y[i] = sum[j](x[i,j])", x=GRID), GRID.sum("lon"))
    xr.testing.assert_identical(ADD(a=BARE, b=GRID), 2 * GRID)
    xr.testing.assert_identical(run("y = sum[i,j](x[i,j])", x=BARE), BARE.sum().rename("y"))
    xr.testing.assert_identical(COPY(x=GRID.stack(cell=["lat", "lon"])), GRID.stack(cell=["lat", "lon"]))
    xr.testing.assert_equal(ricci.einsum("ij,j->i", GRID, [1.0, 1]), GRID.sum("lon"))


def test_axes_that_are_new_or_repeated():
    y = run("y[i,j,k] = k * sum[l](x[i,l] * x[j,l]) for k in range(3)", x=GRID)
    assert (y.dims, y["lat_2"].values.tolist(), "dim_2" in y.coords) == (("lat", "lat_2", "dim_2"), [0, 10], False)
    assert run("y[i,j] = x[i] * x[j]", x=xr.DataArray([1])).dims == ("dim_0", "dim_1")
    y = run("y[i,j] = x[i] * x[j]", x=GRID.stack(cell=["lat", "lon"]))
    assert y.indexes["cell_2"].tolist() == y.indexes["cell"].tolist()


@pytest.mark.parametrize("kernel", [ADD, REFERENCE.jit(added)], ids=["text", "jit"])
def test_dimensions_and_coordinates_must_agree(kernel):
    xr.testing.assert_identical(kernel(a=GRID, b=GRID), 2 * GRID)
    for a, b, why, by_position in [
        (GRID, GRID.T, "dimension", [[2, 5], [5, 8]]),
        (BARE, BARE.T, "dimension", [[2, 5], [5, 8]]),
        (xr.DataArray(GRID.data), xr.DataArray(GRID.data).T, "dimension", [[2, 5], [5, 8]]),
        (GRID, GRID[::-1], "labels differ", [[4, 6], [4, 6]]),
    ]:
        fixes = advice(lambda a=a, b=b: kernel(a=a, b=b), why, a=a, b=b)
        assert [kernel(a=a, b=fix).values.tolist() for fix in fixes] == [[[2, 4], [6, 8]], by_position]


def test_a_program_may_transpose_and_default_names_meet_any():
    xr.testing.assert_identical(run("y[i,j] = a[i,j] + b[j,i]", a=GRID, b=GRID.T), 2 * GRID)
    assert MATVEC(X=xr.DataArray(GRID.data), w=xr.DataArray([1, 1])).values.tolist() == [3, 7]
    with pytest.raises(ValueError, match="the dimension 'lon' meets 'lat'"):
        MATVEC(X=BARE, w=BARE[:, 0])


def test_beside_pandas():
    w = pd.Series([1.0, 100], [20, 10])
    by_label, _ = advice(lambda: MATVEC(X=GRID, w=w), "labels differ", X=GRID, w=w)
    assert MATVEC(X=GRID, w=by_label).values.tolist() == [102, 304]
    assert MATVEC(w=by_label, X=GRID).to_dict() == {0: 102, 10: 304}
    y = run("y[i,j] = x[i] * w[j]", x=BARE[0], w=w.rename_axis("site"))
    assert (y.dims, y["site"].values.tolist()) == (("lon", "site"), [20, 10])


def test_jit_compares_a_vector_with_the_axis_that_it_is_like():
    def scaled(X, w):
        y = np.empty_like(X)
        for i in range(X.shape[0]):
            for j in range(X.shape[1]):
                y[i, j] = X[i, j] * w[j]
        return y

    assert REFERENCE.jit(scaled)(GRID, pd.Series([1, 10], [10, 20])).values.tolist() == [[1, 20], [3, 40]]
    with pytest.raises(ValueError, match="axis 1 of X and w .* labels differ"):
        REFERENCE.jit(scaled)(GRID, pd.Series([1, 10], [20, 30]))


def test_it_is_a_target():
    out = xr.zeros_like(GRID)
    assert COPY(x=GRID, out=out) is out
    xr.testing.assert_identical(out, GRID)
    for wrong, why in [(out.T, "dimension"), (out[::-1], "labels differ")]:
        with pytest.raises(ValueError, match=why):
            COPY(x=GRID, out=wrong)
    data = xr.Dataset(dict(span=("t", np.array([1, 2], "m8[s]"))), dict(t=[5, 6]))
    REFERENCE.jit(doubled)(data["span"])
    np.testing.assert_array_equal(data["span"], np.array([2, 4], "m8[s]"), strict=True)
    with pytest.raises(ValueError, match="read-only"):
        run("x[i] += 1", x=data["t"])


def test_a_file_that_is_read_on_demand_keeps_what_is_written(tmp_path):
    pytest.importorskip("scipy", reason="SciPy is not installed")
    xr.DataArray([1.0, 2], name="x").to_netcdf(tmp_path / "x.nc", engine="scipy")
    with xr.open_dataarray(tmp_path / "x.nc", engine="scipy", cache=False) as x:
        run("x[i] += 1", x=x)
        assert x.values.tolist() == [2, 3]


def test_times_text_and_datasets():
    x = xr.DataArray(np.array(["1970-01-02", "NaT"], "M8[s]"), dict(t=pd.date_range("1970-01-01", periods=2)))
    assert COPY(x=x["t"]).values.tolist() == [0, DAY]
    assert mended(x, "x has a NaT at position 1", value=x.values[0]).tolist() == [DAY, DAY]
    assert mended(GRID["zone"], "x holds text").tolist() == [0, 1]
    assert mended(xr.DataArray([1, 2], dict(k=["b", "a"]))["k"], "x holds text").tolist() == [1, 0]
    assert mended(xr.DataArray(np.array([1, 2], object)), "of type object").tolist() == [1, 2]
    assert mended(GRID.to_dataset(), "x is a Dataset").tolist() == GRID.values.tolist()
    assert mended(GRID.variable, "x is a Variable").tolist() == GRID.values.tolist()


def test_dask_inside():
    pytest.importorskip("dask.array", reason="Dask is not installed")
    y = ADD(a=GRID.chunk(lat=1), b=GRID)
    assert y.chunks == ((1, 1), (2,))
    xr.testing.assert_identical(y.compute(), 2 * GRID)
    spans = xr.DataArray(np.array([1, 2], "m8[s]"), dict(t=[5, 6])).chunk(1)
    xr.testing.assert_identical(run("x[i] *= 2", x=spans).compute(), (2 * spans).compute())
    with pytest.raises(ValueError, match="changes no argument"):
        REFERENCE.jit(doubled)(spans)


def test_codes_are_compared_only_if_they_agree():
    a, b = (xr.DataArray(pd.Categorical(list(words))) for words in ("xyy", "yzy"))
    (fix,) = advice(lambda: run("y[i] = a[i] == b[i]", a=a, b=b), "categories differ", a=a, b=b)
    assert run("y[i] = a[i] == b[i]", a=a, b=fix).values.tolist() == [False, False, True]
