"""Maps, passes over rows and contractions: the kernel that each gets, and its answer beside NumPy's."""

import re

import backends
import device
import ml_dtypes
import numpy as np
import pytest
from compare import assert_same
from scipy import signal, special

SOFTMAX = "m[i] = max[j](X[i,j]); E[i,j] = exp(X[i,j] - m[i]); s[i] = sum[j](E[i,j]); P[i,j] = E[i,j] / s[i]"
PRODUCT = "C[i,j] = A[i,k] * B[k,j]"


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def steps(backend, source, options=None, **arguments):
    """The first word of each launch or library call."""
    text = backend.explain(source, options, **arguments)
    return re.findall(r"^  (map|transposed_map|reduce|rows|tile|loop|BLAS|then):", text, re.MULTILINE)


def test_a_transposed_read_is_turned(on_device):
    for rows, columns in ((144, 272), (131, 259)):
        arrays = dict(A=numbers(rows, columns), B=numbers(columns, rows))
        source = "C[i,j] = A[i,j] + B[j,i]"
        assert re.search("crosswise|rows for each thread", on_device.explain(source, **arrays))
        assert_same(on_device.run(source, **arrays), arrays["A"] + arrays["B"].T, 0)


def test_a_stencil_tests_only_at_its_border(on_device):
    source, U = "V[i,j] = (U[i-1,j] ?? 7) + (U[i,j+2] ?? 7) - U[i,j]", numbers(70, 256)
    padded = np.pad(U, 2, constant_values=7)
    assert "only at the border" in on_device.explain(source, U=U)
    assert_same(on_device.run(source, U=U), padded[1:-3, 2:-2] + padded[2:-2, 4:] - U, 0)


def test_an_unaligned_target_has_vector_accesses():
    for start in (1, 3):
        whole = numbers(2000)
        expected = np.concatenate([whole[:start], 2 * whole[start:-2], whole[-2:]])
        assert "vectors of 4" in backends.GPU.explain("x[i] *= 2", x=whole[start:-2])
        backends.GPU.run("x[i] *= 2", x=whole[start:-2])
        assert_same(whole, expected, 0)


def test_a_small_window_is_written_out(on_device):
    source, arrays = "V[i,j] = sum[p,q](U[i+p,j+q] * W[p,q])", dict(U=numbers(130, 131), W=numbers(3, 3))
    assert steps(on_device, source, **arrays) == ["map"]
    assert_same(on_device.run(source, **arrays), signal.correlate(arrays["U"], arrays["W"], "valid", "direct"), 0)


@pytest.mark.parametrize("shape", [(70, 256), (3, 1001), (9, 40_000)])
def test_softmax_is_one_kernel(on_device, shape):
    X = 30 * numbers(*shape)
    X[0, 0], X[1, :-1], X[2, 1] = np.inf, -np.inf, np.nan
    if on_device.gpu and shape[1] > 2**15 and device.REAL:
        X = np.tile(X, (32, 1))
    assert steps(on_device, SOFTMAX, X=X) == ["rows"]
    assert "with 0 bytes of scratch" in on_device.explain(SOFTMAX, X=X)
    with np.errstate(all="ignore"):
        assert_same(on_device.run(SOFTMAX, X=X), special.softmax(X.astype(float), 1).astype(np.float32), 64, 1e-30)


def test_softmax_in_place_and_down_columns(on_device):
    X = np.asfortranarray(numbers(300, 64))
    expected = special.softmax(X, 1)
    assert "rows" not in steps(on_device, SOFTMAX, X=X)
    on_device.run(SOFTMAX, X=X, out=X)
    assert_same(X, expected, 32)


def test_passes_into_memory_that_an_input_shares():
    X, Y = numbers(20, 300), numbers(20, 301)[:, 1:]
    expected = special.softmax(X, 1) + Y
    backends.CPU.run(SOFTMAX + " + Y[i,j]", X=X, Y=Y, out=Y)
    assert_same(Y, expected, 32)


def test_a_hidden_array_is_read_before_its_input_changes(on_device):
    X = numbers(40, 64)
    expected = 1 + X.sum(1, keepdims=True) + 0 * X
    source = "s[i] = sum[j](X[i,j]); X[i,j] = 1; Y[i,j] = X[i,j] + s[i]"
    assert_same(on_device.run(source, X=X), expected, 0)


