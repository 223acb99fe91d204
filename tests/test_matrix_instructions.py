"""Tiles of products: when they use a GPU's tensor cores or a CPU's bfloat16 instructions, and their answers."""

import dataclasses
import os
import re
import subprocess
import sys
from pathlib import Path

import backends
import device
import numpy as np
import pytest
import random_products
from compare import assert_same
from gradients import gradient_of
from random_products import BF16
from seeds import seeds

from ricci._call.signature import argument_for

PRODUCT = "C[i,j] = sum[k](A[i,k] * B[k,j])"
CONVOLUTION = "y[n,h,w,o] = sum[r,s,c]((x[n,h+r-1,w+s-1,c] ?? 0) * f[o,r,s,c]) for h in range(4), w in range(8)"
OURS = dict(deterministic=True)
SEEDS = seeds(80 if device.REAL else 12)

GPU = backends.Backend("gpu", gpu=True, tuning=dict(matrix_work=1, special_work=1))
CPU = backends.Backend("cpu", tuning=backends.ALWAYS_COMPILED | dict(matrix_work=1, special_work=1))
INFO = Path("/proc/cpuinfo")
NEEDS_BFLOAT16 = pytest.mark.skipif(
    not INFO.exists() or "avx512_bf16" not in INFO.read_text(), reason="the CPU has no bfloat16 instructions"
)
on_both = pytest.mark.parametrize("backend", [GPU, pytest.param(CPU, marks=NEEDS_BFLOAT16)], ids=["gpu", "cpu"])


def numbers(*shape, dtype=BF16):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def types_in(text):
    return re.findall(r"matrix instructions for (\w+)", text)


def check(backend, source, kind, options=OURS, /, **arrays):
    assert types_in(backend.explain(source, options, **arrays)) == [kind]
    assert_same(backend.run(source, options, **arrays), backends.REFERENCE.run(source, options, **arrays), 0)


@pytest.mark.parametrize(
    ("source", "first", "second", "options", "kind"),
    [
        (PRODUCT, BF16, BF16, {}, "bfloat16"),
        (PRODUCT, np.int8, BF16, {}, "bfloat16"),
        (PRODUCT, np.float16, np.float16, {}, "float16"),
        (PRODUCT, np.float64, np.float32, {}, "float64"),
        (PRODUCT, np.int8, np.uint8, {}, "int8"),
        (PRODUCT, np.int16, np.int8, {}, None),
        (PRODUCT, np.float32, np.float32, {}, None),
        (PRODUCT, np.float32, np.float32, dict(tf32=True), "tf32"),
        (PRODUCT, BF16, BF16, dict(regroup=False), None),
        ("C[i,j] = sum[k](exp(A[i,k]) * B[k,j])", BF16, BF16, {}, "bfloat16"),
        ("C[i,j] = sum[k](exp(A[i,k]) * B[k,j])", np.float16, np.float16, {}, "tf32"),
        ("C[i,j] = sum[k](float32(exp(A[i,k])) * B[k,j])", BF16, BF16, {}, None),
        ("C[i,j] = sum[k](float32(max(A[i,k], 0)) * B[k,j])", BF16, BF16, {}, "bfloat16"),
        ("C[i,j] = bfloat16(sum[k](A[i,k] * B[k,j]))", np.float32, BF16, {}, None),
        ("C[i] = argmax[j](sum[k](exp(A[i,k]) * B[k,j]))", BF16, BF16, {}, None),
        ("C[i,j] = sum[k](A[i,k] * B[k,j] if k < i + j)", BF16, BF16, {}, None),
    ],
)
def test_a_factor_is_rounded_only_where_the_rules_allow(source, first, second, options, kind):
    text = GPU.explain(source, OURS | options, A=numbers(48, 32, dtype=first), B=numbers(32, 48, dtype=second))
    assert types_in(text) == ([kind] if kind else [])


@pytest.mark.skipif(not device.find_nvrtc(), reason="NVRTC was not found")
@pytest.mark.parametrize("gpu", ["T4", "A100"])
@pytest.mark.sweep
def test_it_compiles_for_older_gpus(gpu):
    words = "C[i,j] = sum[k](A[i,k] * A[k,j] if k <= i)", "A=float64[256,256]", "--gpu", gpu
    environment = os.environ | dict(RICCI_NVRTC=device.find_nvrtc())
    subprocess.run([sys.executable, "-m", "ricci", "compile", *words], env=environment, check=True)


@pytest.mark.parametrize("orders", ["CC", "FF"])
@pytest.mark.parametrize(
    ("dtype", "kind"),
    [(BF16, "bfloat16"), (np.float16, "float16"), (np.int8, "int8"), (np.float32, "tf32"), (np.float64, "float64")],
)
@pytest.mark.sweep
def test_each_type_in_each_layout(dtype, kind, orders):
    A, B = (
        np.array(numbers(48, 80, dtype=dtype), order=orders[0]),
        np.array(numbers(80, 32, dtype=dtype), order=orders[1]),
    )
    check(GPU, PRODUCT, kind, OURS | dict(tf32=True), A=A, B=B)


