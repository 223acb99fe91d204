"""What the tests of real work share."""

import numpy as np


def data(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def labels(count, *shape):
    return np.random.default_rng([count, *shape]).integers(0, count, shape)


def close(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, np.asarray(expected), rtol=1e-9, atol=1e-11)
