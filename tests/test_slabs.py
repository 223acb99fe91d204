"""Huge tables run in slabs, and products take half factors, filters and totals to a BLAS."""

import re

import backends
import device
import numpy as np
import pytest
import random_tables
from gradients import assert_close, gradient_of, noise_like, outputs_of
from ml_dtypes import bfloat16
from seeds import CHOSEN, seeds

SEEDS = seeds(32)

SMALL = dict(huge_bytes=0, slab_bytes=256, slab_multiple=2, library_work=1, reduce_items=2, special_work=12)
SMALL |= dict(unroll_items=1, window_items=1, tuple_items=1)
INTERPRETED = backends.Backend("interpreted", interpret=True, tuning=SMALL)
CPU = backends.Backend("cpu", tuning=SMALL | backends.ALWAYS_COMPILED)
GPU = backends.Backend("gpu", gpu=True, tuning=SMALL | dict(padded_row=5))
on_devices = pytest.mark.parametrize("backend", [CPU, GPU], ids=lambda backend: backend.name)

LOGITS = "z[n,c] = sum[d](x[n,d] * W[c,d])\n"
ENTROPY = "loss = mean[n](logsumexp[c](z[n,c]) - z[n,y[n]])"
# Each has a source, and the axes of its arguments.
PLAIN = dict(x="nd", W="cd", y="n")
LOSSES = {
    "cross entropy": (LOGITS + ENTROPY, PLAIN),
    "a log-softmax": (LOGITS + "p[n,c] = z[n,c] - logsumexp[k](z[n,k]); loss = -mean[n](p[n,y[n]])", PLAIN),
    "a bias and an ignored label": (
        "z[n,c] = sum[d](x[n,d] * W[c,d]) + b[c]\n"
        "loss = sum[n](logsumexp[c](z[n,c]) - z[n,y[n] - 1] if y[n] != 0) / x.shape[0]",
        PLAIN | dict(b="c"),
    ),
    "label smoothing": (
        LOGITS + "m[n] = max[c](z[n,c]); l[n] = m[n] + log(sum[c](exp(z[n,c] - m[n])))\n"
        "loss = mean[n](l[n] - 0.9 * z[n,y[n]] - 0.1 * mean[c](z[n,c]))",
        PLAIN,
    ),
    "capped sequences": (
        "z[b,t,c] = 30 * tanh(sum[d](x[b,t,d] * W[c,d]) / 30)\n"
        "loss = mean[b,t](logsumexp[c](z[b,t,c]) - z[b,t,y[b,t]])",
        dict(x="btd", W="cd", y="bt"),
    ),
    "distillation": (
        LOGITS + "t[n,c] = sum[d](u[n,d] * V[c,d])\n"
        "p[n,c] = z[n,c] - logsumexp[k](z[n,k]); q[n,c] = t[n,c] - logsumexp[k](t[n,k])\n"
        "loss = mean[n](sum[c](exp(q[n,c]) * (q[n,c] - p[n,c])))",
        dict(x="nd", W="cd", u="nd", V="cd"),
    ),
    "plain loops": (
        """z[n,c] = 0 for n in range(x.shape[0]), c in range(W.shape[0])
for n in range(x.shape[0]):
    for c in range(W.shape[0]):
        for d in range(x.shape[1]):
            z[n,c] += x[n,d] * W[c,d]
"""
        + ENTROPY,
        PLAIN,
    ),
}


def loss_of(name, dtype, make=None, **extents):
    source, axes = LOSSES[name]
    random = np.random.default_rng(0)
    arguments = {}
    for argument, own in axes.items():
        shape = [extents[axis] for axis in own]
        if make:
            arguments[argument] = make(np.empty(shape, "i8" if argument == "y" else dtype))
        elif argument == "y":
            arguments[argument] = random.integers(extents["c"], size=shape)
        else:
            arguments[argument] = random.uniform(-1, 1, shape).astype(dtype)
    return source, [argument for argument in axes if argument in "xWb"], arguments


