"""Programs whose plain plans are quadratic, at sizes where those could not finish. benchmarks/growth.py times them."""

import device
import numpy as np
import pytest
from compare import assert_same
from gradients import gradient_of


@pytest.fixture
def n(on_device):
    return 200_000 if on_device.gpu and not device.REAL else 2_000_000


@pytest.mark.parametrize("options", [{}, dict(deterministic=True)], ids=["any order", "deterministic"])
@pytest.mark.parametrize("order", ["unsorted", "sorted", "one long"])
def test_the_gradient_of_ranges(on_device, n, order, options):
    n //= 4 if options else 1
    starts = np.random.default_rng(0).integers(0, n - 3, n) if order == "unsorted" else np.arange(n).clip(0, n - 3)
    ends = np.where(np.arange(n) == 0, n, starts + 3) if order == "one long" else starts + 3
    backward = gradient_of(on_device.kernel("y[i] = sum[k in range(s[i], e[i])](x[k])", **options), "x")
    found = on_device.call(backward, {"x": np.ones(n), "s": starts, "e": ends, "grad y": np.ones(n)})[0]
    assert_same(
        found, np.cumsum(np.bincount(starts, minlength=n) - np.bincount(ends, minlength=n + 1)[:n], dtype=float)
    )


@pytest.mark.parametrize(
    "source",
    [
        "y[i] = sum[u in range(s[i], s[i]+2), v in range(s[i] % 2, s[i] % 2 + 1)](x[u,v])",
        "y[i] = sum[k in range(s[i], s[i]+1)](sum[u in range(k, k+2)](x[u, s[i] % 2]))",
        "y[i] = sum[k in range(i, i+1)](sum[u in range(s[k], s[k]+2)](x[u, s[k] % 2])) for i in range(len(s))",
        "y[i] = sum[b in range(1000)](sum[u in range(s[i*1000 + b], s[i*1000 + b] + 2)](x[u, s[i*1000 + b] % 2]))"
        " for i in range(len(s) // 1000)",
    ],
    ids=["patches", "windows in a range", "two hops", "rows on two axes"],
)
def test_the_gradient_of_nested_ranges(on_device, n, source):
    starts, expected = np.random.default_rng(0).integers(0, n - 3, n), np.zeros((n, 2))
    np.add.at(expected, (starts + np.arange(2)[:, None], starts % 2), 1)
    given = dict(x=np.ones((n, 2)), s=starts)
    seed = np.ones_like(on_device.run(source, **given))
    assert_same(on_device.call(gradient_of(on_device.kernel(source), "x"), given | {"grad y": seed})[0], expected)


def test_the_gradient_of_an_element_that_every_step_reads(on_device, n):
    backward = gradient_of(on_device.kernel("y[t] = x[t] + (y[0] if t > 0 else 0)"), "x")
    assert_same(on_device.call(backward, {"x": np.ones(n), "grad y": np.ones(n)})[0], np.array([n] + [1.0] * (n - 1)))


def test_a_guarded_sum_in_a_statement_that_can_fail(on_device, n):
    source, a = "y[i] = x[a[i]] / sum[k](x[k]) if a[i] >= 0 else 0", np.arange(n) - 1
    assert_same(on_device.run(source, x=np.ones(n), a=a), (a >= 0) / n)


@pytest.mark.parametrize("bound", ["L[0]", "clip(L[0], 0, len(x))", "L[0] % len(x)"])
def test_a_sum_with_a_bound_from_data(on_device, n, bound):
    found = on_device.run(f"y[i] = x[i] / sum[k in range({bound})](x[k])", x=np.ones(n), L=np.array([n - 5]))
    assert_same(found, np.full(n, 1 / (n - 5)))


@pytest.mark.parametrize(
    "target",
    [
        "y[(i+3) % len(x)]",
        "y[i//10, i%10]",
        "y[i % 10 * (len(x) // 10) + i // 10]",
        "y[i//10%10, i%10, i//100]",
        "y[i >> 3, i & 7]",
        "y[(i >> 3 << 3) + 7 - (i & 7)]",
    ],
)
def test_a_permutation_is_planned_without_visiting_it(on_device, target):
    x = np.broadcast_to(np.float32(1), 10**13)
    assert "in parallel" in on_device.kernel(f"{target} = x[i]").explain(x=device.unread(x) if on_device.gpu else x)