def test_a_hidden_product_is_rounded_for_every_reader(on_device):
    x = np.float32([1, 2, 3e10] * 3)
    for source in ("h[j] = x[j] * c; y[j] = exp(h[j] - max[k](h[k]))", "y[j] = exp(x[j] * c - max[k](x[k] * c))"):
        assert on_device.run(source, x=x, c=0.3).tolist() == [0, 0, 1] * 3
    assert on_device.run("h[i] = x[i] * 0.7; y[i] = h[i] - floor(h[i])", x=np.arange(100.0)).min() == 0


def test_hidden_subscripts_may_collide(on_device):
    source = "h[i,j] = i + j for i in range(3), j in range(3); c[h[i,j] % 5] = x[i,j]"
    assert on_device.run(source, x=np.arange(9.0).reshape(3, 3).T, c=np.zeros(5)).tolist() == [0, 1, 2, 5, 8]


def test_a_broadcast_reduction_is_computed_once(on_device):
    source = "m[i] = sum[j](A[i,j]); y[i,k] = m[i] for k in range(50)"
    assert steps(on_device, source, A=numbers(20, 64)) == ["reduce", "map"]


def test_passes_over_the_rows_of_a_product(on_device):
    source = "y[i] = max[j](sum[d](Q[i,d] * K[j,d])) - min[j](sum[d](Q[i,d] * K[j,d]))"
    Q, K = numbers(20, 24), numbers(30, 24)
    assert steps(with_any_blas(on_device), source, Q=Q, K=K) == ["BLAS", "reduce"]
    assert_same(with_any_blas(on_device).run(source, Q=Q, K=K), np.ptp(Q @ K.T, 1), 0)


def test_a_tile_with_many_columns_fits_shared_memory():
    a, b = numbers(2, 8), numbers(7, 8, 4096)
    source = f"y[i,j] = sum[k](max({', '.join(f'b[{n},k,j] - a[i,k]' for n in range(7))}))"
    assert_same(backends.GPU.run(source, a=a, b=b), (b.max(0) - a[:, :, None]).sum(1), 0)


def test_min_plus_keeps_nan_and_infinity(on_device):
    A, B = numbers(67, 45), numbers(45, 150)
    A[3, 44], A[5], B[0, 149], B[7, 7] = np.nan, np.inf, np.nan, -np.inf
    source = "C[i,j] = min[k](A[i,k] + B[k,j])"
    assert steps(on_device, source, A=A, B=B) == ["tile"]
    with np.errstate(all="ignore"):
        assert_same(on_device.run(source, A=A, B=B), (A[:, :, None] + B).min(1), 0)


@pytest.mark.parametrize("depth", [3, 20])
def test_nearest_neighbours_store_no_distances(on_device, depth):
    source = "D[i,j] = sum[d]((X[i,d] - Y[j,d])**2); near[i] = argmin[j](D[i,j])"
    X, Y = numbers(100, depth), numbers(600, depth)
    distances = ((X[:, None] - Y) ** 2).sum(2)
    assert steps(on_device, source, X=X, Y=Y) in (["tile"], ["tile", "then"])
    assert_same(on_device.run(source, X=X, Y=Y), distances.argmin(1))


def test_a_contraction_is_checked_first_and_then_tiled(on_device):
    source = "near[i] = argmin[j](sum[d]((X[a[i],d] - X[j,d])**2) if j != a[i])"
    X, a, out = numbers(200, 20), np.arange(99, -1, -1), np.full(100, -1)
    distances = ((X[a, None] - X) ** 2).sum(2) + np.where(a[:, None] == np.arange(200), np.inf, 0)
    assert steps(on_device, source, X=X, a=a)[0] == "tile"
    assert_same(on_device.run(source, X=X, a=a), distances.argmin(1))
    a[[70, 80]] = 2**40
    with pytest.raises(IndexError, match="i = 70"):
        on_device.run(source, X=X, a=a, near=out)
    assert (out == -1).all()


