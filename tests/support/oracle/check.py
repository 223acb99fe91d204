"""Runs a program's loops, and compares ricci's results, errors and gradients with theirs."""

import cmath
import collections
import dataclasses
import functools
import math
import re

import device
import numpy as np
from gradients import gradient_of

import ricci
from oracle import balls, data, loops
from oracle.balls import FORMATS, Ball, Run, Unsure
from oracle.dtypes import HALVES, numpy_type

SLACK = 4  # times a ball's radius
# The generator cannot tell when these apply. Any other refusal is a failure.
REFUSALS = ["always has a value", "cannot be differentiated inside a block"]


class Refused(Exception):
    pass


def call(function, *arguments):
    """Its result, or else its error, which must be one that a user can cause."""
    try:
        return function(*arguments), None
    except ricci.Error as error:
        if any(text in str(error) for text in REFUSALS):
            raise Refused from None
        if not re.match("a subscript of .* is out of bounds|this reduction is over nothing", str(error)):
            raise
        return None, error


def arguments_of(program, with_values=True):
    random = np.random.default_rng(program.seed) if with_values else None
    return {name: given.make(random) for name, given in program.arguments.items()} | program.scalars


def wanted_of(program):
    inexact = [name for name, given in program.arguments.items() if given.dtype in FORMATS]
    has_result = any(program.targets[name].type.is_inexact for name in program.results)
    return [name for k, name in enumerate(inexact) if k == 0 or (program.seed + k) % 5] * has_result


@dataclasses.dataclass
class Expected:
    arrays: dict
    error: loops.NoValue | None = None
    is_open: bool = False  # the loops have met a choice that the rules leave open, and stopped
    keeps_zero_signs: bool = True
    seeds: dict = dataclasses.field(default_factory=dict)  # the gradients of the results, if there is a gradient


def run_loops(program, with_gradient):
    arguments, wanted = arguments_of(program), wanted_of(program) if with_gradient and program.has_gradient else []
    names = vars(loops) | program.scalars | dict(balls=balls)
    for name, given in program.arguments.items():
        names[name] = loops.Array(name, given.dtype, given.shape, arguments[name])
        names[name].is_active = name in wanted
    saved = []

    def end(*targets):
        for target in targets:
            if target.dtype in HALVES and (target.given is not None or not program.options["regroup"]):
                target.round()

    def begin(*targets):
        saved[:] = [(target, dict(target.written)) for target in targets]

    loops.position.clear()
    Run.tape, Run.has_tied_zeros, expected = [] if wanted else None, False, Expected({})
    try:
        exec(compile("\n".join(program.code), "loops", "exec"), names := names | dict(begin=begin, end=end))
    except loops.NoValue as error:
        expected.error = error
        for target, before in saved:
            target.written = before
    except Unsure:
        expected.is_open = True
    tape, Run.tape = Run.tape, None
    arrays = expected.arrays = {name: names[name] for name in (*program.arguments, *program.targets)}
    expected.keeps_zero_signs = program.keeps_zero_signs and not Run.has_tied_zeros
    is_sure = not any(value is Unsure for array in arrays.values() for value in array.written.values())
    expected.is_open |= not is_sure and program.may_fail
    if expected.error and not saved:
        expected.arrays = {}  # a block that fails may have done any part of its work
    if wanted and is_sure and not expected.error and not expected.is_open:
        pull_back(program, expected, tape)
    return expected


def pull_back(program, expected, tape):
    random = np.random.default_rng(program.seed)
    for name in program.results:
        array = expected.arrays[name]
        if array.dtype not in FORMATS:
            continue
        seed = expected.seeds[name] = np.zeros(array.shape, numpy_type(array.dtype))
        drawn = np.asarray(data.numbers(array.dtype, "tame")(random, array.shape))
        elements = array.written if array.given is None else array.read | array.written
        for at, value in elements.items():
            seed[at] = drawn[at]
            part = balls.exact(drawn[at].item(), value.format)
            value.adjoint = balls.add(value.adjoint, part) if value.adjoint else part
    balls.run_backwards(tape)


def holds(ball, actual, dtype, signed, slack=0.0):
    if not cmath.isfinite(ball.value):
        return actual == ball.value or (math.isnan(ball.value) and math.isnan(actual))
    radius = SLACK * ball.radius + slack * ball.size
    if dtype in HALVES:
        return loops.to_half(ball.value - radius, dtype) <= actual <= loops.to_half(ball.value + radius, dtype)
    if signed and radius == 0 and actual == 0 and not ball.format.is_complex:
        return ball.value == 0 and math.copysign(1, actual) == math.copysign(1, ball.value)
    return abs(actual - ball.value) <= radius


def plain(array):
    return array.astype(np.float32) if array.dtype.name in HALVES else array


