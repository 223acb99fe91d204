"""Steps that no scan's algebra holds: each kind runs in parallel, and gives what its loop gives."""

import re

import device
import numpy as np
import pytest
import random_steps
from backends import CPU, CPU_TINY, GPU, GPU_TINY, REFERENCE
from compare import assert_same
from seeds import seeds

import ricci

GUESS = "starts from a guess"
SEEDS = seeds(24)
STEPS = "for t in range(len(x)):\n"
FORWARD = f"""p[j] = 1 for j in range(len(A))\n{STEPS}
    q[j] = E[t,j] * sum[i](p[i] * A[i,j])
    p[j] = q[j] / sum[i](q[i])
    y[t,j] = p[j]"""
VITERBI = """V = zeros_like(E); back = zeros(len(E), 3)
for t in range(1, len(E)):
    for j in range(3):
        best = -inf; at = 0
        for i in range(3):
            if V[t-1,i] + A[i,j] > best:
                best = V[t-1,i] + A[i,j]; at = i
        V[t,j] = best + E[t,j]; back[t,j] = at
return V, back"""
KALMAN = f"m = 0; P = 1\n{STEPS} K = (P + 0.01) / (P + 0.01 + u[t]); m += K * (x[t] - m); P = K * u[t]; y[t] = m"
ENVELOPE = f"e = 0\n{STEPS} e += (0.5 if abs(x[t]) > e else 0.1) * (abs(x[t]) - e); y[t] = e"
KEYED = f"s[j] = j for j in range(50)\n{STEPS}"

# The program, what `explain` says of it, and whether it has the loop's own bits.
KINDS = {
    "pivots": ("y[t] = u[t] / (3 + u[t] - (y[t-1] ?? 0))", "a Möbius map", False),
    "a continued fraction, backwards": ("y[t] = 1 + u[t] + 1 / (y[t+1] ?? inf)", "a Möbius map", False),
    "a forward pass": (FORWARD, "projective in 3 values", False),
    "max-plus": ("y[t,j] = E[t,j] + max[i]((y[t-1,i] ?? 0) + A[i,j])", "max-plus in 3", False),
    "Viterbi, by branches": (VITERBI, "max-plus in 3", False),
    "least costs, through their argmin": (
        "V = zeros_like(E)\nfor t in range(1, len(E)):\n at[j] = argmin[i](V[t-1,i] + A[i,j])\n"
        " V[t,j] = V[t-1,at[j]] + A[at[j],j] + E[t,j]\nreturn V", "min-plus in 3", False),
    "a counter that wraps": (
        f"q = 0\n{STEPS} if x[t] > 1:\n  q += 1\n  if q == 3:\n   q = 0\n y[t] = q", "a table of 3 states", True),
    "sections in a loop": (
        f"w = zeros(3)\n{STEPS} v = x[t]\n for s in range(3):\n  w[s] += 0.1 * (v - w[s]); v = w[s]\n y[t] = v",
        "linear in 3", False),
    "min-plus in integers": ("y[t] = min((y[t-1] ?? 0) + k[t], (y[t-2] ?? 5) + 7)", "min-plus in 2", True),
    "log-sum-exp": ("y[t,j] = E[t,j] - 4.1 + logsumexp[i]((y[t-1,i] ?? 0) + A[i,j])", "log-sum-exp in 3", False),
    "a peak meter": ("y[t] = max(abs(x[t]), 0.999 * (y[t-1] ?? 0))", "max-times", False),
    "an automaton": ("y[t] = T[y[t-1] ?? 0, k[t]]", "a table of 4 states", True),
    "a position": (
        f"p = 0\n{STEPS} p = 1 if x[t] > 2 and p == 0 else -1 if x[t] < -2 and p == 0"
        " else 0 if p * x[t] < -1 else p; y[t] = p",
        "a table of 3 states", True),
    "a path traced back": ("y[len(x)-1] = 1; y[t] = argmax[i](E[t,i] + A[i,y[t+1]])", "a table of 3 states", True),
    "a Kalman filter": (KALMAN, "summarise each", False),
    "a gain and then a mean": (
        "y[t,j] = u[t] / (1 + (y[t-1,0] ?? 1)) if j == 0 else x[t] + (y[t-1,0] ?? 1)**2 / 3 * (y[t-1,1] ?? 0)"
        " for t in range(len(x)), j in range(2)",
        "a cascade of 2", False),
    "a follower and its sum": (f"c = 0; {ENVELOPE}; c += e; z[t] = c\nreturn y, z", GUESS, False),
    "a follower": (ENVELOPE, GUESS, True),
    "saturation": ("y[t] = x[t] + 0.5 * (y[t-1] ?? 0) / (1 + abs(y[t-2] ?? 1))", GUESS, True),
    "chaos": ("y[0] = u[0] / 2; y[t] = 3.9 * y[t-1] * (1 - y[t-1]) for t in range(1, len(u))", GUESS, True),
    "two types": (
        f"n = 0; s = 0\n{STEPS} n = 0 if s > 3 else n + 1; s = x[t] + (s / 2 if n > 1 else 0); y[t] = n\nreturn y, s",
        GUESS, True),
    "an echo": ("y[t] = x[t] + 0.8 * (y[t-37] ?? 0)", "37 apart", False),
    "two echoes, backwards": ("y[t] = x[t] + abs(y[t+20] ?? 1) / 2 - (y[t+50] ?? 0) / 4", "10 apart", True),
    "a ring": (
        f"r[j] = j for j in range(23)\n{STEPS} v = r[(t + 5) % 23]; r[(t + 5) % 23] = x[t] - abs(v) / 2"
        "; y[t] = v\nreturn y, r",
        "23 apart", True),
}  # fmt: skip
ON_GPU = {
    "a plucked string": ("y[t] = x[t] + ((y[t-40] ?? 0) + (y[t-41] ?? 0)) / 2", "40 steps in a row", True),
    "a sum for each key": (KEYED + " s[k[t]] += x[t]; y[t] = s[k[t]]\nreturn y, s", "sorted by their key", False),
    "any step for each key": (
        KEYED + " y[t] = s[k[t] // 9]; s[k[t] // 9] = abs(y[t] - k[t])",
        "sorted by their key", True),
    "a mean for each key": (
        KEYED + " s[k[t]] += 1; m[k[t]] += (x[t] - m[k[t]]) / s[k[t]]; y[t] = m[k[t]]",
        "sorted by their key", False),
}  # fmt: skip
BACKENDS = [CPU_TINY, GPU_TINY, *[CPU, GPU] * device.REAL]
each_backend = pytest.mark.parametrize("backend", BACKENDS, ids=lambda backend: backend.name)


