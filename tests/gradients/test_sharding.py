"""Calls on several of JAX's devices."""

import functools
import re

import numpy as np
import pytest

import ricci

jax = pytest.importorskip("jax", reason="JAX is not installed")
jnp, P, AxisType = jax.numpy, jax.sharding.PartitionSpec, jax.sharding.AxisType
SCALE = ricci.kernel("y[i] = x[i] * w")
FILTER = ricci.kernel("y[b,t] = tanh(x[b,t] + w[t] * (y[b,t-1] ?? 0))")
either_kind = pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])


def mesh_of(kind=AxisType.Auto, **sizes):
    devices = np.reshape(jax.devices("cpu")[: np.prod(list(sizes.values()))], list(sizes.values()))
    return jax.sharding.Mesh(devices, tuple(sizes), axis_types=(kind,) * len(sizes))


def put(array, mesh, *axes):
    return jax.device_put(array, jax.NamedSharding(mesh, P(*axes)))


def ramp(*shape):
    return np.float32(np.sin(np.arange(np.prod(shape)))).reshape(shape)


def collectives(function, *arrays):
    text = jax.jit(function).lower(*arrays).compile().as_text()
    return set(re.findall(r"\b(all-gather|all-reduce|all-to-all|collective-permute)[a-z-]*\(", text))


def assert_close(got, expected):
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-5), got, expected)


@pytest.fixture(autouse=True)
def on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.mark.parametrize("compiled", [jax.jit, lambda function: function], ids=["jit", "eager"])
def test_gradients_through_shard_map(compiled):
    spread = functools.partial(jax.shard_map, mesh=mesh_of(d=2), in_specs=(P("d"), P()))
    x, w = jnp.array([1.0, 2, 3, 4]), jnp.float32(2)
    scale = spread(lambda x, w: SCALE(x=x, w=w), out_specs=P("d"))
    of_x, of_w = compiled(jax.grad(lambda x, w: scale(x, w).sum(), (0, 1)))(x, w)
    assert (of_x.tolist(), of_w) == ([2] * 4, 10)
    step = spread(jax.grad(lambda x, w: jax.lax.pmean(SCALE(x=x, w=w).sum(), "d"), 1), out_specs=P())
    assert compiled(step)(x, w) == 5


def test_results_vary_as_the_arguments_do():
    spread = functools.partial(jax.shard_map, mesh=mesh_of(d=2, e=2), in_specs=(P("d"), P()))
    assert spread(lambda x, w: SCALE(x=x, w=w), out_specs=P("d"))(jnp.ones(2), 3.0).tolist() == [3, 3]
    with pytest.raises(ValueError, match="replicat"):
        spread(lambda x, w: SCALE(x=x, w=w), out_specs=P())(jnp.ones(2), 3.0)
    constant = jnp.ones(1)
    assert jax.jit(spread(lambda x, w: x + SCALE(x=constant, w=2), out_specs=P("d")))(jnp.ones(2), 0).tolist() == [3, 3]


def test_shard_map_over_some_axes_with_vmap_and_second_derivatives():
    def loss(w, x):
        return jnp.sum(jax.vmap(lambda x: FILTER(x=x, w=w))(x) ** 2)

    mesh, w, x = mesh_of(d=2, e=2), ramp(3), ramp(4, 2, 3)
    total = jax.shard_map(
        lambda w, x: jax.lax.psum(loss(w, x), "d"), mesh=mesh, in_specs=(P(), P("d")), out_specs=P(), axis_names={"d"}
    )
    second = [jax.jit(jax.grad(lambda w, x, f=f: jax.grad(f)(w, x).sum())) for f in (total, loss)]
    assert_close(second[0](w, put(x, mesh, "d", "e")), second[1](w, x))


@either_kind
def test_a_batch_stays_sharded(kind):
    def loss(x, w):
        return jnp.sum(FILTER(x=x, w=w) ** 2)

    def curvature(x, w):
        return jnp.sum(jax.grad(loss, 1)(x, w) ** 2)

    plain = ramp(8, 4), ramp(4)
    expected = [FILTER(x=plain[0], w=plain[1]), *(jax.grad(f, (0, 1))(*plain) for f in (loss, curvature))]
    with jax.set_mesh(mesh := mesh_of(kind, d=2, e=2)):
        x, w = put(plain[0], mesh, ("e", "d")), put(plain[1], mesh)
        y, gradients = FILTER(x=x, w=w), jax.jit(jax.grad(loss, (0, 1)))(x, w)
        assert_close([y, gradients, jax.grad(curvature, (0, 1))(x, w)], expected)
        assert y.sharding.is_equivalent_to(x.sharding, 2) and gradients[0].sharding.is_equivalent_to(x.sharding, 2)
        assert collectives(lambda x, w: FILTER(x=x, w=w), x, w) == set()
        assert collectives(jax.grad(loss, (0, 1)), x, w) == {"all-reduce"}
        assert_close(FILTER(x=put(plain[0], mesh, "d", "e"), w=put(plain[1], mesh, "e")), expected[0])
    assert_close(FILTER(x=x, w=w), expected[0])


@either_kind
def test_vmap_and_tangents_stay_sharded(kind):
    row = ricci.kernel("y[t] = tanh(x[t] + w[t] * (y[t-1] ?? 0))")
    rows = jax.vmap(lambda x, w: row(x=x, w=w), (0, None))

    def tangent(x, w):
        return jax.jvp(rows, (x, w), (x, w))[1]

    def curvature(x, w):
        return jax.jvp(lambda w: jax.grad(lambda w: rows(x, w).sum())(w), (w,), (w,))[1]

    plain = ramp(8, 4), ramp(4)
    expected = [f(*plain) for f in (rows, tangent, curvature)]
    with jax.set_mesh(mesh := mesh_of(kind, d=2)):
        x, w = put(plain[0], mesh, "d"), put(plain[1], mesh)
        assert_close([jax.jit(f)(x, w) for f in (rows, tangent, curvature)], expected)
        assert [collectives(f, x, w) for f in (rows, tangent, curvature)] == [set(), set(), {"all-reduce"}]


