"""What ricci tells array libraries of a call holds for random programs."""

import re

import backends
import numpy as np
import pytest
from compare import assert_same, is_exact, widened
from oracle import check, families

import ricci
from ricci import _arrays
from ricci._arrays.library import NUMPY, Library
from ricci._call.signature import Call


class Weak:
    """A number in an array with no axes, as JAX traces one."""

    def __init__(self, number, dtype=None):
        self.array = np.array(number, dtype)


class Adapter(Library):
    def describe(self, name, array):
        return NUMPY.describe(name, array.array)._replace(weak=True)


LIBRARY = Adapter()
_arrays.ADAPTERS[__name__, "Weak"] = __name__


def small_programs(count):
    """Those that run: each with its kernel, its arguments and its results."""
    for program in map(families.program, range(count)):
        if program.work <= 2000 and program.samples is None:
            try:
                kernel = backends.REFERENCE.kernel(program.source, **program.options)
                yield program, kernel, check.arguments_of(program), kernel(**check.arguments_of(program))
            except ricci.Error:
                continue


def assert_near(actual, expected):
    sizes = [0] if is_exact(expected.dtype) else np.abs(widened(expected))
    assert_same(actual, expected, 64, np.max(sizes, where=np.isfinite(sizes), initial=0))


def test_a_slice_of_a_batch_gives_that_slice_of_the_results():
    count = 0
    for program, kernel, arguments, whole in small_programs(2000):
        for batch in Call(kernel, arguments).batches():

            def tail(name, value, batch=batch):
                return value[(slice(None),) * batch[name] + (slice(1, None),)] if name in batch else value

            if next(arguments[name].shape[batch[name]] for name in batch if name in arguments) < 2:
                continue
            part = kernel(**{name: tail(name, value) for name, value in check.arguments_of(program).items()})
            for name, got, expected in zip(program.results, part, whole, strict=True):
                assert_near(got, tail(name, expected))
            count += 1
    assert count > 30


def test_a_call_that_is_checked_as_it_runs_is_known_to_be():
    counts = {True: 0, False: 0}
    for _, kernel, arguments, _ in small_programs(1000):
        can_fail = Call(kernel, arguments).can_fail
        assert can_fail or "checked as it runs" not in kernel.explain(**arguments), kernel
        counts[can_fail] += 1
    assert min(counts.values()) > 50


def test_a_number_in_a_weak_array_gives_what_the_number_gives():
    count = 0
    for program, kernel, _, expected in small_programs(2000):
        if not program.scalars:
            continue
        weak = {name: Weak(number) for name, number in program.scalars.items()}
        try:
            results = kernel(**check.arguments_of(program) | weak)
        except ricci.Error:  # a range needs the number on the host
            continue
        for got, wanted in zip(results, expected, strict=True):
            assert_near(got, wanted)
        count += 1
    assert count > 50


@pytest.mark.parametrize(
    "body, dtype, expected",
    [
        ("x[i] * n", "float32", np.float32([3, 6])),
        ("x[i] * (n / 2 + g * n)", "float16", np.float16([3, 6])),
        ("x[i] * n", "int8", np.int8([3, 6])),
        ("x[i] + (n + i)", "int8", np.int64([4, 6])),
        ("x[i] / 2 ** (11 * n) * (n * 2**30 + n * 2**30)", "float32", np.float32([0.75, 1.5])),
        ("x[i] * n * 100", "int32", np.int32([300, 600])),
        ("n * n if x[i] > 1 else 0", "int8", np.int32([0, 9])),
        ("x[i] * g", "uint8", np.float32([0.5, 1])),
        ("g * (i + n) if x[i] > 1 else 0", "int8", np.float32([0, 2])),
        ("x[i] == almost", "float16", np.bool([True, False])),
    ],
)
def test_weak_arrays_of_32_bits(body, dtype, expected):
    numbers = dict(n=Weak(3, "int32"), g=Weak(0.5, "float32"), almost=Weak(1.0001, "float32"))
    used = {name: numbers[name] for name in re.findall(r"\w+", body) if name in numbers}
    assert_same(ricci.run(f"y[i] = {body}", x=np.array([1, 2], dtype), **used), expected, 0)


@pytest.mark.parametrize("source", ["y[i] = x[i] + n", "x[i] = n", "y[i] = (x[i-1] - n) ?? x[i]"])
@pytest.mark.parametrize("dtype, number", [("int8", 128), ("uint32", -1)])
def test_a_weak_integer_must_fit(source, dtype, number):
    with pytest.raises(ValueError, match=f"does not fit in {dtype}"):
        ricci.run(source, x=np.ones(2, dtype), n=Weak(number, "int32"))


def test_a_name_for_a_weak_integer_narrows_nothing():
    named, x, n = "m = n * 99; y[i] = x[i] * m", np.uint8([1, 2]), Weak(2, "int32")
    assert_same(ricci.run(named, x=x, n=n), np.int32([198, 396]))
    assert_same(ricci.run(named, x=np.float16(x), n=n), np.float16([198, 396]))
    assert_same(ricci.run(named, x=np.float32(x), n=Weak(2**30, "int32")), np.float32(x) * (99 << 30))
    with pytest.raises(ValueError, match="does not fit in int32"):
        ricci.run("y = n * n", n=Weak(2**16, "int32"))
