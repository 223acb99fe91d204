"""Ball arithmetic: a float is a value and a radius, within which lies every answer that the accuracy rules allow.

A sum or a product has radius 0 while it is exact however it is grouped. What the rules leave open, such as a comparison
of two balls that overlap, raises Unsure. One object is one value, so that `a - a` is exactly 0.
"""

import cmath
import math
from dataclasses import dataclass

INF = math.inf


class Unsure(Exception):
    """The accuracy rules allow more than one outcome."""


@dataclass(frozen=True)
class Format:
    eps: float
    span: float  # how many multiples of a power of two it holds exactly
    least: float  # of its normal numbers
    most: float  # with room to spare
    is_complex: bool = False


FLOAT32 = Format(2.0**-23, 2.0**24, 2.0**-126, 2.0**126)
FLOAT64 = Format(2.0**-52, 2.0**53, 2.0**-1022, 2.0**1022)
COMPLEX64 = Format(2.0**-21, 2.0**23, 2.0**-126, 2.0**125, True)
COMPLEX128 = Format(2.0**-50, 2.0**52, 2.0**-1022, 2.0**1021, True)
FORMATS = dict(float32=FLOAT32, float64=FLOAT64, complex64=COMPLEX64, complex128=COMPLEX128)
FORMATS |= dict(float16=FLOAT32, bfloat16=FLOAT32)


class Ball:
    """`size` is the same computation on absolute values. If it is exact, all its terms are multiples of `unit`."""

    __slots__ = ("adjoint", "format", "is_active", "radius", "size", "unit", "value")

    def __init__(self, value, format, radius, size, unit):
        self.value, self.format, self.radius, self.size, self.unit = value, format, radius, size, unit
        self.is_active, self.adjoint = False, None

    def __repr__(self):
        return f"{self.value!r} +- {self.radius:.2g}"


class Run:
    """What one run of the loops has recorded."""

    tape = None  # for a gradient: each result, an operand of it, and what pulls the one's gradient back to the other
    has_tied_zeros = False  # so that their sign may be either
    has_poles = False  # it has met an infinity, a NaN or the root of 0, which may make NaN of a tangent of 0


def record(result, operand, pull_back):
    if operand.is_active and Run.tape is not None:
        result.is_active = True
        Run.tape.append((result, operand, pull_back))
    return result


def unit_of(value):
    if isinstance(value, complex):
        return min(unit_of(value.real), unit_of(value.imag))
    if value == 0:
        return INF
    top, bottom = value.as_integer_ratio()
    return (top & -top) / bottom


def exact(value, format):
    if not cmath.isfinite(value):
        if format.is_complex:
            raise Unsure
        Run.has_poles = True
        return Ball(value, format, 0.0, 0.0, INF)
    return Ball(value, format, 0.0, abs(value), unit_of(value))


def rounded(value, format, radius, size, unit):
    if not size + radius < format.most:
        raise Unsure
    if radius == 0 and size < unit * format.span and unit >= format.least:
        return Ball(value, format, 0.0, size, unit)
    return Ball(value, format, radius + format.eps * (size + format.least), size, 0.0)


def is_finite(a):
    return cmath.isfinite(a.value)


def may_be_zero(a):
    return abs(a.value) <= a.radius


def alias(a):
    return Ball(a.value, a.format, a.radius, a.size, a.unit)


def neg(a):
    return record(Ball(-a.value, a.format, a.radius, a.size, a.unit), a, neg)


def same(gradient):
    return gradient


def total(value, a, b):
    if is_finite(a) and is_finite(b):
        return rounded(value, a.format, a.radius + b.radius, a.size + b.size, min(a.unit, b.unit))
    return exact(value, a.format)


def add(a, b):
    return record(record(total(a.value + b.value, a, b), a, same), b, same)


def sub(a, b):
    result = exact(a.value - b.value, a.format) if a is b else total(a.value - b.value, a, b)
    return record(record(result, a, same), b, neg)


def mul(a, b):
    value = a.value * b.value
    if is_finite(a) and is_finite(b):
        radius = abs(a.value) * b.radius + abs(b.value) * a.radius + a.radius * b.radius
        Run.has_tied_zeros |= value == 0 and any(side.radius and may_be_zero(side) for side in (a, b))
        is_zero = a.size == a.radius == 0 or b.size == b.radius == 0
        result = (
            exact(value, a.format) if is_zero else rounded(value, a.format, radius, a.size * b.size, a.unit * b.unit)
        )
    elif any(side.radius and may_be_zero(side) for side in (a, b)):
        raise Unsure
    else:
        result = exact(value, a.format)
    return record(record(result, a, lambda g: mul(g, conj(b))), b, lambda g: mul(g, conj(a)))


