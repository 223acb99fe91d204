"""Calls that PyTorch records: torch.compile, export and tracing."""

import subprocess
import sys

import device
import numpy as np
import pytest

import ricci

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
PLACE = "cuda" if device.REAL else "cpu"
DISCOUNT = ricci.kernel("y[t] = x[t] + g * (y[t-1] ?? 0)")


def compiled(function, **options):
    torch.compiler.reset()
    # The full compiler takes most of a minute on a small CPU, and treats the operation in the same way.
    return torch.compile(function, fullgraph=True, backend="inductor" if device.REAL else "aot_eager", **options)


def agrees(function, *calls, **options):
    fast = compiled(function, **options)
    for arguments in calls:
        copies = [value.clone() if isinstance(value, torch.Tensor) else value for value in arguments]
        torch.testing.assert_close(fast(*arguments), function(*copies))
        torch.testing.assert_close(list(arguments), copies)


def ramp(*shape):
    return torch.arange(np.prod(shape), dtype=torch.float32, device=PLACE).reshape(shape)


def test_every_way_to_call():
    smooth = ricci.kernel("y[t] = h(x[t]) * w[t % 2]", functions=dict(h=lambda v: max(v, 1)))

    def function(x, A):
        y = DISCOUNT(x=x.sin(), g=0.5) + smooth(x=x, w=x[:2])
        z, s = ricci.run("z[i] = A[i,j] * y[j]; s = argmax[i](z[i]); return z, s", A=A, y=y)
        inside = ricci.kernel("y[i] = k * z[i] if flag else 0", regroup=False)(z=z, k=np.float64(2), flag=True)
        return inside + s, ricci.einsum("ij,j", A, y)

    agrees(function, (ramp(4), ramp(3, 4)))


def test_updates_and_out():
    def function(c, a, b, out):
        DISCOUNT(x=ricci.run("c[a[i]] += b[i]", c=c[1:], a=a, b=b), g=2, out=out)
        return c * 2

    agrees(function, (ramp(4), ramp(5).long() % 3, ramp(5), ramp(3).double()))


def test_new_sizes_and_scalars_need_no_new_graph():
    def function(x, g, n):
        return ricci.run(
            "d[t] = x[t+1] - g * x[t]; y[k] = sum[t](d[t]) for k in range(2 * n); return d, y", x=x, g=g, n=n
        )

    with torch._dynamo.config.patch(recompile_limit=3):
        agrees(function, *((ramp(n), 1 / n, n) for n in range(4, 12)))


def test_a_size_that_the_graph_holds_as_data_is_refused():
    with pytest.raises(Exception, match="n decides a size"):
        compiled(lambda x, n: ricci.run("y[i] = x[i] for i in range(n)", x=x, n=n))(ramp(5), np.int64(3))


def test_errors_are_still_raised():
    gather = compiled(lambda x, a: ricci.run("y[i] = x[a[i]]", x=x, a=a))
    with pytest.raises(IndexError, match="at i = 2"):
        gather(ramp(2), ramp(3).long())


class Layer(torch.nn.Module):
    def forward(self, x):
        return DISCOUNT(x=x, g=2)


@pytest.mark.filterwarnings("ignore")
def test_other_tracers_record_the_call():
    from torch.fx.experimental.proxy_tensor import make_fx

    example = torch.zeros(3, device=PLACE)
    Layer()(example)
    graphs = [torch.export.export(Layer(), (example,)).module(), make_fx(Layer())(example)]
    if hasattr(torch.jit, "trace"):
        graphs.append(torch.jit.trace(Layer(), example))
    assert [graph(ramp(3)).tolist() for graph in graphs] == [[0, 1, 4]] * len(graphs)


def test_a_tangent_is_never_dropped():
    from torch.fx.experimental.proxy_tensor import make_fx

    forward = torch.autograd.forward_ad

    def tangent(function, x):
        with forward.dual_level():
            return forward.unpack_dual(function(forward.make_dual(x, x))).tangent

    def discount(x):
        return DISCOUNT(x=x, g=1)

    compiled = torch.compile(lambda x: tangent(discount, x), fullgraph=True, backend="aot_eager")
    assert tangent(discount, ramp(3)).tolist() == compiled(ramp(3)).tolist() == discount(ramp(3)).tolist()
    with pytest.raises(ricci.Error, match="forward-mode"):
        tangent(make_fx(discount)(ramp(3)), ramp(3))


def test_a_size_is_a_number_in_an_export():
    class Mean(torch.nn.Module):
        def forward(self, x):
            return ricci.run("s = sum[i](x[i]) / n", n=x.shape[0], x=x)

    graph = torch.export.export(Mean(), (ramp(3),), dynamic_shapes=({0: torch.export.Dim("n")},))
    assert graph.module()(ramp(5)) == 2


@pytest.mark.parametrize(
    "source, options, is_capturable",
    [
        ("y[t] = x[t] * a[t] + x[0] * (y[t-1] ?? 0)", {}, True),
        ("m = max[i](x[i]); y[i] = exp(x[i] - m) if a[i] > 0 else 0", {}, True),
        ("y[i] = x[a[i]] ?? 0", {}, True),
        ("y[i] = x[a[i]]", dict(check="deferred"), True),
        ("y[i] = x[a[i]]", {}, False),
        ("s = max[i](x[i] if a[i] > 0)", {}, False),
    ],
)
def test_only_a_call_that_cannot_raise_is_left_to_cuda_graphs(source, options, is_capturable):
    from torch.fx.experimental.proxy_tensor import make_fx

    kernel = ricci.kernel(source, **options)
    graph = make_fx(lambda x, a: kernel(x=x, a=a))(ramp(3), ramp(3).long()).graph
    (call,) = (node.target for node in graph.nodes if str(node.target).startswith("ricci."))
    assert (torch.Tag.cudagraph_unsafe not in call.tags) == is_capturable


needs_graphs = pytest.mark.skipif(not device.REAL, reason="CUDA graphs need a real GPU")


@needs_graphs
def test_in_cuda_graphs():
    agrees(lambda x: DISCOUNT(x=x + 1, g=0.5), *((ramp(100_000) * k,) for k in range(4)), mode="reduce-overhead")


@needs_graphs
def test_in_cuda_graphs_with_a_number_that_changes():
    agrees(lambda x, g: DISCOUNT(x=x + 1, g=g) * 2, *((ramp(5000), 1 / k) for k in range(2, 9)), mode="reduce-overhead")


@needs_graphs
def test_in_cuda_graphs_a_bad_subscript_raises():
    step = compiled(lambda x, a: ricci.run("y[i] = x[a[i]]", x=x * 2, a=a + 1).sum(), mode="reduce-overhead")
    x, a = ramp(4).requires_grad_(), ramp(3).long()
    for _ in range(3):
        for _ in range(4):
            assert torch.autograd.grad(step(x, a), x)[0].tolist() == [0, 2, 2, 2]
        with pytest.raises(IndexError, match="at i = 2"):
            step(x, a + 1)


@pytest.mark.slow
def test_an_exported_graph_loads_in_another_process(tmp_path):
    class Layer(torch.nn.Module):
        def forward(self, x):
            return ricci.run("y[t] = x[t] + (y[t-1] ?? 0)", x=x)

    torch.export.save(torch.export.export(Layer(), (torch.ones(3),)), tmp_path / "layer.pt2")
    script = "import ricci.pytorch, torch; print(torch.export.load('layer.pt2').module()(torch.ones(3)).tolist())"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "[1.0, 2.0, 3.0]\n"
