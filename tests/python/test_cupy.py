import faulthandler
import sys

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


def test_a_graph_keeps_its_scratch():
    scan = ricci.kernel("y[t] = x[t] + (y[t-1] ?? 0); C[i,j] = sum[k](A[i,k] * A[k,j]); return y, C")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        given = dict(x=cupy.ones(1 << 22, "f4"), A=cupy.ones((512, 512), "f4"))
        y, C = scan(**given)
        stream.begin_capture()
        scan(**given, out=(y, C))
        graph = stream.end_capture()
        later = [cupy.full(size, 7, "f4") for size in [128] * 64 + [1 << 20] * 8]
        for k in (2, 3):
            given["x"].fill(k)
            C.fill(0)
            graph.launch(stream)
            assert (y[-1], C.min()) == (k << 22, 512) and all((array == 7).all() for array in later)


class OnlyInterface:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


def hold_up(stream):
    """Queues a callback that needs the interpreter's lock, half a second from now."""
    spin = 'extern "C" __global__ void f() { for (long t = clock64(); clock64() - t < 1e9;); }'
    cupy.RawKernel(spin, "f")((1,), (1,), ())
    stream.launch_host_func(lambda _: None, None)


@pytest.fixture
def stream():
    """A deadlock holds the lock that pytest's own timeout needs."""
    faulthandler.dump_traceback_later(120, exit=True, file=sys.__stderr__)
    with cupy.cuda.Stream(non_blocking=True) as made:
        yield made
        made.synchronize()
    faulthandler.cancel_dump_traceback_later()


@pytest.mark.parametrize("other_stream", [False, True])
def test_a_full_queue_lets_python_callbacks_run(stream, other_stream):
    add, x, one = ricci.kernel("x[i] += z[i]"), cupy.zeros(4), cupy.ones(4)
    if other_stream:
        stream.synchronize()
        with (other := cupy.cuda.Stream()):
            one = OnlyInterface(one)
    add(x=x, z=one)
    hold_up(stream)
    for _ in range(5000):
        add(x=x, z=one)
    assert x.tolist() == [5001] * 4 and (not other_stream or other.done)


def test_freeing_a_result_waits_for_its_readers_and_lets_callbacks_run(stream):
    y = ricci.run("y[i] = 2 * x[i]", x=OnlyInterface(cupy.ones(4)))
    hold_up(stream)
    del y
    assert stream.done


def test_freeing_a_result_spares_a_capture(stream):
    x = cupy.ones(4) + 0
    x += 1
    y = ricci.run("y[i] = 2 * x[i]", x=OnlyInterface(x))
    stream.begin_capture()
    x += 1
    del y
    stream.end_capture().launch(stream)
    assert x.tolist() == [3] * 4
