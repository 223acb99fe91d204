"""Tangents, batches and `detach` get the plans of what a person would write, and bad calls say why."""

import pickle

import numpy as np
import pytest
from backends import CPU, REFERENCE
from gradients import gradient_of, transformed

import ricci
from ricci._arrays.stand_ins import StandIn

either_device = pytest.mark.parametrize("place", ["cpu", "cuda"])
B, N = 64, 4096


def stand_ins(shapes):
    """Arrays named `at` and `ptr` hold subscripts."""
    return {
        name: StandIn("int32" if name in ("at", "ptr") else "float32", shape, place) if type(shape) is tuple else shape
        for place, (name, shape) in enumerate(shapes.items())
    }


def plan_of(kernel, place, shapes):
    _, scratch_bytes, launches = kernel._explain(stand_ins(shapes), place == "cuda")
    return scratch_bytes, launches


def kinds_of(kernel, place, shapes):
    return [launch[0] for launch in plan_of(kernel, place, shapes)[1]]


# With `b,` in each subscript that a batch index would be in, and the shapes of the whole batch.
BATCHES = {
    "a softmax": (
        "m[b,] = max[j](x[b,j]); e[b,j] = exp(x[b,j] - m[b,]); y[b,j] = e[b,j] / sum[k](e[b,k])",
        dict(x=(B, N)),
    ),
    "a product": ("y[b,i] = W[i,j] * x[b,j]", dict(W=(512, 512), x=(B, 512))),
    "shared work": ("u[i] = sum[j](exp(W[i,j])); y[b,i] = u[i] * x[b,i]", dict(W=(N, 512), x=(B, N))),
    "a scan": ("y[b,t] = x[b,t] + g[b,] * (y[b,t-1] ?? 0)", dict(x=(3, 1 << 20), g=(3,))),
    "a scatter": ("c[b,at[b,i]] += x[i]", dict(c=(B, 100), at=(B, N), x=(N,))),
    "a gather": ("y[b,i] = x[b,at[i]]", dict(x=(B, 100), at=(N,))),
    "ragged rows": ("y[b,i] = sum[k in range(ptr[i], ptr[i+1])](x[b,k])", dict(ptr=(N,), x=(B, 9 * N))),
    "a window": ("y[b,t] = max[k in range(200)](x[b,t+k])", dict(x=(B, N))),
    "a sort": ("y[b,k] = sort[j](x[b,j])[k]", dict(x=(B, 100))),
    "a block": (
        "h[b,i] = x[b,0,i]\nfor t in range(100):\n  h[b,i] = tanh(h[b,i] + x[b,t,i])\nreturn h",
        dict(x=(B, 100, 256)),
    ),
}


@either_device
@pytest.mark.parametrize(("source", "shapes"), BATCHES.values(), ids=BATCHES)
def test_a_batch_has_the_plan_of_a_batch_index(place, source, shapes):
    batched = [name for name in shapes if f"{name}[b," in source]
    ours = transformed(CPU.kernel(source.replace("[b,]", "").replace("[b,", "[")), "batch", batched)
    written = CPU.kernel(source.replace("[b,]", "[b]"))
    assert plan_of(ours, place, shapes) == plan_of(written, place, shapes)
    (result,) = (name for name in "ych" if f"{name}[b," in source)
    seeded = shapes | {f"grad {result}": tuple(written._shapes(stand_ins(shapes))[0])}
    assert plan_of(gradient_of(ours, ["x"], True), place, seeded) == plan_of(
        gradient_of(written, ["x"], True), place, seeded
    )


def discount(x):
    y, s = np.empty_like(x), 0.0
    for t in range(len(x)):
        s = x[t] + 0.9 * s
        y[t] = s
    return y


def discounts(x):
    y = np.empty_like(x)
    for b in range(len(x)):
        s = 0.0
        for t in range(x.shape[1]):
            s = x[b, t] + 0.9 * s
            y[b, t] = s
    return y


def root(x):
    r = x
    while abs(r * r - x) > 1e-3:
        r = (r + x / r) / 2
    return r


def roots(x):
    y = np.empty_like(x)
    for b in range(len(x)):
        r = x[b]
        while abs(r * r - x[b]) > 1e-3:
            r = (r + x[b] / r) / 2
        y[b] = r
    return y


