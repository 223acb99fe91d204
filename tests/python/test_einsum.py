import backends
import numpy as np
import pytest
from compare import assert_same

import ricci
from ricci._frontends import einsum as _einsum

TYPES = ["bool", "int8", "uint8", "int32", "int64", "uint64", "float16", "float32", "float64", "complex64"]


def random_call(seed):
    random = np.random.default_rng(seed)
    extents = {label: random.choice([0, 1, 2, 3, 4], p=[0.03, 0.17, 0.3, 0.3, 0.2]) for label in "ijkAB"}
    batch = random.integers(1, 4, random.integers(0, 3))
    types = random.choice(TYPES, random.integers(1, 3))
    terms, operands = [], []
    for _ in range(random.integers(1, 4)):
        labels = list(random.choice(list(extents), random.integers(0, 4)))
        broadcast = {label for label in labels if random.random() < 0.15}
        shape = [1 if label in broadcast else extents[label] + (random.random() < 0.02) for label in labels]
        if random.random() < 0.4:
            at = random.integers(0, len(labels) + 1)
            shape[at:at] = [n if random.random() < 0.7 else 1 for n in batch[random.integers(0, len(batch) + 1) :]]
            labels.insert(at, "...")
        terms.append("".join(labels))
        operand = random.integers(-3, 4, shape).astype(random.choice(types))
        operands.append(operand * np.complex64(1 + 2j) if operand.dtype.kind == "c" else operand)
    text = ",".join(terms)
    if random.random() < 0.6:
        kept = [label for label in [*extents, "..."] if label in text and random.random() < 0.7]
        text += "->" + "".join(random.permutation(kept))
    return text, [np.asarray(operand) for operand in operands]


def check(text, operands, **options):
    try:
        with np.errstate(all="ignore"):
            expected = np.einsum(text, *operands, **options)
    except (ValueError, TypeError) as error:
        with pytest.raises(type(error)) as raised:
            ricci.einsum(text, *operands, **options)
        assert isinstance(raised.value, ricci.Error)
    else:
        actual = ricci.einsum(text, *operands, **options)
        assert type(actual) is type(expected)
        assert_same(actual, expected)


def test_random_calls_mean_what_they_do_in_numpy(monkeypatch):
    monkeypatch.setattr(_einsum, "kernel_for", backends.REFERENCE.kernel)
    for seed in range(3000):
        check(*random_call(seed))


@pytest.mark.parametrize("seed", range(12))
def test_random_calls_compiled(seed):
    check(*random_call(seed))


def test_on_the_gpu(on_device):
    A, B = np.arange(24.0).reshape(2, 3, 4), np.arange(20.0).reshape(1, 4, 5)
    assert_same(on_device.call(lambda A, B: ricci.einsum("...ij,...jk", A, B), dict(A=A, B=B)), A @ B)


def test_a_large_product_goes_to_the_blas():
    shapes = [(4, 200, 200)] * 2
    source = _einsum.statement([list("bij"), list("bjk")], list("bik"), shapes, ["float32"] * 2, "float32", "float32")
    assert "BLAS" in ricci.kernel(source).explain(x0=np.ones(shapes[0], "f4"), x1=np.ones(shapes[0], "f4"))


@pytest.mark.parametrize("casting", ["no", "safe", "same_kind", "unsafe"])
@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_types_and_out(casting, monkeypatch):
    monkeypatch.setattr(_einsum, "kernel_for", backends.REFERENCE.kernel)
    types = ["bool", "int8", "int64", "float32", "complex128"]
    for given, other in [(given, other) for given in types for other in types]:
        x = np.array([[100, 27], [0, 3]]).astype(given)
        check("ij,j", [x, x[1]], dtype=other, casting=casting)
        expected, out = np.zeros(2, other), np.ones(2, other)
        try:
            np.einsum("ij,j", x, x[1], out=expected, casting=casting)
        except TypeError:
            with pytest.raises(TypeError, match="cannot cast"):
                ricci.einsum("ij,j", x, x[1], out=out, casting=casting)
        else:
            assert ricci.einsum("ij,j", x, x[1], out=out, casting=casting) is out
            assert_same(out, expected)


def test_lists_of_labels_scalars_and_an_out_that_is_an_operand():
    A = np.arange(4, dtype="f4").reshape(2, 2)
    assert_same(ricci.einsum(A, [27, 0], A, [0, 1]), np.einsum(A, [27, 0], A, [0, 1]))
    assert_same(ricci.einsum(A, [..., 0], [...]), A.sum(1))
    check(",ij, j", [2.0, A, [1, 2]])
    expected = A @ A
    assert_same(ricci.einsum("ij,jk", A, A, out=A), expected)


@pytest.mark.parametrize("text", ["i1", "i..j", "...i...", "ij->ii", "ij->k", "ij,j", "i", "ijk", "ij->i->j", "i]"])
def test_bad_subscripts(text):
    with pytest.raises(ValueError) as raised:
        ricci.einsum(text, np.ones((2, 2)))
    assert isinstance(raised.value, ricci.Error)


def test_order():
    for order in (None, *"KkAaCc"):
        assert ricci.einsum("ij->ji", np.ones((2, 3)), order=order).flags.c_contiguous
    for order in "Ffx":
        with pytest.raises(ValueError, match="row-major"):
            ricci.einsum("ij->ji", np.ones((2, 3)), order=order)


def test_an_unsafe_cast_from_a_float_saturates():
    assert ricci.einsum("i->i", np.array([300.0, -300]), dtype="int8", casting="unsafe").tolist() == [127, -128]
    assert ricci.einsum("i->i", np.array([300, -300]), dtype="int8", casting="unsafe").tolist() == [44, -44]