def test_a_padded_convolution_is_tiled(on_device):
    source = (
        "Y[o,i,j] = sum[c,p,q]((X[c,i+p-1,j+q-1] ?? 0) * W[o,c,p,q]) for o in range(10), i in range(9), j in range(11)"
    )
    X, W = numbers(7, 9, 11), numbers(10, 7, 3, 3)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(X, ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2))
    assert steps(on_device, source, X=X, W=W) == ["tile"]
    assert_same(on_device.run(source, X=X, W=W), np.einsum("cijpq,ocpq->oij", windows, W), 0)


def with_any_blas(backend):
    return backends.Backend(backend.name, gpu=backend.gpu, tuning=dict(library_work=1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128, np.float16, ml_dtypes.bfloat16])
def test_products_go_to_a_blas_in_any_layout(on_device, dtype):
    backend, unit = with_any_blas(on_device), 1 + 2j if np.dtype(dtype).kind == "c" else 1
    for a, b, c in ("CCC", "FCF", "CFC", "FFF")[: 1 if np.dtype(dtype).itemsize == 2 else 4]:
        A, B = (unit * numbers(9, 13)).astype(dtype, a)[:, 1:], (unit * numbers(12, 10)).astype(dtype, b)
        out = np.full((9, 10), np.nan, dtype, c)
        is_copied = out.itemsize == 2 and not backend.gpu
        assert steps(backend, PRODUCT, A=A, B=B, out=out) == (["map", "map", "BLAS", "map"] if is_copied else ["BLAS"])
        backend.run(PRODUCT, A=A, B=B, out=out)
        assert_same(
            out, (A.astype(np.result_type(unit, float)) @ B.astype(np.result_type(unit, float))).astype(dtype), 0
        )


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_matrices_that_are_aligned_to_their_parts(on_device, dtype):
    def shifted():
        return np.ones(2 * 40 * 40 + 1, np.finfo(dtype).dtype)[1:].view(dtype).reshape(40, 40)

    product = "C[i,j] = sum[k](A[i,k] * A[k,j])"
    assert "BLAS" in with_any_blas(on_device).explain(product, A=shifted(), C=shifted())
    assert (with_any_blas(on_device).run(product, A=shifted(), C=shifted()) == 80j).all()


def test_batched_products_in_the_steps_of_a_block(on_device):
    source = "for t in range(1, len(H)):\n  H[t,b,i,j] = sum[k](G[t,b,i,k] * W[b,j,k]) + H[t-1,b,j,i]"
    backend = backends.Backend("wide steps", gpu=on_device.gpu, tuning=dict(library_work=1, team_items=1))
    arrays = dict(H=numbers(4, 2, 9, 9), G=numbers(4, 2, 9, 20), W=numbers(2, 9, 20))
    expected = backends.REFERENCE.run(source, **arrays | dict(H=arrays["H"].copy()))
    assert "BLAS" in steps(backend, source, **arrays)
    assert_same(backend.run(source, **arrays), expected, 0)


def test_a_reproducible_product_is_our_own(on_device):
    arrays, options = dict(A=numbers(40, 50), B=numbers(50, 60)), dict(deterministic=True)
    assert steps(with_any_blas(on_device), PRODUCT, options, **arrays) == ["tile"]
    assert_same(on_device.run(PRODUCT, options, **arrays), arrays["A"] @ arrays["B"], 0)


@pytest.mark.skipif(not device.REAL, reason="the emulator has no TF32")
def test_tf32_only_on_request():
    A, B = np.full((512, 512), 1 + 2**-13, np.float32), np.eye(512, dtype=np.float32)
    assert_same(backends.GPU.run(PRODUCT, A=A, B=B), A, 0)
    assert backends.GPU.run(PRODUCT, dict(tf32=True), A=A, B=B)[0, 0] in (1, A[0, 0])


def test_three_factors_are_summed_in_a_cheap_order(on_device):
    source, arrays = "y[i] = A[i,j] * B[j,k] * x[k]", dict(A=numbers(50, 60), B=numbers(60, 70), x=numbers(70))
    assert steps(on_device, source, **arrays) == ["reduce", "reduce"]
    assert steps(on_device, source, dict(regroup=False), **arrays) == ["map"]
    assert_same(on_device.run(source, **arrays), arrays["A"] @ arrays["B"] @ arrays["x"], 0)
