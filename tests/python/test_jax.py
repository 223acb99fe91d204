import gc
import os

import device
import numpy as np
import pytest

import ricci

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax", reason="JAX is not installed")
jnp = jax.numpy


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.skipif(not device.REAL, reason="needs a GPU"))])
def place(request):
    with jax.default_device(found := jax.devices(request.param)[0]):
        yield found


@pytest.mark.parametrize("dtype", ["bool", "int32", "bfloat16", "float32", "complex64"])
def test_results_are_jax_arrays(place, dtype):
    x = jnp.arange(6).reshape(2, 3).astype(dtype)
    y = ricci.run("Y[j,i] = X[i,j]", X=x)
    assert isinstance(y, jax.Array)
    assert (y.dtype, y.devices(), y.tolist()) == (dtype, {place}, x.T.tolist())


def test_results_share_no_memory(place):
    totals = [ricci.run("s = sum[i](x[i])", x=jnp.ones(n)) for n in range(4)]
    assert [float(total + 0) for total in totals] == [0, 1, 2, 3]
    assert jnp.zeros(()) == 0


def test_pending_work_and_dropped_arguments(place):
    slow = jax.jit(lambda: jax.lax.fori_loop(0, 300, lambda _, x: x + 1, jnp.zeros(100_000)))
    for _ in range(2):
        y = ricci.run("y[t] = x[t] + g * (y[t-1] ?? 0)", x=slow(), g=jnp.float32(1))
        gc.collect()
        assert (jnp.zeros(100_000) + y)[999] == 300_000


def test_a_transposed_layout():
    x = jax.dlpack.from_dlpack(np.arange(6, dtype="f4").reshape(2, 3).T)
    assert ricci.run("Y[i,j] = X[i,j]", X=x).tolist() == [[0, 3], [1, 4], [2, 5]]


def test_jax_arrays_are_never_written(place):
    x = jnp.ones(2)
    with pytest.raises(ValueError, match="read-only"):
        ricci.run("x[i] += 1", x=x)
    with pytest.raises(ValueError, match="read-only"):
        ricci.run("y[i] = 2 * x[i]", x=x, out=jnp.ones(2))


def test_a_wide_result_is_never_narrowed(place):
    x = jnp.full(4, 2**30)
    with pytest.raises(TypeError, match="int64, which JAX would narrow"):
        ricci.run("s = sum[i](x[i])", x=x)
    with jax.enable_x64():
        assert ricci.run("s = sum[i](x[i])", x=x) == 2**32


def test_faults(place):
    x = jnp.ones(2)
    with pytest.raises(IndexError, match="at i = 1"):
        ricci.run("y[i] = x[a[i]]", x=x, a=jnp.array([0, 2]))
    with pytest.raises(ricci.Error, match="out of memory"):
        ricci.run("y[i] = x[0] for i in range(n)", x=x, n=2**46)
    x.delete()
    with pytest.raises(ValueError, match="deleted"):
        ricci.run("y[i] = x[i]", x=x)


def test_constants_inside_a_trace(place):
    x = jnp.ones(2)
    assert jax.jit(lambda v: v + ricci.run("s = sum[i](x[i])", x=x))(1.0) == 3
