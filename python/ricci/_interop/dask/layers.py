"""Joins a call's tasks to its arguments' graphs.

Dask fuses blockwise layers. So chunks that are needed together enter by one such layer, which is then made on one
worker, and which also runs the tasks that are their only readers.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from dask.blockwise import BlockwiseDepDict, blockwise
from dask.highlevelgraph import HighLevelGraph

from ricci._call.signature import Axis
from ricci._interop.dask.blocks import Blocks, Key, Source, numbered_boxes
from ricci._interop.dask.tasks import First, run_first


class Inlet:
    """Arguments that have the same chunks, and are indexed alike. If there are several, their chunks come as tuples."""

    def __init__(self, arrays: Mapping[str, Any], layer: str) -> None:
        self.arrays, self.layer = arrays, layer
        self.first = next(iter(arrays.values()))
        self.source: str = layer if len(arrays) > 1 else self.first.name

    def fill(self, name: str, edges: Sequence[Sequence[int]], blocks: Blocks) -> None:
        """Says where the argument's chunks are, if it is one of these."""
        if name not in self.arrays:
            return
        item = list(self.arrays).index(name) if len(self.arrays) > 1 else None
        for numbers, box in numbered_boxes(edges):
            blocks.write(Source((self.source, *numbers), box, box, item))

    def sole_readers(self, tasks: Mapping[Key, Any], readers: Mapping[Key, set[Key]]) -> dict[Key, Key]:
        """The task that reads each chunk and nothing else, by the chunk's numbers; or none, unless all have one."""
        found = {}
        for numbers in np.ndindex(self.first.numblocks):
            key = (self.source, *numbers)
            reader, *others = readers.get(key) or [None]
            if reader is None or others or set(keys_in(tasks[reader])) != {key}:
                return {}
            found[numbers] = reader
        return found

    def as_layer(self, firsts: Mapping[Key, First]) -> Any:
        axes, grid = tuple(range(self.first.ndim)), self.first.numblocks
        each = BlockwiseDepDict({numbers: firsts.get(numbers, First()) for numbers in np.ndindex(grid)}, grid)
        operands = [part for array in self.arrays.values() for part in (array.name, axes)]
        counts = {array.name: grid for array in self.arrays.values()}
        return blockwise(run_first, self.layer, axes, each, axes, *operands, numblocks=counts)


def inlets_for(arrays: Mapping[str, Any], matched: Sequence[set[Axis]], token: str) -> list[Inlet]:
    groups: dict[Any, dict[str, Any]] = {}
    for name, array in arrays.items():
        axes = [next((k for k, m in enumerate(matched) if (name, axis) in m), name) for axis in range(array.ndim)]
        groups.setdefault((array.chunks, *axes) if array.npartitions > 1 else name, {})[name] = array
    return [Inlet(group, f"ricci-first-{token}{k:x}") for k, group in enumerate(groups.values())]


def keys_in(task: Any) -> list[Key]:
    """A task is a function and its arguments, or another task's key."""
    if not callable(task[0]):
        return [task]
    return [key for part in task[1:] for key in (part if isinstance(part, list) else [part]) if isinstance(key, tuple)]


def renamed(part: Any, names: Mapping[Key, Key]) -> Any:
    if isinstance(part, list):
        return [names.get(key, key) for key in part]
    if not isinstance(part, tuple):
        return part
    return (part[0], *(renamed(operand, names) for operand in part[1:])) if callable(part[0]) else names.get(part, part)


def layers_of(tasks: dict[Key, Any], inlets: Sequence[Inlet], work: str, results: Iterable[str]) -> Any:
    """A graph with a layer for each result, and one for all the tasks behind them."""
    readers = collections.defaultdict(set)
    for key, task in tasks.items():
        for needed in keys_in(task):
            readers[needed].add(key)
    own: dict[str, dict[Key, Any]] = {name: {} for name in (work, *results)}
    given = HighLevelGraph.merge(*(array.dask for inlet in inlets for array in inlet.arrays.values()))
    layers, dependencies = dict(given.layers), dict(given.dependencies)

    names: dict[Key, Key] = {}
    for inlet in inlets:
        sole = inlet.sole_readers(tasks, readers) if inlet.first.npartitions > 1 else {}
        if any(key[0] in own for key in sole.values()):
            sole = {}
        if sole or inlet.source == inlet.layer:
            layers[inlet.layer] = inlet.as_layer(
                {k: First(tasks[key][0], len(tasks[key]) - 1) for k, key in sole.items()}
            )
            dependencies[inlet.layer] = {array.name for array in inlet.arrays.values()}
            names |= {key: (inlet.layer, *numbers) for numbers, key in sole.items()}
    for key, task in tasks.items():
        if key not in names:
            own[key[0] if key[0] in own else work][key] = renamed(task, names)
    for name, layer in own.items():
        read = {key[0] for task in layer.values() for key in keys_in(task)}
        dependencies[name] = {label if label in layers else work for label in read} - {name}
    return HighLevelGraph(layers | own, dependencies)
