"""Calls in PyTorch's autograd."""

import re
import runpy

import device
import numpy as np
import pytest
from programs import ROOT

import ricci

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
PLACES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not device.REAL, reason="PyTorch needs a real GPU"))]
DISCOUNT = ricci.kernel("y[t] = x[t] + g * (y[t-1] ?? 0)")


@pytest.fixture(params=PLACES)
def place(request):
    torch.manual_seed(0)
    with torch.device(request.param):
        yield request.param


def leaf(values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


def noise(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def gradcheck(kernel, second=False, **arguments):
    names = [name for name, value in arguments.items() if getattr(value, "requires_grad", False)]

    def function(*values):
        return kernel(**arguments | {name: value.clone() for name, value in zip(names, values, strict=True)})

    for check in [torch.autograd.gradcheck, torch.autograd.gradgradcheck][: 1 + second]:
        assert check(function, [arguments[name] for name in names], fast_mode=True, nondet_tol=1e-12)


def test_the_cookbook(place):
    checked = []

    def run(source, **arguments):
        result = ricci.run(source, **arguments)
        if result.dtype.kind == "f" and "nan" not in source and any(np.ndim(v) for v in arguments.values()):
            # A difference would make the tolerance negative, and its loop endless.
            fixed = {k: v for k, v in arguments.items() if isinstance(v, int) or k in ("tol", "span")}
            plain = {k: np.array(v, "M8[ns]").view("i8") if k == "at" else np.array(v) for k, v in arguments.items()}
            tensors = {k: fixed[k] if k in fixed else torch.tensor(v) for k, v in plain.items()}
            leaves = {k: v.requires_grad_() for k, v in tensors.items() if torch.is_tensor(v) and v.is_floating_point()}
            gradcheck(ricci.kernel(source), **tensors | leaves)
            checked.append(source)
        return result

    blocks = re.findall(r"(?ms)^```python\n(.*?)^```$", (ROOT / "docs/cookbook.md").read_text())
    exec("".join(blocks).replace("from ricci import run", ""), dict(run=run))
    assert len(checked) >= 11


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_second_derivatives(place, dtype):
    kernel = ricci.kernel("y[t] = sin(x[t] + g * (y[t-1] ?? 0)); s = sum[t](abs(y[t]) * x[a[t]]); return y, s")
    gradcheck(kernel, True, x=noise(4, dtype=dtype), g=leaf(0.3, dtype), a=torch.tensor([1, 1, 0, 3]))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_narrow_types(place, dtype):
    x, g = leaf([1, 1, 1], dtype), leaf(0.5, dtype)
    DISCOUNT(x=x, g=g).sum().backward()
    assert (x.grad.dtype, x.grad.tolist(), g.grad.item()) == (dtype, [1.75, 1.5, 1], 3)


def test_an_update_that_has_no_steps(place):
    kernel = ricci.kernel("for r in range(2):\n  y[t] += x[t] for t in range(n)\n  x[t] -= z[t]")
    x, y, z = (leaf([1, 2]) for _ in range(3))
    updated = y.clone()
    (kernel(x=x.clone(), y=updated, z=z, n=0).sum() + 3 * updated.sum()).backward()
    assert [array.grad.tolist() for array in (x, y, z)] == [[1, 1], [3, 3], [-2, -2]]


def test_updates_in_place(place):
    scale = ricci.kernel("c[a[i]] *= b[i]")
    old, b = leaf([2, 3]), leaf([5, 7])
    c = old.clone()
    assert scale(c=c, a=[1, 1] if place == "cpu" else torch.tensor([1, 1]), b=b) is c
    c.sum().backward()
    assert (c.tolist(), old.grad.tolist(), b.grad.tolist()) == ([2, 105], [1, 35], [21, 15])
    for target in (old, old[:2]):
        with pytest.raises(ValueError, match="c is written, but is a leaf"):
            scale(c=target, a=torch.tensor([1, 1]), b=b)
    assert old.tolist() == [2, 3]


def test_out_may_be_an_argument_or_a_view(place):
    x = leaf([2, 3])
    whole = torch.cat([x, x])
    ricci.run("y[i] = x[i] * x[i]", x=(part := whole[2:]), out=part)
    whole.sum().backward()
    assert x.grad.tolist() == [5, 7]


def test_only_what_the_gradient_reads_is_kept(place):
    def kept(source, **arguments):
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor) or tensor, lambda t: t):
            ricci.run(source, **arguments)
        return sorted(tensor.numel() for tensor in saved)

    assert kept("y[t] = x[t] + 0.5 * (y[t-1] ?? 0)", x=noise(5)) == []
    assert kept("y[i] = A[i,j] * x[j]", A=noise(3, 5).detach(), x=noise(5)) == [15]
    assert kept("y[i] = sum[j](exp(-(p[i] - q[j])**2))", p=noise(30), q=noise(50)) == [30, 50]
    assert kept("y[i] = x[i] * x[i] for i in range(n)", x=noise(5), n=0) == []
    assert kept("y[i] = x[i] * x[i] for i in range(n)", x=noise(5), n=1) == [5]


