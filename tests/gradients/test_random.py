"""The derivatives of random programs agree with finite differences, and their batches with a call for each example.
Each device gives what the interpreter does.
"""

import dataclasses
import re

import backends
import numpy as np
import pytest
import random_functions
import random_programs
import random_sequences
import random_tensors
import random_windows
from gradients import (
    assert_close,
    check_batch,
    check_by_differences,
    check_tangents,
    gradient_of,
    is_inexact,
    noise_like,
    outputs_of,
)
from seeds import CHOSEN, seeds

import ricci
from ricci._call.backward import needed_by_gradient
from ricci._call.signature import Call

SEEDS = seeds(240)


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
    weights = [name for name in given if name.startswith("grad ")]
    kept = {
        f"result {name}": y for name, y in outputs_of(kernel, arguments, True).items() if f"result {name}" in needed
    }
    kept |= {
        name: given[name] for name in random.choice(weights, random.integers(len(weights)) + 1, replace=False).tolist()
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
            assert_close(actual, gradient)

    check_unneeded_values_are_unread(backends.REFERENCE.kernel(source, **options), arguments, wanted, given, random)
    check_by_differences(backward, given, some_of(given, random), random, saved=seed % 4 == 1)


def smooth_call(seed):
    """A kernel for the interpreter and its arguments, from each generator in turn."""
    random = np.random.default_rng(seed)
    if seed % 6 == 5:
        function = random_functions.Function(seed // 6)
        print(function.source)
        kernel, arguments = backends.REFERENCE.jit(function.compiled())._program(**function.arguments())
        return kernel, {k: v + 0.3 * noise_like(v, random) if is_inexact(v) else v for k, v in arguments.items()}
    if seed % 6 < 3:
        program, arguments, _ = draw(seed // 6 * 3 + seed % 6)
    else:
        program = (random_windows if seed % 6 == 3 else random_sequences).Program(seed // 6, smooth=True)
        arguments = program.arguments(0)
    print(program.source, program.options, sep="\n")
    return backends.REFERENCE.kernel(program.source, **program.options | dict(check="now")), arguments


def examples_of(arguments, random):
    """Some arrays, and up to three examples that differ in those."""
    arrays = [name for name, value in arguments.items() if isinstance(value, np.ndarray)]
    batched = [name for name in arrays if random.random() < 0.5] or arrays[-1:]

    def other(value):
        return np.asarray(value + 0.3 * noise_like(value, random) if is_inexact(value) else np.roll(value, 1))

    others = [arguments | {name: other(arguments[name]) for name in batched} for _ in range(random.integers(3))]
    return [*others, arguments], batched


def checked_transform(kind, kernel, arguments, random):
    if kind == "batch":
        return check_batch(kernel, *examples_of(arguments, random))[:2]
    check = check_by_differences if kind == "gradient" else check_tangents
    return check(kernel, arguments, some_of(arguments, random), random, saved=random.random() < 0.5)[:2]


def can_be_transformed(kernel, arguments):
    outputs, _ = refusal_of(outputs_of, kernel, arguments)
    size = sum(np.size(value) for value in arguments.values())
    is_tame = outputs and all(np.all(np.abs(output) < 1e6) for output in outputs.values())
    return is_tame and size < 4000 and any(map(is_inexact, arguments.values()))


def on(backend, kernel):
    """Derivatives are trusted, as they are in PyTorch and JAX."""
    trusted = any(kind != "batch" for kind, _ in kernel._recipe.transforms)
    return dataclasses.replace(
        kernel._recipe, interpret=backend.interpret, tuning=backend.tuning, trusted=trusted
    ).kernel()


# What an example's own subscripts or length may do, and the limits of gradients.
REFUSALS = "out of bounds|over nothing|no item at|length of its own|inside a block|tangent of its gradient"


@pytest.mark.parametrize("seed", seeds(144))
@pytest.mark.sweep
def test_transforms_in_a_random_order(seed):
    random = np.random.default_rng(seed)
    calls = (smooth_call(seed + 6000 * attempt) for attempt in range(20))
    kernel, arguments = next(call for call in calls if can_be_transformed(*call))
    for kind in random.choice(["tangent", "batch", "gradient"], random.integers(1, 4), p=[0.4, 0.35, 0.25]):
        print(kind, {name: np.shape(value) for name, value in arguments.items()})
        checked, error = refusal_of(checked_transform, kind, kernel, arguments, random)
        if error:
            assert re.search(REFUSALS, str(error)), error
            continue
        kernel, arguments = checked
        if not can_be_transformed(kernel, arguments):
            break
    expected = outputs_of(kernel, arguments, True)
    print(kernel._recipe.transforms)
    for backend in [backends.RAISED_TINY, *backends.COMPILED[seed // 7 % 4 :][: seed % 7 == 0]]:
        print("on", backend.name)
        found = outputs_of(on(backend, kernel), arguments, True, backend)
        for name, output in expected.items():
            assert_close(found[name], output)
    for device in ("cpu", "cuda"):
        assert on(backends.CPU, kernel).explain(device, **arguments)