@pytest.mark.parametrize(
    "source, stays",
    [
        ("y[j,i] = x[i,j] + z[i]", True),
        ("y[i,j] = x[i,j] + (z[i] ?? 0) + (x[i,j+1] ?? 0)", True),
        ("m[i] = max[j](x[i,j]); e[i,j] = exp(x[i,j] - m[i]); y[i,j] = z[i] * e[i,j] / mean[k](e[i,k])", True),
        ("y[i] = z[i]\nfor t in range(3):\n  y[i] = y[i] * x[i,t] + 1", True),
        ("y[i,k] = z[i] for k in range(2); y[i,int(x[i,j] > 0)] += x[i,j]", True),
        ("y[i,j] = x[i,j] + z[i] * i", False),
        ("y[i,j] = x[i,j] + z[i] / len(z)", False),
        ("y[i,j] = x[i,j] + z[0]", False),
        ("y[i,j] = x[i,j] + (z[i-1] ?? 0)", False),
        ("y[i,j] = x[i,j] + z[i] - mean[k](z[k])", False),
        ("y[i,k] = x[i,0] * z[k]", None),
        ("y[i,k] = x[i,0] * z[k] + z[i]", False),
        ("y[i] = z[i] + (y[i-1] ?? x[i,0])", False),
        ("y[j] = float32(0) for j in range(4); y[j] += x[i,j] * z[i]", False),
        ("y[i] = x[i,0] * z[i]; s = sum[j](x[0,j]); return y, s", False),
        ("y[i] = x[i,0] * z[i] for i in range(4)", False),
    ],
)
def test_which_axes_are_batches(source, stays):
    kernel, mesh, x, z = ricci.kernel(source), mesh_of(d=4), ramp(8, 4), ramp(8)
    spread = put(x, mesh, "d"), put(z, mesh, "d")
    assert_close(kernel(x=spread[0], z=spread[1]), kernel(x=x, z=z))
    if stays is not None:
        assert ("all-gather" not in collectives(lambda x, z: kernel(x=x, z=z), *spread)) == stays


def test_shardings_that_do_not_fit():
    mesh, x = mesh_of(d=4), ramp(8)
    short = ricci.run("y[i] = x[i] + (z[i] ?? 0)", x=put(x, mesh, "d"), z=put(x[:4], mesh, "d"))
    assert_close(short, x + np.pad(x[:4], (0, 4)))
    for shape in ((2, 4), (1, 8)):
        split = jax.jit(lambda x, shape=shape: ricci.run("y[i,j] = 2 * x[i,j]", x=x.reshape(shape)))
        assert_close(split(put(x, mesh, "d")), 2 * x.reshape(shape))
    assert_close(jax.jit(lambda x: SCALE(x=x[:7], w=2))(put(x, mesh, "d")), 2 * x[:7])
    assert_close(ricci.run("y[i] = x[i] + z[i]", x=put(x, mesh, "d"), z=put(x, mesh_of(a=2, b=2), "b")), 2 * x)


@either_kind
def test_a_fault_in_one_shard_stops_them_all(kind):
    gather, mesh = ricci.kernel("y[i] = x[a[i]]"), mesh_of(kind, d=4)
    x, good, bad = jnp.arange(3.0), put(np.int32([0, 1, 2, 1]), mesh, "d"), put(np.int32([0, 1, 7, 8]), mesh, "d")
    total = jax.jit(lambda x, a: gather(x=x, a=a).sum())
    with pytest.raises(Exception, match=r"(?s)a\[i\] is 7.*this is shard 2"):
        total(x, bad).block_until_ready()
    with jax.set_mesh(mesh), pytest.raises(IndexError, match="is 7"):
        gather(x=x, a=bad)
    with jax.set_mesh(mesh):
        assert jax.grad(total)(put(x, mesh), good).tolist() == [1, 2, 1]
    assert "all-gather" not in collectives(total, x, good)


def test_results_are_committed_to_their_device():
    second = jax.devices("cpu")[1]
    x = jax.device_put(np.ones(2, "f4"), second)
    for y in (SCALE(x=x, w=2), SCALE(x=x, w=np.ones((), "f4"))):
        assert y.committed and (y + 1).devices() == {second}
    with jax.default_device(second):
        x = jnp.ones(2)
    for y in (SCALE(x=x, w=2), SCALE(x=x, w=np.ones((), "f4"))):
        assert not y.committed and y.devices() == {second}


def test_what_cannot_go_beside_a_sharded_array():
    x = put(ramp(4), mesh_of(d=2), "d")
    with pytest.raises(TypeError, match="different devices"):
        SCALE(x=x, w=jax.device_put(np.float32(2), jax.devices("cpu")[3]))
    with pytest.raises(TypeError, match="spread over several devices"):
        SCALE(x=x, w=2, out=ramp(4))


def test_shard_map_over_some_explicit_axes():
    def total(x):
        return jax.shard_map(lambda x: FILTER(x=x, w=x[0]), in_specs=P("d"), out_specs=P("d"), axis_names={"d"})(
            x
        ).sum()

    x = ramp(4, 4)
    expected = jax.grad(lambda x: sum(FILTER(x=half, w=half[0]).sum() for half in (x[:2], x[2:])))(x)
    with jax.set_mesh(mesh := mesh_of(AxisType.Explicit, d=2, e=2)):
        assert_close(jax.jit(jax.grad(total))(put(x, mesh, "d", "e")), expected)
