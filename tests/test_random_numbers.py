"""`uniform` and `normal` are pure functions of Philox4x32-10's words."""

import backends
import numpy as np
import pytest
from compare import assert_same
from gradients import gradient_of

import ricci

# A counter, a key and their block, from the known answers that come with Random123 (D. E. Shaw Research).
KNOWN = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]
DROPOUT = "y[i] = x[i] / (1 - p) if uniform(seed, i) >= p else 0"


def philox(counter, key):
    (a, b, c, d), (low, high) = counter, key
    for _ in range(10):
        first, second = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = (second >> 32) ^ b ^ low, second % 2**32, (first >> 32) ^ d ^ high, first % 2**32
        low, high = (low + 0x9E3779B9) % 2**32, (high + 0xBB67AE85) % 2**32
    return [a, b, c, d]


def uniform(seed, *indices):
    counter = [*indices[:-1], indices[-1] >> 2, 0, 0, 0][:4]
    return (philox(counter, divmod(seed % 2**64, 2**32)[::-1])[indices[-1] & 3] >> 8) * 2**-24


@pytest.mark.parametrize(("counter", "key", "block"), KNOWN)
def test_the_model_gives_the_published_words(counter, key, block):
    assert philox(counter, key) == block


def test_the_first_block_is_the_published_one(backend):
    assert backend.run("y[i] = uniform(0, i) for i in range(4)").tolist() == [
        (word >> 8) * 2**-24 for word in KNOWN[0][2]
    ]


@pytest.mark.parametrize("seed", [1, -1, 0x299F31D0A4093822])
def test_indices_fill_the_counter(backend, seed):
    p = [0, 1, 6, 2**31, 2**32 - 1]
    source = (
        "a[i] = uniform(s, p[i]); b[i,j] = uniform(s, p[i], p[j]); c[i,j] = uniform(s, p[i], 5, p[j]); return a, b, c"
    )
    a, b, c = backend.run(source, s=seed, p=np.array(p))
    assert a.tolist() == [uniform(seed, i) for i in p]
    assert b.tolist() == [[uniform(seed, i, j) for j in p] for i in p]
    assert c.tolist() == [[uniform(seed, i, 5, j) for j in p] for i in p]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_normal_numbers(on_device, dtype):
    source = "y[i] = x[i] + normal(3, i); u[i] = x[i] + uniform(3, i); return y, u"
    y, u = on_device.run(source, x=np.zeros(1 << 16, dtype))
    assert y.dtype == u.dtype == dtype
    np.testing.assert_allclose([np.mean(y**power) for power in (1, 2, 3, 4)], [0, 1, 0, 3], atol=0.02, rtol=0.03)
    pairs = [(y, u), *((y[lag:] ** power, y[:-lag] ** power) for lag in (1, 2, 4) for power in (1, 2))]
    assert max(abs(np.corrcoef(*pair)[0, 1]) for pair in pairs) < 0.02
    np.testing.assert_allclose(y, ricci.run("y[i] = normal(3, i) for i in range(n)", n=len(y)), atol=2e-3, rtol=1e-5)


DRAWS = {
    "a map": "y[i,j] = X[i,j] + uniform(5, i, j + 1)",
    "rows": "s[i] = max[j](X[i,j] + uniform(5, i, j)); y[i,j] = X[i,j] + uniform(5, i, j) - s[i]",
    "a scan": "y[i,j] = max(y[i,j-1] ?? 0, X[i,j] + uniform(5, i, j) * j)",
    "steps in order": "y[i,j] = X[i,j] + uniform(5, j) if (y[i,j+1] ?? 0) % 0.5 < 0.25 else uniform(5, i, j)",
}


@pytest.mark.parametrize("name", DRAWS)
@pytest.mark.sweep
def test_each_lane_has_its_own_word(tiled, name):
    for X in (np.zeros((40, 128), np.float32), np.zeros((3, 132), np.float32)[:, 1:]):
        assert_same(tiled.run(DRAWS[name], X=X), backends.REFERENCE.run(DRAWS[name], X=X))


def test_a_new_seed_needs_no_new_plan():
    assert "seed" not in ricci.kernel(DROPOUT)._reads(dict(x=np.ones(99), p=0.1, seed=5))[1]


def test_dropout_stores_no_mask(on_device):
    given = dict(x=np.ones(1001, np.float32)[1:], p=0.25, seed=7)
    y = on_device.run(DROPOUT, **given)
    assert (y != 0).tolist() == [uniform(7, i) >= 0.25 for i in range(1000)]
    given["grad y"] = given["x"]
    gradient = gradient_of(on_device.kernel(DROPOUT), ["x"])
    assert on_device.call(gradient, given)[0].tolist() == y.tolist()
    plan = on_device.call(gradient.explain, given)
    assert len(plan.launches) == 1 and plan.scratch_bytes == 0
