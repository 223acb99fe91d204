"""Runs a program's loops, and compares ricci's results, errors, derivatives and batches with theirs."""

import cmath
import collections
import dataclasses
import functools
import math
import re

import device
import numpy as np
from gradients import gradient_of, transformed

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
    directions: dict = dataclasses.field(default_factory=dict)  # the tangents of the wanted arguments
    tangents: dict = dataclasses.field(default_factory=dict)  # by the ids of balls
    has_poles: bool = False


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
    Run.tape, Run.has_tied_zeros, Run.has_poles, expected = [] if wanted else None, False, False, Expected({})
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
        expected.has_poles = Run.has_poles
        push_forward(program, expected, tape)
        pull_back(program, expected, tape)
    return expected


def push_forward(program, expected, tape):
    random = np.random.default_rng(program.seed + 1)
    for name in wanted_of(program):
        array = expected.arrays[name]
        drawn = np.asarray(data.numbers(array.dtype, "tame")(random, array.shape))
        direction = expected.directions[name] = drawn.astype(numpy_type(array.dtype))
        for at, value in array.read.items():
            number = complex(direction[at]) if value.format.is_complex else float(direction[at])
            expected.tangents[id(value)] = balls.exact(number, value.format)
    balls.run_forwards(tape, expected.tangents)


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


def compare_tangent(array, actual, expected, slack, counts):
    assert (actual.dtype.name, actual.shape) == (array.dtype, array.shape)
    values = plain(actual)
    for at, value in array.written.items():
        got, tangent = values[at].item(), expected.tangents.get(id(value), balls.exact(0.0, value.format))
        if tangent is not Unsure and not (expected.has_poles and cmath.isnan(got)):
            counts["tangent elements"] += 1
            assert holds(tangent, got, array.dtype, False, slack), (
                f"the tangent of {array.name}{list(at)} is {got!r}, and should be {tangent!r}"
            )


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
    # Each costs a compile, so programs take turns.
    if expected.seeds and (backend.interpret or program.seed % 13 == 1):
        check_tangents(program, expected, backend, kernel, actual, counts)
    if not error and (backend.interpret or program.seed % 13 == 2):
        check_batch(program, expected, backend, kernel, counts)


def slack_of(program):
    """A derivative may read a half array as it was stored."""
    return 2.0**-6 if any(target.type.name in HALVES for target in program.targets.values()) else 0.0


def check_tangents(program, expected, backend, kernel, results, counts):
    given = arguments_of(program) | {f"tangent {name}": value for name, value in expected.directions.items()}
    given |= {f"result {name}": results[name] for name in expected.seeds if program.seed % 3}
    tangents, error = call(backend.call, transformed(kernel, "tangent", expected.seeds, program.seed % 5 > 0), given)
    assert error is None, error
    counts["tangents"] += 1
    for name, tangent in zip(expected.seeds, tangents, strict=True):
        compare_tangent(expected.arrays[name], tangent, expected, slack_of(program), counts)


def batched_of(program):
    arrays = enumerate(program.arguments)
    return [name for k, name in arrays if k == 0 or name in program.targets or (program.seed + k) % 3]


def check_batch(program, expected, backend, kernel, counts):
    """The loops have run the last of two examples."""
    arguments, batched, random = arguments_of(program), batched_of(program), np.random.default_rng(program.seed + 1)
    if not batched:
        return
    arguments |= {name: np.stack([program.arguments[name].make(random), arguments[name]]) for name in batched}
    results, error = call(backend.call, transformed(kernel, "batch", batched), arguments)
    if error:
        assert program.may_fail and "at example = 0" in str(error), error
        return
    counts["batches"] += 1
    for name, result in zip(program.results, results, strict=True):
        compare(expected.arrays[name], result[1, ...], expected.keeps_zero_signs, collections.Counter())


def check_gradient(program, expected, backend, kernel, results, counts):
    wanted, given = wanted_of(program), arguments_of(program)
    given |= {f"grad {name}": seed for name, seed in expected.seeds.items()}
    given |= {f"result {name}": results[name] for name in expected.seeds if program.seed % 3}
    gradients, error = call(backend.call, gradient_of(kernel, wanted, trusted=program.seed % 4 > 0), given)
    assert error is None, error
    counts["gradients"] += 1
    for name, gradient in zip(wanted, gradients, strict=True):
        unread = compare_gradient(expected.arrays[name], gradient, slack_of(program), counts)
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
    return plan_text(kernel, arguments, backend)


def explain_batch_of_tangents(program, backend):
    kernel, arguments = backend.kernel(program.source, **program.options), arguments_of(program, with_values=False)
    batched = batched_of(program)
    if wanted := wanted_of(program):
        outputs = [name for name in program.results if program.targets[name].type.is_inexact]
        kernel = transformed(kernel, "tangent", outputs, trusted=program.seed % 5 > 0)
        arguments |= {f"tangent {name}": arguments[name] for name in wanted}
        batched = batched[: program.seed % 3] + [f"tangent {name}" for name in wanted]
    arguments |= {name: np.empty((3, *arguments[name].shape), arguments[name].dtype) for name in batched}
    return (
        plan_text(transformed(kernel, "batch", batched, kernel._recipe.trusted), arguments, backend) if batched else ""
    )


def plan_text(kernel, arguments, backend):
    if backend.gpu:
        arguments = {name: device.unread(v) if isinstance(v, np.ndarray) else v for name, v in arguments.items()}
    return call(lambda: kernel.explain(**arguments))[0] or ""


@described
def check_plans(program, backends):
    """Takes the program and its transforms through the verifier and the planner. Returns the lines of their plans."""
    lines = collections.Counter(programs=1)
    for backend in backends:
        for with_gradient in [False, True] if wanted_of(program) else [False]:
            lines.update(f"{backend.name}{line}" for line in explain(program, backend, with_gradient).splitlines())
        if program.seed % 5 == 0:
            lines["transformed"] += bool(explain_batch_of_tangents(program, backend))
    return lines
