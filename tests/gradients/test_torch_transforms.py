"""Forward mode and vmap in PyTorch, beside the same functions of its own operations."""

import itertools

import device
import pytest

import ricci

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
func, forward_ad, functional = torch.func, torch.autograd.forward_ad, torch.autograd.functional
assert_close = torch.testing.assert_close
PLACES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not device.REAL, reason="PyTorch needs a real GPU"))]
WAVE = ricci.kernel("y[t] = sin(x[t] + g * (y[t-1] ?? 0))")
GATHER = ricci.kernel("y[i] = x[a[i]]")


@pytest.fixture(params=PLACES, autouse=True)
def place(request):
    torch.manual_seed(0)
    with torch.device(request.param):
        yield request.param


def noise(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype)


def wave(x, g):
    return WAVE(x=x, g=g)


def plain_wave(x, g):
    return torch.stack(list(itertools.accumulate(x, lambda y, v: torch.sin(v + g * y), initial=0))[1:])


def calls_in(function, *inputs):
    """The kinds of the transforms of each kernel that runs."""
    kinds = []

    class Listener(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operation, _types, arguments=(), options=None):
            if operation.namespace == "ricci":
                kinds.append([kind for kind, _ in ricci._Recipe.read(arguments[0]).transforms])
            return operation(*arguments, **options or {})

    with Listener():
        function(*inputs)
    return kinds


def along_ones(function):
    return lambda x, g: func.jvp(function, (x, g), (torch.ones_like(x), torch.ones_like(g)))[1]


def over_both_signs(function):
    return lambda x, g: func.vmap(function, (1, None))(torch.stack([x, -x], 1), g)


def gradient_of_sum(function):
    return func.grad(lambda x, g: function(x, g).square().sum())


TRANSFORMS = dict(jvp=along_ones, vmap=over_both_signs, grad=gradient_of_sum, jacfwd=func.jacfwd, jacrev=func.jacrev)
ORDERS = [*itertools.product(TRANSFORMS, repeat=2), *itertools.permutations(["jvp", "vmap", "grad"])]


@pytest.mark.parametrize("order", ORDERS, ids=" of ".join)
@pytest.mark.sweep
def test_transforms_compose(order):
    ours, theirs = wave, plain_wave
    for name in reversed(order):
        ours, theirs = TRANSFORMS[name](ours), TRANSFORMS[name](theirs)
    inputs = noise(3), noise()
    assert_close(ours(*inputs), theirs(*inputs))


def test_a_hessian_and_a_linearization():
    x, g = noise(3), noise()
    ours, theirs = (func.hessian(lambda x, g, f=f: f(x, g).sum(), (0, 1))(x, g) for f in (wave, plain_wave))
    assert_close(ours, theirs)
    _, linear = func.linearize(wave, x, g)
    assert_close(linear(torch.ones_like(x), torch.ones_like(g)), along_ones(plain_wave)(x, g))


def test_vmap_makes_one_call():
    x, g = noise(4, 3, 5), noise(5)
    nested = func.vmap(func.vmap(wave, (0, None)), (2, 0), 1)
    assert_close(nested(x, g), func.vmap(func.vmap(plain_wave, (0, None)), (2, 0), 1)(x, g))
    assert calls_in(nested, x, g) == [["batch", "batch"]]
    each = func.vmap(gradient_of_sum(wave), (0, None))
    assert calls_in(each, x[0], g[0]) == [["batch"], ["gradient", "batch"]]
    assert calls_in(func.jacfwd(wave), g, g[0]) == [[], ["tangent", "batch"]]


def test_autograd_outside_vmap_sums_over_the_examples():
    x, g = noise(2, 3).requires_grad_(), noise().requires_grad_()
    ours, theirs = (torch.autograd.grad(func.vmap(f, (0, None))(x, g).sum(), (x, g)) for f in (wave, plain_wave))
    assert_close(ours, theirs)


@pytest.mark.parametrize("needs_gradient", [False, True])
def test_dual_tensors(needs_gradient):
    x, g, direction = noise(3).requires_grad_(needs_gradient), noise(), noise(3)
    with forward_ad.dual_level():
        ours, theirs = (forward_ad.unpack_dual(f(forward_ad.make_dual(x, direction), g)) for f in (wave, plain_wave))
        assert forward_ad.unpack_dual(wave(x, g)).tangent is None
    assert_close(tuple(ours), tuple(theirs))
    if needs_gradient:
        assert_close(*(torch.autograd.grad(dual.tangent.sum(), x) for dual in (ours, theirs)))


@pytest.mark.parametrize("strategy", ["reverse-mode", "forward-mode"])
def test_vectorized_jacobians(strategy):
    inputs = noise(3), noise()
    assert_close(
        functional.jacobian(wave, inputs, vectorize=True, strategy=strategy), functional.jacobian(plain_wave, inputs)
    )
    ours = functional.hessian(lambda *v: wave(*v).sum(), inputs, vectorize=True, outer_jacobian_strategy=strategy)
    assert_close(ours, functional.hessian(lambda *v: plain_wave(*v).sum(), inputs))


def test_batched_gradients_have_gradients():
    x, g, seeds = noise(3).requires_grad_(), noise(), noise(4, 3)

    def second(function):
        (rows,) = torch.autograd.grad(function(x, g), x, seeds, is_grads_batched=True, create_graph=True)
        return rows, torch.autograd.grad(rows.square().sum(), x)

    assert_close(second(wave), second(plain_wave))


@ricci.jit
def roots(x, w):
    total = 0.0
    for i in range(len(x)):
        r = a = 1 + x[i] * x[i]
        while abs(r * r - a) > 1e-13:
            r = (r + a / r) / 2
        total += r * w[i]
    return total