@either_device
@pytest.mark.parametrize(("one", "many", "shape"), [(discount, discounts, (B, N)), (root, roots, (1 << 20,))])
def test_a_batch_of_a_function_has_the_plan_of_a_loop_around_it(place, one, many, shape):
    ours = transformed(CPU.jit(one)._program(x=np.ones([1] * (len(shape) - 1)))[0], "batch", ["x"])
    written = CPU.jit(many)._program(x=np.ones([1] * len(shape)))[0]
    assert plan_of(ours, place, dict(x=shape)) == plan_of(written, place, dict(x=shape))


def tangent_kinds(source, place, **shapes):
    tangents = {f"tangent {name}": shape for name, shape in shapes.items() if name.isalpha() and name != "at"}
    return kinds_of(transformed(CPU.kernel(source), "tangent", ["y"], True), place, shapes | tangents)


@either_device
def test_tangents_are_parallel(place):
    product = dict(A=(512, 512), x=(512, 512))
    (blas,) = kinds_of(CPU.kernel("y[i,k] = A[i,j] * x[j,k]"), place, product)
    assert tangent_kinds("y[i,k] = A[i,j] * x[j,k]", place, **product).count(blas) == 2
    assert tangent_kinds("y[i,k] += A[i,j] * x[j,k]", place, y=(512, 512), **product).count(blas) == 2
    long = (1 << 20,)
    assert set(tangent_kinds("y[t] = tanh(x[t] + (y[t-1] ?? 0))", place, x=long, **{"result y": long})) == {"scan"}
    assert tangent_kinds("y[at[i]] = max(y[at[i]], x[i])", place, y=(N,), at=long, x=long).count("scatter") == 3


DETACHED = {
    "a scan": ("y[t] = detach(x[t] + 0.5 * detach(y[t-1] ?? 0))", dict(x=(1 << 20,))),
    "a product": ("y[i,k] = detach(A[i,j]) * x[j,k]", dict(A=(512, 512), x=(512, 512))),
    "a fused product": ("y[i] = x[i] + detach(x[i] * x[i])", dict(x=(N,))),
    "a scatter": ("y[detach(at[i])] = detach(y[at[i]]) + x[detach(i)]", dict(y=(100,), at=(N,), x=(N,))),
    "a range": ("y = 0\nfor t in range(int(detach(x[0]))):\n  y += detach(x[1])", dict(x=(N,))),
}


@either_device
@pytest.mark.parametrize(("source", "shapes"), DETACHED.values(), ids=DETACHED)
def test_detach_costs_nothing(place, source, shapes):
    ours, plain = (
        CPU.kernel(text)._listing(stand_ins(shapes), place == "cuda") for text in (source, source.replace("detach", ""))
    )
    assert ours == plain


@either_device
def test_detach_hides_nothing_from_a_derivative(place):
    source, long = "u[t] = 0.5 * detach(u[t-1] ?? 0) + detach(x[t]); y[t] = u[t] * x[t]", (1 << 20,)
    assert tangent_kinds(source, place, x=long)[0] == "scan"
    assert kinds_of(gradient_of(CPU.kernel(source), ["x"]), place, {"x": long, "grad y": long})[0] == "scan"


def test_a_users_own_detach_comes_first():
    x = np.array([1.0, 2])
    for source, options in [
        ("def detach(v) = 3 * v\ny[i] = detach(x[i])", {}),
        ("def detach(v):\n  return 3 * v\ny[i] = detach(x[i])", {}),
        ("y[i] = detach(x[i])", dict(functions=dict(detach=lambda v: 3 * v))),
        ("y[i] = detach(x[i])", dict(cpp="double detach(double v) { return 3 * v; }")),
        ("detach[i] = 3 * x[i]; y[i] = detach(detach[i])", {}),
    ]:
        assert ricci.kernel(source, **options)(x=x).tolist() == [3, 6]
    with pytest.raises(TypeError, match="detach takes 1 value, not 2"):
        ricci.run("y[i] = detach(x[i], 1)", x=x)


def test_a_gradient_stops_before_detached_cpp():
    kernel = CPU.kernel("y = x * detach(h(x))", cpp="double h(double v) { return v + 5; }")
    assert gradient_of(kernel, ["x"])(**{"x": np.ones(()), "grad y": np.ones(())}) == (6,)


