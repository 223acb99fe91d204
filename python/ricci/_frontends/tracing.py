"""Turns a Python function of scalars into a list of operations, by calling it on symbols."""

from __future__ import annotations

import math
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ricci import _arrays, _core
from ricci._arrays.unwrapping import read_once
from ricci._errors import BadType

MOST_PATHS = 256
MOST_STEPS = 100_000

Step = tuple[str, tuple[int, ...], complex]  # an operation and its operands' positions, or "" and a number


class Traced(NamedTuple):
    name: str
    arity: int
    steps: list[Step]  # whose positions follow those of the parameters
    result: int


class Untraceable(BaseException):
    """Not an Exception, so that the function cannot catch it and go on to a wrong answer."""


class Trace:
    """The steps of all paths through one function, each held once."""

    def __init__(self, arity: int) -> None:
        self.arity = arity
        self.steps: list[Step] = []
        self.positions: dict[object, int] = {}
        self.path: dict[int, bool] = {}  # the outcomes of the tests so far

    def symbol(self, value: Any) -> Symbol:
        if isinstance(value, Symbol):
            if value.trace is not self:
                raise Untraceable("it uses a value that it kept from another call")
            return value
        scalar = value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value
        number = _arrays.number_in(read_once("a value that the function uses", scalar))
        if number is None:
            raise Untraceable(f"it has a {type(value).__name__} where a number is needed\n  functions are of scalars")
        return self.add(("", (), number))

    def apply(self, operation: str, *operands: Any) -> Symbol:
        return self.add((operation, tuple(self.symbol(operand).position for operand in operands), False))

    def add(self, step: Step) -> Symbol:
        if len(self.steps) == MOST_STEPS:
            raise Untraceable(f"it takes more than {MOST_STEPS} steps")
        position = self.positions.setdefault(repr(step), self.arity + len(self.steps))
        if position == self.arity + len(self.steps):
            self.steps.append(step)
        return Symbol(self, position)

    def explore(self, function: Callable[..., Any]) -> Symbol:
        """Calls the function once for each way through its branches."""
        calls = 0

        def follow(start: dict[int, bool]) -> Symbol:
            nonlocal calls
            if (calls := calls + 1) > MOST_PATHS:
                refuse_branches()
            self.path = dict(start)
            result = self.symbol(function(*(Symbol(self, position) for position in range(self.arity))))
            taken = list(self.path.items())
            for depth in reversed(range(len(start), len(taken))):
                test = taken[depth][0]
                result = self.apply("where", Symbol(self, test), result, follow(dict(taken[:depth]) | {test: False}))
            return result

        return follow({})


def refuse_branches() -> NoReturn:
    raise Untraceable(
        f"there are more than {MOST_PATHS} ways through its branches\n"
        "  give each loop a fixed count, and use np.where, np.minimum and np.maximum inside it"
    )


def operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Symbol, *others: Any) -> Any:
        return FUNCTIONS[name](self.trace, *((*others, self) if reflected else (self, *others)))

    return method