def div(a, b):
    if abs(b.value) <= 4 * b.radius or (a.radius and not is_finite(b)):
        raise Unsure
    value = a.value / b.value
    if not is_finite(a) or not is_finite(b) or a.size == a.radius == 0:
        result = exact(value, a.format)
    else:
        radius = (a.radius + abs(value) * b.radius) / (abs(b.value) - b.radius)
        unit = a.unit / b.unit if b.unit == abs(b.value) else 0.0
        result = rounded(value, a.format, radius, a.size / abs(b.value), unit)
    record(result, a, lambda g: div(g, conj(b)))
    return record(result, b, lambda g: neg(mul(g, conj(div(result, b)))))


def conj(a):
    if not a.format.is_complex:
        return a
    return record(Ball(a.value.conjugate(), a.format, a.radius, a.size, a.unit), a, conj)


def convert(a, format):
    if a.format is format:
        return a
    value = complex(a.value) if format.is_complex else a.value.real
    if not is_finite(a):
        result = exact(value, format)
    elif format.eps <= a.format.eps:
        result = Ball(value, format, a.radius, a.size, a.unit)
    else:
        result = rounded(value, format, a.radius, a.size, a.unit)
    return record(result, a, lambda g: convert(g, a.format))


def real(a):
    return convert(a, FLOAT32 if a.format is COMPLEX64 else FLOAT64)


def decide(test, a, b):
    """The truth of a comparison."""
    if a is not b and (a.radius or b.radius) and abs(a.value - b.value) <= 2 * (a.radius + b.radius):
        raise Unsure
    return test(a.value, b.value)


def less(a, b):
    return decide(lambda x, y: x < y, a, b)


def less_equal(a, b):
    return decide(lambda x, y: x <= y, a, b)


def equal(a, b):
    return decide(lambda x, y: x == y, a, b)


def isnan(a):
    return a.value != a.value


def extreme(a, b, is_better, skips_nan):
    """Of equals, the first, which then takes the gradient."""
    if isnan(a) or isnan(b):
        return a if isnan(b if skips_nan else a) else b
    if a.value == b.value == 0 and math.copysign(1, a.value) != math.copysign(1, b.value):
        Run.has_tied_zeros = True
    try:
        return b if is_better(b, a) else a
    except Unsure:
        either = Ball(a.value, a.format, 3 * (a.radius + b.radius), max(a.size, b.size), 0.0)
        return record(record(either, a, unsure), b, unsure)


def unsure(_gradient):
    raise Unsure


def minimum(a, b, skips_nan=False):
    return extreme(a, b, less, skips_nan)


def maximum(a, b, skips_nan=False):
    return extreme(a, b, lambda x, y: less(y, x), skips_nan)


def absolute(a):
    def pull_back(g):
        zero = exact(0.0, a.format)
        return mul(g, exact(float(less(zero, a) - less(a, zero)) if not isnan(a) else a.value, a.format))

    return record(Ball(abs(a.value), a.format, a.radius, a.size, a.unit), a, pull_back)


def monotonic(function, slope):
    """`slope` gets the operand and the result."""

    def apply(a):
        try:
            value = function(a.value)
            radius = a.radius and max(abs(function(a.value + side * a.radius) - value) for side in (-1, 1))
        except (OverflowError, ValueError):
            raise Unsure from None
        Run.has_poles |= function is math.sqrt and may_be_zero(a)
        if is_finite(a):
            radius += 4 * a.format.eps * (abs(value) + a.format.least)
            result = rounded(value, a.format, radius, abs(value), 0.0)
        else:
            result = exact(value, a.format)
        return record(result, a, lambda g: mul(g, slope(a, result)))

    return apply


def one(a):
    return exact(1.0, a.format)


def logistic(x):
    small = math.exp(-abs(x))
    return (small if x < 0 else 1) / (1 + small)