def test_a_batch_updates_its_arguments_and_fills_out(backend):
    kernel = transformed(backend.kernel("c[at[i]] += x[i]; s = sum[i](x[i]); return s"), "batch", ["c", "at"])
    c, out = np.zeros((2, 2)), np.zeros(2)
    backend.call(kernel, dict(c=c, at=np.array([[0, 0], [1, 0]]), x=np.array([1.0, 2]), out=out))
    assert (c.tolist(), out.tolist()) == ([[3, 0], [2, 1]], [3, 3])


def test_a_batch_of_gradients_counts_the_steps_of_its_slowest_example(backend):
    powers = backend.kernel("y = x\nwhile y < 1000:\n  y *= 2\nreturn y")
    kernel = transformed(gradient_of(powers, ["x"]), "batch", ["x"])
    (found,) = backend.call(kernel, {"x": np.array([600, 2.0**-20, 2000]), "grad y": np.ones(())})
    assert found.tolist() == [2, 2**30, 1]
    assert backend.call(kernel, {"x": np.ones(0), "grad y": np.ones(())})[0].shape == (0,)


@pytest.mark.parametrize("loop", ["y[i] = x[at[i]]", "y = 0.0\nfor i in range(2):\n  if x[at[i]] > 0:\n    y += 1"])
def test_a_fault_is_in_the_terms_of_one_example(backend, loop):
    kernel = transformed(transformed(backend.kernel(loop), "batch", ["at"]), "batch", ["x", "at"])
    message = r"at example2 = 1, example = 0, i = 1(.|\n)* at\[i\] is 7, but axis 0 of x has 3 elements"
    with pytest.raises(IndexError, match=message):
        backend.call(kernel, dict(x=np.ones((2, 3)), at=np.array([[[0, 1]], [[2, 7]]])))


def test_a_transformed_kernel_is_stored():
    kernel = transformed(transformed(CPU.kernel("y = x * x"), "tangent", ["y"]), "batch", ["x"])
    assert pickle.loads(pickle.dumps(kernel))(**{"x": [1.0, 2], "tangent x": np.ones(())})[0].tolist() == [2, 4]


ONE, TWO = np.ones(2), np.ones((2, 2))
REFUSED = {
    "y is updated, but the examples of the batch share it": ("y[i] += x[i]", "batch", "x", dict(y=ONE, x=TWO)),
    "x has 2 examples, but z has 3": ("y = x + z", "batch", "xz", dict(x=ONE, z=np.ones(3))),
    "z is to have a batch axis, but is not passed": ("y = x", "batch", "xz", dict(x=ONE)),
    "x is to have a batch axis, but has too few axes": ("y = x", "batch", "x", dict(x=1.0)),
    "each example of a batch would have a length": ("y[k] = filter[i](x[i] if x[i] > 0)[k]", "batch", "x", dict(x=TWO)),
    "y has 16 axes, which leaves none": (f"y[{', '.join('0' * 16)}] = x", "batch", "x", dict(x=ONE)),
    "axis 0 of x has extent 2": ("y[i] = x[i] + z[i]", "batch", "x", dict(x=TWO, z=np.ones(3))),
    "z is neither a result nor updated": ("z = x; y = z", "tangent", "z", {"x": ONE[0, ...], "tangent x": ONE[0, ...]}),
    "y is int64, and so has no tangent": ("y[i] = int(x[i])", "tangent", "y", {"x": ONE, "tangent x": ONE}),
    r'"tangent x" has the shape \(2, 2\)': ("y[i] = x[i]", "tangent", "y", {"x": ONE, "tangent x": TWO}),
    '"tangent x" cannot be complex128': ("y[i] = x[i]", "tangent", "y", {"x": ONE, "tangent x": 1j * ONE}),
    '"grad y" is not used(.|\n)*"tangent x", "result y"': (
        "y[i] = x[i]",
        "tangent",
        "y",
        {"x": ONE, "tangent x": ONE, "grad y": ONE},
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_call_says_why(message):
    source, kind, names, arguments = REFUSED[message]
    with pytest.raises((ValueError, TypeError), match=message):
        transformed(REFERENCE.kernel(source), kind, names)(**arguments)