@on_both
@pytest.mark.parametrize("channels_last", [True, pytest.param(False, marks=() if device.REAL else pytest.mark.slow)])
def test_a_convolution_and_its_gradients(backend, channels_last):
    arrays = dict(x=numbers(2, 4, 8, 16), f=numbers(16, 3, 3, 16), g=numbers(2, 4, 8, 16)[:, ::-1].copy())
    if not channels_last:
        arrays = {name: array.transpose(0, 3, 1, 2).copy().transpose(0, 2, 3, 1) for name, array in arrays.items()}
    cotangent = arrays.pop("g")
    check(backend, CONVOLUTION, "bfloat16", **arrays)
    kernel = backend.kernel(CONVOLUTION)
    arrays[argument_for("grad", "y", kernel)] = cotangent
    backward = gradient_of(kernel, ["x", "f"])
    assert types_in(backend.call(backward.explain, arrays)) == ["bfloat16"] * 2
    assert_same(backend.call(backward, arrays), gradient_of(backends.REFERENCE.kernel(CONVOLUTION), "xf")(**arrays), 0)


@on_both
def test_what_a_filter_leaves_out_may_be_anything(backend):
    A, B = numbers(32, 32), numbers(32, 16)
    A[3, 20], B[10, 2], B[25, 7] = np.nan, np.inf, np.nan
    check(backend, "C[i,j] = sum[k](A[i,k] * B[k,j] if k <= i)", "bfloat16", A=A, B=B)


@on_both
@pytest.mark.parametrize("band", ["k <= i", "i + 40 < k and k < 2 * j + 70"])
@pytest.mark.sweep
def test_chunks_outside_a_band_are_skipped(backend, band):
    small = dataclasses.replace(backend, tuning=backend.tuning | dict(tile_items=4, tile_part=64))
    check(small, f"C[i,j] = sum[k](A[i,k] * B[k,j] if {band})", "bfloat16", A=numbers(80, 136), B=numbers(136, 24))


@on_both
def test_subnormal_factors_and_totals_count(backend):
    A, B = numbers(32, 32).astype(np.float32), numbers(32, 16).astype(np.float32)
    source = "C[i,j] = sum[k](float32(A[i,k]) * B[k,j])"
    for first, second in ((2.0**-130, 2.0**100), (2.0**-70, 2.0**-70)):
        check(backend, source, "bfloat16", A=(A * first).astype(BF16), B=(B * second).astype(BF16))


@on_both
def test_a_total_overflows(backend):
    A, B = np.full((32, 32), 2.0**62, BF16), np.full((32, 16), 2.0**62, BF16)
    check(backend, "C[i,j] = sum[k](float32(A[i,k]) * B[k,j])", "bfloat16", A=A, B=B)


def test_tf32_rounds_to_the_nearest_and_keeps_nan():
    A = np.full((16, 16), 1 + 3 * 2**-12, np.float32)
    A[1], A[2] = np.uint32(0x7FFFFFFF).view(np.float32), np.inf
    C = GPU.run(PRODUCT, OURS | dict(tf32=True), A=np.tile(A, (2, 1)), B=np.ones((16, 16), np.float32))
    assert_same(C[:3, 0], np.float32([16 + 2**-6, np.nan, np.inf]), 0)


@pytest.mark.skipif(not device.REAL, reason="too long for the emulator")
def test_a_total_of_bytes_passes_32_bits():
    A = np.full((32, 1 << 18), -128, np.int8)
    backend = backends.Backend("whole depths", gpu=True, tuning=dict(tile_part=1 << 30))
    assert types_in(backend.explain(PRODUCT, A=A, B=A.T)) == ["int8"]
    assert (backend.run(PRODUCT, A=A, B=A.T) == 1 << 32).all()


@pytest.mark.sweep
def test_bits_do_not_depend_on_addresses():
    values = np.random.default_rng(0).normal(size=(16, 640)).astype(BF16)
    shifted = np.empty(values.size + 1, BF16)[1:].reshape(values.shape)
    shifted[:] = values
    source = "C[i,j] = sum[k](float32(A[i,k]) * A[j,k])"
    backend = backends.Backend("small", gpu=True, tuning=dict(matrix_work=1, tile_columns=4))
    assert types_in(backend.explain(source, OURS, A=shifted)) == ["bfloat16"]
    assert_same(backend.run(source, OURS, A=shifted), backend.run(source, OURS, A=values), 0)


@pytest.mark.sweep
def test_a_factor_that_lies_badly_is_laid_out_first():
    backend = backends.Backend("no launch cost", gpu=True, tuning=dict(matrix_work=1, special_work=1, launch_bytes=0))
    arrays = dict(A=numbers(37, 21), B=numbers(21, 19))
    assert backend.explain(PRODUCT, OURS, **arrays).count("lay a factor out") == 2
    check(backend, PRODUCT, "bfloat16", **arrays)


@NEEDS_BFLOAT16
def test_a_cpu_keeps_a_bfloat16_product_from_its_blas():
    A, B = numbers(200, 601), numbers(601, 270)
    assert types_in(backends.CPU.explain(PRODUCT, A=A, B=B)) == ["bfloat16"]
    assert_same(backends.CPU.run(PRODUCT, A=A, B=B), (A.astype(float) @ B.astype(float)).astype(BF16), 0)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.sweep
def test_random_product(seed):
    program = random_products.Program(seed)
    print(program.source, program.types)
    arrays = program.arguments(0)
    expected = backends.REFERENCE.run(program.source, program.options, **arrays)
    small = backends.Backend(
        "small", gpu=True, tuning=dict(matrix_work=1, matrix_side=4, tile_columns=4, special_work=1)
    )
    for backend in [backends.GPU_TINY if seed % 2 else small] + [backends.CPU_TINY] * (BF16 in program.types):
        assert_same(backend.run(program.source, program.options, **arrays), expected, 0)


def test_most_random_products_reach_tensor_cores():
    programs = [random_products.Program(seed) for seed in range(40)]
    texts = [backends.GPU_TINY.explain(one.source, one.options, **one.arguments(0)) for one in programs]
    assert sum(bool(types_in(text)) for text in texts) > 25
