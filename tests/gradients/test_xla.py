"""Calls under JAX's transformations."""

import device
import numpy as np
import pytest

import ricci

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


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("number", [2, 0.5])
def test_a_traced_number_widens_nothing(x64, number):
    with jax.enable_x64(x64):
        for dtype in ("float32", "bfloat16"):
            y = jax.jit(lambda x, g: DISCOUNT(x=x, g=g))(jnp.ones(2, dtype), number)
            assert (y.dtype, y.tolist()) == (dtype, [1, 1 + number])
        of_x = jax.jit(jax.grad(lambda x, g: DISCOUNT(x=x, g=g).sum()))(jnp.ones(2, "float32"), number)
        assert (of_x.dtype, of_x.tolist()) == ("float32", [1 + number, 1])


def test_a_traced_number_is_rounded_only_where_it_is_used():
    both = ricci.kernel("y[i] = x[i] * n; b[i] = a[i] + n; z[i] = h[i] * g; w[i] = x[i] * g; return y, b, z, w")
    arrays = dict(x=jnp.ones(1), a=jnp.zeros(1, "int32"), h=jnp.ones(1, "float16"))
    for traced, plain in zip(
        jax.jit(both)(**arrays, n=2**24 + 1, g=0.1), both(**arrays, n=2**24 + 1, g=0.1), strict=True
    ):
        assert (traced.dtype, traced.tolist()) == (plain.dtype, plain.tolist())
    add = jax.jit(lambda a, n: ricci.run("b[i] = a[i] + n", a=a, n=n))
    assert add(jnp.ones(1, "int8"), 3).dtype == "int8"
    with pytest.raises(Exception, match="does not fit in int8"):
        add(jnp.ones(1, "int8"), 300).block_until_ready()


def test_a_traced_bool_widens_nothing():
    y = jax.jit(lambda x, off: ricci.run("y[i] = x[i] * (1 - off)", x=x, off=off))(jnp.ones(1), False)
    assert (y.dtype, y.tolist()) == ("float32", [1])


@pytest.mark.parametrize("value", [2**32 + 1, 1e300])
def test_a_numpy_array_that_jax_would_change(value):
    with pytest.raises(ValueError, match="w does not fit in (int|float)32"):
        jax.jit(lambda x: ricci.run("y[i] = x[i] * float32(w[i])", x=x, w=np.array([value])))(jnp.ones(1))


def test_export():
    unchecked = [jax.export.DisabledSafetyCheck.custom_call("ricci")]
    double = jax.jit(lambda x: ricci.run("y[i] = 2 * x[i]", x=x))
    x = jnp.ones(1)
    platform = "cpu" if x.device.platform == "cpu" else "cuda"
    assert jax.export.export(double, platforms=[platform], disabled_checks=unchecked)(x).call(x) == 2


@pytest.mark.parametrize("phase", [1, 0.6 + 0.8j])
def test_second_derivatives(phase):
    kernel = ricci.kernel("y[t] = sin(x[t] + g * (y[t-1] ?? 0)); s = sum[t](abs(y[t]) * x[a[t]]); return y, s")
    with jax.enable_x64():
        inputs = jnp.array([0.3, -1, 2, 0.7]) * phase, jnp.array(0.3) * phase
        a = jnp.array([1, 1, 0, 3])
        check_grads(lambda x, g: kernel(x=jnp.asarray(x), g=jnp.asarray(g), a=a), inputs, 2)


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
