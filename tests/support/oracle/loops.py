"""What the written loops call. Integers and booleans are Python's, and floats are balls."""

import bisect
import functools
import math
import operator
import random

import numpy as np

from oracle import balls
from oracle.balls import FORMATS, Ball, Unsure
from oracle.dtypes import HALVES, INTEGERS, numpy_type

LIMITS = {name: (int(np.iinfo(name).min), int(np.iinfo(name).max)) for name in INTEGERS}
position = []  # the name and the value of each index that is running


class NoValue(Exception):
    """A subscript of this array is out of bounds; or with none, an extreme is over nothing."""

    def __init__(self, array=None):
        self.array, self.position = array, ", ".join(f"{name} = {value}" for name, value in position)


def each(name, values):
    depth = len(position)
    for value in values:
        position[depth:] = [(name, value)]
        yield value
    del position[depth:]


def some(values, count):
    """Both ends, and a few between them."""
    if len(values) <= count:
        return values
    return [values[0], *sorted(random.Random(len(values)).sample(values[1:-1], count - 2)), values[-1]]


def fallback(value, otherwise):
    depth = len(position)
    try:
        return value()
    except NoValue:
        del position[depth:]
    return otherwise()


def wrap(value, dtype):
    low, high = LIMITS[dtype]
    return (value - low) % (high - low + 1) + low


def to_half(value, dtype):
    with np.errstate(over="ignore"):
        return float(np.float32(value).astype(numpy_type(dtype)))


def round_to_half(a, dtype):
    low, high = (to_half(a.value + side * 2 * a.radius, dtype) for side in (-1, 1))
    if a.radius == 0 or (low == high and low != 0):
        result = balls.exact(to_half(a.value, dtype), a.format)
    else:
        result = balls.rounded(a.value, a.format, max(a.value - low, high - a.value, 1e-30), a.size, 0.0)
    return balls.record(result, a, balls.same)


def convert(value, dtype):
    """For use beside that type. A half type is computed in float32."""
    if dtype in FORMATS:
        format = FORMATS[dtype]
        if isinstance(value, Ball):
            return balls.convert(value, format)
        number = complex(value) if format.is_complex else float(value)
        return balls.rounded(number, format, 0.0, abs(number), float(value & -value) or math.inf)
    if dtype == "bool":
        return not balls.equal(value, balls.exact(0.0, value.format)) if isinstance(value, Ball) else value != 0
    if not isinstance(value, Ball):
        return wrap(int(value), dtype)
    low, high = LIMITS[dtype]
    return balls.stepwise(lambda x: low if not x > low else high if x >= high else int(x), value)


def cast(value, dtype):
    return round_to_half(convert(value, dtype), dtype) if dtype in HALVES else convert(value, dtype)


def detach(value):
    return balls.alias(value) if isinstance(value, Ball) else value


def number(value):
    return balls.exact(value, FORMATS["complex128" if isinstance(value, complex) else "float64"])


class Array:
    """Its elements are Unsure where the rules leave them open, and None where nothing has computed them."""

    def __init__(self, name, dtype, shape, given=None):
        self.name, self.dtype, self.shape, self.given = name, dtype, shape, given
        self.read, self.written, self.is_active = {}, {}, False

    def locate(self, at):
        if not all(0 <= k < extent for k, extent in zip(at, self.shape, strict=True)):
            raise NoValue(self.name)
        return at

    def __getitem__(self, at):
        value = self.written.get(at)
        if value is None:
            value = self.read.get(at)
        if value is None:
            value = self.given[self.locate(at)] if self.given is not None else self.written[self.locate(at)]
            if self.dtype in FORMATS:
                format = FORMATS[self.dtype]
                value = balls.exact(complex(value) if format.is_complex else float(value), format)
                value.is_active = self.is_active
            else:
                value = value.item()
            self.read[at] = value
        if value is Unsure:
            raise Unsure
        return value

    def assign(self, at, value):
        """Both are functions. The value comes first, as in Python."""
        depth = len(position)
        try:
            result = convert(value(), self.dtype)
        except Unsure:
            del position[depth:]
            result = Unsure
        self.written[self.locate(at())] = result

    def round(self):
        for at, value in self.written.items():
            try:
                self.written[at] = value if value is Unsure else cast(value, self.dtype)
            except Unsure:
                self.written[at] = Unsure


INTEGER_OPERATIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": lambda a, b: a // b if b else 0,
    "%": lambda a, b: a % b if b else 0,
    "&": operator.and_,
    "|": operator.or_,
    "xor": operator.xor,
    "min": min,
    "max": max,
}


def integers(symbol, a, b, dtype):
    return convert(INTEGER_OPERATIONS[symbol](a, b), dtype)


def first_extreme(items, is_better):
    """Of pairs of an index and a value. A NaN beats all that follow it."""
    best = None
    for item in list(items):
        if best is None:
            best = item
        elif not isinstance(item[1], Ball):
            best = item if is_better(operator.lt, item[1], best[1]) else best
        elif not balls.isnan(best[1]) and (balls.isnan(item[1]) or is_better(balls.less, item[1], best[1])):
            best = item
    if best is None:
        raise NoValue
    return best[0]


def reduce(reducer, dtype, items):
    """`dtype` is that of the items, which for argmin and argmax come with their index. Those of first
    and last are indices."""
    if reducer in ("argmin", "argmax"):
        return first_extreme(items, lambda less, a, b: less(a, b) if reducer == "argmin" else less(b, a))
    items, format = list(items), FORMATS.get(dtype)
    if reducer in ("first", "last"):
        if not items:
            raise NoValue
        return items[0 if reducer == "first" else -1]
    if reducer in ("var", "std"):
        mean = reduce("mean", dtype, items)
        variance = reduce("mean", dtype, (balls.mul(gap := balls.sub(item, mean), gap) for item in items))
        # Moments that are merged round even where the two passes do not.
        variance = balls.mul(variance, Ball(1.0, format, 16 * format.eps, 1.0, 0.0))
        is_constant = variance.value == variance.radius == 0
        return variance if reducer == "var" else detach(variance) if is_constant else balls.sqrt(variance)
    if reducer in ("min", "max"):
        if not items:
            raise NoValue
        pick = dict(min=balls.minimum, max=balls.maximum) if format else dict(min=min, max=max)
        return functools.reduce(pick[reducer], items)
    if reducer in ("any", "all"):
        return dict(any=any, all=all)[reducer](items)
    if reducer == "mean":
        return balls.div(balls.sum_of(items, format), convert(len(items), dtype)) if items else nan(format)
    if format:
        return dict(sum=balls.sum_of, prod=balls.prod_of, logsumexp=balls.logsumexp_of)[reducer](items, format)
    return functools.reduce(
        lambda a, b: integers("+" if reducer == "sum" else "*", a, b, dtype), items, int(reducer == "prod")
    )


def sequence(name, items):
    """Of pairs of an index and a value."""

    def key(item):
        if not isinstance(item[1], Ball):
            return False, item[1]
        return (True, 0) if balls.isnan(item[1]) else (False, item[1].value)

    return [item[name != "argsort"] for item in (items if name == "filter" else sorted(items, key=key))]


def item_at(items, at):
    if not 0 <= at < len(items):
        raise NoValue
    return items[at]


def first_false(count, test):
    return bisect.bisect_left(range(count), True, key=lambda j: not test(j))


def nan(format):
    return balls.exact(math.nan, format)


def once(function):
    """One expression has one value."""
    known = {}

    def call(*arguments):
        if arguments not in known:
            known[arguments] = function(*arguments)
        return known[arguments]

    return call
