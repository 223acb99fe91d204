"""Which assignments to a name are one variable: those that some read may see, together. Each has one type."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Sequence

# For each name, the assignments that may reach a point. None where no path does.
Reaching = dict[str, frozenset[ast.AST]] | None


def joined(*paths: Reaching) -> Reaching:
    taken = [path for path in paths if path is not None]
    names = {name for path in taken for name in path}
    return {name: frozenset().union(*(path.get(name, ()) for path in taken)) for name in names} if taken else None


@dataclasses.dataclass(eq=False)
class Web:
    writes: set[ast.AST]
    reads: set[ast.AST]


class Webs:
    def __init__(self, definition: ast.FunctionDef) -> None:
        self.webs: dict[ast.AST, Web] = {}
        self.breaks: list[Reaching] = []
        self.continues: list[Reaching] = []
        self.carried: dict[ast.AST, Reaching] = {}
        parameters = [part for part in ast.walk(definition.args) if isinstance(part, ast.arg)]
        # What a step leaves reaches the next one in a later round, so nested loops cost no power of their depth.
        before = None
        while before != self.carried:
            before = dict(self.carried)
            self.body(definition.body, {parameter.arg: frozenset([parameter]) for parameter in parameters})

    def of(self, write: ast.AST) -> Web:
        return self.webs.setdefault(write, Web({write}, set()))

    def join(self, read: ast.AST, writes: frozenset[ast.AST]) -> None:
        first, *others = map(self.of, writes)
        first.reads.add(read)
        for other in others:
            first.writes |= other.writes
            first.reads |= other.reads
        self.webs.update(dict.fromkeys(first.writes, first))

    def read(self, node: ast.AST, reaching: Reaching) -> None:
        for part in ast.walk(node):
            if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load) and reaching and part.id in reaching:
                self.join(part, reaching[part.id])

    def write(self, target: ast.AST, reaching: Reaching) -> Reaching:
        for part in target.elts if isinstance(target, ast.Tuple | ast.List) else ():
            reaching = self.write(part, reaching)
        if not isinstance(target, ast.Name | ast.Tuple | ast.List):
            self.read(target, reaching)
        is_name = isinstance(target, ast.Name) and reaching is not None
        return reaching | {target.id: frozenset([target])} if is_name else reaching  # type: ignore[operator, attr-defined]

    def body(self, statements: Sequence[ast.stmt], reaching: Reaching) -> Reaching:
        for statement in statements:
            reaching = self.statement(statement, reaching)
        return reaching

    def loop(self, node: ast.For | ast.While, reaching: Reaching) -> Reaching:
        outer, self.breaks, self.continues = (self.breaks, self.continues), [], []
        if isinstance(node, ast.For):
            self.read(node.iter, reaching)
        start = joined(reaching, self.carried.get(node))
        if isinstance(node, ast.While):
            self.read(node.test, start)
        end = self.body(node.body, self.write(node.target, start) if isinstance(node, ast.For) else start)
        self.carried[node] = joined(end, *self.continues)
        after = joined(start, *self.breaks)
        self.breaks, self.continues = outer
        return after

    def statement(self, node: ast.stmt, reaching: Reaching) -> Reaching:
        if isinstance(node, ast.For | ast.While):
            return self.loop(node, reaching)
        if isinstance(node, ast.If):
            self.read(node.test, reaching)
            return joined(self.body(node.body, reaching), self.body(node.orelse, reaching))
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and node.value:
            self.read(node.value, reaching)
            if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name) and reaching:
                self.join(node.target, reaching.get(node.target.id, frozenset()) | {node.target})
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                reaching = self.write(target, reaching)
            return reaching
        self.read(node, reaching)
        if isinstance(node, ast.Break | ast.Continue):
            (self.breaks if isinstance(node, ast.Break) else self.continues).append(reaching)
        return None if isinstance(node, ast.Break | ast.Continue | ast.Return) else reaching