def update(x, w):
    c = w * 1
    ricci.run("c[a[i]] *= x[i]", c=c, a=torch.tensor([1, 1, 0, 3]), x=x)
    return c


def program(source):
    return lambda x, w: ricci.run(source, x=x, w=w)


FUNCTIONS = dict(
    update=update,
    roots=roots,
    softmax=program("m = detach(max[i](x[i])); e[i] = exp(x[i] - m); y[i] = w[i] * e[i] / sum[j](e[j])"),
    window=program("y[t] = max[k in range(max(t - 2, 0), t + 1)](x[k] * w[k]) for t in range(len(x))"),
    sequence=program("y[k] = sort[j](x[j] * w[j])[k]; at = argmax[j](x[j]); s = prod[j](x[j]); return y, at, s"),
    block=program("h[i] = w[i]\nfor t in range(len(x)):\n  h[i] = tanh(h[i] * x[t])\nreturn h"),
)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.sweep
def test_gradcheck_with_every_option(name):
    inputs = noise(4).requires_grad_(), noise(4).requires_grad_()
    options = dict(check_batched_grad=True, fast_mode=name != "update", nondet_tol=1e-12)
    assert torch.autograd.gradcheck(
        FUNCTIONS[name], inputs, check_forward_ad=True, check_batched_forward_grad=True, **options
    )
    assert torch.autograd.gradgradcheck(FUNCTIONS[name], inputs, check_fwd_over_rev=True, **options)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.sweep
def test_each_examples_gradient(name):
    x, w = noise(3, 4), noise(3, 4)
    gradient = func.grad(lambda x, w: torch.utils._pytree.tree_leaves(FUNCTIONS[name](x, w))[0].sum(), (0, 1))
    expected = tuple(map(torch.stack, zip(*map(gradient, x, w), strict=True)))
    assert_close(func.vmap(gradient)(x, w), expected)


def test_complex_numbers():
    inputs = [noise(*shape, dtype=torch.complex128).requires_grad_() for shape in ([2], [])]
    options = dict(check_forward_ad=True, check_batched_grad=True, check_batched_forward_grad=True, fast_mode=True)
    assert torch.autograd.gradcheck(wave, inputs, **options)
    assert_close(*(along_ones(lambda x, g, f=f: f((1j * x).conj(), g))(*inputs) for f in (wave, plain_wave)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types(dtype):
    x = torch.tensor([[1.0, 2], [3, 4]], dtype=dtype)
    tangents = func.vmap(lambda x: func.jvp(lambda x: ricci.run("y[i] = x[i]**2", x=x), (x,), (x,))[1])(x)
    assert (tangents.dtype, tangents.tolist()) == (dtype, [[2, 8], [18, 32]])


def test_a_fault_names_its_example():
    a = torch.tensor([[0, 1], [1, 7]])
    with pytest.raises(IndexError, match=r"at example = 1, i = 1(.|\n)*a\[i\] is 7, but axis 0 of x has 3"):
        func.vmap(lambda x, a: GATHER(x=x, a=a))(noise(2, 3), a)


def test_what_has_no_batch_index_runs_one_example_at_a_time():
    positive = func.vmap(lambda x: ricci.run("y[k] = filter[t](x[t] if x[t] > 0)[k]", x=x))
    x = torch.tensor([[1.0, -2], [-3, 4]])
    assert positive(x).tolist() == [[1], [4]]
    assert func.grad(lambda x: positive(x).sum())(x).tolist() == [[1, 0], [0, 1]]
    with pytest.raises(ValueError, match="examples of the batch differ"):
        positive(x + 2.5)
    element = ", ".join("0" * 16)
    assert func.vmap(lambda x: ricci.run(f"y = 2 * x[{element}]", x=x))(x[0].view(2, *[1] * 16)).tolist() == [2, -4]


def test_cpp_has_no_tangent():
    kernel, x = ricci.kernel("y[i] = w[i] * h(x[i])", cpp="double h(double v) { return v + 5; }"), noise(2)
    assert_close(func.jvp(lambda w: kernel(x=x, w=w), (x,), (x,))[1], x * (x + 5))
    with pytest.raises(ricci.Error, match=r"C\+\+ function h cannot be differentiated"):
        func.jvp(lambda v: kernel(x=v, w=x), (x,), (x,))


class Layer(torch.nn.Module):
    def forward(self, x, g):
        return wave(x, g)


@pytest.mark.parametrize("name", ["vmap", "jvp", "grad"])
def test_transforms_in_a_compiled_function(place, name):
    torch.compiler.reset()
    inputs = noise(3), noise()
    backend = "inductor" if place == "cuda" else "aot_eager"
    fast = torch.compile(TRANSFORMS[name](wave), fullgraph=True, backend=backend)
    assert_close(fast(*inputs), TRANSFORMS[name](plain_wave)(*inputs))


def test_an_exported_vmap():
    class Both(torch.nn.Module):
        def forward(self, x, g):
            return over_both_signs(wave)(x, g)

    x, g = noise(3), noise().requires_grad_()
    ours, theirs = torch.export.export(Both(), (x, g)).module(), over_both_signs(plain_wave)
    assert_close(*((y := f(x, g), torch.autograd.grad(y.sum(), g)) for f in (ours, theirs)))


def test_vmap_of_an_exported_graph():
    x, g = noise(3).requires_grad_(), noise()
    exported = torch.export.export(Layer(), (x.detach(), g)).module()
    assert_close(*(torch.autograd.grad(over_both_signs(f)(x, g).sum(), x) for f in (exported, plain_wave)))
