"""Files that a release wrote. Those of format 1 were made with PyTorch 2.11, and are never to be made again."""

import importlib
import pickle
from pathlib import Path

import numpy as np
import pytest

import ricci

STORED = Path(__file__).parent / "stored"


def test_pickles_of_format_1():
    stored = pickle.loads((STORED / "format1.pickle").read_bytes())
    assert stored["plain"](x=[1.0, 1], g=0.5).tolist() == [1, 1.5]
    assert stored["functions"](x=[0.5, -3]).tolist() == [0.125 + 1j, 2.5 - 6j]
    assert stored["cpp"](x=[0, 1]).tolist() == [5, 6]
    assert stored["tuned"](x=[1, 2]) == 3
    assert (stored["tuned"]._recipe.interpret, stored["tuned"]._recipe.tuning) == (True, dict(scan_steps=4))
    assert type(stored["error"]) is ricci.BadIndex

    recipe = stored["options"]._recipe
    assert (recipe.deterministic, recipe.regroup, recipe.tf32) == (True, False, True)
    assert stored["options"](c=np.zeros(2), a=[1, 2], x=[3.0, 4]).tolist() == [0, 3]
    with pytest.raises(IndexError):
        ricci.synchronize()


def test_an_exported_graph_of_format_1():
    """It updates c by `c[i] += x[a[i]] * len(a)`, and returns `y[t] = x[t] + 0.5 * (y[t-1] ?? 0)`."""
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    importlib.import_module("ricci.pytorch")
    layer = torch.export.load(STORED / "format1.pt2").module()
    x, a, c = torch.ones(4, requires_grad=True), torch.tensor([0, 3, 3]), torch.ones(3)
    y = layer(x, a, c)
    assert (y.tolist(), c.tolist()) == ([1, 1.5, 1.75, 1.875], [4, 4, 4])
    assert torch.autograd.grad(y[1] + c.sum(), x)[0].tolist() == [3.5, 1, 0, 6]
    with pytest.raises(IndexError):
        layer(x, a + 1, c.detach())