def compare(array, actual, signed, counts):
    assert (actual.dtype.name, actual.shape) == (array.dtype, array.shape), (
        f"{array.name} is {actual.dtype}{actual.shape}"
    )
    values = plain(actual)
    for at, value in array.written.items():
        counts["open" if value is Unsure else "elements"] += 1
        if value is not Unsure:
            got = values[at].item()
            is_right = holds(value, got, array.dtype, signed) if isinstance(value, Ball) else got == value
            assert is_right, f"{array.name}{list(at)} is {got!r}, and should be {value!r}"
    if array.given is not None:
        rest = np.ones(array.shape, bool)
        for at in array.written:
            rest[at] = False
        assert actual[rest].tobytes() == array.given[rest].tobytes(), f"{array.name} has changed where nothing wrote"


def compare_gradient(array, actual, slack, counts):
    assert (actual.dtype.name, actual.shape) == (array.dtype, array.shape)
    values, rest = plain(actual), np.ones(array.shape, bool)
    for at, value in array.read.items():
        rest[at] = value.adjoint is None
        if isinstance(value.adjoint, Ball):
            counts["gradient elements"] += 1
            got = values[at].item()
            assert holds(value.adjoint, got, array.dtype, False, slack), (
                f"the gradient of {array.name}{list(at)} is {got!r}, and should be {value.adjoint!r}"
            )
    return values[rest]


def check_results(program, expected, backend, counts):
    arguments = arguments_of(program)
    kernel = backend.kernel(program.source, **program.options)
    results, error = call(backend.call, kernel, arguments)
    if expected.is_open:
        counts["open programs"] += 1
        return
    if error or expected.error:
        counts["errors"] += 1
        assert error and expected.error, f"the loops give {expected.error and vars(expected.error)}, and ricci {error}"
        array, position = expected.error.array, expected.error.position
        what = f"a subscript of {array} is out of bounds" if array else "this reduction is over nothing"
        headline = re.sub(r", and so has no value| \(line \d+\)", "", str(error).splitlines()[0])
        assert headline == what + (position and f" at {position}"), (
            f"{headline}, where the loops have {what} {position}"
        )
    actual = {name: value for name, value in arguments.items() if name in program.targets}
    actual |= {} if error else dict(zip(program.results, results, strict=True))
    for name in actual.keys() & expected.arrays.keys():
        compare(expected.arrays[name], actual[name], expected.keeps_zero_signs, counts)
    if expected.seeds:
        check_gradient(program, expected, backend, kernel, actual, counts)


def check_gradient(program, expected, backend, kernel, results, counts):
    wanted, given = wanted_of(program), arguments_of(program)
    given |= {f"grad {name}": seed for name, seed in expected.seeds.items()}
    given |= {f"result {name}": results[name] for name in expected.seeds if program.seed % 3}
    gradients, error = call(backend.call, gradient_of(kernel, wanted, trusted=program.seed % 4 > 0), given)
    assert error is None, error
    counts["gradients"] += 1
    # A gradient may read a half array as it was stored.
    slack = 2.0**-6 if any(target.type.name in HALVES for target in program.targets.values()) else 0.0
    for name, gradient in zip(wanted, gradients, strict=True):
        unread = compare_gradient(expected.arrays[name], gradient, slack, counts)
        assert not unread.any(), f"the gradient of {name} is not 0 where nothing reads it"


def described(check):
    """Adds the program and its loops to any failure."""

    @functools.wraps(check)
    def described_check(program, *arguments):
        try:
            return check(program, *arguments)
        except Refused:
            return collections.Counter(refused=1)
        except Exception as error:
            shapes = {name: f"{a.dtype}{list(a.shape)} {a.layout}" for name, a in program.arguments.items()}
            error.add_note(f"seed {program.seed}, {program.family.__name__}, {program.flavour}, {program.options}")
            error.add_note("\n".join([program.source, str(shapes | program.scalars), *program.code]))
            raise

    return described_check


@described
def check_run(program, backends, with_gradient=True):
    """Returns counts of what it has compared."""
    counts = collections.Counter(programs=1)
    with np.errstate(all="ignore"):
        expected = run_loops(program, with_gradient)
    for backend in backends:
        try:
            check_results(program, expected, backend, counts)
        except Exception as error:
            error.add_note(f"on {backend.name}")
            raise
    return counts


def explain(program, backend, with_gradient=False):
    """Reads no array, and so needs no values and no device memory."""
    kernel, arguments = backend.kernel(program.source, **program.options), arguments_of(program, with_values=False)
    if with_gradient:
        kernel = gradient_of(kernel, wanted_of(program), trusted=program.seed % 4 > 0)
        for name in program.results:
            target = program.targets[name]
            if target.type.is_inexact:
                arguments[f"grad {name}"] = np.empty(target.shape, numpy_type(target.type.name))
    if backend.gpu:
        arguments = {name: device.unread(v) if isinstance(v, np.ndarray) else v for name, v in arguments.items()}
    return call(lambda: kernel.explain(**arguments))[0] or ""


@described
def check_plans(program, backends):
    """Takes the program and its gradient through the verifier and the planner. Returns the lines of their plans."""
    lines = collections.Counter(programs=1)
    for backend in backends:
        for with_gradient in [False, True] if wanted_of(program) else [False]:
            lines.update(f"{backend.name}{line}" for line in explain(program, backend, with_gradient).splitlines())
    return lines