def inputs(source, n, dtype="f8"):
    random = np.random.default_rng(1)
    floats = dict(x=random.normal(size=n), u=0.5 + random.random(n), E=0.1 + random.random((n, 3)))
    floats |= dict(A=random.random((3, 3)) + 3 * np.eye(3), m=np.zeros(50))
    arrays = {name: array.astype(dtype) for name, array in floats.items()}
    arrays |= dict(k=random.integers(0, 50, n), T=np.array([random.permutation(4) for _ in range(50)], "u1").T.copy())
    return {name: array for name, array in arrays.items() if re.search(rf"\b{name}\[|\({name}\)", source)}


def length_for(backend):
    return 1500 if "tiny" in backend.name else 100_003


def outcome(backend, source, given, options=None):
    own = {name: array.copy() for name, array in given.items()}
    result = backend.run(source, options, **own)
    return (*(result if isinstance(result, tuple) else [result]), *own.values())


def check(backend, source, given, exact=True, options=None):
    """What is not exact must be about as near as the loop is to a loop in float64."""
    options = options or dict(regroup=not exact)  # The interpreter fuses no product.
    wide = {name: array.astype("f8") if array.dtype.kind == "f" else array for name, array in given.items()}
    ways = (backend, given), (REFERENCE, given), (REFERENCE, wide)
    for got, loop, truth in zip(*(outcome(way, source, own, options) for way, own in ways), strict=True):
        if exact or got.dtype.kind != "f":
            assert_same(got, loop, ulps=0)
            continue
        finite = np.isfinite(loop)
        np.testing.assert_array_equal(got[~finite], loop[~finite])
        units = 64 if got.dtype == "f4" else 100_000
        room = 4 * abs(loop[finite] - truth[finite]).max(initial=0) + units * np.finfo(got.dtype).eps
        np.testing.assert_allclose(got[finite], truth[finite], rtol=units * np.finfo(got.dtype).eps, atol=room)


