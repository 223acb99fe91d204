"""Calls under JAX's transformations."""

import os

import device
import numpy as np
import pytest

import ricci

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax", reason="JAX is not installed")
check_grads = pytest.importorskip("jax.test_util").check_grads
jnp = jax.numpy
DISCOUNT = ricci.kernel("y[t] = x[t] + g * (y[t-1] ?? 0)")


@pytest.fixture(
    autouse=True, params=["cpu", pytest.param("gpu", marks=pytest.mark.skipif(not device.REAL, reason="needs a GPU"))]
)
def place(request):
    with jax.default_device(jax.devices(request.param)[0]):
        yield


def test_jit_and_grad():
    def total(x, g):
        return DISCOUNT(x=2 * x, g=g).sum()

    for function in (jax.value_and_grad(total, (0, 1)), jax.jit(jax.value_and_grad(total, (0, 1)))):
        value, (of_x, of_g) = function(jnp.ones(3), 0.5)
        assert (value, of_x.tolist(), of_g) == (8.5, [3.5, 3, 2], 6)


def test_numbers_that_differ_make_calls_that_differ():
    assert [jax.jit(lambda x, g=g: DISCOUNT(x=x, g=g))(jnp.ones(2))[1] for g in (1, 2, 0.5)] == [2, 3, 1.5]


def test_a_traced_float_widens_nothing():
    with jax.enable_x64():
        assert jax.jit(lambda x, g: DISCOUNT(x=x, g=g))(jnp.ones(2, "float32"), 0.5).dtype == "float32"


@pytest.mark.parametrize("phase", [1, 0.6 + 0.8j])
def test_second_derivatives(phase):
    kernel = ricci.kernel("y[t] = sin(x[t] + g * (y[t-1] ?? 0)); s = sum[t](abs(y[t]) * x[a[t]]); return y, s")
    with jax.enable_x64():
        inputs = jnp.array([0.3, -1, 2, 0.7]) * phase, jnp.array(0.3) * phase
        a = jnp.array([1, 1, 0, 3])
        check_grads(lambda x, g: kernel(x=jnp.asarray(x), g=jnp.asarray(g), a=a), inputs, 2, modes=["rev"])


def test_results_that_are_integers_arguments_or_unused():
    def top(x):
        k, _, same, y = ricci.run("k = int32(argmax[i](x[i])); z[i] = -x[i]; y[i] = x[i]**2; return k, z, x, y", x=x)
        return y[k] + same[0]

    assert jax.jit(jax.grad(top))(jnp.array([1.0, 3])).tolist() == [1, 6]


def test_vmap_scan_and_constants():
    rows = jax.vmap(lambda g: DISCOUNT(x=[1.0, 1.0], g=g))(jnp.array([1.0, 2]))
    assert rows.tolist() == [[1, 2], [1, 3]]
    twice = jax.grad(lambda x: jax.lax.scan(lambda y, _: (DISCOUNT(x=y, g=1), None), x, length=2)[0].sum())
    assert twice(jnp.ones(2)).tolist() == [3, 1]


def test_empty_arrays_and_subnormals():
    assert jax.jit(jax.grad(lambda x: DISCOUNT(x=x, g=0.5).sum()))(jnp.ones(0)).shape == (0,)
    tiny = jax.jit(lambda x: ricci.run("y[i] = 2 * x[i]", x=x))(np.float32([1e-40]))
    assert np.asarray(tiny)[0] == 2 * np.float32(1e-40)


def test_faults():
    gather = jax.jit(lambda x, a: ricci.run("y[i] = x[a[i]]", x=x, a=a))
    with pytest.raises(Exception, match="out of bounds at i = 1"):
        gather(jnp.ones(2), jnp.array([0, 2])).block_until_ready()
    assert gather(jnp.ones(2), jnp.array([0, 1])).tolist() == [1, 1]
    with pytest.raises(ValueError, match="read-only"):
        jax.jit(lambda x: ricci.run("x[i] += 1", x=x))(jnp.ones(2))
    with pytest.raises(ValueError, match="extent"):
        jax.jit(lambda x: ricci.run("y[i] = x[i] + z[i]", x=x, z=x[1:]))(jnp.ones(2))
    with pytest.raises(TypeError, match="int64, which JAX would narrow"):
        jax.jit(lambda x: ricci.run("s = sum[i](x[i])", x=x))(jnp.arange(2))
    opaque = ricci.kernel("s = h(x)", cpp="float h(float v) { return v; }")
    with pytest.raises(ricci.Error, match="h cannot be differentiated"):
        jax.grad(lambda x: opaque(x=x))(1.0)
