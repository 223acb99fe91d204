"""Loops of the kinds that test vectorising compilers, as a user would first write them.

Each takes some of the arguments that `arguments` makes. `IN_ORDER` names those that no plan can run in parallel.
"""

import inspect
import math

import numpy as np

LOOPS = {}
IN_ORDER = set()


def loop(function):
    LOOPS[function.__name__] = function
    return function


def in_order(function):
    IN_ORDER.add(function.__name__)
    return loop(function)


def arguments(function, length, side, seed=0):
    """Small whole numbers, so that sums are exact in any order."""
    random = np.random.default_rng(seed)

    def values(*shape):
        return random.integers(-4, 5, shape).astype(np.float64)

    makers = dict.fromkeys("abcd", lambda: values(length)) | dict.fromkeys("ABC", lambda: values(side, side))
    makers |= dict.fromkeys("uv", lambda: values(side))
    makers |= dict(at=lambda: random.integers(0, length, length), perm=lambda: random.permutation(length))
    makers |= dict(key=lambda: random.integers(0, side, length), k=lambda: 3, g=lambda: 0.5)
    makers |= dict(ptr=lambda: np.r_[0, np.sort(random.integers(0, length, side - 1)), length])
    return {name: makers[name]() for name in inspect.signature(function).parameters}


# Dependences


@loop
def add_one(a, b):
    for i in range(len(a)):
        a[i] = b[i] + 1


@loop
def odd_from_even(a, b):
    for i in range(1, len(a), 2):
        a[i] = a[i - 1] + b[i]


@loop
def backwards_with_a_shift(a, b):
    for i in range(len(a) - 2, -1, -1):
        a[i + 1] = a[i] + b[i]


@loop
def read_ahead(a, b):
    for i in range(len(a) - 1):
        a[i] = a[i + 1] + b[i]


@loop
def read_ahead_by_a_number(a, b, k):
    for i in range(len(a) - k):
        a[i] = a[i + k] + b[i]


@loop
def from_the_first(a, b):
    for i in range(1, len(a)):
        a[i] = a[0] + b[i]


@loop
def from_the_other_half(a, b):
    half = len(a) // 2
    for i in range(half):
        a[i + half] = a[i] + b[i]


