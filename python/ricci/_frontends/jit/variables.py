"""What an assignment does: to a number, to an element, or to a name that stands for an array."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from ricci._call.signature import disjoint_unions
from ricci._frontends.jit.expressions import Expressions
from ricci._frontends.jit.values import Array, NewArray, Prefix, Scalar, Unusable, Value
from ricci._frontends.jit.writer import copy_of, text_of

LONGEST_SUBSTITUTION = 200  # of a name that the host knows, in characters
KEEP_ARRAYS = "swap two arrays with a, b = b, a, or copy elements with a[:] = b"


class Variables(Expressions):
    walked: frozenset[str] = frozenset()  # the arrays that the loops around the line run over

    def require_movable(self, *arrays: str) -> None:
        if self.walked.intersection(arrays):
            self.refuse("a loop runs over this array, so its name must keep it", "loop over a .copy(), or over a range")

    def is_controlled(self) -> bool:
        """Whether a loop or a branch of this call stands around the line."""
        return len(self.blocks) > self.frame.blocks

    def aliases(self, array: str) -> list[str]:
        def refers_to_it(value: Value) -> bool:
            return any(map(refers_to_it, value)) if isinstance(value, tuple) else getattr(value, "name", "") == array

        return [name for name, value in self.frame.values.items() if refers_to_it(value)]

    def is_own(self, array: Array) -> bool:
        return array.name in self.made_in and self.made_in[array.name][0] is self.frame

    def store(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            return self.bind(target.id, target, value)
        if isinstance(target, ast.Subscript):
            kept = self.kept(value) if self.has_statements(target) else value
            return self.write(self.value(target), kept)
        if not isinstance(target, ast.Tuple | ast.List):
            self.refuse(f"a jit function cannot assign to {ast.unparse(target)}", "assign to a name or an element")
        if isinstance(value, Array):
            self.refuse("an array cannot be unpacked here", "name each element: a, b = x[0], x[1]")
        if not isinstance(value, tuple) or len(value) != len(target.elts):
            count = len(value) if isinstance(value, tuple) else 1
            self.refuse(f"there are {len(target.elts)} targets, but {count} values", "check the array's number of axes")
        if not self.swap(target.elts, value):
            for part, item in zip(target.elts, [self.kept(item) for item in value], strict=True):
                self.store(part, item)
        return None

    def require_writable(self, text: str) -> None:
        if text.partition("[")[0] in self.read_only:
            self.refuse("this array is a constant, a list, or an argument that a loop rebinds", "write to a .copy()")

    def write(self, target: Value, value: Value) -> None:
        if isinstance(target, Array):
            return self.write_all(target, value)
        element = self.as_number(target)
        if "[" not in element.text or element.is_on_host:
            self.refuse("a jit function cannot change a list or a tuple", "make an array: np.array([1, 2, 3])")
        self.require_writable(element.text)
        self.assign(element.text, self.as_number(value))
        return None

    def write_all(self, target: Array, value: Value) -> None:
        self.require_writable(target.name)
        source = self.kept(copy_of(value) if isinstance(value, Array) and value.name == target.name else value)
        if isinstance(source, Array) and source.rank != target.rank:
            self.refuse("a jit function does not broadcast arrays", "loop over the rows")
        axes = [self.new_name("e") for _ in range(target.rank)]
        item = source.at(*axes) if isinstance(source, Array) else self.as_number(source)
        self.assign(text_of(target.at(*axes)), self.as_number(item))

    def bind(self, name: str, node: ast.AST, value: Value) -> None:
        web, frame = self.frame.webs.of(node), self.frame
        known = frame.variables.get(web)
        if isinstance(value, Scalar):
            if len(web.writes) == 1 and value.is_on_host and len(value.text) <= LONGEST_SUBSTITUTION:
                frame.values[name] = value
                return
            if known is not None and not isinstance(known, Scalar) and self.is_controlled():
                self.refuse(f"{name} is a number on one path, and not on another", "start it as a number")
            variable = known.text if isinstance(known, Scalar) else self.new_name(name)
            value = self.assign(variable, value)
        elif isinstance(value, Prefix):
            self.refuse("a jit function takes no slice but return out[:n]", "loop over it: for k in range(stop)")
        elif known is not None and self.is_controlled():
            value = self.rebound(name, known, value)
        else:
            value = self.allocate(self.new_name(name), value) if isinstance(value, NewArray) else self.kept(value)
        frame.values[name] = frame.variables[web] = value

    def rebound(self, name: str, known: Value, value: Value) -> Value:
        """A name has one array on all paths, so it is given the other's contents."""
        if value == known:
            return known
        is_whole = isinstance(known, Array) and not known.row and self.is_own(known)
        if not isinstance(known, Array) or not is_whole or self.aliases(known.name) not in ([], [name]):
            self.refuse(f"{name} would be another thing on each path", KEEP_ARRAYS)
        self.require_movable(known.name, getattr(value, "name", ""))
        if isinstance(value, NewArray) and len(value.shape) == known.rank:
            return self.allocate(known.name, value)
        made = self.made_in.get(value.name) if isinstance(value, Array) and not value.row else None
        if not isinstance(value, Array) or not made or made[1][: len(self.blocks)] != tuple(self.blocks):
            self.refuse(f"{name} would be another thing on each path", KEEP_ARRAYS)
        self.emit(f"{known.name}, {value.name} = {value.name}, {known.name}")
        for alias in self.aliases(value.name):
            self.frame.values[alias] = Unusable(f"{alias} and {name} are one array here", f"use only {name}")
        return known

    def adopt_rebound_arguments(self, control: ast.AST) -> None:
        """An argument whose name a loop or a branch gives another array becomes a copy, which must not be written."""
        for part in ast.walk(control):
            for target in part.targets if isinstance(part, ast.Assign) else ():
                array = self.frame.values.get(target.id) if isinstance(target, ast.Name) else None
                web = self.frame.webs.of(target)
                if isinstance(array, Array) and self.frame.variables.get(web) == array and not self.is_own(array):
                    assert isinstance(target, ast.Name)
                    own = self.allocate(self.new_name(target.id), copy_of(array))
                    self.frame.values[target.id] = self.frame.variables[web] = own
                    self.read_only.add(own.name)

    def swap(self, targets: Sequence[ast.expr], values: Sequence[Value]) -> bool:
        """Under control, arrays change contents, and not names. Returns whether this is such a swap."""
        names = [target.id for target in targets if isinstance(target, ast.Name)]
        old = [self.frame.values.get(name) for name in names]
        arrays = [value for value in values if isinstance(value, Array) and not value.row]
        if not self.is_controlled() or len(arrays) < len(values) or not all(value in old for value in arrays):
            return False
        if len(set(arrays)) < len(targets) or any(len(self.aliases(array.name)) > 1 for array in arrays):
            others = sorted({alias for array in arrays for alias in self.aliases(array.name)} - set(names))
            self.refuse(
                "an array that changes places cannot have a second name",
                f"make {' and '.join(others) or 'one of them'} a .copy(), or subscript the array itself",
            )
        self.require_movable(*(array.name for array in arrays))
        before, after = [getattr(array, "name", "") for array in old], [array.name for array in arrays]
        if set(before) & self.read_only:
            self.read_only.update(before)
        self.emit(f"{', '.join(before)} = {', '.join(after)}")
        places = self.frame.places
        for name in before:
            if name not in places:
                places[name] = self.new_name(f"contents_of_{name}")
                self.emit_first(f"{places[name]} = {len(places) - 1}")
        self.emit(f"{', '.join(map(places.__getitem__, before))} = {', '.join(map(places.__getitem__, after))}")
        self.frame.swaps.append(before)
        for target, array in zip(targets, old, strict=True):
            assert array is not None
            self.frame.variables[self.frame.webs.of(target)] = array
        return True

    def swap_back(self, results: Value) -> Value:
        """Gives the caller's arrays their own contents again. Returns the results, with copies of those that change."""
        groups = disjoint_unions(map(set, self.frame.swaps))
        groups = [group for group in groups if not all(self.is_own(Array(name, 0)) for name in group)]

        def apart(value: Value) -> Value:
            if isinstance(value, tuple):
                return tuple(map(apart, value))
            if isinstance(value, Prefix):
                array = apart(value.array)
                assert isinstance(array, Array)
                return Prefix(array, self.kept_number(value.length))
            is_moved = isinstance(value, Array) and any(value.name in group for group in groups)
            return self.kept(copy_of(value) if isinstance(value, Array) and is_moved else value)

        results = apart(results) if groups else results
        places = self.frame.places
        for group in groups:
            names_in_order = [name for name in places if name in group]
            for k, name in enumerate(names_in_order):
                for other in names_in_order[k + 1 :]:
                    with self.block(f"if {places[other]} == {list(places).index(name)}"):
                        self.emit(f"{name}, {other} = {other}, {name}")
                        self.emit(f"{places[name]}, {places[other]} = {places[other]}, {places[name]}")
        return results