exp = monotonic(math.exp, lambda a, y: y)
log = monotonic(math.log, lambda a, y: div(one(a), a))
log1p = monotonic(math.log1p, lambda a, y: div(one(a), add(one(a), a)))
sqrt = monotonic(math.sqrt, lambda a, y: div(exact(0.5, a.format), y))
tanh = monotonic(math.tanh, lambda a, y: sub(one(a), mul(y, y)))
sigmoid = monotonic(logistic, lambda a, y: mul(y, sub(one(a), y)))


def wave(function, a):
    if not is_finite(a):
        return exact(math.nan, a.format)
    return rounded(function(a.value), a.format, a.radius + 4 * a.format.eps, 1.0, 0.0)


def sin(a):
    return record(wave(math.sin, a), a, lambda g: mul(g, wave(math.cos, a)))


def stepwise(function, a):
    """The result of a function that rises in steps."""
    if a.radius and function(a.value - 2 * a.radius) != function(a.value + 2 * a.radius):
        raise Unsure
    return function(a.value)


def floor(a):
    return exact(stepwise(lambda x: math.copysign(math.floor(x), x), a) if is_finite(a) else a.value, a.format)


def sum_of(items, format):
    """Its error does not depend on which item comes last."""
    finite = all(map(is_finite, items))
    value = sum((item.value for item in items), 0j if format.is_complex else 0.0)
    size = sum(item.size for item in items)
    result = rounded(value, format, sum(item.radius for item in items), size, min((b.unit for b in items), default=INF))
    if not finite:
        result = exact(value, format)
    elif result.radius:
        result.radius += format.eps * size * min(len(items), 4 * math.sqrt(len(items)) + len(items) / 8)
    for item in items:
        record(result, item, same)
    return result


def prod_of(items, format):
    """Where the loop's own running product leaves the normal numbers, a wider one may not, so all is open."""
    result = exact(1 + 0j if format.is_complex else 1.0, format)
    for item in items:
        result = mul(result, item)
        if result.radius and abs(result.value) < format.least:
            raise Unsure
    # The gradient multiplies by the product of the other items, which may overflow by itself.
    logs = [math.log(abs(item.value) or 1) for item in items]
    excess = sum(logs) - math.log(format.most)
    for item, own in zip(items, logs, strict=True):
        if excess > own:
            record(result, item, unsure)
    return result


def logsumexp_of(items, format):
    peak = exact(-INF, format)
    for item in items:
        peak = maximum(peak, item)
    if not is_finite(peak):
        result = alias(peak)
        for item in items:
            record(result, item, unsure)
        return result
    tape, Run.tape = Run.tape, None
    try:
        weights = [exp(sub(item, peak)) for item in items]
        weight = sum_of(weights, format)
    except Unsure:
        weights = weight = None
    Run.tape = tape
    value = peak.value + math.log(sum(math.exp(item.value - peak.value) for item in items))
    # In order, each item rounds the total.
    radius = max(item.radius for item in items) + format.eps * (abs(value) + 4) * min(len(items), 8 + len(items) / 8)
    result = rounded(value, format, radius + format.eps, abs(value), 0.0)
    for k, item in enumerate(items):
        record(result, item, (lambda g, k=k: mul(g, div(weights[k], weight))) if weights else unsure)
    return result


def run_backwards(tape):
    """Adds to the adjoint of all that each result with an adjoint came from. An adjoint that is open is Unsure."""
    for result, operand, pull_back in reversed(tape):
        if operand.adjoint is Unsure:
            continue
        try:
            if result.adjoint is Unsure:
                raise Unsure
            # A result that nothing needs may still pass 0 back, which an infinite slope makes NaN.
            zero = exact(0j if result.format.is_complex else 0.0, result.format)
            part = pull_back(result.adjoint or zero)
            if not is_finite(part):
                raise Unsure
            operand.adjoint = add(operand.adjoint, part) if operand.adjoint else part
        except Unsure:
            operand.adjoint = Unsure


def run_forwards(tape, tangents):
    """Adds to `tangents`, by the ids of balls, that of each result. Each step is the transpose of its pull-back."""
    for result, operand, pull_back in tape:
        tangent, total = tangents.get(id(operand)), tangents.get(id(result))
        if tangent is None or total is Unsure:
            continue
        try:
            if tangent is Unsure:
                raise Unsure
            part = convert(conj(pull_back(conj(convert(tangent, result.format)))), result.format)
            if not is_finite(part):
                raise Unsure
            tangents[id(result)] = add(total, part) if total else part
        except Unsure:
            tangents[id(result)] = Unsure
