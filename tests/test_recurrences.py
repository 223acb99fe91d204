"""Each algebra, however it is spelled, and each layout, against the interpreter. Data are such that sums are exact."""

import device
import ml_dtypes
import numpy as np
import pytest
from backends import CPU, CPU_TINY, GPU, GPU_TINY, REFERENCE
from compare import assert_same

S = "(y[b,t-1] ?? 0)"
BLOCK = "u[b] = x[b,0]; v[b] = 1 for b in range(len(x))\nfor t in range(x.shape[1]):\n"

STEPS = {
    "running minimum": ("y[b,t] = min(x[b,t] + t % 7, y[b,t-1] ?? 9)", "f4", "associative in min"),
    "maximum by a branch": (f"y[b,t] = x[b,t] if x[b,t] > {S} else {S}", "f8", "associative in max"),
    "maximum with resets": (f"y[b,t] = x[b,t] if a[b,t] == 0 else fmax({S}, x[b,t])", "f2", "associative in fmax"),
    "parity": (f"y[b,t] = xor({S}, x[b,t])", "i2", "associative in xor"),
    "any so far": ("y[b,t] = (y[b,t-1] ?? False) or x[b,t] + t > 200", "i4", "associative in |"),
    "log of a sum": ("y[b,t] = logaddexp(y[b,t-1] ?? -inf, x[b,t])", "f8", "associative in logaddexp"),
    "through a function": (f"def mix(s, v, w) = s + w * (v - s)\ny[b,t] = mix({S}, x[b,t], a[b,t]**2)", "f4", "affine"),
    "after a base case": ("y[b,0] = 5; y[b,t] = x[b,t] - y[b,t-1]", ml_dtypes.bfloat16, "affine"),
    "complex gates": (f"y[b,t] = x[b,t] + 1j * a[b,t] * {S}", "c8", "affine"),
    "a hash": (f"y[b,t] = uint32(31 * {S} + x[b,t])", "u4", "affine"),
    "a factor for each row": (f"y[b,t] = x[b,t] + (x[b,t-1] ?? 2) + a[b,0] * {S}", "f8", "affine"),
    "fed by a map": (f"d[b,t] = 2 * x[b,t] - a[b,t]; y[b,t] = d[b,t] - {S}", "f4", "not stored"),
    "fed by a gather": (f"y[b,t] = x[b, int(a[b,t] + 1)] + {S}", "i4", "affine"),
    "a level": (f"y[b,t] = clip({S} + x[b,t], a[b,t] - 9, 30)", "f4", "clamped"),
    "a queue": (f"y[b,t] = max(0, {S} - x[b,t])", "i8", "clamped"),
    "best run": (f"y[b,t] = x[b,t] + (0 if t % 500 == 0 else max({S}, 0))", "f8", "clamped"),
    "second order": (f"y[b,t] = x[b,t] - (x[b,t-2] ?? 1) + {S} - (y[b,t-2] ?? 3)", "f4", "linear in 2 values"),
    "varying, second order": ("y[b,t] = x[b,t] + a[b,t] * (y[b,t-2] ?? 1)", "f8", "linear in 2 values"),
    "eighth order": ("y[b,t] = x[b,t] - sum[k in range(1, 9)](y[b,t-k] ?? 0)", "f4", "linear in 8 values"),
    "a small matrix": ("y[b,t,i] = x[b,t] + sum[j in range(3)](a[i,j] * (y[b,t-1,j] ?? 0))", "i4", "in 3 values"),
    "a block": (BLOCK + " w[b] = u[b]; u[b] = x[b,t] - v[b]; v[b] = w[b]; y[b,t] = u[b]**2\nreturn y, v", "f4", "in 2"),
    "a total": (BLOCK + " v[b] += 1 if x[b,t] > 0\n u[b] = max(u[b], x[b,t] * v[b])", "f4", "is affine"),
    "a counter": (BLOCK + " v[b] += 1 if x[b,t] > u[b]\n u[b] = max(u[b], x[b,t] * v[b])", "f4", "starts from a guess"),
    "two booleans": ("y[b,t] = xor(y[b,t-1] ?? True, y[b,t-2] ?? False) or x[b,t] > 0", "f4", "stretches:"),
    "no algebra": (f"y[b,t] = abs({S} - x[b,t])", "f4", "starts from a guess"),
}  # fmt: skip


def arguments(source, dtype, shape, order="C"):
    random = np.random.default_rng(0)
    low = 0 if np.dtype(dtype).kind == "u" else -1
    arrays = dict(x=random.integers(3 * low, 4, shape), a=random.integers(low, 2, shape))
    return {
        name: array.astype(dtype, order) for name, array in arrays.items() if f"{name}[" in source.replace("max[", "")
    }


def check(backend, source, **given):
    assert_same(backend.run(source, **given), REFERENCE.run(source, **given), ulps=64 * ("logadd" in source), scale=1)


