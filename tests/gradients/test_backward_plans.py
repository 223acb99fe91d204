"""Backward passes have the launches that an expert would write, and the interpreter's values."""

import backends
import device
import numpy as np
import pytest
from gradients import assert_close, check_by_differences, gradient_of

SOFTMAX = "m[i] = max[j](x[i,j]); e[i,j] = exp(x[i,j] - m[i]); y[i,j] = e[i,j] / sum[k](e[i,k])"
# Each has a source, the axes of its arguments and its result, and the most launches of its gradient.
ROWS = {
    "softmax": (SOFTMAX, dict(x="ij", y="ij"), 1),
    "softmax, inline": (
        "y[i,j] = exp(x[i,j] - max[k](x[i,k])) / sum[l](exp(x[i,l] - max[k](x[i,k])))",
        dict(x="ij", y="ij"),
        1,
    ),
    "log-softmax": (
        "m[i] = max[j](x[i,j]); y[i,j] = x[i,j] - m[i] - log(sum[k](exp(x[i,k] - m[i])))",
        dict(x="ij", y="ij"),
        1,
    ),
    "cross entropy": (
        "y[i] = logsumexp[j](x[i,j]) - x[i,label[i]] if label[i] != -100 else 0",
        dict(x="ij", label="i", y="i"),
        1,
    ),
    "RMSNorm": ("y[i,j] = w[j] * x[i,j] / sqrt(mean[k](x[i,k] ** 2) + 1e-6)", dict(x="ij", w="j", y="ij"), 3),
    "LayerNorm": (
        "m[i] = mean[k](x[i,k]); s[i] = sqrt(mean[k]((x[i,k] - m[i]) ** 2) + 1e-6)\n"
        "y[i,j] = w[j] * (x[i,j] - m[i]) / s[i] + c[j]",
        dict(x="ij", w="j", c="j", y="ij"),
        3,
    ),
    "LayerNorm, inline": (
        "y[i,j] = (x[i,j] - mean[k](x[i,k])) * rsqrt(var[k](x[i,k]) + 1e-5) * w[j] + c[j]",
        dict(x="ij", w="j", c="j", y="ij"),
        3,
    ),
    "a named log-softmax": (
        "p[i,j] = x[i,j] - logsumexp[k](x[i,k]); y[i] = -p[i,label[i]] if label[i] >= 0 else 0",
        dict(x="ij", label="i", y="i"),
        1,
    ),
    "SwiGLU": ("y[i,j] = x[i,j] * sigmoid(x[i,j]) * z[i,j]", dict(x="ij", z="ij", y="ij"), 1),
}


def call_of(name, make, **extents):
    source, axes, _ = ROWS[name]
    arrays = {name: make([extents[axis] for axis in own]) for name, own in axes.items()}
    wanted = [name for name in arrays if name not in ("y", "label")]
    if "label" in arrays:
        rows = np.arange(extents["i"])
        arrays["label"] = np.where(rows % 5 == 3, -100, rows * 7 % extents["j"])
    arrays["grad y"] = arrays.pop("y")
    return source, wanted, arrays


@pytest.mark.parametrize("name", ROWS)
def test_one_pass_gives_all_gradients(on_device, name):
    source, wanted, given = call_of(name, lambda shape: np.empty(shape, "f4"), i=16384, j=2048)
    data = (
        16384 * 2048 * 4 * (sum(array.ndim == 2 for array in given.values()) + sum(given[w].ndim == 2 for w in wanted))
    )
    given = {name: device.unread(array) if on_device.gpu else array for name, array in given.items()}
    plan = gradient_of(on_device.kernel(source), wanted, trusted=True).explain(**given)
    assert len(plan.launches) <= ROWS[name][2], plan
    assert sum(launch.bytes_moved for launch in plan.launches) < 1.1 * data, plan


@pytest.mark.parametrize("name", ROWS)
@pytest.mark.parametrize("backend", [backends.CPU_TINY, backends.GPU_TINY], ids=lambda one: one.name)
def test_values(name, backend):
    random = np.random.default_rng(0)
    source, wanted, given = call_of(name, lambda shape: random.uniform(-2, 2, shape), i=75, j=44)
    del given["grad y"]
    _, given, expected = check_by_differences(backends.REFERENCE.kernel(source), given, wanted, random)
    found = backend.call(gradient_of(backend.kernel(source), wanted, trusted=True), given)
    for actual, gradient in zip(found, expected, strict=True):
        assert_close(actual, gradient)


