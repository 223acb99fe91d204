import gc

import device
import numpy as np
import pytest

import ricci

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
    with pytest.raises(IndexError):
        ricci.run("y[i] = x[a[i]]; return x", x=x, a=jnp.array([2]))
    with pytest.raises(TypeError, match="elements of type"):
        ricci.run("y[i] = x[i]", x=jax.random.split(jax.random.key(0)))
    with pytest.raises(ricci.Error, match="out of memory"):
        ricci.run("y[i] = x[0] for i in range(n)", x=x, n=2**46)
    x.delete()
    with pytest.raises(ValueError, match="deleted"):
        ricci.run("y[i] = x[i]", x=x)


def test_constants_inside_a_trace(place):
    x = jnp.ones(2)
    assert jax.jit(lambda v: v + float(ricci.run("s = sum[i](x[i])", x=x)))(1.0) == 3


def test_results_are_finished_when_jax_first_sees_them(place):
    with jax.debug_nans():
        for beside in (jnp.ones(()), Lent(jnp.ones(()))):
            assert np.asarray(ricci.run("y[i] = 2 * x[i] * w", x=jnp.ones(2), w=beside)).tolist() == [2, 2]
        with pytest.raises(FloatingPointError):
            ricci.run("y[i] = log(x[i] - g)", x=jnp.ones(2), g=2)


def test_other_settings_of_jax(place):
    with jax.disable_jit():
        assert ricci.run("y[i] = g * x[i]", x=jnp.ones(2), g=2).tolist() == [2, 2]
    with jax.set_mesh(jax.make_mesh((1,), ("d",), devices=[place])):
        assert ricci.run("y[i] = g * x[i]", x=jnp.ones(2), g=2).tolist() == [2, 2]


def test_pinned_host_memory(place):
    x = jnp.ones(2)
    x = jax.device_put(x, x.sharding.with_memory_kind("pinned_host"))
    assert ricci.run("y[i] = 2 * x[i]", x=x).tolist() == [2, 2]
    assert jax.jit(lambda x: ricci.run("y[i] = 2 * x[i]", x=x))(x).tolist() == [2, 2]


def test_new_numbers_need_no_compile(place):
    kernel, x = ricci.kernel("y[i] = g * x[i] + x[k] + (1 if on else 0)"), jnp.arange(3.0)
    kernel(x=x, g=0.0, k=0, on=False)
    with jax.no_tracing():
        results = [kernel(x=x, g=0.5 * k, k=k, on=k == 1) for k in range(3)]
        with pytest.raises(IndexError):
            kernel(x=x, g=0.0, k=3, on=False)
    assert [y.tolist() for y in results] == [[0, 0, 0], [2, 2.5, 3], [2, 3, 4]]
    assert [len(ricci.run("y[i] = x[0] for i in range(n)", x=x, n=n)) for n in (1, 2, 1)] == [1, 2, 1]


class Lent:
    """An array of another library, on the same device."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize("dtype", ["bool", "bfloat16", "complex64"])
@pytest.mark.parametrize("shape", [(2, 3), (0, 3)])
def test_beside_another_library(place, dtype, shape):
    x = jax.device_put(jnp.ones(shape, dtype), place)
    y, same = ricci.run("y[j,i] = x[i,j] * z[i,j]; return y, x", x=x, z=Lent(x))
    assert same is x and y.committed
    assert (y.dtype, y.shape, y.devices(), y.tolist()) == (dtype, shape[::-1], {place}, x.T.tolist())


def test_beside_numpy():
    x, c = jax.device_put(np.float32([1, 2]), jax.devices("cpu")[0]), np.zeros(2)
    same, y = ricci.run("c[i] += x[i] + w[i]; y[i] = 2 * x[i]; return c, y", x=x, c=c, w=[2**40, 0])
    assert same is c and c.tolist() == [2**40 + 1, 2] and isinstance(y, jax.Array) and y.tolist() == [2, 4]
    assert ricci.run("y[i] = x[i]", x=x, out=c) is c and c.tolist() == [1, 2]
    assert type(ricci.run("y[i] = c[i] + x[i]", c=c, x=x)) is np.ndarray


def test_explain_is_for_the_arrays_device(place):
    assert ("on the CPU" in ricci.kernel("y[i] = x[i]").explain(x=jnp.ones(2))) == (place.platform == "cpu")
