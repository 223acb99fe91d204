"""Turns the steps of a split into Dask tasks."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ricci._interop.dask.blocks import Blocks, Key, Source, cells_in, numbered_boxes
from ricci._interop.dask.steps import ArrayInfo, Box, Kind, Role, Step, Task, shape_of, slices
from ricci._interop.dask.tasks import Join, Part, Piece, Settle, Stretch, Window

FAN_IN = 4  # partial results that one task holds
MANY_PARTS = 9  # beyond which a window is put together once, by a task of its own


class Read(NamedTuple):
    window: Window
    keys: Sequence[Key]


class Graph:
    def __init__(self, token: str, call: bytes, library: str, arrays: Sequence[ArrayInfo]) -> None:
        self.token, self.call, self.library, self.arrays = token, call, library, arrays
        self.tasks: dict[Key, Any] = {}
        self.blocks = [Blocks(array.shape) for array in arrays]
        self.dtypes = [array.dtype for array in arrays]  # of the sources
        self.taken: dict[tuple[Source, Box], Key] = {}
        self.gathered: dict[tuple[Any, ...], Read] = {}
        self.fallible: list[Key] = []
        self.position = 0  # of the step

    def add(self, label: str, function: Callable[..., Any], *arguments: Any) -> Key:
        key = (f"{label}-{self.token}{self.position:x}", len(self.tasks))
        self.tasks[key] = (function, *arguments)
        return key

    def add_several(self, label: str, count: int, function: Callable[..., Any], *keys: Key) -> list[Key]:
        """A key for each result of a task, which returns a tuple unless it has one."""
        key = self.add(label, function, *keys)
        return [key] if count == 1 else [self.add(f"{label}-item", operator.getitem, key, k) for k in range(count)]

    def window(self, array: int, box: Box, parts: Sequence[tuple[Source, Box]], dtype: str) -> Read:
        placed, keys = [], []
        for source, wanted in parts:
            key, shape = source.key, shape_of(wanted)
            part = Part(
                self.arrays[array].name,
                self.dtypes[array],
                shape_of(source.box),
                slices(wanted, source.box),
                source.item,
            )
            if 2 * math.prod(shape) <= math.prod(part.shape):
                if (source, wanted) not in self.taken:
                    self.taken[source, wanted] = self.add("slice", part.__call__, key)
                key, part = self.taken[source, wanted], part._replace(shape=shape, where=(), item=None)
            placed.append((part, slices(wanted, box)))
            keys.append(key)
        return Read(Window(self.library, dtype, shape_of(box), placed), keys)

    def read(self, array: int, box: Box, dtype: str | None = None) -> Read:
        dtype = dtype or self.dtypes[array]
        moment = array, box, dtype, len(self.blocks[array].sources)
        if moment in self.gathered:
            return self.gathered[moment]
        read = self.window(array, box, self.blocks[array].read(box), dtype)
        if len(read.keys) > MANY_PARTS:
            part = Part(self.arrays[array].name, dtype, read.window.shape, (), None)
            key = self.add("gather", read.window.__call__, *read.keys)
            read = self.gathered[moment] = Read(read.window._replace(parts=[(part, ())]), [key])
        return read

    def convert(self, array: int, dtype: str) -> None:
        """Holds the array in another type from here on."""
        if self.dtypes[array] == dtype:
            return
        shape = self.arrays[array].shape
        old, self.blocks[array] = self.blocks[array], Blocks(shape)
        for source, box in old.read(tuple((0, extent) for extent in shape)):
            window, keys = self.window(array, box, [(source, box)], dtype)
            self.blocks[array].write(Source(self.add("convert", window.__call__, *keys), box, box))
        self.gathered.clear()
        self.dtypes[array] = dtype

    def add_step(self, position: int, step: Step, tasks: Sequence[Task]) -> None:
        self.position = position
        targets = [port for port, box in enumerate(tasks[0].written) if box is not None]
        for port in targets:
            self.convert(step.ports[port].array, step.ports[port].dtype)
        add = {Kind.IN_ORDER: self.add_in_order, Kind.COMBINED: self.add_combined, Kind.SCANNED: self.add_scanned}
        first = len(self.tasks)
        add[Kind(step.kind)](step, tasks, targets)
        if step.can_fail:
            added = itertools.islice(reversed(self.tasks.items()), len(self.tasks) - first)
            self.fallible += [key for key, (run, *_) in added if isinstance(run, Piece | Stretch | Settle)]
        for port in targets:
            self.convert(step.ports[port].array, self.arrays[step.ports[port].array].dtype)

    def piece(
        self, step: Step, task: Task, role: Role, returned: Sequence[int], given: Mapping[int, Read]
    ) -> tuple[Piece, list[Key]]:
        """With the keys of its chunks. A window that is not `given` is read from its array as that is now."""
        reads = {
            port: given.get(port) or self.read(step.ports[port].array, task.windows[port], step.ports[port].dtype)
            for port in step.ports_in[role]
        }
        windows = {port: read.window for port, read in reads.items()}
        keys = [key for read in reads.values() for key in read.keys]
        return Piece(self.call, self.position, role, task.stretches, windows, returned), keys

    def write(self, step: Step, task: Task, targets: Sequence[int], keys: Sequence[Key]) -> None:
        for port, key in zip(targets, keys, strict=False):
            self.blocks[step.ports[port].array].write(Source(key, task.windows[port], task.written[port] or ()))

    def whole(self, step: Step, port: int, box: Box, key: Key, item: int | None = None) -> Read:
        return self.window(step.ports[port].array, box, [(Source(key, box, box, item), box)], step.ports[port].dtype)

    def add_in_order(self, step: Step, tasks: Sequence[Task], targets: Sequence[int]) -> None:
        for task in tasks:
            piece, keys = self.piece(step, task, Role.RUN, targets, {})
            self.write(step, task, targets, self.add_several("ricci", len(targets), piece, *keys))

    def add_combined(self, step: Step, tasks: Sequence[Task], targets: Sequence[int]) -> None:
        """The targets have one shape, and are written alike."""
        ports = [step.ports[port] for port in targets]
        boxes = (task.written[targets[0]] or () for task in tasks)
        edges = [sorted(set(itertools.chain(*stretches))) for stretches in zip(*boxes, strict=True)]
        partials: dict[Box, list[list[Read]]] = {}
        for task in tasks:
            box = task.windows[targets[0]]
            fresh = {
                port: Read(Window(self.library, step.ports[port].dtype, shape_of(box), (), step.starts[port]), ())
                for port in targets
            }
            piece, keys = self.piece(step, task, Role.RUN, targets, fresh)
            sources = [Source(key, box, box) for key in self.add_several("ricci-part", len(targets), piece, *keys)]
            for cell in cells_in(task.written[targets[0]] or (), edges):
                partials.setdefault(cell, []).append(
                    [self.window(p.array, cell, [(s, cell)], p.dtype) for p, s in zip(ports, sources, strict=True)]
                )

        for cell, level in partials.items():
            if step.joins_old:
                old = [self.read(port.array, cell) for port in ports]
                level.insert(0, [Read(read.window._replace(start=0), read.keys) for read in old])
            while True:
                joined = [self.join(level[k : k + FAN_IN]) for k in range(0, len(level), FAN_IN)]
                if len(joined) == 1:
                    break
                level = [[self.whole(step, p, cell, k) for p, k in zip(targets, keys, strict=True)] for keys in joined]
            for port, key in zip(ports, joined[0], strict=True):
                self.blocks[port.array].write(Source(key, cell, cell))

    def join(self, partials: Sequence[Sequence[Read]]) -> list[Key]:
        join = Join(self.call, self.position, [[read.window for read in partial] for partial in partials])
        keys = (key for partial in partials for read in partial for key in read.keys)
        return self.add_several("ricci-join", len(partials[0]), join, *keys)

    def add_scanned(self, step: Step, tasks: Sequence[Task], targets: Sequence[int]) -> None:
        """Every task reads the arrays as they were before the step. Only short tasks wait for those before them."""

        def held(task: Task, ports: Sequence[int], key: Key) -> dict[int, Read]:
            return {port: self.whole(step, port, task.windows[port], key, k) for k, port in enumerate(ports)}

        def stretch(task: Task, role: Role, given: Mapping[int, Read]) -> tuple[Stretch, list[Key]]:
            piece, keys = self.piece(step, task, role, [*targets, *step.state], given)
            return Stretch(piece, len(targets)), keys

        results = []
        for _, group in itertools.groupby(tasks, lambda task: task.stretches[:-1]):
            first, *others = group
            run, keys = stretch(first, Role.RUN, {})
            results.append(self.add_several("ricci", len(targets) + 1, run, *keys))
            guess = earlier = results[-1][-1]
            for task in others:
                state = results[-1][-1]
                run, keys = stretch(task, Role.RESUME, held(task, step.state, state))
                if task is others[0]:
                    results.append(self.add_several("ricci", len(targets) + 1, run, *keys))
                else:
                    guessed, inputs = stretch(task, Role.RESUME, held(task, step.state, guess))
                    attempt = self.add("ricci-attempt", guessed.attempt, *inputs)
                    # With a task of its own for the state, the chain along time has one task for each stretch.
                    keys = [attempt, state, guess, earlier, *keys]
                    written = Settle(run, step.is_exact, slice(-1) if len(targets) > 1 else 0)
                    results.append(self.add_several("ricci", len(targets), written, *keys))
                    if task is not others[-1]:
                        results[-1].append(self.add("ricci-state", Settle(run, step.is_exact, -1), *keys))
                if task is not others[-1]:
                    summarise, keys = self.piece(step, task, Role.SUMMARISE, step.summary, {})
                    given = held(task, step.summary, self.add("ricci-summary", summarise.run, *keys))
                    # All of a row's carries are one piece, which is planned once.
                    carry, keys = self.piece(step, first, Role.CARRY, step.state, given | held(task, step.state, guess))
                    earlier, guess = guess, self.add("ricci-carry", carry.run, *keys)
        for task, keys in zip(tasks, results, strict=True):
            self.write(step, task, targets, keys)

    def chunks_of(self, array: int, edges: Sequence[Sequence[int]]) -> list[tuple[Key, Read]]:
        """By their numbers in a Dask array."""
        return [(numbers, self.read(array, box)) for numbers, box in numbered_boxes(edges)]

    def checks_beside(self, results: Iterable[Read]) -> list[Key]:
        """A task that waits for those which no result needs, but which may have an error to raise; or none."""
        pending = [key for read in results for key in read.keys] if self.fallible else []
        needed = set(pending)
        while pending:
            new = {key for key in self.tasks.get(pending.pop(), ())[1:] if isinstance(key, tuple)} - needed
            needed |= new
            pending += new
        checks = [self.add("check", operator.is_, key, None) for key in self.fallible if key not in needed]
        return [self.add("check", any, checks)] if checks else []

    def task_for(self, chunk: Read, checks: Sequence[Key]) -> Any:
        """Just another name for a task, where that gives the whole chunk."""
        window, keys = chunk
        if len(keys) == 1 and not checks and window.parts[0][0].shape == window.shape and keys[0] in self.tasks:
            return keys[0]
        return window.__call__, *keys, *checks
