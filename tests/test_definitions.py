"""The line that is offered for a well-known function runs, and agrees with PyTorch."""

import pytest

import ricci

torch = pytest.importorskip("torch", reason="PyTorch is not installed")


def offered(source):
    with pytest.raises(ricci.BadValue, match="there is no function") as caught:
        ricci.run(source, x=[1.0])
    return str(caught.value).rpartition(": ")[2]


def assert_agrees(source, function, values):
    x = torch.tensor(values, requires_grad=True)
    actual, expected = ricci.run(source, x=x), function(x)
    weights = torch.arange(x.numel(), dtype=x.dtype).reshape(x.shape)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, weights) for y in (actual, expected)))


@pytest.mark.parametrize("name", ["silu", "gelu", "softplus"])
def test_an_activation(name):
    use = f"y[...] = {name}(x[...])"
    values = [-1e4, -100, -5, -0.5, 0, 0.5, 5, 100, 1e4]
    assert_agrees(f"{offered(use)}\n{use}", getattr(torch.nn.functional, name), values)


@pytest.mark.parametrize("use", ["p[j] = softmax(x[j])", "p = softmax(x)", "p[j] = softmax[j](x[j])"])
def test_softmax(use):
    rows = [[0.5, -1, 2], [1e4, 1e4 + 1, 1e4], [-1e9, -1e9, -1e9], [0, -torch.inf, 1]]
    assert_agrees(offered(use), lambda x: x.softmax(-1), rows)
