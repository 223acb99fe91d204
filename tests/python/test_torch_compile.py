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
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(ricci.Error, match="forward-mode"):
        DISCOUNT(x=forward.make_dual(ramp(2), ramp(2)), g=1)


@pytest.mark.skipif(not device.REAL, reason="CUDA graphs need a real GPU")
def test_in_cuda_graphs():
    agrees(lambda x: DISCOUNT(x=x + 1, g=0.5), *((ramp(100_000) * k,) for k in range(4)), mode="reduce-overhead")


@pytest.mark.slow
def test_an_exported_graph_loads_in_another_process(tmp_path):
    class Layer(torch.nn.Module):
        def forward(self, x):
            return ricci.run("y[t] = x[t] + (y[t-1] ?? 0)", x=x)

    torch.export.save(torch.export.export(Layer(), (torch.ones(3),)), tmp_path / "layer.pt2")
    script = "import ricci.pytorch, torch; print(torch.export.load('layer.pt2').module()(torch.ones(3)).tolist())"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "[1.0, 2.0, 3.0]\n"
