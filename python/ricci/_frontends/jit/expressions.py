"""Python's expressions."""

from __future__ import annotations

import ast
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ricci import _core
from ricci._frontends.jit.capture import Captured, dotted
from ricci._frontends.jit.values import (
    NONE,
    Array,
    Callee,
    Constant,
    DType,
    Function,
    NewArray,
    Prefix,
    Scalar,
    Unusable,
    Value,
    bare,
    called,
    combined,
    literal,
)
from ricci._frontends.jit.writer import Writer, text_of

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.USub: "-",
    ast.UAdd: "+",
    ast.Invert: "~",
}
COMPARISONS: dict[type[ast.AST], tuple[str, Callable[[Any, Any], bool]]] = {
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
}
NUMBERS: dict[str, Callable[[str], Any]] = dict(bool=lambda text: text == "True", int=int, float=float, complex=complex)
UNKNOWN = dict(
    missing=("{} is not defined", "define it above the function, or pass it as an argument"),
    recursion=("a jit function cannot call itself, as {} does", "write the repetition as a loop"),
    time=(
        "a jit function cannot use {}, but only a time that is fixed and valid, and made of literals",
        "make it outside, as an argument, a global or a default; in the function, times are int64 nanoseconds",
    ),
    other=("a jit function cannot use {}", "pass numbers and arrays, and call functions that def has made"),
) | {"no source": ("Python has no source for {}", "define it in a file or a notebook")}
ELEMENTWISE = "loop over the elements: for i in range(len(x)): y[i] = ..."


def is_boolean(node: ast.expr) -> bool:
    if isinstance(node, ast.BoolOp):
        return all(map(is_boolean, node.values))
    return isinstance(node, ast.Compare) or (isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not))


def is_whole_axis(node: ast.expr) -> bool:
    return isinstance(node, ast.Slice) and not (node.lower or node.upper or node.step)


def constant_number(value: bool | int | float | complex) -> Value:
    if math.isfinite(value.imag):
        return literal(value)
    return Unusable("a constant's imaginary part must be finite", "pass the number as an argument")