@pytest.mark.parametrize("backend", backends.COMPILED[:4], ids=lambda one: one.name)
def test_a_log_softmax_is_not_stored_for_a_loss(backend):
    source, _, given = call_of(
        "a named log-softmax", lambda shape: np.random.default_rng(0).normal(size=shape), i=75, j=90
    )
    del given["grad y"]
    assert backend.explain(source, **given).scratch_bytes < given["x"].nbytes / 3
    assert_close(backend.run(source, **given), backends.REFERENCE.run(source, **given))
    given["label"][7] = 90
    with pytest.raises(IndexError, match="of p is out of bounds at i = 7"):
        backend.run(source, **given)


def test_equal_items_have_a_deviation_with_no_gradient(on_device):
    kernel = on_device.kernel("y[j] = (x[j] - mean[k](x[k])) / (std[k](x[k], ddof=1) + 0.25)")
    (found,) = on_device.call(gradient_of(kernel, ["x"]), {"x": np.zeros(4), "grad y": np.array([1.0, 2, 3, 4])})
    assert found.tolist() == [-6, -2, 2, 6]


@pytest.mark.parametrize(
    "rest, cancels",
    [
        ("y[i,j] = exp(x[i,j] - m[i]) / sum[k](exp(x[i,k] - m[i]))", True),
        ("y[i] = m[i] + log(sum[k](exp(x[i,k] - m[i])))", True),
        ("y[i,j] = exp((x[i,j] - m[i]) / 3) / sum[k](exp((x[i,k] - m[i]) / 3))", True),
        ("y[i,j] = exp(x[i,j] - m[i]) / (1e-3 + sum[k](exp(x[i,k] - m[i])))", False),
        ("y[i,j] = exp(x[i,j] - m[i]) / sum[k](exp(x[i,k] - 2 * m[i]))", False),
        ("y[i,j] = exp(x[i,j] - m[i]) / sum[k](exp(x[i,k] - m[0]))", False),
        ("y[i] = 2 * m[i] + log(sum[k](exp(x[i,k] - m[i])))", False),
        ("y[i,j] = exp(x[i,j] - m[i]) / sum[k](exp(x[i,k] - m[i])); return y, m", False),
    ],
)
def test_a_maximum_that_cancels_has_no_gradient(rest, cancels):
    random = np.random.default_rng(0)
    kernel = backends.REFERENCE.kernel(f"m[i] = max[j](x[i,j]); {rest}")
    _, given, _ = check_by_differences(kernel, dict(x=random.uniform(-2, 2, (5, 40))), ["x"], random)
    plan = gradient_of(backends.CPU.kernel(f"m[i] = max[j](x[i,j]); {rest}"), ["x"]).explain(**given)
    assert ("argmax" not in plan) == cancels, plan


def test_a_scan_with_a_first_step_totals_its_weights_gradients():
    kernel = backends.CPU.kernel(
        "v[0] = r[0]; v[t] = a * r[t-1] ** 2 + b * v[t-1] for t in range(1, len(r)); l = sum[t](log(v[t]))"
    )
    r, number = np.empty(1 << 22), np.empty(())
    assert kernel.explain("cuda", ("a", "b"), r=r, a=number, b=number).scratch_bytes < 1.1 * r.nbytes


@pytest.mark.parametrize("order", ["sorted", "runs", "shuffled"])
@pytest.mark.parametrize("backend", [backends.GPU, backends.GPU_TINY], ids=lambda one: one.name)
def test_rows_of_one_bin_are_merged(order, backend):
    random = np.random.default_rng(0)
    bins = np.repeat(random.integers(0, 3000, 700), random.integers(1, 12, 700))
    bins = dict(sorted=np.sort(bins), runs=bins, shuffled=random.permutation(bins))[order]
    seed = random.integers(-4, 5, (len(bins), 24)).astype("f4")
    backward = gradient_of(backend.kernel("y[e,f] = x[a[e],f]"), ["x"], trusted=True)
    (found,) = backend.call(backward, {"x": np.zeros((3000, 24), "f4"), "a": bins, "grad y": seed})
    expected = np.zeros((3000, 24), "f4")
    np.add.at(expected, bins, seed)
    np.testing.assert_array_equal(found, expected)
