import device
import numpy as np
import pytest

import ricci

if not device.REAL:
    pytest.skip("CuPy needs a real GPU", allow_module_level=True)
cupy = pytest.importorskip("cupy", reason="CuPy is not installed")


def test_a_reversed_view():
    y = ricci.run("y[i] = 2 * x[i]", x=cupy.array([1, 2, 3, 4], "uint32")[::-1])
    assert (type(y), y.dtype, y.tolist()) == (cupy.ndarray, "uint32", [8, 6, 4, 2])


def test_out_and_scratch():
    out = cupy.empty(3, "float32")
    program = "c[k] = 0 for k in range(3); c[a[i]] += b[i]"
    assert ricci.run(program, a=cupy.arange(3000) % 2, b=cupy.ones(3000, "float32"), out=out) is out
    assert out.tolist() == [1500, 1500, 0]


def test_work_is_on_the_current_stream():
    delay = cupy.RawKernel('extern "C" __global__ void f() { for (long t = clock64(); clock64() - t < 2e8;); }', "f")
    kernel, x = ricci.kernel("y[i] = 2 * x[i]"), cupy.zeros(4)
    kernel(x=x)
    x.fill(2)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        delay((1,), (1,), ())
        x.fill(1)
        y = kernel(x=x)
        assert not stream.done
        assert y.tolist() == [2] * 4


def test_beside_pytorch():
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    y = ricci.run("y[i] = a[i] + b[i]", a=torch.ones(2, device="cuda"), b=cupy.ones(2, "float32"))
    assert (type(y), y.tolist()) == (torch.Tensor, [2, 2])


@pytest.mark.parametrize(
    "source",
    [
        "y[i] = x[i] - (x[i-1] ?? i) + w[i % 3]",
        "y[t] = x[t] + w[t % 3] * (y[t-1] ?? 0)",
        "y[t] = min(abs((y[t-1] ?? 0) - x[t]), w[2])",
        "y[j] = argmax[i](x[i] * w[j])",
        "w[int(x[i]) % 3] += x[i]",
        "w[int(x[i]) % 3] = i",
    ],
)
def test_as_the_chunks_of_a_dask_array(source):
    da = pytest.importorskip("dask.array", reason="Dask is not installed")
    x, w = np.random.default_rng(0).integers(0, 99, 100_000).astype(float), np.array([1, -1, 0.5])
    y = ricci.run(source, x=da.from_array(cupy.asarray(x), ((30_000, 0, 45_001, 24_999),), asarray=False), w=w)
    assert type(y._meta) is type(result := y.compute()) is cupy.ndarray
    np.testing.assert_allclose(result.get(), ricci.run(source, x=x, w=w.copy()), rtol=1e-12, atol=1e-9)


@pytest.mark.parametrize(("chunk", "most"), [(100, 0.001), (1000, 0.03)])
def test_little_jumps_where_chunks_meet(chunk, most):
    da = pytest.importorskip("dask.array", reason="Dask is not installed")
    x = da.from_array(cupy.full(3000, 1e-4, "float32"), chunk, asarray=False)
    y = ricci.run("y[t] = (y[t-1] ?? 4000) + x[t]", x=x).compute().get()
    assert y[-1] > 4000.2 and np.abs(np.diff(y)).max() < most
