"""Forward mode and vmap in JAX, beside the same functions of its own operations."""

import itertools

import device
import numpy as np
import pytest

import ricci

jax = pytest.importorskip("jax", reason="JAX is not installed")
jnp = jax.numpy
WAVE = ricci.kernel("y[t] = sin(x[t] + g * (y[t-1] ?? 0))")


@pytest.fixture(
    autouse=True, params=["cpu", pytest.param("gpu", marks=pytest.mark.skipif(not device.REAL, reason="needs a GPU"))]
)
def place(request):
    with jax.default_device(jax.devices(request.param)[0]), jax.enable_x64():
        yield


def noise(*shape):
    return jnp.asarray(np.random.default_rng(shape).normal(size=shape))


def assert_close(ours, theirs):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-12, strict=True), ours, theirs)


def wave(x, g):
    return WAVE(x=x, g=g)


def plain_wave(x, g):
    return jnp.stack(list(itertools.accumulate(x, lambda y, v: jnp.sin(v + g * y), initial=0))[1:])


def along_ones(function):
    return lambda x, g: jax.jvp(function, (x, g), (jnp.ones_like(x), jnp.ones_like(g)))[1]


def over_both_signs(function):
    return lambda x, g: jax.vmap(function, (1, None))(jnp.stack([x, -x], 1), g)


def gradient_of_sum(function):
    return jax.grad(lambda x, g: (function(x, g) ** 2).sum())


TRANSFORMS = dict(jvp=along_ones, vmap=over_both_signs, grad=gradient_of_sum, jacfwd=jax.jacfwd, jacrev=jax.jacrev)
ORDERS = [*itertools.product(TRANSFORMS, repeat=2), *itertools.permutations(["jvp", "vmap", "grad"])]


@pytest.mark.parametrize("order", ORDERS, ids=" of ".join)
@pytest.mark.sweep
def test_transforms_compose(order):
    ours, theirs = wave, plain_wave
    for name in reversed(order):
        ours, theirs = TRANSFORMS[name](ours), TRANSFORMS[name](theirs)
    assert_close(jax.jit(ours)(noise(3), noise()), jax.jit(theirs)(noise(3), noise()))


def test_a_hessian():
    assert_close(*(jax.hessian(lambda x, g, f=f: f(x, g).sum(), (0, 1))(noise(3), noise()) for f in (wave, plain_wave)))


@pytest.mark.parametrize("phase", [1, 0.6 + 0.8j])
def test_a_linearization_is_batched_and_transposed(phase):
    def transposed(function):
        _, linear = jax.linearize(lambda x: function(x, noise()), noise(3) * phase)
        rows = noise(2, 3) * phase
        return jax.vmap(linear)(rows), jax.linear_transpose(jax.vmap(linear), rows)(rows)

    assert_close(transposed(wave), transposed(plain_wave))


def test_vmap_makes_one_call():
    ours, theirs = (jax.jit(jax.vmap(jax.vmap(f, (0, None)), (2, 0), 1)) for f in (wave, plain_wave))
    x, g = noise(4, 3, 5), noise(5)
    assert_close(ours(x, g), theirs(x, g))
    text = ours.lower(x, g).compile().as_text()
    assert text.count('custom_call_target="ricci"') == 1 and " while(" not in text
    assert ours(x[:0], g).shape == (0, 5, 3)


def test_a_batch_of_numbers_widens_nothing():
    numbers = jnp.full(2, 0.5)
    assert numbers.weak_type and jax.vmap(wave, (None, 0))(jnp.ones(2, "float32"), numbers).dtype == "float32"


def test_a_gradient_keeps_only_what_it_reads():
    def kept(source, **arrays):
        _, pull_back = jax.vjp(lambda arrays: ricci.run(source, **arrays), arrays)
        return sorted(leaf.size for leaf in jax.tree.leaves(pull_back))

    assert kept("y[t] = x[t] + 0.5 * (y[t-1] ?? 0)", x=noise(5)) == []
    assert kept("y[t] = tanh(x[t] + 0.5 * (y[t-1] ?? 0))", x=noise(5)) == [5]
    assert kept("y[i] = sum[j](exp(-(p[i] - q[j])**2))", p=noise(30), q=noise(50)) == [30, 50]


def test_each_example_takes_its_own_steps():
    roots = ricci.kernel("r = a\nwhile abs(r * r - a) > 1e-12:\n  r = (r + a / r) / 2\nreturn r")
    a = jnp.array([1.21, 4, 900])
    for derivative in (jax.grad, jax.jacfwd):
        assert_close(jax.jit(jax.vmap(derivative(lambda a: roots(a=a))))(a), 0.5 / a**0.5)


def test_a_fault_names_its_example():
    gather = jax.vmap(lambda a: ricci.run("y[i] = x[a[i]]", x=jnp.ones(3), a=a))
    with pytest.raises(Exception, match="out of bounds at example = 1, i = 1"):
        gather(jnp.array([[0, 1], [1, 7]])).block_until_ready()


def test_an_array_with_no_room_for_a_batch_axis():
    first = jax.vmap(lambda x: ricci.run(f"y = 2 * x[{', '.join('0' * 16)}]", x=x))
    assert first(jnp.array([1.0, -2]).reshape(2, *[1] * 16)).tolist() == [2, -4]


def test_cpp_is_refused_only_if_its_derivative_is_used():
    kernel = ricci.kernel("y = h(x); z = x * x; return y, z", cpp="double h(double v) { return v; }")
    assert jax.grad(lambda x: kernel(x=x)[1])(3.0) == 6
    with pytest.raises(ricci.Error, match="h cannot be differentiated"):
        jax.jacfwd(lambda x: kernel(x=x)[0])(3.0)
