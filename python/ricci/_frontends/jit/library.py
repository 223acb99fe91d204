"""The functions of Python, `math`, `bisect` and NumPy that a jit function can call."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ricci import _core
from ricci._frontends.jit.expressions import ELEMENTWISE, Expressions
from ricci._frontends.jit.values import (
    NONE,
    Array,
    Constant,
    DType,
    Iterable,
    NewArray,
    Scalar,
    Value,
    bare,
    called,
    combined,
    literal,
)
from ricci._frontends.jit.writer import copy_of, text_of

LEFT = Constant("left")
ZERO = literal(0)

# Each takes the translator, and then what the function itself does.
FUNCTIONS: dict[str, Callable[..., Value]] = {}


def known_as(*names: str) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    def add(function: Callable[..., Value]) -> Callable[..., Value]:
        FUNCTIONS.update(dict.fromkeys(names, function))
        return function

    return add


def add_formula(name: str, form: str, arity: int) -> None:
    def formula(reader: Expressions, *operands: Value) -> Value:
        if len(operands) != arity:
            reader.refuse(f"{name} takes {arity} numbers here, not {len(operands)}", "write the rest as a formula")
        value = combined(form, *map(reader.as_number, operands))
        return called("strong", value) if name.startswith("np.") and value.is_on_host else value

    FUNCTIONS[name] = formula


def add_formulas() -> None:
    unnamed = {"negate", "invert", "add", "subtract", "multiply", "divide", "floor_divide", "modulo", "power"}
    in_numpy = {name: theirs for theirs, name in _core.NUMPY_NAMES.items()}
    for name, arity in _core.OPERATIONS.items():
        if name in unnamed or name.startswith(("bit_", "shift_", "less", "equal", "not_")):
            continue
        for library, operand in (("np", "{}"), ("math", "float({})"), ("cmath", "complex({})")):
            own = in_numpy.get(name, name) if library == "np" else name
            add_formula(f"{library}.{own}", f"{name}({', '.join([operand] * arity)})", arity)
    unary = {
        "abs np.absolute": "abs({})",
        "np.fabs": "abs(1.0 * {})",
        "math.fabs": "abs(float({}))",
        "int math.trunc": "int({})",
        "math.floor": "int(floor({}))",
        "math.ceil": "int(ceil({}))",
        "round": "int(round({}))",
        "np.rint np.round": "round({})",
        "bool": "bool({})",
        "np.conjugate .conjugate .conj": "conj({})",
        "np.square": "({} ** 2)",
        "np.negative": "(-{})",
        "np.logical_not": "(not {})",
        "math.radians np.radians np.deg2rad": "({} * (pi / 180))",
        "math.degrees np.degrees np.rad2deg": "({} * (180 / pi))",
        "cmath.phase": "angle(complex({}))",
    }
    binary = {
        "np.minimum": "min({}, {})",
        "np.maximum": "max({}, {})",
        "pow np.power": "({} ** {})",
        "math.pow": "(float({}) ** float({}))",
        "np.remainder": "({} % {})",
        "np.floor_divide": "({} // {})",
        "np.logical_and": "(bool({}) & bool({}))",
        "np.logical_or": "(bool({}) | bool({}))",
        "np.logical_xor": "xor(bool({}), bool({}))",
    }
    ternary = {"np.clip": "clip({}, {}, {})", "np.where": "where({}, {}, {})"}
    for arity, forms in enumerate((unary, binary, ternary), 1):
        for names, form in forms.items():
            for name in names.split():
                add_formula(name, form, arity)


add_formulas()


@known_as("float")
def as_float(reader: Expressions, value: Value) -> Value:
    if isinstance(value, Constant) and str(value.value).lower().lstrip("+-") in ("inf", "infinity", "nan"):
        return literal(float(value.value))
    return called("float", reader.as_number(value))


@known_as("complex")
def as_complex(reader: Expressions, real: Value, imag: Value | None = None) -> Value:
    whole = called("complex", reader.as_number(real))
    return whole if imag is None else combined("({} + 1j * float({}))", whole, reader.as_number(imag))


@known_as("math.log")
def logarithm(reader: Expressions, x: Value, base: Value | None = None, /) -> Value:
    logs = [combined("log(float({}))", reader.as_number(operand)) for operand in (x, base) if operand is not None]
    return logs[0] if len(logs) == 1 else combined("({} / {})", *logs)


@known_as("divmod")
def quotient_and_remainder(reader: Expressions, a: Value, b: Value) -> Value:
    return tuple(combined(form, reader.as_number(a), reader.as_number(b)) for form in ("({} // {})", "({} % {})"))


@known_as("np.finfo")
def float_facts(reader: Expressions, dtype: Value) -> Value:
    return Constant(np.finfo(named_type(reader, dtype)))


@known_as("np.iinfo")
def integer_facts(reader: Expressions, dtype: Value) -> Value:
    return Constant(np.iinfo(named_type(reader, dtype)))


def named_type(reader: Expressions, dtype: Value) -> Any:
    return reader.dtype(dtype).name or reader.refuse("this needs a type by name", "write one such as np.float32")


def as_array(reader: Expressions, value: Value) -> Array:
    array = (
        reader.table(value) if isinstance(value, tuple) else value if isinstance(value, Array) else reader.kept(value)
    )
    if not isinstance(array, Array):
        reader.refuse("this is no array", "pass one, or loop over range(n)")
    return array


@known_as("len")
def length(reader: Expressions, value: Value) -> Value:
    return literal(len(value)) if isinstance(value, tuple) else as_iterable(reader, value).count()


# What a loop runs over.


def as_iterable(reader: Expressions, value: Value) -> Iterable:
    if isinstance(value, Iterable):
        return value
    array = as_array(reader, value)
    array = as_array(reader, reader.kept(array))
    return Iterable(lambda: array.shape[0], array.at, arrays=frozenset({array.name}))


@known_as("range")
def numbers_between(reader: Expressions, *given: Value) -> Value:
    if not 1 <= len(given) <= 3:
        reader.refuse("range takes one to three numbers", "write range(stop) or range(start, stop)")
    bounds = [reader.as_number(bound) for bound in given]
    held: list[Scalar] = []

    def count() -> Scalar:
        held[:] = map(reader.kept_number, [literal(0), *bounds] if len(bounds) == 1 else bounds)
        held.extend([literal(1)][: 3 - len(held)])
        if not isinstance(held[2].literal, int) or held[2].literal == 0:
            reader.refuse(
                "this range needs a step that is a literal", "loop over the range alone, and count in the loop"
            )
        return combined("max(-(({} - {}) // {}), 0)", *held)

    def at(position: str) -> Value:
        return combined("({0} + {3} * {2})", *held, Scalar(position))

    return Iterable(count, at, called("range", *bounds).text)


@known_as("reversed")
def backwards(reader: Expressions, value: Value) -> Value:
    items = as_iterable(reader, value)
    count = functools.cache(items.count)
    own = f"reversed({items.range})" if items.range.startswith("range") else ""
    return Iterable(count, lambda position: items.at(f"({count().text} - 1 - {position})"), own, items.arrays)


@known_as("enumerate")
def numbered(reader: Expressions, iterable: Value, start: Value | None = None) -> Value:
    items = as_iterable(reader, iterable)
    first = "" if start is None else f" + {reader.kept_number(reader.as_number(start)).text}"
    return Iterable(
        items.count, lambda at: (Scalar(f"({at}{first})" if first else at), items.at(at)), arrays=items.arrays
    )


@known_as("zip")
def side_by_side(reader: Expressions, first: Value, *others: Value, strict: Value = NONE) -> Value:
    if strict not in (NONE, literal(False)):
        reader.refuse("zip does not compare lengths here", "leave strict out, and check before the call")
    parts = [as_iterable(reader, value) for value in (first, *others)]

    def count() -> Scalar:
        return functools.reduce(functools.partial(called, "min"), [part.count() for part in parts])

    arrays = frozenset().union(*(part.arrays for part in parts))
    return Iterable(count, lambda position: tuple(part.at(position) for part in parts), arrays=arrays)


# New arrays. What `empty` leaves unwritten reads as zero.


def filled(reader: Expressions, shape: Value, value: Value, dtype: DType | None) -> NewArray:
    extents = tuple(map(reader.as_number, shape if isinstance(shape, tuple) else (shape,)))
    if not extents or not all(extent.is_on_host for extent in extents):
        reader.refuse(
            "a shape can use only the function's own numbers and the lengths of arrays",
            "make the array as large as it can get; to give part of it back, return out[:n]",
        )
    item = reader.kept_number(reader.as_number(value))
    return NewArray(extents, lambda *_: dtype.cast(item.text) if dtype else f"strong({bare(item.text)})")


@known_as("np.full")
def full(reader: Expressions, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    return filled(reader, shape, fill_value, None if dtype == NONE else reader.dtype(dtype))


@known_as("np.full_like")
def full_like(reader: Expressions, a: Value, fill_value: Value, dtype: Value = NONE, shape: Value = NONE) -> Value:
    like = as_array(reader, a)
    own = DType(like=like.name) if dtype == NONE else reader.dtype(dtype)
    return filled(reader, like.shape if shape == NONE else shape, fill_value, own)


def add_constant_arrays(name: str, item: int) -> None:
    @known_as(f"np.{name}")
    def made(reader: Expressions, shape: Value, dtype: Value = NONE) -> Value:
        return full(reader, shape, literal(item), DType("float64") if dtype == NONE else dtype)

    @known_as(f"np.{name}_like")
    def made_like(reader: Expressions, a: Value, dtype: Value = NONE, shape: Value = NONE) -> Value:
        return full_like(reader, a, literal(item), dtype, shape)


for _name, _item in dict(empty=0, zeros=0, ones=1).items():
    add_constant_arrays(_name, _item)


@known_as(".copy", "np.copy")
def copy(reader: Expressions, a: Value) -> Value:
    return copy_of(as_array(reader, a))


@known_as("np.array", ".astype")
def converted(reader: Expressions, items: Value, dtype: Value = NONE) -> Value:
    return reader.array_of(as_array(reader, items), None if dtype == NONE else reader.dtype(dtype))


@known_as("np.arange")
def counting(reader: Expressions, stop: Value, *, dtype: Value = NONE) -> Value:
    cast = DType("int64") if dtype == NONE else reader.dtype(dtype)
    return NewArray(filled(reader, stop, literal(0), None).shape, cast.cast)


# Reductions of a whole array, as NumPy's.


def over_elements(reader: Expressions, reducer: str, *arrays: Array, options: str = "") -> Scalar:
    axes = [reader.new_name("e") for _ in range(arrays[0].rank)]
    item = " * ".join(text_of(array.at(*axes)) for array in arrays)
    return Scalar(f"{reducer}[{', '.join(axes)}]({item}{options})")


def add_reduction(reducer: str) -> None:
    @known_as(f"np.{reducer}", f".{reducer}")
    def reduce(reader: Expressions, a: Value) -> Value:
        array = as_array(reader, a)
        if reducer.startswith("arg") and array.rank > 1:
            reader.refuse(f"{reducer} takes an array with one axis here", ELEMENTWISE)
        return over_elements(reader, reducer, array)


for _reducer in ("sum", "prod", "min", "max", "mean", "any", "all", "argmin", "argmax"):
    add_reduction(_reducer)


def add_spread(reducer: str) -> None:
    @known_as(f"np.{reducer}", f".{reducer}")
    def spread(reader: Expressions, a: Value, *, ddof: Value = NONE) -> Value:
        options = "" if ddof == NONE else f", ddof={reader.as_number(ddof).text}"
        return over_elements(reader, reducer, as_array(reader, a), options=options)


for _reducer in ("var", "std"):
    add_spread(_reducer)


@known_as("np.dot", ".dot")
def dot(reader: Expressions, a: Value, b: Value) -> Value:
    arrays = as_array(reader, a), as_array(reader, b)
    if any(array.rank > 1 for array in arrays):
        reader.refuse("dot takes arrays with one axis here", ELEMENTWISE)
    return over_elements(reader, "sum", *arrays)


# Searches of a sorted array.


def as_vector(reader: Expressions, value: Value) -> Array:
    array = as_array(reader, reader.kept(as_array(reader, value)))
    if array.rank > 1:
        reader.refuse("a search takes an array with one axis", "pass a row, such as A[i]")
    return array


@known_as("np.searchsorted", ".searchsorted")
def search_sorted(reader: Expressions, a: Value, v: Value, side: Value = LEFT) -> Value:
    """NumPy orders NaN last, and does not round the value to the array's type."""
    if side not in (LEFT, Constant("right")):
        reader.refuse("side must be 'left' or 'right'", "write one of those")
    table = as_vector(reader, a)

    def search(test: str, value: str) -> str:
        at = reader.new_name("e")
        return f"bisect[{at}]({test.format(text_of(table.at(at)), f'strong({bare(value)})')})"

    def place(value: str) -> str:
        of_nan = search("not isnan({})", value) if side == LEFT else table.shape[0].text
        return (
            f"(int64({of_nan}) if isnan({bare(value)}) else {search('{} < {}' if side == LEFT else '{} <= {}', value)})"
        )

    if not isinstance(v, Array | NewArray | tuple):
        return Scalar(place(reader.as_number(v).text))
    values = as_array(reader, v)
    return NewArray(values.shape, lambda *axes: place(text_of(values.at(*axes))))


def add_bisection(side: str, test: str) -> None:
    @known_as(f"bisect.bisect_{side}")
    def bisection(reader: Expressions, a: Value, x: Value, lo: Value = ZERO, hi: Value = NONE) -> Value:
        table, at = as_vector(reader, a), reader.new_name("e")
        start, stop = reader.as_number(lo), table.shape[0]
        if isinstance(start.literal, int) and start.literal < 0:
            reader.refuse("lo must not be negative", "count it from the start")
        if start.literal is None:
            reader.require_an_item(combined("({} + 1)", start))
        if hi != NONE:
            stop = combined("({1} if {0} == -1 else {0})", reader.as_number(hi), stop)
        condition = test.format(text_of(table.at(at)), reader.as_number(x).text)
        return Scalar(f"int(bisect[{at} in range({start.text}, {stop.text})]({condition}))")


add_bisection("left", "{0} < {1}")
add_bisection("right", "not {1} < {0}")
