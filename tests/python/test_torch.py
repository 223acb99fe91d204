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


def test_a_sparse_tensor_is_refused():
    with pytest.raises(TypeError, match="not a dense"):
        ricci.run("y[i] = x[i]", x=torch.ones(1).to_sparse())


def test_lazily_conjugated_and_negated_tensors(place):
    copy, A = ricci.kernel("Y[i,j] = X[i,j]"), torch.tensor([[1 + 2j, 3j]], device=place)
    for X in (A.mH, A.conj().imag, A.mH, A):
        assert copy(X=X).tolist() == X.tolist() and "map" in copy.explain(X=X)
    ricci.run("X[i,j] += 1j", X=A.mH)
    assert A.tolist() == [[1 + 1j, 2j]]
    copy(X=torch.ones(1, 2, device=place), out=A.conj().imag)
    assert A.tolist() == [[1 - 1j, -1j]]
    with pytest.raises(ValueError, match="both written, and share memory"):
        ricci.run("X[i,j] += 1; Y[i,j] += 2", X=A, Y=A.conj())
    with pytest.raises(ValueError, match="both written, and share memory"):
        ricci.run("X[i,j] += w; Y[i,j] += 2", w=torch.ones((), device=place, requires_grad=True), X=A, Y=A[:])
    A.requires_grad_()
    for X in (A.T, A.mH, A.T, A.mH):
        torch.testing.assert_close(*(torch.autograd.grad(Y.imag.sum(), A, retain_graph=True) for Y in (copy(X=X), X)))


def test_a_lazy_tensor_beside_another_library():
    y = ricci.run("y[i] = a[i] * x[i]", a=[2], x=torch.tensor([1j]).conj())
    assert not isinstance(y, torch.Tensor) and y.tolist() == [-2j]


def test_meta_tensors():
    x, c = torch.empty(5, 3, device="meta", requires_grad=True), torch.empty(9, device="meta")
    y, k = ricci.run("y[t] = g * (x[t+1,0] - x[t,0]); k = argmax[t](y[t]); return y, k", x=x, g=torch.tensor(2))
    assert [(r.device.type, r.shape, r.dtype) for r in (y, k)] == [("meta", (4,), x.dtype), ("meta", (), torch.int64)]
    assert torch.autograd.grad(y.sum(), x)[0].shape == x.shape
    assert ricci.run("c[a[i]] += 1", c=c, a=k.expand(2)) is c
    with pytest.raises(ValueError, match="extent"):
        ricci.run("y[i] = x[i,0] + c[i]", x=x, c=c)
    with pytest.raises(ValueError, match="extent"):
        torch.vmap(lambda row: ricci.run("y[i] = x[i] + c[i]", x=row, c=c))(x)
    assert ricci.run("y[i] = c[i] for i in range(n)", c=c, n=torch.tensor(3)).shape == (3,)
    with pytest.raises(TypeError, match="different devices"):
        ricci.run("y[i] = x[i] + c[i]", x=torch.ones(9), c=c)


def test_deterministic_algorithms(place):
    source, a, b = "c[k] = 0 for k in range(99); c[a[i]] += b[i]", torch.arange(1 << 18) % 99, torch.randn(1 << 18)
    usual, strict, given = (
        ricci.kernel(source),
        ricci.kernel(source, deterministic=True),
        dict(a=a.to(place), b=b.to(place)),
    )
    plans = [kernel.explain(**given) for kernel in (usual, strict)]
    assert plans[0] != plans[1]
    usual(**given)
    torch.use_deterministic_algorithms(True)
    try:
        assert usual.explain(**given) == plans[1] and torch.equal(usual(**given), strict(**given))
        assert usual.explain(a=a.numpy(), b=b.numpy()) != strict.explain(a=a.numpy(), b=b.numpy())
    finally:
        torch.use_deterministic_algorithms(False)
    assert usual.explain(**given) == plans[0]


def test_autocast_changes_no_type(place):
    A = torch.ones(2, 2, device=place, requires_grad=True)
    with torch.autocast(place, torch.bfloat16):
        C = ricci.run("C[i,j] = A[i,k] * B[k,j]", A=A, B=A @ A)
    assert (C.dtype, torch.autograd.grad(C.sum(), A)[0].tolist()) == (torch.float32, [[12, 12], [12, 12]])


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
def test_a_graph_cannot_capture_a_length_from_data():
    kernel, x = ricci.kernel("at[k] = filter[t](t if x[t] > 0)[k]"), torch.ones(2, device="cuda")
    assert kernel(x=x).tolist() == [0, 1]
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(ricci.BadValue, match=r"(?s)capture.*range\(room\)"):
        kernel(x=x + 1)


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
