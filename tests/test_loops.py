"""Plain loops: that they give what Python does, and get the plans that statements get."""

import backends
import numpy as np
import plain_loops
import pytest
import random_bodies
from gradients import check_by_differences
from outcomes import check_function
from random_functions import Function
from seeds import seeds

import ricci

SEEDS = seeds(24)
INTERPRETED = [backends.REFERENCE, backends.RAISED, backends.RAISED_TINY]
each_loop = pytest.mark.parametrize("name", plain_loops.LOOPS)
either_device = pytest.mark.parametrize("place", ["cpu", "cuda"])


def over(group):
    return pytest.mark.parametrize("runner", group, ids=lambda backend: backend.name)


def check_loop(backend, name, length, side):
    function = plain_loops.LOOPS[name]
    check_function(backend, function, lambda: plain_loops.arguments(function, length, side))


@each_loop
def test_a_loop_keeps_its_meaning_when_it_is_raised(name):
    for backend in INTERPRETED:
        check_loop(backend, name, 300, 13)


@pytest.mark.sweep
@each_loop
@over(backends.DEVICES)
def test_a_compiled_loop(runner, name):
    check_loop(runner, name, *((3000, 40) if name in plain_loops.IN_ORDER else (10_000, 70)))


@pytest.mark.slow
@each_loop
@over([backends.CPU_TINY, backends.GPU_TINY])
def test_a_loop_in_tiny_tiles(runner, name):
    check_loop(runner, name, 300, 13)


def is_serial(place, name):
    function = plain_loops.LOOPS[name]
    launches = ricci.jit(function).explain(place, **plain_loops.arguments(function, 1 << 20, 1024)).launches
    # Segments that overlap take the last launch instead of the others.
    taken = launches[:-1] if name.endswith("each_segment") else launches
    return not taken or any(launch.is_serial for launch in taken)


@each_loop
def test_a_loop_is_parallel_as_first_written(name):
    assert is_serial("cuda", name) == (name in plain_loops.IN_ORDER)
    # There, a step of a thousand items is not worth a second thread, and ranges that may overlap are added in order.
    if name not in ("down_the_diagonals", "forward_substitution", "sparse_product_transposed"):
        assert is_serial("cpu", name) == (name in plain_loops.IN_ORDER)


@pytest.mark.parametrize("name", [name for name in plain_loops.LOOPS if name.endswith("each_segment")])
@pytest.mark.parametrize("ptr", [[0, 30, 10, 40, 5, 50], [-20, 0, 20, 35, 50, 50]])
def test_segments_that_overlap(on_device, name, ptr):
    function = plain_loops.LOOPS[name]
    check_function(on_device, function, lambda: plain_loops.arguments(function, 50, 5) | dict(ptr=np.array(ptr)))


@pytest.mark.parametrize("seed", seeds(60))
def test_a_random_function_keeps_its_meaning_when_it_is_raised(seed):
    made = Function(1000 + seed, has_faults=seed % 7 == 0)
    for backend in INTERPRETED:
        check_function(backend, made.compiled(), made.arguments)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("place", range(2), ids=["cpu", "gpu"])
def test_a_compiled_random_function(seed, place):
    made = Function(seed, has_faults=seed % 7 == 0)
    check_function(backends.COMPILED[2 * (seed % 3) + place], made.compiled(), made.arguments)


def check_bodies(backend, seed):
    program = random_bodies.Program(seed)
    print(program.source)
    assert tuple(result.tolist() for result in backend.run(program.source, **program.arguments())) == program.expected()


@pytest.mark.parametrize("seed", seeds(20))
def test_random_functions_with_bodies_keep_their_meaning(seed):
    for backend in INTERPRETED:
        check_bodies(backend, seed)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", seeds(6))
def test_compiled_functions_with_bodies(seed):
    check_bodies(backends.COMPILED[seed % len(backends.COMPILED)], seed)


ROWS, COLUMNS = "for i in range(len(X)):\n", "for j in range(X.shape[1]):\n"
SPELLINGS = {
    "a map": ("y[i,j] = 2 * X[i,j]", f"{ROWS} {COLUMNS}  v = X[i,j]\n  y[i,j] = 2 * v"),
    "columns first": ("y[i,j] = 2 * X[i,j]", f"{COLUMNS} {ROWS}  y[i,j] = 2 * X[i,j]"),
    "a flat subscript": (
        "y[i,j] = 2 * X[i,j]",
        f"n, m = X.shape\ny = zeros(n * m)\n{ROWS} {COLUMNS}  y[i * m + j] = 2 * X[i,j]",
    ),
    "a fold": ("y[i] = sum[j](X[i,j])", f"{ROWS} s = 0\n {COLUMNS}  s += X[i,j]\n y[i] = s"),
    "a fold under a test": (
        "s = sum[i,j](X[i,j] if X[i,j] > 0)",
        f"s = 0\n{ROWS} {COLUMNS}  if X[i,j] > 0:\n   s += X[i,j]",
    ),
    "the best so far": (
        "y[i] = argmax[j](X[i,j])",
        f"{ROWS} best, at = -inf, 0\n {COLUMNS}  if X[i,j] > best:\n   best, at = X[i,j], j\n y[i] = at",
    ),
    "a scatter": ("c = zeros(64); c[K[i,j]] += X[i,j]", f"c = zeros(64)\n{ROWS} {COLUMNS}  c[K[i,j]] += X[i,j]"),
    "a recurrence": (
        "y[i,j] = X[i,j] + 0.5 * (y[i,j-1] ?? 0)",
        f"{ROWS} s = 0\n {COLUMNS}  s = X[i,j] + 0.5 * s\n  y[i,j] = s",
    ),
    "a product": (
        "y[i,k] = sum[j](X[i,j] * X[k,j])",
        f"{ROWS} for k in range(len(X)):\n  s = 0\n  {COLUMNS}   s += X[i,j] * X[k,j]\n  y[i,k] = s",
    ),
    "a swap": (
        "y[i,j] = X[i,j]; z[i,j] = X[i,j]\nfor t in range(20):\n"
        " z[i,j] = y[i-1,j] + y[i,j] for i in range(1, len(X))\n y[i,j] = z[i-1,j] + z[i,j] for i in range(1, len(X))",
        "y[i,j] = X[i,j]; z[i,j] = X[i,j]\nfor t in range(40):\n"
        " z[i,j] = y[i-1,j] + y[i,j] for i in range(1, len(X))\n y, z = z, y\nreturn y",
    ),
}


