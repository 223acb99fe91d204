"""`ricci.jit`: Python's meanings, what it refuses, and its kernels among other libraries."""

import copy
import math
import pickle
from pathlib import Path

import backends
import device
import numpy as np
import pytest
from outcomes import check_function

import ricci

SCALE = 3
FAR = complex(1, math.inf)


def discount(x, g=0.5):
    y = np.empty_like(x)
    s = 0.0
    for t in range(len(x)):
        s = x[t] + g * s
        y[t] = s
    return y


def roots(x):
    y = np.empty_like(x)
    for i in range(len(x)):
        guess = x[i]
        while abs(guess * guess - x[i]) > 1e-5 * x[i]:
            guess = (guess + x[i] / guess) / 2
        y[i] = guess
    return y


def double(x):
    for i in range(len(x)):
        x[i] *= 2


def as_python_has_it(x, k):
    for i in range(3):  # noqa: B007
        pass
    return x[-1], k[0] ^ k[1], -k[1] // 2, -k[1] % 4, i, max(x[1], 1.0), max(1.0, x[1]), SCALE * math.floor(x[0])


def positive(x, bias=None):
    out, n = np.empty_like(x), 0
    for v in x:
        if v > 0:
            out[n] = v if bias is None else v + bias[0]
            n += 1
    return out[:n]


def hashes(a):
    state, counts, total = np.uint32(1), np.zeros(1024), np.int64(0)
    for v in a:
        state = state * np.uint32(1664525) + v
        counts[(v * np.uint32(2654435761)) >> 22] += state / 2**32
        total += ~v
    return counts, total


@pytest.mark.filterwarnings("ignore:overflow")
def test_integers_with_a_type_wrap_as_numpy_s_do(backend):
    check_function(backend, hashes, lambda: dict(a=np.array([2**31 + 5, 7, 2**30], np.uint32)))


def test_a_total_from_a_plain_zero_widens_and_numpy_s_functions_give_its_types():
    def both(a, x):
        shift = np.sqrt(2) * 1e6
        return sum(~v for v in a), x[0] + shift - shift, np.zeros(int(np.ceil(len(a) / 2)))

    total, kept, half = ricci.jit(both)(np.zeros(3, np.uint8), np.float32([0.3586]))
    assert (total, len(half)) == (3 * 255, 2) and kept == pytest.approx(0.3586)


def test_inverse_functions_by_numpy_s_names():
    def angles(x):
        circular = np.arcsin(x[0]), np.arccos(x[0]), np.arctan(x[0]), np.arctan2(x[0], x[1])
        return circular[0], circular[1], circular[2], circular[3], np.arcsinh(x[1]), np.acosh(x[1]), np.arctanh(x[0])

    check_function(backends.REFERENCE, angles, lambda: dict(x=np.array([0.3, 1.7])))


def test_a_loop_s_own_array_cannot_change_places():
    def swaps(a, b):
        for _, _ in enumerate(a):
            a, b = b, a

    with pytest.raises(ricci.Error, match="a loop runs over this array"):
        ricci.jit(swaps)(np.ones(3), np.ones(3))


def test_python_s_meanings(backend):
    check_function(backend, as_python_has_it, lambda: dict(x=np.array([-1.5, np.nan, 4]), k=np.array([6, 3])))


@pytest.mark.parametrize("bias", [None, np.array([10.0])])
def test_a_length_from_data_and_an_argument_that_may_be_none(bias):
    x = np.array([1.0, -2, 3])
    np.testing.assert_array_equal(ricci.jit(positive)(x, bias), positive(x, bias))


def test_it_is_called_as_the_function_is():
    kernel, x = ricci.jit(deterministic=True)(discount), np.ones(3, np.float32)
    assert isinstance(kernel, ricci.Kernel) and kernel.__name__ == "discount"
    assert kernel(x).tolist() == kernel(g=0.5, x=x).tolist() == [1, 1.5, 1.75] and kernel(x).dtype == np.float32
    with pytest.raises(TypeError, match=r"discount.*'x'"):
        kernel(g=1)
    assert ricci.jit(double)(x) is None and x.tolist() == [2, 2, 2]


def test_warm_calls_keep_their_kinds_of_arguments_apart():
    def weight(x, scale=None, bias=1):
        return x.ndim * (1 if scale is None else scale) + bias

    kernel, calls = ricci.jit(weight), [(np.ones(2),), (np.ones((2, 2)),), (np.ones(2), None, 5), (np.ones(2), 3, 5)]
    assert [kernel(*arguments) for arguments in calls * 2] == [2, 3, 6, 8] * 2


def test_a_global_is_fixed_when_it_is_decorated(monkeypatch):
    kernel = ricci.jit(as_python_has_it)
    monkeypatch.setitem(globals(), "SCALE", 4)
    assert kernel(np.full(3, 2.0), np.arange(2))[-1] == 6