class Expressions(Writer):
    def call(self, node: ast.Call) -> Value:
        raise NotImplementedError

    def value(self, node: ast.expr) -> Value:
        outer, self.node = self.node, node
        method = getattr(self, f"read_{type(node).__name__}", None)
        if method is None:
            self.refuse(f"a jit function cannot use {ast.unparse(node)}", "write it with plain loops and assignments")
        value: Value = method(node)
        if isinstance(value, Unusable):
            self.refuse(value.why, value.remedy)
        self.node = outer
        return value

    def as_number(self, value: Value) -> Scalar:
        if isinstance(value, Unusable):
            self.refuse(value.why, value.remedy)
        if isinstance(value, Array | NewArray | Prefix):
            self.refuse("a jit function has no arithmetic on whole arrays or slices", ELEMENTWISE)
        if not isinstance(value, Scalar):
            what = "None" if value == NONE else "no number"
            self.refuse(f"this is {what}, where a number is needed", "pass a number, or test for it with: is None")
        return value

    def number(self, node: ast.expr) -> Scalar:
        return self.as_number(self.value(node))

    def values(self, nodes: Sequence[ast.expr]) -> list[Value]:
        """In order: what one gives does not change with what the statements of a later one write."""
        values: list[Value] = []
        for node in nodes:
            if self.has_statements(node):
                values = [self.kept(value) for value in values]
            values.append(self.value(node))
        return values

    def has_statements(self, node: ast.AST) -> bool:
        """Whether reading it may write any that must run just where it is evaluated."""

        def is_inlined(part: ast.AST) -> bool:
            known = self.frame.function["names"].get(dotted(part.func)) if isinstance(part, ast.Call) else {"kind": ""}
            is_method = isinstance(part, ast.Call) and isinstance(part.func, ast.Attribute)
            return known["kind"] == "function" if known else not is_method

        return any(isinstance(part, ast.GeneratorExp | ast.ListComp) or is_inlined(part) for part in ast.walk(node))

    def captured(self, name: str, known: Captured) -> Value:
        kind = known["kind"]
        if kind == "number":
            return constant_number(NUMBERS[known["type"]](known["text"]))
        if kind == "tuple":
            return tuple(self.captured(name, item) for item in known["items"])
        if kind == "array":
            if known["items"] is None:
                return Unusable(f"{name} is too large to be a constant", "pass it as an argument")
            items, dtype = self.captured(name, known["items"]), DType(known["dtype"])
            if isinstance(items, Scalar):
                return Scalar(dtype.cast(items.text), True)
            array = self.allocate(self.new_name(name.replace(".", "_")), self.array_of(items, dtype))
            self.read_only.add(array.name)
            return array
        if kind == "dtype":
            return self.dtype(Constant(known["name"]))
        if kind in ("library", "cpp"):
            return Callee(known.get("name", name), is_cpp=kind == "cpp")
        if kind in UNKNOWN:
            return Unusable(UNKNOWN[kind][0].format(name), UNKNOWN[kind][1])
        return Function(known) if kind == "function" else Constant(known["value"])

    def dtype(self, value: Value) -> DType:
        if isinstance(value, DType):
            return value
        name = value.name if isinstance(value, Callee) else value.value if isinstance(value, Constant) else None
        name = dict(int="int64", float="float64", complex="complex128").get(str(name), name)
        if name not in _core.DTYPES:
            self.refuse("this is no type that ricci has", "write one such as np.float32, or x.dtype")
        return DType(str(name))

    def table(self, items: Value) -> Array:
        def text(item: Value) -> str:
            return f"[{', '.join(map(text, item))}]" if isinstance(item, tuple) else bare(self.as_number(item).text)

        def rank(item: Value) -> int:
            if item == ():
                self.refuse("a jit function has no lists that grow", "fill an array from np.empty, and return out[:n]")
            return 1 + rank(item[0]) if isinstance(item, tuple) else 0

        array = Array(self.new_name("table"), rank(items))
        self.emit(f"{array.name} = {text(items)}")
        self.read_only.add(array.name)
        return array

    def array_of(self, items: Value, dtype: DType | None) -> NewArray:
        source = items if isinstance(items, Array) else self.table(items)
        cast = dtype.cast if dtype else "strong({})".format
        return NewArray(source.shape, lambda *axes: cast(text_of(source.at(*axes))))

    def read_Constant(self, node: ast.Constant) -> Value:
        return constant_number(node.value) if isinstance(node.value, int | float | complex) else Constant(node.value)

    def read_Name(self, node: ast.Name) -> Value:
        if node.id in self.frame.values:
            return self.frame.values[node.id]
        if node.id not in self.frame.function["names"]:
            self.refuse(f"{node.id} may be read before it is assigned", "give it a value before the loop")
        return self.captured(node.id, self.frame.function["names"][node.id])

    def read_Tuple(self, node: ast.Tuple | ast.List) -> Value:
        return tuple(self.values(node.elts))

    read_List = read_Tuple

    def read_Call(self, node: ast.Call) -> Value:
        if time := self.frame.function["names"].get(ast.unparse(node)):
            return self.captured(ast.unparse(node), time)
        return self.call(node)

    def read_Attribute(self, node: ast.Attribute) -> Value:
        name, known = node.attr, self.frame.function["names"].get(dotted(node))
        if known and (known["kind"] != "other" or self.frame.function["names"][dotted(node.value)]["kind"] == "other"):
            return self.captured(str(dotted(node)), known)
        base = self.value(node.value)
        base = self.kept(base) if isinstance(base, NewArray) else base
        if isinstance(base, Array) and name in ("shape", "ndim", "size", "dtype"):
            size = functools.reduce(lambda a, b: combined("({} * {})", a, b), base.shape)
            facts: dict[str, Value] = dict(shape=base.shape, ndim=literal(base.rank), size=size)
            return facts.get(name, DType(like=base.name))
        if isinstance(base, Scalar) and name in ("real", "imag"):
            return called(name, base)
        if isinstance(base, Constant) and isinstance(base.value, np.finfo | np.iinfo) and hasattr(base.value, name):
            return literal(np.asarray(getattr(base.value, name)).item())
        return base if isinstance(base, DType) and name == "type" else Callee(f".{name}", (base,))

    def read_Subscript(self, node: ast.Subscript) -> Value:
        parts = list(node.slice.elts) if isinstance(node.slice, ast.Tuple) else [node.slice]
        while parts and is_whole_axis(parts[-1]):
            parts.pop()
        if len(parts) == 1 and isinstance(parts[0], ast.Slice):
            return self.sliced(self.value(node.value), parts[0])
        if any(isinstance(part, ast.Slice) for part in parts):
            self.refuse("a jit function takes no slice but A[i] or A[i, :]", "give each axis a subscript: A[i, j]")
        base, *subscripts = self.values([node.value, *parts])
        numbers = [self.as_number(one) for part in subscripts for one in (part if isinstance(part, tuple) else [part])]
        if isinstance(base, tuple) and len(numbers) == 1 and isinstance(numbers[0].literal, int):
            if not -len(base) <= numbers[0].literal < len(base):
                self.refuse(f"this tuple has only {len(base)} items", "check the number of the array's axes")
            return base[numbers[0].literal]
        if isinstance(base, Callee):
            self.refuse(f"a jit function cannot use {ast.unparse(node.value)}", "subscript the array itself")
        array = self.table(base) if isinstance(base, tuple) else base if isinstance(base, Array) else self.kept(base)
        if not isinstance(array, Array) or len(numbers) > array.rank:
            axes = array.rank if isinstance(array, Array) else "no"
            self.refuse(
                f"{ast.unparse(node.value)} has {axes} axes, but {len(numbers)} subscripts", "pass another array"
            )
        return array.at(*(number.text for number in numbers))

    def sliced(self, base: Value, part: ast.Slice) -> Value:
        bounds = [self.number(bound) if bound else None for bound in (part.lower, part.upper, part.step)]
        if isinstance(base, tuple) and all(bound is None or isinstance(bound.literal, int) for bound in bounds):
            numbers: list[Any] = [bound.literal if bound else None for bound in bounds]
            return base[slice(*numbers)]
        if not isinstance(base, Array) or base.row or bounds[0] not in (None, literal(0)) or not bounds[1] or bounds[2]:
            self.refuse("a jit function takes no slice but return out[:n]", "loop over it: for k in range(start, stop)")
        return Prefix(base, bounds[1])

    def operation(self, op: ast.AST, left: Value, right: Value) -> Scalar:
        if isinstance(left, tuple):
            self.refuse("a jit function has no arithmetic on lists or tuples", "make an array: np.zeros(n)")
        operands = self.as_number(left), self.as_number(right)
        if isinstance(op, ast.BitXor):
            return called("xor", *operands)
        if type(op) not in OPERATORS:
            self.refuse("a jit function has no matrix product", ELEMENTWISE)
        return combined(f"({{}} {OPERATORS[type(op)]} {{}})", *operands)

    def read_BinOp(self, node: ast.BinOp) -> Value:
        return self.operation(node.op, *self.values([node.left, node.right]))

    def read_UnaryOp(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            test = self.condition(node.operand)
            return combined("(not {})", test) if test.literal is None else literal(not test.literal)
        operand = self.number(node.operand)
        if isinstance(node.op, ast.USub) and type(operand.literal) in (int, float):
            return literal(-operand.literal)
        return combined(f"({OPERATORS[type(node.op)]}{{}})", operand)

    def condition(self, node: ast.expr) -> Scalar:
        """Only its truth counts. It has a literal if that is settled."""
        value = self.connected(node, True) if isinstance(node, ast.BoolOp) else self.value(node)
        if isinstance(value, Constant | tuple):
            return literal(bool(value.value if isinstance(value, Constant) else value))
        return self.as_number(value)

    def choice(self, test: Scalar, then: Callable[[], Value], otherwise: Callable[[], Value], lazily: bool) -> Value:
        if test.literal is not None:
            return then() if test.literal else otherwise()
        if not lazily:
            return combined("({1} if {0} else {2})", test, self.as_number(then()), self.as_number(otherwise()))
        name = self.new_name("value")
        for header, side in ((f"if {bare(test.text)}", then), ("else", otherwise)):
            with self.block(header):
                self.assign(name, self.as_number(side()))
        return Scalar(name)

    def read_IfExp(self, node: ast.IfExp) -> Value:
        lazily = self.has_statements(node.body) or self.has_statements(node.orelse)
        return self.choice(
            self.condition(node.test), lambda: self.value(node.body), lambda: self.value(node.orelse), lazily
        )

    def connected(self, node: ast.BoolOp, as_truth: bool, first: int = 0) -> Value:
        read = self.condition if as_truth else self.number
        left, rest = read(node.values[first]), node.values[first + 1 :]
        if not rest:
            return left
        is_and, lazily = isinstance(node.op, ast.And), any(map(self.has_statements, rest))

        def right() -> Value:
            value = self.connected(node, as_truth, first + 1)
            return called("bool", self.as_number(value)) if as_truth and lazily else value

        if as_truth and not lazily and left.literal is None:
            return combined("({} and {})" if is_and else "({} or {})", left, self.as_number(right()))
        settled = literal(not is_and) if as_truth else left
        if left.literal is not None:
            return self.connected(node, as_truth, first + 1) if bool(left.literal) == is_and else settled
        if is_and:
            return self.choice(left, right, lambda: settled, lazily)
        return self.choice(left, lambda: settled, right, lazily)

    def read_BoolOp(self, node: ast.BoolOp) -> Value:
        return self.connected(node, is_boolean(node))

    def read_Compare(self, node: ast.Compare) -> Value:
        if any(map(self.has_statements, node.comparators[1:])):
            self.refuse("a chain of comparisons cannot end with a call of your own", "join two comparisons with and")
        operands = self.values([node.left, *node.comparators])
        tests = [self.compared(op, *operands[k : k + 2]) for k, op in enumerate(node.ops)]
        return tests[0] if len(tests) == 1 else combined(f"({' and '.join(['{}'] * len(tests))})", *tests)

    def compared(self, op: ast.cmpop, left: Value, right: Value) -> Scalar:
        is_negated = isinstance(op, ast.IsNot | ast.NotIn | ast.NotEq)
        if isinstance(op, ast.In | ast.NotIn):
            if not isinstance(right, tuple):
                self.refuse("in takes only a tuple here", "write any(v == item for item in x)")
            tests = [self.compared(ast.Eq(), left, item) for item in right]
            if all(test.literal is not None for test in tests):
                return literal(any(test.literal for test in tests) != is_negated)
            return combined(f"({'not ' * is_negated}({' or '.join(['{}'] * len(tests))}))", *tests)
        if isinstance(left, Constant) or isinstance(right, Constant):
            if not isinstance(op, ast.Is | ast.IsNot | ast.Eq | ast.NotEq) or DType in (type(left), type(right)):
                self.refuse("a jit function cannot compare these", "compare numbers, or test for None with is")
            return literal((left == right) != is_negated)
        if type(op) not in COMPARISONS:
            self.refuse("is tests only for None here", "compare numbers with ==")
        (symbol, compare), a, b = COMPARISONS[type(op)], self.as_number(left), self.as_number(right)
        if all(
            isinstance(one.literal, int) or (isinstance(one.literal, float) and math.isfinite(one.literal))
            for one in (a, b)
        ):
            return literal(compare(a.literal, b.literal))
        return combined(f"({{}} {symbol} {{}})", a, b)