@either_device
@pytest.mark.parametrize("name", SPELLINGS)
def test_loops_cost_what_statements_do(place, name):
    arrays = dict(X=np.zeros((1024, 4096), np.float32), K=np.zeros((1024, 4096), np.int32))
    statements, loops = (
        ricci.kernel(source).explain(place, **{key: value for key, value in arrays.items() if f"{key}[" in source})
        for source in SPELLINGS[name]
    )
    moved = [sum(launch.bytes_moved * launch.times for launch in plan.launches) for plan in (statements, loops)]
    assert moved[1] <= 1.5 * moved[0] and loops.scratch_bytes <= 2 * statements.scratch_bytes + 70_000, loops
    assert not any(launch.is_serial for launch in loops.launches), loops


def newton(x, g):
    root = np.empty_like(x)
    for i in range(len(x)):
        guess = 1.0
        while abs(guess * guess - x[i] * g[0]) > 1e-13:
            guess = (guess + x[i] * g[0] / guess) / 2
        root[i] = guess
    return root


def until_full(x, g):
    total = 0.0
    for v in x:
        if total > 5:
            break
        if v < 1.2:
            continue
        total = total * g[0] + v
    return total


def relaxed(x, g):
    old, new = x.copy(), x.copy()
    while max(old[i] for i in range(1, len(x) - 1)) > 0.9:
        for i in range(1, len(x) - 1):
            new[i] = g[0] * (old[i - 1] + old[i + 1]) / 4
        old, new = new, old
    return old


def triangle(x, g):
    y = np.zeros_like(x)
    for i in range(len(x)):
        for j in range(i):
            y[i] += x[j] * y[j] * g[0] / 9 + g[1]
    return y


def packed(x, g):
    y, n = np.zeros_like(x), 0
    for i in range(len(x)):
        if x[i] > 1.5:
            y[n] = x[i] * g[n % 2]
            n += 1
    return y


def knapsack(x, g):
    best = np.zeros(9)
    for i in range(len(x)):
        for room in range(8, i % 3, -1):
            best[room] = max(best[room], best[room - 1 - i % 3] + x[i] * g[0])
    return best


@pytest.mark.parametrize("function", [newton, until_full, relaxed, triangle, packed, knapsack])
@over([backends.RAISED, backends.CPU])
def test_gradients_pass_through_control(runner, function):
    random = np.random.default_rng(0)
    kernel, arguments = runner.jit(function)._program(x=random.uniform(1, 2, 12), g=np.array([0.9, 0.3]))
    check_by_differences(kernel, arguments, ["x", "g"], random)


def test_a_recurrence_that_never_looks_back(backend):
    source = "t = 0\nfor i in range(len(x)):\n for j in range(i):\n  t = i\n"
    source += " if x[i] > 0:\n  v[t] = x[i]\n  t += 1\nreturn v"
    x = np.arange(64.0) % 3
    np.testing.assert_array_equal(backend.run(source, x=x, v=np.zeros(64)), x)


def is_any_negative(a):
    found = False
    for i in range(len(a)):
        if a[i] > 0:
            continue
        found = True
        return found  # noqa: RET504
    return found


def first_negative(a):
    at, i = -1, -1
    if len(a) > 0:
        while i < len(a) - 1:
            i += 1
            if a[i] > 0:
                continue
            at = i
            return at  # noqa: RET504
    return at


def last_of_each_window(a):
    y, last = np.zeros(len(a)), 0.0
    for i in range(len(a)):
        for j in range(i, min(i + 4, len(a))):
            last = a[j]
        y[i] = last
    return y


@pytest.mark.parametrize("function", [is_any_negative, first_negative, last_of_each_window])
@over([*INTERPRETED, backends.CPU])
def test_what_a_name_holds_after_a_loop(runner, function):
    for a in np.arange(1.0, 1001), 900.5 - np.arange(1000.0), np.zeros(0):
        check_function(runner, function, lambda a=a: dict(a=a))


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint64, np.complex64])
def test_sums_along_segments_in_each_type(on_device, dtype):
    source = "y[col[k]] += val[k] for i in range(len(ptr) - 1), k in range(ptr[i], ptr[i+1])"
    y = on_device.run(source, y=np.ones(3, dtype), col=[0, 2, 0], val=np.array([1, 2, 3], dtype), ptr=[0, 2, 3])
    assert y.tolist() == [5, 1, 3]


def test_a_total_that_its_own_items_read_under_a_fallback_is_no_fold(backend):
    source = "j = 0\nfor b in reversed(range(5)):\n j += 1 << b if ((x[j + (1 << b) - 1] <= 11) ?? False) else 0"
    assert backend.run(source, x=np.arange(20.0)) == 12
