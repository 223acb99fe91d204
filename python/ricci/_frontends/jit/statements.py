"""Python's statements."""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Iterator, Sequence

from ricci._frontends.jit import library
from ricci._frontends.jit.expressions import OPERATORS
from ricci._frontends.jit.values import (
    NONE,
    Array,
    Iterable,
    Prefix,
    Scalar,
    Unusable,
    Value,
    bare,
    called,
)
from ricci._frontends.jit.variables import Variables
from ricci._frontends.jit.writer import text_of

REMEDIES: dict[type[ast.AST], str] = {
    ast.Assert: "check before the call; subscripts are checked for you",
    ast.Raise: "check before the call, or return a flag",
    ast.FunctionDef: "define it above this function",
    ast.Import: "import it above this function",
    ast.ImportFrom: "import it above this function",
    ast.Global: "return the value, or write it to an array that is passed",
    ast.Nonlocal: "return the value, or write it to an array that is passed",
}


class Statements(Variables):
    def body(self, statements: Sequence[ast.stmt]) -> bool:
        """Returns whether its end can be reached."""
        for statement in statements:
            self.node = statement
            method = getattr(self, f"run_{type(statement).__name__}", None)
            if method is None:
                remedy = REMEDIES.get(type(statement), "write it with for, while, if and assignments")
                self.refuse(f"a jit function cannot use {ast.unparse(statement).split()[0].rstrip(':')}", remedy)
            if method(statement) is False:
                return False
        return True

    def run_Pass(self, _: ast.Pass) -> None:
        pass

    def run_Expr(self, node: ast.Expr) -> None:
        if isinstance(value := self.value(node.value), Scalar):
            self.kept(value)  # it may fail

    def run_Break(self, node: ast.Break | ast.Continue) -> bool:
        self.emit(ast.unparse(node))
        self.frame.exits.append(self.frame.values)
        return False

    run_Continue = run_Break

    def run_Assign(self, node: ast.Assign) -> None:
        value = self.value(node.value)
        if isinstance(node.value, ast.List) and isinstance(value, tuple) and not value:
            self.table(value)
        value = self.kept(value) if len(node.targets) > 1 else value
        for target in node.targets:
            self.store(target, value)

    def run_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.store(node.target, self.value(node.value))

    def run_AugAssign(self, node: ast.AugAssign) -> None:
        if self.has_statements(node) and isinstance(node.target, ast.Subscript):
            row = self.kept(self.value(node.target.value))
            subscripts = self.kept(self.value(node.target.slice))
            if isinstance(row, Array):
                parts = subscripts if isinstance(subscripts, tuple) else (subscripts,)
                element = row.at(*(self.as_number(part).text for part in parts))
                return self.write(element, self.operation(node.op, self.kept(element), self.value(node.value)))
        old = self.value(node.target)
        new = self.operation(node.op, self.kept(old) if self.has_statements(node) else old, self.value(node.value))
        symbol, name = OPERATORS.get(type(node.op)), text_of(old)
        if (
            symbol in ("+", "-", "*")
            and new.text.startswith(f"({name} {symbol} ")
            and not self.as_number(old).is_on_host
        ):
            self.require_writable(name)
            return self.emit(f"{name} {symbol}= {bare(new.text[len(name) + 4 : -1])}")
        return self.store(node.target, new)

    def run_If(self, node: ast.If) -> bool:
        test = self.condition(node.test)
        if test.literal is not None:
            return self.body(node.body if test.literal else node.orelse)
        self.adopt_rebound_arguments(node)
        before, ends = self.frame.values, []
        for header, side in ((f"if {bare(test.text)}", node.body), ("else", node.orelse)):
            self.node, self.frame.values = node, dict(before)
            with self.block(header) if side else contextlib.nullcontext():
                ends += [self.frame.values] if self.body(side) else []
        self.frame.values = functools.reduce(self.joined, ends) if ends else before
        return bool(ends)

    @staticmethod
    def joined(one: dict[str, Value], other: dict[str, Value]) -> dict[str, Value]:
        shared = one.keys() & other.keys()
        differs = {name for name in shared if one[name] != other[name] and not isinstance(other[name], Unusable)}
        why = "{} is another thing on each path to here"
        return one | other | {name: Unusable(why.format(name), "give it one array, or one number") for name in differs}

    @contextlib.contextmanager
    def loop_over(self, target: ast.expr, items: Iterable, body: Sequence[ast.AST]) -> Iterator[None]:
        """`body` has all the reads of the target that a step makes."""
        web = self.frame.webs.of(target)
        is_index = isinstance(target, ast.Name) and bool(items.range) and len(web.writes) == 1
        is_index = is_index and web.reads <= {part for node in body for part in ast.walk(node)}
        index = self.new_name(target.id if isinstance(target, ast.Name) and is_index else "position")
        with self.block(f"for {index} in {items.range or called('range', items.count()).text}"):
            if isinstance(target, ast.Name) and is_index:
                self.frame.values[target.id] = Scalar(index)
            else:
                self.store(target, Scalar(index) if items.range else items.at(index))
            outer, self.walked = self.walked, self.walked | items.arrays
            yield
            self.walked = outer

    @contextlib.contextmanager
    def joining_exits(self) -> Iterator[None]:
        """After a loop, a name is what it was before any step, or where a step ended other than by a return."""
        outer, self.frame.exits = self.frame.exits, [dict(self.frame.values)]
        yield
        self.frame.values, self.frame.exits = functools.reduce(self.joined, self.frame.exits), outer

    def step(self, body: Sequence[ast.stmt]) -> None:
        if self.body(body):
            self.frame.exits.append(self.frame.values)

    def run_For(self, node: ast.For) -> None:
        self.refuse_else(node)
        items = library.as_iterable(self, self.value(node.iter))
        self.adopt_rebound_arguments(node)
        with self.joining_exits(), self.loop_over(node.target, items, node.body):
            self.step(node.body)

    def run_While(self, node: ast.While) -> bool:
        self.refuse_else(node)
        self.adopt_rebound_arguments(node)
        test = None if self.has_statements(node.test) else self.condition_alone(node.test)
        with self.joining_exits(), self.block(f"while {bare(test.text) if test else True}"):
            if not test:
                with self.block(f"if not {self.condition(node.test).text}"):
                    self.emit("break")
            self.step(node.body)
        return not (test and test.literal) or any(isinstance(part, ast.Break) for part in ast.walk(node))

    def condition_alone(self, node: ast.expr) -> Scalar | None:
        """None if it needs a line before it."""
        count, test = len(self.lines), self.condition(node)
        is_alone = len(self.lines) == count
        del self.lines[count:]
        return test if is_alone else None

    def refuse_else(self, loop: ast.For | ast.While) -> None:
        if loop.orelse:
            self.refuse("a loop takes no else here", "set a flag before the break, and test it after the loop")

    def run_Return(self, node: ast.Return) -> bool:
        value = self.value(node.value) if node.value else NONE
        if self.is_controlled() or self.frame.results:
            self.frame.results.append(self.as_result(value, iter(list(self.frame.result_names))))
            self.emit("return")
        else:
            self.frame.results.append(value)
        return False

    def as_result(self, value: Value, names: Iterator[str]) -> Value:
        """Each return gives its numbers the same names."""
        if isinstance(value, tuple):
            return tuple(self.as_result(item, names) for item in value)
        if isinstance(value, Prefix):
            return Prefix(value.array, self.as_number(self.as_result(value.length, names)))
        if not isinstance(value, Scalar):
            return self.kept(value)
        name = next(names, None)
        if name is None:
            self.frame.result_names.append(name := self.new_name("result"))
            self.emit_first(f"{name} = False")  # the least of all types
        return self.assign(name, value)