@loop
def spread_out(a, b, c):
    for i in range(len(a) // 2):
        a[2 * i] = c[i] * b[i] + b[i]


@loop
def mirror_a_triangle(A, B):
    for i in range(len(A)):
        for j in range(i):
            A[i, j] = A[j, i] + B[i, j]


@loop
def down_the_diagonals(A, B):
    for i in range(1, len(A)):
        for j in range(1, len(A)):
            A[i][j] = A[i - 1][j - 1] + B[i][j]


@loop
def forward_substitution(u, A):
    for j in range(len(u)):
        for i in range(j + 1, len(u)):
            u[i] = (u[i] - A[j, i] * u[j]) % 7


@loop
def unrolled_by_hand(a):
    for i in range(0, len(a) - 3, 3):
        a[i] = a[i + 1] * a[i]
        a[i + 1] = a[i + 2] * a[i + 1]
        a[i + 2] = a[i + 3] * a[i + 2]


@loop
def flattened(a, A):
    n = min(len(A), len(a) // len(A))
    for i in range(n):
        for j in range(len(A)):
            a[i * len(A) + j] += A[i, j]


# Induction variables


@loop
def index_in_a_local(a, b):
    for i in range(len(a) - 1):
        j = i + 1
        a[i] = a[j] + b[i]


@loop
def counted_alongside(a, b):
    j = 0
    for i in range(len(a) // 2):
        j += 1
        a[j] = b[i]
        j += 1
        a[j - 2] = -b[i]
    return j


@loop
def counted_through_two_loops(A, B):
    flat = np.empty(A.size)
    position = 0
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            flat[position] = A[i, j] * B[i, j]
            position += 1
    return flat


@loop
def counted_down(a, b):
    j = len(b)
    for i in range(len(a)):
        j -= 1
        a[i] += b[j]


@loop
def while_with_a_counter(a, b):
    i = 0
    while i < len(a):
        a[i] += 2 * b[i]
        i += 1
    return i


@loop
def the_one_before(a, b):
    before = len(a) - 1
    for i in range(len(a)):
        a[i] = (b[i] + b[before]) * 0.5
        before = i


@loop
def two_values_before(a, b):
    x, y = b[-1], b[-2]
    for i in range(len(a)):
        a[i] = b[i] + x + y
        y = x
        x = b[i]


@loop
def from_the_end(a, b):
    for i in range(len(a)):
        a[i] = b[i - 1] - b[-i]


# Statements in another order, distribution and interchange


@loop
def reordered(a, b, c, d):
    for i in range(1, len(a) - 1):
        a[i] = b[i - 1] + c[i] * d[i]
        b[i] = b[i + 1] - d[i]


@loop
def needs_a_temporary(a, b, c, d):
    for i in range(len(a) - 1):
        a[i] = b[i] * c[i] * d[i]
        b[i] = a[i] * a[i + 1] * d[i]


@loop
def a_map_beside_a_recurrence(a, b, c, d):
    for i in range(1, len(a)):
        a[i] += c[i] * d[i]
        b[i] = b[i - 1] + a[i] + d[i]


@loop
def down_each_column(A, B):
    for j in range(A.shape[1]):
        for i in range(1, A.shape[0]):
            A[i, j] = A[i - 1, j] + B[i, j]


@loop
def imperfectly_nested(u, v, A, B):
    for j in range(len(u)):
        u[j] += v[j] * v[j]
        for i in range(1, len(u)):
            A[i, j] = A[i - 1, j] + B[i, j] * u[j]


@loop
def matrix_product(A, B):
    out = np.zeros_like(A)
    for i in range(len(A)):
        for p in range(len(A)):
            for j in range(len(A)):
                out[i, j] += A[i, p] * B[p, j]
    return out


# Locals


@loop
def one_local_twice(a, b, c, d):
    for i in range(len(a)):
        t = a[i] + b[i]
        a[i] = t + c[i]
        t = c[i] * d[i]
        b[i] = t - a[i]
    return t


@loop
def swap_elements(a, b):
    for i in range(len(a)):
        a[i], b[i] = b[i], a[i]


@loop
def reverse_in_place(a):
    n = len(a)
    for i in range(n // 2):
        a[i], a[n - 1 - i] = a[n - 1 - i], a[i]


@loop
def a_local_array(A):
    out = np.empty(len(A))
    for i in range(len(A)):
        row = np.zeros(A.shape[1])
        for j in range(A.shape[1]):
            row[j] = A[i, j] * A[i, j]
        out[i] = sum(row[j] * row[-1 - j] for j in range(len(row)))
    return out


@loop
def softmax_of_rows(A):
    out = np.empty_like(A)
    for i, row in enumerate(A):
        top = max(row)
        total = 0.0
        for j in range(len(row)):
            out[i, j] = 2.0 ** (row[j] - top)
            total += out[i, j]
        for j in range(len(row)):
            out[i, j] /= total
    return out


# Branches


@loop
def only_the_positive(a, b, c):
    for i in range(len(a)):
        if b[i] > 0:
            a[i] += b[i] * c[i]


@loop
def three_ways(a, b, c):
    out = np.empty_like(a)
    for i in range(len(a)):
        if a[i] < 0:
            out[i] = b[i]
        elif a[i] == 0:
            out[i] = c[i]
        else:
            out[i] = b[i] * c[i]
    return out


@loop
def changes_its_own_condition(a, b, c):
    for i in range(len(a)):
        if a[i] > b[i]:
            a[i] = b[i] - 1
            if c[i] > a[i]:
                c[i] += 1
        else:
            b[i] = a[i] + c[i]


@loop
def skips_some(a, b):
    for i in range(len(a)):
        if b[i] == 0:
            continue
        t = a[i] / b[i]
        if t < 0:
            continue
        a[i] = t


@loop
def split_at_the_middle(a, b, c):
    for i in range(len(a)):
        a[i] += b[i] if i < len(a) // 2 else c[i]


@loop
def branch_around_a_loop(A, B):
    for j in range(len(A)):
        if A[0, j] > 0:
            for i in range(1, len(A)):
                A[i, j] = A[i - 1, j] + B[i, j]


def clamp(value, low, high):
    if value < low:
        return low
    if value > high:
        return high
    return value


@loop
def calls_a_function(a, b):
    for i in range(len(a)):
        a[i] = clamp(a[i] + b[i], -2, 3)


# Folds


@loop
def dot_product(a, b):
    total = 0.0
    for x, y in zip(a, b, strict=False):
        total += x * y
    return total


@loop
def sum_of_the_positive(a):
    total, count = 0.0, 0
    for x in a:
        if x > 0:
            total += x
            count += 1
    return total, count


@loop
def product(a):
    total = 1.0
    for i in range(len(a)):
        total *= 1 if a[i] > -4 else -1
    return total


@loop
def both_extremes(a):
    low, high = math.inf, -math.inf
    for i in range(len(a)):
        if a[i] < low:
            low = a[i]
        high = max(high, a[i])
    return low, high


@loop
def where_the_largest_is(a):
    best, where = a[0], 0
    for i in range(1, len(a)):
        if abs(a[i]) > best:
            best = abs(a[i])
            where = i
    return best, where


@loop
def where_the_least_is_last(a):
    best, where = math.inf, -1
    for i in range(len(a)):
        if a[i] <= best:
            where, best = i, a[i]
    return where


@loop
def where_the_largest_is_in_a_matrix(A):
    best, row, column = -math.inf, -1, -1
    for i in range(len(A)):
        for j in range(len(A)):
            if A[i, j] > best:
                best, row, column = A[i, j], i, j
    return best, row, column


@loop
def nearest_rows(A, B):
    out = np.empty(len(A), np.int64)
    for i in range(len(A)):
        best = math.inf
        out[i] = -1
        for j in range(len(B)):
            distance = sum((A[i, p] - B[j, p]) ** 2 for p in range(A.shape[1]))
            if distance < best:
                best = distance
                out[i] = j
    return out


@loop
def a_map_and_two_sums(a, b, c, d):
    total = 0.0
    for i in range(len(a)):
        a[i] = c[i] + d[i]
        total += a[i]
        b[i] = c[i] - d[i]
        total += b[i]
    return total


@loop
def last_negative(a):
    where = -1
    for i in range(len(a)):
        if a[i] < 0:
            where = i
    return where


@loop
def sum_of_a_triangle(A):
    total = 0.0
    for i in range(len(A)):
        for j in range(i + 1, len(A)):
            total += A[i, j]
    return total


@loop
def convolution(a, b):
    out = np.zeros(len(a) - 4)
    for i in range(len(out)):
        for j in range(5):
            out[i] += a[i + 4 - j] * b[j]
    return out


# Recurrences


@loop
def running_sum(a, b):
    total = 0.0
    for i in range(len(a)):
        total += a[i]
        b[i] = total
    return total


@loop
def discounted(a, g):
    out = np.empty_like(a)
    s = 0.0
    for t in reversed(range(len(a))):
        s = a[t] + g * s
        out[t] = s
    return out


@loop
def second_order(a, g):
    for i in range(2, len(a)):
        a[i] += g * a[i - 1] - 0.25 * a[i - 2]


@loop
def last_positive_so_far(a, b):
    held = 0.0
    for i in range(len(a)):
        if a[i] > 0:
            held = a[i]
        b[i] += held


@loop
def drawdown(a):
    level, peak, worst = 0.0, 0.0, 0.0
    for x in a:
        level += x
        peak = max(peak, level)
        worst = min(worst, level - peak)
    return worst


# Searches and compactions


@loop
def first_above(a, b):
    found = -1
    for i in range(len(a)):
        if a[i] + b[i] > 7:
            found = i
            break
    return found


@loop
def returns_from_a_search(a, b):
    for i in range(len(a)):
        if a[i] == 4 and b[i] == -4:
            return i, a[i] - b[i]
    return -1, 0.0


@loop
def updates_until_a_stop(a, b, c):
    for i in range(len(a)):
        a[i] += b[i]
        if b[i] + c[i] < -7:
            break


@loop
def is_any_too_large(a, b):
    return any(x * y > 16 for x, y in zip(a, b, strict=False))


@loop
def pack(a, b):
    out = np.zeros_like(a)
    n = 0
    for i in range(len(a)):
        if b[i] > 0:
            out[n] = a[i]
            n += 1
    return out, n


@loop
def unpack(a, b):
    j = -1
    for i in range(len(a)):
        if a[i] > 0:
            j += 1
            a[i] = b[j]


@loop
def first_in_each_row(A):
    out = np.full(len(A), -1)
    for i in range(len(A)):
        for j in range(len(A)):
            if A[i, j] > 3:
                out[i] = j
                break
    return out


@loop
def collatz(at):
    out = np.empty_like(at)
    total = 0
    for i in range(len(at)):
        n, steps = at[i] % 50 + 1, 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
            total += 1
        out[i] = steps
    return out, total


@loop
def binary_searches(ptr, at):
    out = np.empty_like(at)
    for i in range(len(at)):
        low, high = 0, len(ptr)
        while low < high:
            middle = (low + high) // 2
            if ptr[middle] <= at[i]:
                low = middle + 1
            else:
                high = middle
        out[i] = low
    return out


# Indirection


@loop
def gather(a, b, at):
    for i in range(len(a)):
        a[i] += 2 * b[at[i]]


@loop
def permute(a, b, perm):
    for i in range(len(a)):
        a[perm[i]] = b[i]


@loop
def histogram(u, a, key):
    for i in range(len(a)):
        old = u[key[i]]
        u[key[i]] = old + a[i]


@loop
def both_ends_of_each_edge(a, b, at, perm):
    for i in range(len(at)):
        a[at[i]] += b[i]
        a[perm[i]] -= b[i]


@loop
def largest_for_each_key(u, a, key):
    for i in range(len(a)):
        if a[i] > u[key[i]]:
            u[key[i]] = a[i]


@loop
def sparse_product(a, key, ptr, u):
    out = np.empty(len(ptr) - 1)
    for i in range(len(out)):
        total = 0.0
        for p in range(ptr[i], ptr[i + 1]):
            total += a[p] * u[key[p]]
        out[i] = total
    return out


@loop
def sparse_product_transposed(a, key, ptr, u, v):
    for i in range(len(ptr) - 1):
        for p in range(ptr[i], ptr[i + 1]):
            v[key[p]] += a[p] * u[i]


@loop
def scale_each_segment(a, ptr, u):
    for i in range(len(ptr) - 1):
        for p in range(ptr[i], ptr[i + 1]):
            a[p] *= u[i]


@loop
def normalise_each_segment(a, b, ptr):
    for i in range(1, len(ptr)):
        first, end = ptr[i - 1], ptr[i]
        largest = 1.0
        for p in range(first, end):
            largest = max(largest, abs(a[p]))
        for p in range(first, end):
            b[p] = a[p] / largest


@loop
def sum_along_each_segment(a, b, ptr):
    for i in range(len(ptr) - 1):
        total = 0.0
        for p in range(ptr[i], ptr[i + 1]):
            total += a[p]
            b[p] = total


@loop
def in_blocks(a, k):
    for first in range(0, len(a) - k, k):
        for i in range(first, first + k):
            a[i] *= 2


@loop
def counts_its_changes(a, b):
    changes = 0
    for i in range(len(a)):
        v = a[i]
        while v > 1:
            v /= 2
        if b[i] != v:
            changes += 1
            b[i] = v
    return changes


@loop
def keeps_only_the_position(a):
    best = 0
    for i in range(1, len(a)):
        if abs(a[i]) > abs(a[best]):
            best = i
    return best


# Parallel loops inside a serial one


@loop
def three_levels_in_turn(a, b, c, k):
    for _ in range(k + 4):
        for i in range(1, len(a) - 1):
            c[i] = b[i - 1] + b[i + 1] - a[i]
        oldest = a
        a = b
        b = c
        c = oldest
    return b[1]


@loop
def relaxes_to_a_tolerance(a, b):
    for sweep in range(100):  # noqa: B007
        change = 0.0
        for i in range(1, len(a) - 1):
            b[i] = (a[i - 1] + a[i + 1]) / 4
            change = max(change, abs(b[i] - a[i]))
        if change < 0.2:
            break
        a, b = b, a
    return sweep


@loop
def diffuses(a, k):
    old, new = a.copy(), a.copy()
    for _ in range(2 * k + 1):
        for i in range(1, len(a) - 1):
            new[i] = (old[i - 1] + old[i + 1]) / 2
        old, new = new, old
    return old


@loop
def halves_until_small(a):
    steps = 0
    while max(abs(x) for x in a) > 0.1:
        for i in range(len(a)):
            a[i] /= 2
        steps += 1
    return steps


@loop
def shortest_paths(A):
    far = np.empty_like(A)
    for i in range(len(A)):
        for j in range(len(A)):
            far[i, j] = abs(A[i, j]) + (i != j)
    near = np.empty_like(A)
    for p in range(len(A)):
        for i in range(len(A)):
            for j in range(len(A)):
                near[i, j] = min(far[i, j], far[i, p] + far[p, j])
        far, near = near, far
    return far


# What has no summary, and so gets guesses at best


@loop
def chases_pointers(at):
    position, steps = 0, 0
    for _ in range(len(at)):
        position = at[position]
        steps += position % 2
    return position, steps


@loop
def nonlinear(a):
    s = 0.0
    for i in range(len(a)):
        s = (s * s + a[i]) % 5
        a[i] = s


@in_order
def insertion_sort(u):
    for i in range(1, len(u)):
        value, j = u[i], i - 1
        while j >= 0 and u[j] > value:
            u[j + 1] = u[j]
            j -= 1
        u[j + 1] = value


@in_order
def sieve(at):
    is_prime = np.ones(len(at), np.bool_)
    for i in range(2, len(at)):
        if is_prime[i]:
            for j in range(i * i, len(at), i):
                is_prime[j] = False
    return is_prime
