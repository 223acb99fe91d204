"""Tables of scores that are never stored: what becomes a chain, and random ones against the interpreter.

RICCI_TEST_SEEDS=first:end chooses other programs.
"""

import os

import backends
import ml_dtypes
import numpy as np
import pytest
import random_attention
from gradients import gradient_of

from ricci._call.signature import Call, argument_for

CHOSEN = os.environ.get("RICCI_TEST_SEEDS")
SEEDS = range(*map(int, (CHOSEN or "0:24").split(":")))


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def assert_close(actual, expected):
    """With the same infinities and NaN."""
    for one, wanted in zip(as_tuple(actual), as_tuple(expected), strict=True):
        assert (one.dtype, one.shape) == (wanted.dtype, wanted.shape)
        tolerance = float(ml_dtypes.finfo(one.dtype).eps) * (2 if one.itemsize == 2 else 100)
        one, wanted = one.astype(float), wanted.astype(float)
        scale = np.max(np.abs(wanted), where=np.isfinite(wanted), initial=1)
        np.testing.assert_allclose(one, wanted, rtol=tolerance, atol=tolerance * scale)


@pytest.mark.parametrize("backend", [backends.CPU_TINY, backends.GPU_TINY], ids=lambda backend: backend.name)
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.sweep
def test_random_program(seed, backend):
    program = random_attention.Program(seed)
    print(program.source, program.dtype, program.sizes, sep="\n")
    kernel, reference = (own.kernel(program.source, **program.options) for own in (backend, backends.REFERENCE))
    assert "  chain: " in backend.call(kernel.explain, program.arguments(0)) or " ** 2" in program.source
    for draw in range(4):
        print("draw", draw)
        assert_close(backend.call(kernel, program.arguments(draw)), reference(**program.arguments(draw)))


@pytest.mark.parametrize("backend", [backends.CPU_TINY, backends.GPU_TINY], ids=lambda backend: backend.name)
@pytest.mark.parametrize("seed", SEEDS if CHOSEN else SEEDS[:8])
@pytest.mark.sweep
def test_random_gradient(seed, backend):
    program = random_attention.Program(seed)
    print(program.source, program.dtype, program.sizes, sep="\n")
    kernel, reference = (own.kernel(program.source, **program.options) for own in (backend, backends.REFERENCE))
    for draw in range(2):
        print("draw", draw)
        given = program.arguments(draw)
        wanted = [name for name in ("q", "k", "v", "key", "row") if name in given]
        for name, output in Call(reference, given).outputs().items():
            seeds = np.random.default_rng(seed).normal(size=output.shape)
            given[argument_for("grad", name, reference)] = seeds.astype(output.dtype)
        assert_close(backend.call(gradient_of(kernel, wanted), given), gradient_of(reference, wanted)(**given))
