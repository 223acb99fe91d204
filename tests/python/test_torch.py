import device
import pytest

import ricci

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
needs_gpu = pytest.mark.skipif(not device.REAL, reason="PyTorch needs a real GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def place(request):
    return request.param


@pytest.mark.parametrize("dtype", [torch.bool, torch.int32, torch.bfloat16, torch.float32, torch.complex64])
def test_results_are_tensors(place, dtype):
    x = torch.arange(6, device=place).reshape(2, 3).to(dtype).T[1:]
    for _ in range(2):  # the first tensor of all takes another route
        torch.testing.assert_close(ricci.run("Y[j,i] = X[i,j]", X=x), x.T, rtol=0, atol=0)


def test_an_update_is_in_place_and_autograd_knows(place):
    y = torch.ones(3, device=place)
    version = y._version
    assert ricci.run("y[i] += i", y=y) is y
    assert y.tolist() == [1, 2, 3]
    assert y._version > version


def test_running_out_of_memory(place):
    with pytest.raises(ricci.Error, match="out of memory"):
        ricci.run("y[i] = x for i in range(n)", x=torch.ones((), device=place), n=2**50)


def test_workers_follow_the_callers_treatment_of_subnormals():
    double, x = ricci.kernel("y[i] = 2 * x[i]"), torch.full((4_000_000,), 1e-40)
    try:
        flushes = torch.set_flush_denormal(True)
        flushed = double(x=x)
    finally:
        torch.set_flush_denormal(False)
    assert flushed.any() != flushes
    assert double(x=x).all()


def test_lazy_and_sparse_tensors_are_refused():
    ricci.run("y[i] = x[i]", x=torch.ones(1))
    lazy = torch.tensor([1j]).conj()
    for x in (lazy, lazy.imag, torch.ones(1).to_sparse(), torch.ones(1, device="meta")):
        with pytest.raises(ricci.Error, match=r"lazily|not a dense"):
            ricci.run("y[i] = x[i]", x=x)


@needs_gpu
def test_work_is_on_the_current_stream():
    kernel, x = ricci.kernel("y[t] = x[t] + (y[t-1] ?? 0)"), torch.zeros(100_000, device="cuda")
    kernel(x=x)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        y = kernel(x=x.fill_(1))
        assert not stream.query()
        assert y[-1].item() == 100_000


@needs_gpu
def test_a_captured_check_is_deferred():
    kernel, x, a = ricci.kernel("y[i] = x[a[i]]"), torch.ones(2, device="cuda"), torch.zeros(2, device="cuda").long()
    kernel(x=x, a=a)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = kernel(x=x, a=a)
    a[1] = 2
    graph.replay()
    with pytest.raises(IndexError, match="at i = 1"):
        ricci.synchronize()
    assert y.tolist() == [1, 0]