class Symbol:
    """A scalar whose value is not known yet."""

    shape, ndim = (), 0

    def __init__(self, trace: Trace, position: int) -> None:
        self.trace, self.position = trace, position

    def __bool__(self) -> bool:
        if len(self.trace.path) >= MOST_PATHS:
            refuse_branches()
        return self.trace.path.setdefault(self.position, True)

    def __float__(self) -> NoReturn:
        raise Untraceable(
            "it needs its argument's value, as float(), int(), a subscript and the math module do\n"
            "  use NumPy's functions, such as np.exp, and cast with v.astype(np.float32)"
        )

    __int__ = __index__ = __complex__ = __hash__ = __float__

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise Untraceable("it makes an array of its argument\n  use arithmetic and ufuncs, and cast with v.astype(...)")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        return self.call(ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}", operands, options)

    def __array_function__(self, function: Any, _types: Any, operands: Any, options: dict[str, Any]) -> Any:
        return self.call(function.__name__, operands, options)

    def call(self, name: str, operands: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if name not in FUNCTIONS or options:
            raise Untraceable(f"ricci has no {name}" + (f" with {', '.join(options)}=" if name in FUNCTIONS else ""))
        return FUNCTIONS[name](self.trace, *operands)

    def astype(self, dtype: Any) -> Symbol:
        if (name := np.dtype(dtype).name) not in _core.DTYPES:
            raise Untraceable(f"ricci has no type {name}")
        return self.trace.apply(name, self)

    real, imag = property(operator("real")), property(operator("imag"))
    conjugate = conj = operator("conjugate")
    clip, __round__ = operator("clip"), operator("round")
    __floor__, __ceil__, __trunc__ = operator("floor"), operator("ceil"), operator("trunc")
    __neg__, __pos__, __abs__, __invert__ = map(operator, ("negative", "positive", "absolute", "invert"))
    __lt__, __le__, __gt__, __ge__ = map(operator, ("less", "less_equal", "greater", "greater_equal"))
    __eq__, __ne__ = operator("equal"), operator("not_equal")


BINARY = dict(add="add", sub="subtract", mul="multiply", truediv="divide", floordiv="floor_divide", mod="remainder")
BINARY |= dict(pow="power", lshift="left_shift", rshift="right_shift", divmod="divmod")
BINARY |= {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}
for _method, _name in BINARY.items():
    setattr(Symbol, f"__{_method}__", operator(_name))
    setattr(Symbol, f"__r{_method}__", operator(_name, reflected=True))


def primitive(operation: str, arity: int) -> Callable[..., Symbol]:
    def apply(trace: Trace, *operands: Any) -> Symbol:
        if len(operands) != arity:
            raise Untraceable(f"ricci's {operation} takes {arity} of the {len(operands)} values that it is given")
        return trace.apply(operation, *operands)

    return apply


def clip(trace: Trace, value: Any, low: Any = None, high: Any = None) -> Any:
    value = value if low is None else trace.apply("max", value, low)
    return value if high is None else trace.apply("min", value, high)


def logical(operation: str) -> Callable[..., Symbol]:
    return lambda trace, *operands: trace.apply(operation, *(trace.apply("bool", value) for value in operands))


# By NumPy's and SciPy's names.
RENAMED = dict(negative="negate", remainder="modulo", left_shift="shift_left", right_shift="shift_right", rint="round")
RENAMED |= dict(bitwise_and="bit_and", bitwise_or="bit_or", bitwise_xor="bit_xor", minimum="min", maximum="max")
RENAMED |= dict(absolute="abs", fabs="abs", conjugate="conj", around="round") | _core.NUMPY_NAMES

FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: primitive(name, arity) for name, arity in _core.OPERATIONS.items() if name not in ("min", "max")
}
FUNCTIONS |= {name: primitive(ours, _core.OPERATIONS[ours]) for name, ours in RENAMED.items()}
FUNCTIONS |= dict(
    where=primitive("where", 3),
    clip=clip,
    logical_and=logical("bit_and"),
    logical_or=logical("bit_or"),
    logical_xor=logical("bit_xor"),
    logical_not=logical("invert"),
    greater=lambda trace, a, b: trace.apply("less", b, a),
    greater_equal=lambda trace, a, b: trace.apply("less_equal", b, a),
    divmod=lambda trace, a, b: (trace.apply("floor_divide", a, b), trace.apply("modulo", a, b)),
    positive=lambda _, v: v,
    square=lambda _, v: v * v,
    reciprocal=lambda _, v: v**-1,
    radians=lambda _, v: v * (math.pi / 180),
    deg2rad=lambda _, v: v * (math.pi / 180),
    degrees=lambda _, v: v * (180 / math.pi),
    rad2deg=lambda _, v: v * (180 / math.pi),
    signbit=lambda _, v: np.copysign(1, v) < 0,
    heaviside=lambda _, v, middle: np.where(np.equal(v, 0), middle, np.maximum(np.sign(v), 0)),
)


def trace(name: str, function: Callable[..., Any], arity: int) -> Traced:
    steps = Trace(arity)
    try:
        return Traced(name, arity, steps.steps, steps.explore(function).position)
    except (Untraceable, Exception) as error:
        reason = str(error) if isinstance(error, Untraceable) else f"it raises {error!r} on a symbol"
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
        where = "".join(f"\n  at {frame.filename}:{frame.lineno}: {frame.line}".rstrip(": ") for frame in frames[:1])
        raise BadType(f"the function {name} cannot be traced: {reason}{where}") from error
