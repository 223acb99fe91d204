import device
import numpy as np
import pytest

import ricci

if not device.REAL:
    pytest.skip("PyCUDA needs a real GPU", allow_module_level=True)
driver = pytest.importorskip("pycuda.driver", reason="PyCUDA is not installed")
gpuarray = pytest.importorskip("pycuda.gpuarray")


@pytest.fixture(autouse=True)
def context():
    """A context of PyCUDA's own, as pycuda.autoinit makes."""
    driver.init()
    made = driver.Device(0).make_context()
    yield made
    made.pop()


def test_adding_into_bins(context):
    a = gpuarray.to_gpu(np.float32([1, 2, 3, 1, 2, 3, 2, 1]))
    b = gpuarray.to_gpu(np.float32([0.1, 0.2, 0.1, 0.5, 0.1, 0.2, 0.1, 0.5]))
    c = gpuarray.to_gpu(np.zeros(8, "f4"))
    with pytest.raises(TypeError, match=r"int\(a\[i\]\)"):
        ricci.run("c[a[i]] += b[i]", c=c, a=a, b=b)
    assert ricci.run("c[int(a[i])] += b[i]", c=c, a=a, b=b) is c
    np.testing.assert_allclose(c.get(), [0, 1.1, 0.4, 0.3, 0, 0, 0, 0], rtol=1e-6)
    with pytest.raises(IndexError):
        ricci.run("c[int(a[i])] += b[i]", c=c[:2], a=a, b=b)
    assert driver.Context.get_current() == context


def test_results_and_work_that_is_pending_on_a_stream():
    stream, host = driver.Stream(), driver.pagelocked_empty(50_000_000, "int32")
    host[:] = 1
    for _ in range(2):
        y = ricci.run("y[t] = x[t] + (y[t-1] ?? 0)", x=gpuarray.to_gpu_async(host, stream=stream)[::-1])
        assert (type(y), y.dtype, y[-1:].get()[0]) == (gpuarray.GPUArray, "int64", len(host))


def test_arrays_of_two_contexts_are_refused():
    host = np.ones(2)
    primary = device.Mirror([host]).of(host)
    with pytest.raises(TypeError, match="another CUDA context"):
        ricci.run("y[i] = a[i] + b[i]", a=gpuarray.to_gpu(host), b=primary)
    assert ricci.run("y[i] = 2 * x[i]", x=gpuarray.to_gpu(host)).get().tolist() == [2, 2]


def test_a_deferred_check_outlives_its_context():
    inner = driver.Device(0).make_context()
    x = gpuarray.to_gpu(np.arange(2))
    assert ricci.kernel("y[i] = x[x[i]]", check="deferred")(x=x).get().tolist() == [0, 1]
    del x
    inner.pop()
    inner.detach()
    ricci.synchronize()