@pytest.mark.parametrize("backend", [CPU_TINY, GPU_TINY, *[CPU, GPU] * device.REAL], ids=lambda backend: backend.name)
@pytest.mark.parametrize("name", STEPS)
@pytest.mark.sweep
def test_algebra(backend, name):
    source, dtype, explanation = STEPS[name]
    given = arguments(source, dtype, (3, 2400 if "tiny" in backend.name else 100_000))
    text = backend.explain(source, **given)
    assert explanation in text
    assert ("scan:" in text) == ("stretches:" not in text and "no algebra" not in text)
    check(backend, source, **given)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("step", ["x[b,t] + (x[b,t+1] ?? 1) - {s}", "abs(x[b,t] - {s})"], ids=["scan", "chain"])
@pytest.mark.sweep
def test_layouts(tiled, order, step):
    source = f"y[t,b] = {step}" if order == "F" else f"y[b,t] = {step}"
    source = source.format(s="(y[t+1,b] ?? 2)" if order == "F" else "(y[b,t+1] ?? 2)")
    for shape in [(2, 1), (300, 3), (130, 16), (40, 33), (33, 200), (20, 1028), (9, 1301), (2, 20_000)]:
        check(tiled, source, **arguments(source, "f4", shape, order))


def test_a_block_stores_only_what_is_seen(on_device):
    source = BLOCK + " u[b] = x[b,t] - u[b]\n hidden[b,t] = u[b]\n y[b,t] = hidden[b,t] + (hidden[b,t-1] ?? 0)"
    x = np.ones((2, 100_000), np.float32)
    assert int(on_device.explain(source, x=x).split()[4]) < 0.02 * x.nbytes


@pytest.mark.parametrize("batch", [1, 3, 20])
@pytest.mark.parametrize(
    "step",
    ["min(D[n,i-1,j] ?? 9, D[n,i,j-1] ?? 9, D[n,i-1,j-1] ?? 0)", "max(D[n,i,j+1] ?? 0, (D[n,i-2,j-1] ?? 0) - 1)"],
    ids=["time warping", "skewed"],
)
@pytest.mark.sweep
def test_two_dimensions(tiled, batch, step):
    source = f"D[n,i,j] = abs(x[n,i] - a[n,j]) + {step}"
    height, width = (
        (600, 700) if batch == 1 and "tiny" not in tiled.name and (device.REAL or not tiled.gpu) else (19, 37)
    )
    x, a = arguments("x[", "f4", (batch, height))["x"], arguments("a[", "f4", (batch, width))["a"]
    check(tiled, source, x=x, a=a)
    assert not tiled.gpu or "by wavefronts" in tiled.explain(source, x=x, a=a)


VITERBI = "V[b,t,s] = x[s,seen[b,t]] + max[p](a[p,s] + (V[b,t-1,p] ?? 0))"
WITH_POINTERS = """
    V[b,s] = 0 for b in range(len(seen)), s in range(len(a))
    for t in range(seen.shape[1]):
        back[b,t,s] = argmax[p](V[b,p] + a[p,s])
        new[b,s] = x[s,seen[b,t]] + V[b,back[b,t,s]] + a[back[b,t,s],s]
        V[b,s] = new[b,s]
    return V, back"""


@pytest.mark.parametrize("source", [VITERBI, WITH_POINTERS], ids=["statement", "block"])
@pytest.mark.parametrize("states", [3, 40])
def test_a_reduction_in_each_step(on_device, source, states):
    given = arguments("x[ a[", "f4", (states, states)) | dict(seen=np.arange(5 * 12).reshape(5, 12) ** 2 % states)
    check(on_device, source, **given)
    assert "launches of its own" not in on_device.explain(source, **given)
    given["seen"][3, 7] = given["seen"][1, 9] = states
    with pytest.raises(IndexError, match="b = 1, t = 9" if source == VITERBI else "t = 7, b = 3"):
        on_device.run(source, **given)


def test_a_plan_is_not_reused_for_a_scalar_that_shaped_it(on_device):
    kernel = on_device.kernel("d[t] = g for t in range(len(x)); y[t] = x[t] if d[t] > 1 else (y[t-1] ?? 7)")
    assert [on_device.call(kernel, dict(x=[5], g=g))[0] for g in (0.5, 1.5, 0.5)] == [7, 5, 7]


@pytest.mark.parametrize(("shape", "dtype"), [((1, 40_001), "f4"), ((5, 1000), "f2"), ((40, 200), "f8")])
@pytest.mark.sweep
def test_bits_do_not_depend_on_addresses(tiled, shape, dtype):
    values, results = np.random.default_rng(0).standard_normal(shape), set()
    for offset in (0, 1, 2):
        x = np.empty(values.size + offset, dtype)[offset:].reshape(shape)
        x[:] = values
        results.add(tiled.run("y[b,t] = x[b,t] + 0.99 * (y[b,t-1] ?? 0)", x=x).tobytes())
    assert len(results) == 1


def test_a_carried_scalar_is_read_before_the_last_tile_stores_it():
    source = "for t in range(len(x)):\n    s[0] = x[t] if r[t] else s[0] + x[t]\n    y[t] = s[0]"
    given = dict(x=np.ones(50_000, int), r=np.arange(50_000) % 100 == 99, s=np.array([100]))
    assert "keep the old values" in GPU.explain(source, **given)
    assert_same(GPU.run(source, **given), np.arange(1, 50_001) % 100 + np.where(np.arange(50_000) < 99, 100, 1))
