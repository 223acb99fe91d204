import device
import numpy as np
import pytest

import ricci

if not device.REAL:
    pytest.skip("Numba's device arrays need a real GPU", allow_module_level=True)
cuda = pytest.importorskip("numba.cuda", reason="Numba is not installed")


def test_results_are_device_arrays():
    x = cuda.to_device(np.arange(6, dtype="f4").reshape(2, 3))
    y, s = ricci.run("y[i] = x[i]; s = sum[i](x[i]); return y, s", x=x[:, 1])
    assert (type(y), y.dtype, y.copy_to_host().tolist(), s.copy_to_host()) == (type(x), "float32", [1, 4], 5)


def test_a_broadcast_array():
    x = cuda.to_device(np.broadcast_to(np.arange(3.0), (2, 3)))
    assert ricci.run("Y[i,j] = X[i,j]", X=x).copy_to_host().tolist() == [[0, 1, 2]] * 2


def test_work_is_on_the_arrays_stream():
    stream, host = cuda.stream(), cuda.pinned_array(50_000_000, "int32")
    host[:] = 1
    for _ in range(2):
        y = ricci.run("y[t] = x[t] + (y[t-1] ?? 0)", x=cuda.to_device(host, stream))
        assert y.stream is stream
        assert y[len(host) - 1] == len(host)


def test_running_out_of_memory():
    with pytest.raises(ricci.Error, match="out of memory"):
        ricci.run("y[i] = x[0] for i in range(n)", x=cuda.to_device(np.ones(1)), n=2**46)


@pytest.mark.parametrize("allocate", [cuda.managed_array, cuda.mapped_array])
def test_memory_that_the_host_shares_is_read_when_kernels_have_written_it(allocate):
    cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
    source = 'extern "C" __global__ void f(int* x) { for (long t = clock64(); clock64() - t < 2e8;); *x += 1; }'
    x = allocate(1, np.int32)
    x[0] = 0
    for value in (1, 2):
        cupy.RawKernel(source, "f")((1,), (1,), (np.uint64(x.ctypes.data),))
        assert ricci.run("y[i] = 2 * x[i] + z[i]", x=x[:], z=[1]).tolist() == [2 * value + 1]
