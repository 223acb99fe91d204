"""The gradients of random programs agree with finite differences, and each device gives the interpreter's.

RICCI_TEST_SEEDS=first:end chooses other programs, and runs each of them on every backend.
"""

import os

import backends
import numpy as np
import pytest
import random_programs
import random_tensors
from gradients import check_by_differences, gradient_of, is_inexact, noise_like, outputs_of

import ricci
from ricci._call.backward import needed_by_gradient
from ricci._call.signature import Call

CHOSEN = os.environ.get("RICCI_TEST_SEEDS")
SEEDS = range(*map(int, (CHOSEN or "0:240").split(":")))


class Smooth(random_programs.Program):
    families = ("real", "real", "complex")
    extents = (0, 1, 2, 3, 4, 5, 7, 12, 20)
    most_points = 300

    def draw_dtype(self):
        return self.pick(["float64", "complex128"]) if self.family == "complex" else "float64"

    def target(self, axes):
        return self.array(axes, "target", "complex128" if self.family == "complex" else None)

    def leaf(self, scope):
        shapes = ["{}"] * 6 + ["sin({})", "tanh({} / 4)"]
        return self.pick(shapes).format(super().leaf(scope))


def draw(seed):
    """Data with no ties, at which the program is smooth."""
    random = np.random.default_rng(seed)
    program = random_tensors.Program(seed // 8) if seed % 8 == 0 else Smooth(seed)
    arguments = program.arguments(0)
    for name, value in arguments.items():
        if isinstance(value, np.ndarray) and (seed % 8 == 0 or is_inexact(value)):
            whole = np.nan_to_num(value.astype(complex if value.dtype.kind == "c" else float), posinf=1, neginf=-1)
            whole = whole[(slice(9),) * whole.ndim] if seed % 8 == 0 and "+k" not in program.source else whole
            arguments[name] = np.asarray(0.6 * whole + 0.3 * noise_like(whole, random))
    return program, arguments, random


def some_of(arguments, random):
    names = [name for name, value in arguments.items() if is_inexact(value)]
    return [name for name in names if random.random() < 0.8] or names


def check_unneeded_values_are_unread(kernel, arguments, wanted, given, random):
    """What a framework drops, before it knows which results will have a gradient."""
    needed = needed_by_gradient(kernel, tuple(wanted), Call(kernel, arguments).stand_ins())
    seeds = [name for name in given if name.startswith("grad ")]
    kept = {
        f"result {name}": y for name, y in outputs_of(kernel, arguments, True).items() if f"result {name}" in needed
    }
    kept |= {
        name: given[name] for name in random.choice(seeds, random.integers(len(seeds)) + 1, replace=False).tolist()
    }
    assert set(gradient_of(kernel, wanted)._reads(arguments | kept)[0]) <= needed


def refusal_of(function, *arguments, **named):
    """Its result, and else the error, which must be one that a user can cause."""
    try:
        return function(*arguments, **named), None
    except ricci.Error as error:
        if not isinstance(error, ValueError | TypeError | IndexError):
            raise
        return None, error


def checked_draw(seed):
    """The first program from this seed that has a gradient, once the interpreter's has been checked."""
    for attempt in range(20):
        program, arguments, random = draw(seed + 8000 * attempt)
        options = program.options | dict(check="now")
        kernel, wanted = backends.REFERENCE.kernel(program.source, **options), some_of(arguments, random)
        print(program.source, options, wanted, {name: np.shape(value) for name, value in arguments.items()}, sep="\n")
        if not wanted or not refusal_of(outputs_of, kernel, arguments)[0]:
            continue
        checked, error = refusal_of(check_by_differences, kernel, arguments, wanted, random, saved=seed % 2 == 1)
        if checked:
            return program.source, options, arguments, wanted, random, checked
        assert "cannot be differentiated inside a block" in str(error)
    pytest.fail("none of these programs has a gradient")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.sweep
def test_random_gradient(seed):
    source, options, arguments, wanted, random, (backward, given, expected) = checked_draw(seed)
    chosen = backends.COMPILED if CHOSEN else backends.COMPILED[seed // 6 % 4 :][: seed % 6 == 0]
    for backend in chosen:
        print("on", backend.name)
        compiled = gradient_of(backend.kernel(source, **options), wanted, trusted=True)
        for actual, gradient in zip(backend.call(compiled, given), expected, strict=True):
            np.testing.assert_allclose(actual, gradient, rtol=1e-9, atol=1e-9 * np.abs(gradient).max(initial=1))

    check_unneeded_values_are_unread(backends.REFERENCE.kernel(source, **options), arguments, wanted, given, random)
    check_by_differences(backward, given, some_of(given, random), random, saved=seed % 4 == 1)
