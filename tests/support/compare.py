import ml_dtypes
import numpy as np


def widened(array):
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def is_exact(dtype):
    return dtype.kind in "biu"


def assert_same(actual, expected, ulps=8, scale=0):
    """The same type and shape; exact values for integers, and for floats within `ulps` of `abs(expected) + scale`."""
    if isinstance(expected, tuple):
        assert isinstance(actual, tuple)
        for one, other in zip(actual, expected, strict=True):
            assert_same(one, other, ulps, scale)
        return
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if is_exact(expected.dtype):
        np.testing.assert_array_equal(actual, expected)
        return
    # A half type is computed in float32, and rounded once.
    tolerance = float(ml_dtypes.finfo(expected.dtype).eps) * (ulps if expected.itemsize > 2 else min(ulps, 1))
    np.testing.assert_allclose(widened(actual), widened(expected), rtol=tolerance, atol=tolerance * scale)