def prints(x):
    print(x[0])


def adds_arrays(x):
    return x + x


def slices(x):
    return sum(x[1:])


def recurses(x):
    return recurses(x)


def tries(x):
    try:
        return x[0]
    finally:
        pass


def grows_a_list(x):
    found = []
    for v in x:
        found.append(v)
    return found


def takes_two_bases(x):
    return math.log(x[0], 2, 3)


def spells_an_infinite_part(x):
    return x[0] + FAR


@pytest.mark.parametrize(
    "function", [prints, adds_arrays, slices, recurses, tries, grows_a_list, takes_two_bases, spells_an_infinite_part]
)
def test_a_refusal_has_the_file_the_line_and_a_remedy(function):
    with pytest.raises(ricci.Error) as refusal:
        ricci.jit(function)(np.ones(3))
    message = str(refusal.value)
    assert Path(__file__).name in message and f"line {function.__code__.co_firstlineno + 1}" in message
    assert message.count("\n  ") >= 2


def test_a_bad_subscript_has_its_line():
    with pytest.raises(IndexError, match=f"line {as_python_has_it.__code__.co_firstlineno + 3}"):
        ricci.jit(as_python_has_it)(np.ones(3), np.arange(1))


def pads(x, at):
    return x[9 if at[0] < 2 else at[0]]


def mirrors(x, at):
    return x[-at[0] if at[0] < 0 else at[0]]


def steps_back(x, at):
    return x[at[0] - 1]


@pytest.mark.parametrize(
    ("function", "at", "shown"), [(pads, 0, r"\) is 9,"), (mirrors, -7, r"\) is 7,"), (steps_back, -7, r"- 1 is -8,")]
)
def test_a_bad_subscript_is_shown_as_it_is_written(function, at, shown):
    with pytest.raises(IndexError, match=shown):
        ricci.jit(function)(np.ones(3), np.array([at]))


def test_a_function_without_source():
    names = {}
    exec("def f(x):\n    return x[0]", names)
    with pytest.raises(ricci.Error, match="source"):
        ricci.jit(names["f"])


def test_an_update_is_never_lost():
    with pytest.raises(ricci.Error, match="list"):
        ricci.jit(double)([1.0, 2.0])
    da = pytest.importorskip("dask.array", reason="Dask is not installed")
    with pytest.raises(ricci.Error, match="changes no argument"):
        ricci.jit(double)(da.ones(4, chunks=2))


def test_a_written_argument_must_not_overlap_another():
    def shift(a, b):
        for i in range(len(a)):
            a[i] = b[i]

    x = np.arange(4.0)
    with pytest.raises(ricci.Error, match="shares memory"):
        ricci.jit(shift)(x[1:], x[:-1])
    assert x.tolist() == [0, 1, 2, 3]


def test_it_pickles_with_all_that_it_uses():
    kernel = ricci.jit(discount)
    for other in (pickle.loads(pickle.dumps(kernel)), copy.deepcopy(kernel)):
        assert other(np.ones(2)).tolist() == [1, 1.5]


def test_a_stored_kernel_opens():
    assert pickle.loads((Path(__file__).parent / "stored/format2.pickle").read_bytes())(np.ones(2)).tolist() == [1, 1.5]


@pytest.mark.parametrize("place", ["cpu", "cuda"] if device.REAL else ["cpu"])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_with_pytorch(place, is_compiled):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    first, second = ricci.jit(roots), ricci.jit(discount)

    def both(x):
        return second(first(x), 0.0)

    x = torch.tensor([4.0, 9, 100], device=place, requires_grad=True)
    y = (torch.compile(both, fullgraph=True, backend="aot_eager") if is_compiled else both)(x)
    y.sum().backward()
    torch.testing.assert_close((y, x.grad), (x.sqrt(), 0.5 * x.rsqrt()), rtol=1e-3, atol=0)
    assert ricci.jit(positive)(x.detach() - 9).tolist() == [91]


def test_with_jax():
    jax = pytest.importorskip("jax", reason="JAX is not installed")
    first, second = ricci.jit(roots), ricci.jit(discount)
    x = jax.numpy.array([4.0, 9, 100])
    total, slopes = jax.jit(jax.value_and_grad(lambda x: second(first(x), 0.0).sum()))(x)
    np.testing.assert_allclose([total, *slopes], [15, 1 / 4, 1 / 6, 1 / 20], rtol=1e-3)


def test_a_while_around_launches_on_a_gpu():
    source = "while max[k](u[k]) < 200: u[k] += 1"
    u = np.zeros(1 << 16, np.float32)
    assert (backends.GPU.run(source, u=u[:200]) == 200).all()