def passes_of(plan):
    return str(plan).count("each step of the block has launches of its own")


def types_of_products(plan):
    return set(re.findall(r"BLAS: .*?, in (\w+)", str(plan)))


def with_gradients(backend, source, wanted, arguments, weights):
    kernel = backend.kernel(source)
    results = backend.call(kernel, arguments)
    gradients = backend.call(gradient_of(kernel, wanted, trusted=True), arguments | weights)
    return [*(results if isinstance(results, tuple) else [results]), *gradients]


def in_float64(arguments):
    return {name: value if value.dtype.kind == "i" else value.astype("f8") for name, value in arguments.items()}


def relative_error(actual, expected):
    return np.linalg.norm(actual.astype("f8") - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_needs_a_quarter_of_its_logits(name):
    source, wanted, arguments = loss_of(name, bfloat16, device.unread, n=8192, b=4, t=2048, d=1024, c=32000)
    kernel = backends.GPU.kernel(source)
    backward = gradient_of(kernel, wanted, trusted=True).explain(
        **arguments, **{"grad loss": device.unread(np.empty((), bfloat16))}
    )
    tables = 2 if name == "distillation" else 1
    for plan in (kernel.explain(**arguments), backward):
        assert plan.scratch_bytes <= tables * 8192 * 32000 * 4 / 4
        assert types_of_products(plan) == {"bfloat16"}
        assert passes_of(plan) == 1


def test_wide_weights_have_no_float32_gradient():
    source, wanted, arguments = loss_of("cross entropy", bfloat16, device.unread, n=8192, d=4096, c=128256)
    backward = gradient_of(backends.GPU.kernel(source), wanted, trusted=True)
    plan = backward.explain(**arguments, **{"grad loss": device.unread(np.empty((), bfloat16))})
    assert passes_of(plan) == 2
    assert plan.scratch_bytes <= 8192 * 128256 * 2 / 2


def test_a_hidden_layer_stays_whole():
    source = LAYERS["SwiGLU"] + "\no[n,d] = sum[f](h[n,f] * B[d,f])"
    shapes = dict(x=(32768, 1024), A=(4096, 1024), B=(1024, 4096))
    given = {name: device.unread(np.empty(shape, bfloat16)) for name, shape in shapes.items()}
    assert passes_of(backends.GPU.kernel(source).explain(**given)) == 0


@on_devices
@pytest.mark.parametrize(
    ("name", "dtype", "n", "c"),
    [
        ("cross entropy", bfloat16, 24, 67),
        ("cross entropy", np.float64, 67, 19),
        *(
            pytest.param(name, dtype, n, c, marks=pytest.mark.sweep)
            for name in list(LOSSES)[1:]
            for dtype, n, c in [(np.float32, 20, 67), (bfloat16, 66, 20)]
        ),
    ],
)
def test_losses_and_their_gradients(backend, name, dtype, n, c):
    source, wanted, arguments = loss_of(name, dtype, n=n, b=2, t=n // 2, d=4, c=c)
    weights = {"grad loss": np.array(0.5, dtype)}
    assert passes_of(backend.explain(source, **arguments)) == 1
    results = with_gradients(backend, source, wanted, arguments, weights)
    expected = with_gradients(backends.REFERENCE, source, wanted, in_float64(arguments), in_float64(weights))
    for result, right in zip(results, expected, strict=True):
        assert result.dtype == dtype
        assert relative_error(result, right) < {bfloat16: 5e-3, np.float32: 1e-6, np.float64: 1e-14}[dtype]


@on_devices
@pytest.mark.parametrize("label", [-1, 67])
@pytest.mark.parametrize("loss", [ENTROPY, "loss[n] = z[n,y[n]] if max[c](z[n,c]) > 0 else 0"], ids=["early", "late"])
def test_a_bad_label_raises_the_loops_error(backend, loss, label):
    _, _, arguments = loss_of("cross entropy", np.float32, n=24, d=4, c=67)
    arguments["y"][[13, 21]] = label
    assert passes_of(backend.explain(LOGITS + loss, **arguments)) == 1
    messages = []
    for each in (backends.REFERENCE, backend):
        with pytest.raises(IndexError, match="n = 13") as error:
            each.run(LOGITS + loss, **arguments)
        messages.append(str(error.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("backend", [INTERPRETED, GPU], ids=lambda backend: backend.name)
@pytest.mark.parametrize(
    "loss", ["logsumexp[c](z[n,c])", "m[n] + log(sum[c](exp(z[n,c] - m[n])))"], ids=["logsumexp", "written out"]
)
def test_a_rising_maximum_meets_infinities_as_the_loop_does(backend, loss):
    source = f"z[n,c] = sum[d](x[n,d] * W[c,d]) * a[n] + mask[n,c]; m[n] = max[c](z[n,c]); loss[n] = {loss}"
    _, _, arguments = loss_of("cross entropy", np.float64, n=10, d=20, c=200)
    mask, a = np.zeros((10, 200)), np.ones(10)
    mask[0, :50] = mask[1, 50:] = mask[2] = mask[3, :199] = mask[6, :40] = -np.inf
    mask[4, 70] = mask[5, [3, 70]] = np.inf
    mask[6, 60] = mask[7, 2] = np.nan
    a[8] = 1e18
    given = dict(x=arguments["x"], W=arguments["W"], a=a, mask=mask, **{"grad loss": np.ones(10)})
    # Sums over the rows would all be NaN, so those leave the bad rows out.
    for wanted, rows in [(["x", "W"], slice(None)), (["x", "W"], [0, 1, 3, 9] * 2 + [0, 1])]:
        own = {name: value if name == "W" else value[rows] for name, value in given.items()}
        backward = gradient_of(backend.kernel(source), wanted)
        assert passes_of(backend.call(backward.explain, own)) == 2
        expected = gradient_of(backends.REFERENCE.kernel(source), wanted)(**own)
        for result, right in zip(backend.call(backward, own), expected, strict=True):
            np.testing.assert_allclose(result, right, rtol=1e-9, atol=1e-12)


@on_devices
def test_weights_are_updated_after_their_last_use(backend):
    source = LOGITS + "p[n,c] = exp(z[n,c] - logsumexp[k](z[n,k])); W[c,d] -= 0.1 * sum[n](p[n,c] * x[n,d])"
    _, _, arguments = loss_of("cross entropy", np.float64, n=24, d=4, c=67)
    results = [dict(x=arguments["x"], W=arguments["W"].copy()) for _ in range(2)]
    assert passes_of(backend.explain(source, **results[0])) > 0
    backend.run(source, **results[0])
    backends.REFERENCE.run(source, **results[1])
    assert_close(results[0]["W"], results[1]["W"])


@pytest.mark.parametrize(
    "reader",
    [
        "h[n] = sum[c](tanh(z[n,c] + (h[n-1] ?? 0)))",
        "h[c] = logsumexp[n](z[n,c] * (h[c-1] ?? 1))",
        "h[n] = int64(10 * z[n,(h[n-1] ?? 0) % 67]) for n in range(24)",
        "a = z[0,y[0]]; y[n] = 3; h = z[0,y[0]] - a",
    ],
    ids=["a slice", "a fold", "a gather", "a repeat"],
)
def test_nothing_is_taken_ahead_of_a_write_that_it_reads(reader):
    def run(backend):
        _, _, arguments = loss_of("cross entropy", np.float64, n=24, d=4, c=67)
        return backend.run(
            LOGITS + reader, **{name: v for name, v in arguments.items() if f"{name}[" in LOGITS + reader}
        )

    assert_close(run(INTERPRETED), run(backends.REFERENCE))


def test_attention_with_a_learned_bias_trains_in_linear_memory():
    kernel = backends.GPU.kernel(
        "s[h,i,j] = sum[d](q[h,i,d] * k[h,j,d]) + r[h,i - j + q.shape[1] - 1] if j <= i else -inf\n"
        "m[h,i] = logsumexp[j](s[h,i,j]); o[h,i,d] = sum[j](exp(s[h,i,j] - m[h,i]) * v[h,j,d])"
    )

    def scratch_bytes(length):
        given = {name: np.empty((2, length, 512), bfloat16) for name in ("q", "k", "v", "grad o")}
        given["r"] = np.empty((2, 2 * length - 1), bfloat16)
        backward = gradient_of(kernel, ["q", "k", "v", "r"], trusted=True)
        return backward.explain(**{name: device.unread(value) for name, value in given.items()}).scratch_bytes

    assert scratch_bytes(32768) < min(2.1 * scratch_bytes(16384), 32768**2)


@pytest.mark.parametrize("options", [dict(regroup=False), dict(deterministic=True)], ids=str)
def test_no_table_is_computed_twice_by_kernels_that_could_differ(options):
    source, wanted, arguments = loss_of("cross entropy", bfloat16, device.unread, n=8192, d=4096, c=128256)
    backward = gradient_of(backends.GPU.kernel(source, **options), wanted, trusted=True)
    plan = backward.explain(**arguments, **{"grad loss": device.unread(np.empty((), bfloat16))})
    assert passes_of(plan) == 0


@pytest.mark.parametrize("seed", SEEDS)
def test_random_tables(seed):
    source, arguments = random_tables.program(seed)
    random = np.random.default_rng(seed)
    outputs = outputs_of(backends.REFERENCE.kernel(source), arguments)
    weights = {f"grad {name}": noise_like(value, random) for name, value in outputs.items()}
    wanted = [name for name in arguments if name != "y"] if weights else []
    run = (lambda backend: with_gradients(backend, source, wanted, arguments, weights)) if wanted else None
    run = run or (lambda backend: [backend.run(source, **arguments)])
    expected = run(backends.REFERENCE)
    for backend in [INTERPRETED, CPU, GPU] if CHOSEN or device.REAL else [INTERPRETED]:
        for result, right in zip(run(backend), expected, strict=True):
            assert_close(result, right)


def test_most_random_tables_run_in_slabs():
    plans = [INTERPRETED.explain(source, **arguments) for source, arguments in map(random_tables.program, range(20))]
    assert sum(passes_of(plan) > 0 for plan in plans) >= 15


WHOLE = backends.Backend("gpu", gpu=True, tuning=dict(library_work=1, padded_row=5))
LAYERS = {
    "ReLU": "h[n,f] = max(sum[d](x[n,d] * A[f,d]), 0)",
    "SwiGLU": "g[n,f] = sum[d](x[n,d] * A[f,d]); h[n,f] = g[n,f] * sigmoid(g[n,f]) * sum[d](x[n,d] * B[d,f])",
}


@pytest.mark.parametrize("name", LAYERS)
def test_the_products_of_a_bfloat16_network_take_halves(name):
    source = LAYERS[name] + "\no[n,d] = sum[f](h[n,f] * B[d,f])"
    random = np.random.default_rng(0)
    shapes = {"x": (24, 16), "A": (43, 16), "B": (16, 43), "grad o": (24, 16)}
    arguments = {name: random.normal(size=shape).astype(bfloat16) for name, shape in shapes.items()}
    weights = {"grad o": arguments.pop("grad o")}
    wanted = list(arguments)
    plan = WHOLE.call(gradient_of(WHOLE.kernel(source), wanted).explain, arguments | weights)
    assert types_of_products(plan) == {"bfloat16"}
    assert "tile" not in [launch.kind for launch in plan.launches]
    expected = with_gradients(backends.REFERENCE, source, wanted, in_float64(arguments), in_float64(weights))
    for result, right in zip(with_gradients(WHOLE, source, wanted, arguments, weights), expected, strict=True):
        assert relative_error(result, right) < 4e-3


@pytest.mark.parametrize(
    ("source", "half", "expected"),
    [
        ("o[i,j] = sum[k](exp(a[i,k]) * b[k,j])", bfloat16, "bfloat16"),
        ("o[i,j] = sum[k](exp(float32(a[i,k])) * b[k,j])", bfloat16, "float32"),
        ("o[i,j] = 2 * sum[k](exp(float32(a[i,k])) * b[k,j])", bfloat16, "float32"),
        ("o[i,j] = sum[k](exp(float32(a[i,k])) * b[k,j]) > 1", bfloat16, "float32"),
        ("o[i,j] = sum[k](exp(a[i,k]) * b[k,j])", np.float16, "tf32"),
        ("o[i,j] = sum[k](exp(float32(a[i,k])) * b[k,j])", np.float16, "float32"),
    ],
)
def test_a_factor_is_rounded_only_for_a_half_with_its_range(source, half, expected):
    plan = WHOLE.explain(source, a=np.ones((16, 16), half), b=np.ones((16, 16), half))
    assert types_of_products(plan) == {expected}


@pytest.mark.parametrize(("half", "factor"), [(np.float16, "h[i,k]"), (bfloat16, "float32(h[i,k])")])
def test_a_factor_that_is_held_wider_keeps_its_range_and_the_bits_of_a_float32_result(half, factor):
    source = f"h[i,k] = sum[d](a[i,d] * a[d,k]); o[i,j] = sum[k]({factor} * b[k,j])"
    arguments = dict(a=np.full((16, 16), 99, half), b=np.full((16, 16), 2**-10, half))
    result = WHOLE.run(source, **arguments)
    np.testing.assert_allclose(result, 99 * 99 / 4, rtol=np.finfo(result.dtype).eps)


@on_devices
def test_a_filter_keeps_infinities_out_of_a_product(backend):
    source = "o[i,j] = sum[k](a[i,k] * b[k,j] if a[i,k] > 0)"
    random = np.random.default_rng(0)
    a, b = random.normal(size=(12, 9)), random.normal(size=(9, 10))
    b[3, 4], b[5, 6], a[2, 2] = np.inf, np.nan, np.nan
    assert types_of_products(backend.explain(source, a=a, b=b)) == {"float64"}
    assert_close(backend.run(source, a=a, b=b), backends.REFERENCE.run(source, a=a, b=b))


@on_devices
@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("order", "CF")
def test_a_blas_adds_to_its_target(backend, dtype, order):
    source = "o[i,j] += a[i,k] * b[k,j]"
    a, b, o = (np.arange(m * n).reshape(m, n).astype(dtype, order) for m, n in [(12, 9), (9, 10), (12, 10)])
    expected = o + a @ b
    assert [launch.kind for launch in backend.explain(source, o=o, a=a, b=b).launches] == ["BLAS"]
    backend.run(source, o=o, a=a, b=b)
    np.testing.assert_array_equal(o, expected)


@pytest.mark.parametrize("backend", [INTERPRETED, CPU, GPU], ids=lambda backend: backend.name)
def test_a_half_is_rounded_before_its_slab_compares_it(backend):
    source = LOGITS + "m[n] = max[c](z[n,c]); top[n,d] = sum[c](W[c,d] if z[n,c] == m[n])"
    random = np.random.default_rng(0)
    given = {name: random.normal(size=(rows, 17)).astype(np.float16) for name, rows in dict(x=24, W=50).items()}
    assert "slab of m" in backend.explain(source, **given)
    assert backend.run(source, **given).tolist() == backends.REFERENCE.run(source, **given).tolist()