def test_a_saved_value_that_changes_is_noticed(place):
    y = DISCOUNT(x=noise(3), g=noise())
    y += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_gradients_that_are_sparse_lazy_or_missing(place):
    x = leaf([[1, 2], [3, 4]])
    y, z, top = ricci.run("y[i,j] = 2 * x[i,j]; z[i,j] = 1j * x[i,j]; k = argmax[i](x[i,0]); return y, z, k", x=x)
    assert not top.requires_grad
    torch.nn.functional.embedding(top[None], y, sparse=True).sum().backward(retain_graph=True)
    assert x.grad.tolist() == [[0, 0], [2, 2]]
    z.conj().imag.sum().backward()
    assert x.grad.tolist() == [[-1, -1], [1, 1]]


def test_cpp_is_named_when_a_gradient_needs_it(place):
    kernel, x, w = ricci.kernel("y[i] = w[i] * h(x[i])", cpp="double h(double v) { return v + 5; }"), noise(2), noise(2)
    y = kernel(x=x, w=w)
    with pytest.raises(ricci.Error, match=r"C\+\+ function h cannot be differentiated"):
        y.sum().backward()
    kernel(x=x.detach(), w=w).sum().backward()
    torch.testing.assert_close(w.grad, x + 5)


def test_traced_functions_and_einsum(place):
    gradcheck(ricci.kernel("y[i] = h(x[i])", functions=dict(h=lambda v: np.tanh(v) if v > 0 else v * v)), x=noise(6))
    gradcheck(lambda a, b: ricci.einsum("...ij,j", a, b), a=noise(2, 3, 4), b=noise(4))


def test_a_deferred_fault_has_no_gradient(place):
    x = leaf([1, 2])
    ricci.kernel("y[i] = x[a[i]]", check="deferred")(x=x, a=torch.tensor([1, 10**9, -5])).sum().backward()
    assert x.grad.tolist() == [0, 1]
    with pytest.raises(IndexError, match="at i = 1"):
        ricci.synchronize()


def test_a_deterministic_backward_pass(place):
    gather, x = ricci.kernel("y[i] = x[a[i]]", deterministic=True), noise(10, dtype=torch.float32)
    a, weights = torch.randint(10, (200_000,)), torch.randn(200_000)
    exact = torch.zeros(10, dtype=torch.float64).index_add(0, a, weights.double()).float()
    assert torch.autograd.grad(gather(x=x, a=a), x, weights)[0].equal(exact)


def test_function_transforms(place):
    x, g = noise(3).detach(), torch.tensor(0.5, dtype=torch.float64)
    jacobian = torch.func.jacrev(lambda x: DISCOUNT(x=x, g=g))(x)
    assert jacobian.tolist() == [[1, 0, 0], [0.5, 1, 0], [0.25, 0.5, 1]]
    each = torch.func.vmap(torch.func.grad(lambda g: (DISCOUNT(x=x * 0 + 1, g=g) + DISCOUNT(x=x, g=1)).sum()))
    assert each(torch.stack([g, 2 * g])).tolist() == [3, 4]


class Layer(torch.nn.Module):
    def forward(self, x, g):
        y = DISCOUNT(x=x.sin(), g=g).clone()
        ricci.run("y[t] *= x[t] * rate", y=y, x=x, rate=0.5)
        return y.square().sum()


@pytest.mark.parametrize("way", ["static", "dynamic", "export"])
def test_compiled_graphs(place, way):
    torch.compiler.reset()
    backend = "inductor" if place == "cuda" else "aot_eager"
    fast = torch.compile(Layer(), fullgraph=True, dynamic=way == "dynamic", backend=backend)
    if way == "export":
        fast = torch.export.export(Layer(), (noise(5), noise())).module()
    for length in (5, 9 if way == "dynamic" else 5):
        inputs = noise(length), noise()
        expected = torch.autograd.grad(Layer()(*inputs), inputs)
        torch.testing.assert_close(torch.autograd.grad(fast(*inputs), inputs), expected)


@pytest.mark.parametrize("place", PLACES)
def test_a_mamba_layer_learns(place):
    losses = list(runpy.run_path(ROOT / "examples/train.py")["train"](place))
    assert np.mean(losses[-10:]) < losses[0] / 20


def test_transforms_nest():
    rows = torch.tensor([[1.0, 2], [3, 4]])
    each = torch.func.vmap(lambda x: DISCOUNT(x=x * x, g=0.5))
    assert torch.func.grad(lambda rows: each(rows).sum())(rows).tolist() == [[3, 4], [9, 8]]
    assert each(rows[:0]).shape == (0, 2)
    second = torch.func.jacrev(torch.func.jacrev(lambda x: DISCOUNT(x=x * x, g=0.5).sum()))
    assert second(rows[0]).tolist() == [[3, 0], [0, 2]]


def test_calls_that_differ_only_in_a_number_or_in_what_needs_a_gradient():
    kernel = ricci.kernel("y[i] = copysign(x[i] * w[i], g)")
    x, w = torch.nn.Parameter(torch.tensor([2.0])), torch.tensor([3.0])
    for g, sign in [(0.0, 1), (-0.0, -1), (0.0, 1)]:
        assert torch.autograd.grad(kernel(x=x, w=w, g=g), x)[0].item() == 3 * sign
    w.requires_grad_()
    assert [found.item() for found in torch.autograd.grad(kernel(x=x, w=w, g=0.0), (x, w))] == [3, 2]
    with torch.no_grad():
        assert not kernel(x=x, w=w, g=0.0).requires_grad