@each_backend
@pytest.mark.parametrize("name", KINDS)
@pytest.mark.sweep
def test_kind(backend, name):
    source, explanation, exact = KINDS[name]
    given = inputs(source, length_for(backend), "f4" if len(name) % 2 else "f8")
    assert explanation in backend.explain(source, **given)
    check(backend, source, given, exact)
    first, again = (outcome(backend, source, given)[0].tobytes() for _ in range(2))
    assert first == again


@pytest.mark.parametrize("backend", [GPU_TINY, *[GPU] * device.REAL], ids=lambda backend: backend.name)
@pytest.mark.parametrize("name", ON_GPU)
@pytest.mark.sweep
def test_kind_that_a_cpu_takes_in_order(backend, name):
    source, explanation, exact = ON_GPU[name]
    given = inputs(source, length_for(backend))
    assert explanation in backend.explain(source, **given)
    check(backend, source, given, exact)
    if "k" in given:
        for keys in (given["k"] % 2, given["k"] ** 4 // 50**3):
            check(backend, source, given | dict(k=keys), exact)


@pytest.mark.parametrize("name", KINDS | ON_GPU)
def test_work_and_scratch_grow_linearly(name):
    source = (KINDS | ON_GPU)[name][0]
    short, long = (ricci.kernel(source).explain("cuda", **inputs(source, n)) for n in (1 << 16, 1 << 20))
    assert "serial," not in long
    assert long.scratch_bytes <= 16 * max(short.scratch_bytes, 1 << 17)
    assert sum(launch.operations for launch in long.launches) <= 17 * sum(one.operations for one in short.launches)


@pytest.mark.parametrize(
    "name", ["pivots", "a forward pass", "max-plus", "a Kalman filter", "a follower", "an echo", "a mean for each key"]
)
def test_a_gradient_is_parallel(name):
    source = (KINDS | ON_GPU)[name][0]
    given = inputs(source, 1 << 16)
    plan = ricci.kernel(source).explain("cuda", [name for name in "xuE" if name in given], **given)
    assert not any(launch.is_serial for launch in plan.launches)


ODD_DATA = {
    "constant": lambda x: x.fill(1),
    "zeros": lambda x: x[len(x) // 3 :].fill(0),
    "a NaN": lambda x: x.put(x.size // 2, np.nan),
    "an infinity": lambda x: x.put(x.size // 2, np.inf),
    "a negative infinity": lambda x: x.put([x.size // 5, x.size // 2], -np.inf),
    "a negative": lambda x: x.put(x.size // 2, -1),
}


@each_backend
@pytest.mark.parametrize("name", ["pivots", "a forward pass", "max-plus", "log-sum-exp", "a peak meter", "a follower"])
@pytest.mark.sweep
def test_odd_data(backend, name):
    source, _, exact = KINDS[name]
    for change in ODD_DATA.values():
        given = inputs(source, length_for(backend), "f4" if len(name) % 2 else "f8")
        change(given.get("E", given.get("u", given.get("x"))))
        check(backend, source, given, exact)


@each_backend
@pytest.mark.parametrize("seed", range(4))
def test_rounding_is_not_amplified_through_a_pole(backend, seed):
    """The loop's probability stays at 1 once it is there, from which any other value would be driven off."""
    source = "p = 0.5\nfor t in range(len(u)):\n p = p * u[t] / (p * u[t] + (1 - p)); y[t] = p"
    n = length_for(backend)
    evidence = np.random.default_rng(seed).normal(size=n) * 0.3 + np.where(np.arange(n) < n // 3, 120 / n, -150 / n)
    y = backend.run(source, u=np.exp(evidence))
    assert y.min() >= 0 and y.max() <= 1


@each_backend
def test_pivots_that_are_not_dominant(backend):
    check(backend, "y[t] = 1 / (3 * x[t] - (y[t-1] ?? 0))", inputs("x[", length_for(backend)), exact=False)


@each_backend
def test_a_moebius_map_passes_through_its_pole(backend):
    """It has period 3, through 1, 0 and an infinity."""
    n = length_for(backend)
    y = backend.run("y[t] = u[t] - 1 / (y[t-1] ?? inf)", u=np.ones(n))
    assert_same(y, np.resize([1, 0, -np.inf], n))


@each_backend
@pytest.mark.parametrize("name", ["pivots", "a Kalman filter", "a sum for each key"])
@pytest.mark.sweep
def test_regroup_false_keeps_the_bits_in_parallel(backend, name):
    source = (KINDS | ON_GPU)[name][0]
    given = inputs(source, length_for(backend), "f4")
    assert not backend.gpu or "stretches:" in backend.explain(source, dict(regroup=False), **given)
    check(backend, source, given, options=dict(regroup=False))


@each_backend
def test_only_the_true_path_can_fail(backend):
    """Any state but the true one meets an entry that is out of bounds."""
    n = length_for(backend)
    source = "y[t] = T[y[t-1] ?? 0, k[t]]"
    T = np.where(np.eye(7), (np.arange(7) + 1) % 7, 99)
    k = np.arange(n) % 7
    assert "stretches:" in backend.explain(source, T=T, k=k)
    assert_same(backend.run(source, T=T, k=k), (k + 1) % 7)
    k[[n // 2, n - 5]] += 1
    y = np.full(n, -3)
    with pytest.raises(IndexError, match=f"t = {n // 2 + 1}"):
        backend.run(source, T=np.c_[T, T[:, 0]], k=k, y=y)
    assert (y == -3).all()


@each_backend
def test_a_block_that_updates_in_place_finds_its_fault(backend):
    n = length_for(backend)
    source = f"{STEPS} s[0] = T[s[0], x[t]]; y[t] += s[0]"
    given = dict(T=np.array([[1, 0, 9], [0, 1, 9]]), x=np.arange(n) ** 2 % 7 % 2, s=np.array([0]), y=np.arange(n))
    check(backend, source, given)
    given["x"][n // 2] = 2
    with pytest.raises(IndexError, match=f"t = {n // 2 + 1}"):
        backend.run(source, **given)


@each_backend
def test_a_doubt_costs_only_its_own_tiles(backend):
    """The rest keep the scan's bits, which are not the loop's."""
    n = 20 * length_for(backend)
    source = "y[t] = x[t] + (0 if r[t] else g[t] * (y[t-1] ?? 0))"
    given = dict(x=np.random.default_rng(0).normal(size=n), g=np.full(n, 0.9999), r=np.arange(n) == n // 2 + 50)
    clean = backend.run(source, **given)
    given["g"][n // 2 : n // 2 + 4] = 1e300, 1e300, 1e-300, 1e-300
    doubted, loop = backend.run(source, **given), REFERENCE.run(source, **given)
    np.testing.assert_allclose(doubted, loop, rtol=1e-9, atol=1e-9)
    assert_same(doubted[: n // 3], clean[: n // 3], ulps=0)
    assert (doubted[: n // 3] != loop[: n // 3]).any()


def position(x):
    y, p = np.empty(len(x), np.int8), 0
    for t in range(len(x)):
        if p == 0 and abs(x[t]) > 2:
            p = 1 if x[t] < 0 else -1
        elif p * x[t] > 0:
            p = 0
        y[t] = p
    return y


def keyed_peak(x, k):
    y, peak = np.empty_like(x), np.zeros(50)
    for t in range(len(x)):
        j = k[t]
        peak[j] = max(x[t], peak[j] / 2)
        y[t] = peak[j]
    return y


def delay_line(x):
    y, line = np.empty_like(x), np.zeros(100)
    for t in range(len(x)):
        y[t] = line[t % 100]
        line[t % 100] = x[t] + abs(y[t]) / 2
    return y


@pytest.mark.parametrize("function", [position, keyed_peak, delay_line])
@pytest.mark.sweep
def test_a_function_is_found_too(on_device, function):
    given = inputs("x[ k[" if function is keyed_peak else "x[", 40_000)
    kernel = on_device.jit(function)
    assert "serial," not in kernel.explain("cuda", **given)
    assert_same(on_device.call(kernel, given), function(**given))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.sweep
def test_random_steps(seed):
    source, given, options = random_steps.draw(seed)
    for backend in (CPU_TINY, GPU_TINY):
        check(backend, source, given, options=options)
