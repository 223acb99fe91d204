"""A call on Dask arrays. The compiler says how the program splits; this makes a graph of that, and runs nothing."""

from __future__ import annotations

import itertools
import math
import pickle
from collections.abc import Mapping, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.utils import parse_bytes

from ricci import _arrays, _core
from ricci._arrays.library import NUMPY, numpy_dtype
from ricci._call import wrapped
from ricci._call.arguments import Arguments, is_array
from ricci._call.kernel import Kernel
from ricci._call.signature import Call
from ricci._errors import BadType, BadValue
from ricci._interop.dask.graph import Graph
from ricci._interop.dask.layers import inlets_for, layers_of
from ricci._interop.dask.steps import ArrayInfo, Task, edges_of, steps_of
from ricci._interop.dask.tasks import library_name, library_named


def lazy(name: str, value: Any) -> Any:
    """A Dask array whose chunks ricci can take. Any other array is copied into one chunk."""
    if not isinstance(value, da.Array):
        if library_name(value) != "cupy":
            if _arrays.library_of(value) not in (None, NUMPY):
                raise BadType(f"{name} cannot go beside a Dask array\n  pass a Dask, NumPy or CuPy array")
            value = value if isinstance(value, np.ndarray) else _arrays.host_array(name, value)
            value = np.asarray(NUMPY.describe(name, value).array)
        return da.from_array(value, chunks=-1, asarray=False)
    if any(math.isnan(extent) for extent in value.shape):
        raise BadValue(f"the sizes of the chunks of {name} are not known\n  pass {name}.compute_chunk_sizes()")
    if library_name(value._meta) is None:
        raise BadType(f"a chunk of {name} is a {type(value._meta).__name__}\n  chunks must be NumPy or CuPy arrays")
    return value


class LazyCall:
    def __init__(self, kernel: Kernel, given: Mapping[str, Any]) -> None:
        if getattr(da, "array_expr_enabled", bool)():
            raise BadType(
                "ricci does not take the arrays of Dask's query planner\n"
                '  leave the setting "array.query-planning" off, from before dask.array is imported'
            )
        call = Call(kernel, given)
        if call.outs:
            raise BadType("a call on Dask arrays takes no out\n  store what it returns, as with dask.array.store")
        self.arrays = {name: lazy(name, value) for name, value in call.arguments.items() if is_array(value)}
        self.kernel = kernel
        self.call = Call(kernel, call.arguments | self.arrays)
        self.stand_ins = self.call.stand_ins()
        self.edges: dict[str, Sequence[Sequence[int]]] = {
            name: list(map(edges_of, array.chunks)) for name, array in self.arrays.items()
        }
        self.small_bytes = parse_bytes(dask.config.get("array.chunk-size"))
        self.on_gpu = any(library_name(array._meta) == "cupy" for array in self.arrays.values())
        self.split = _core.Split(kernel, self.stand_ins, (self.edges, self.small_bytes), self.on_gpu)
        for name in self.call.signature.written:
            if all(result.name != name for result in self.call.signature.results):
                raise BadValue(
                    f"{name} is updated but not returned, and a call on Dask arrays changes no argument\n"
                    f"  add {name} to the return statement"
                )

    def graph(self) -> Graph:
        scalars = [name for name in self.stand_ins if name not in self.arrays]
        program = pickle.dumps((self.kernel._text, self.stand_ins, scalars, self.split.decisions(), self.on_gpu))
        token = tokenize(program, [array.name for array in self.arrays.values()], self.edges, self.small_bytes)
        return Graph(token, program, "cupy" if self.on_gpu else "numpy", [ArrayInfo(*a) for a in self.split.arrays()])

    def results(self) -> Any:
        graph = self.graph()
        inlets = inlets_for(self.arrays, self.call.signature.matched_axes(), graph.token)
        for info, blocks in zip(graph.arrays, graph.blocks, strict=True):
            for inlet in inlets if info.is_argument else ():
                inlet.fill(info.name, self.edges[info.name], blocks)
        for position, step in enumerate(steps_of(self.split)):
            graph.add_step(position, step, [Task(*task) for task in self.split.tasks(position)])

        written = dict(zip(self.split.results(), self.split.result_edges(), strict=True))
        edges = {array: self.edges_for(graph.arrays[array], written[array]) for array in written}
        names = {array: f"ricci-result-{graph.token}{array:x}" for array in edges}
        chunks = {(names[array], *k): read for array in edges for k, read in graph.chunks_of(array, edges[array])}
        checks = graph.checks_beside(chunks.values())
        tasks = graph.tasks | {key: graph.task_for(chunk, checks) for key, chunk in chunks.items()}
        layers = layers_of(tasks, inlets, f"ricci-tasks-{graph.token}", names.values())

        def result(array: int) -> Any:
            dtype = numpy_dtype(_core.DTYPES.index(graph.arrays[array].dtype))
            meta = library_named(graph.library).empty((0,) * len(edges[array]), dtype)
            return da.Array(layers, names[array], tuple(tuple(np.diff(e).tolist()) for e in edges[array]), meta=meta)

        return self.call.pack([result(array) for array in self.split.results()])

    def edges_for(self, result: ArrayInfo, written: Sequence[Sequence[int]]) -> Sequence[Sequence[int]]:
        return self.edges[result.name] if result.is_argument else list(map(self.chunks_like, written))

    def chunks_like(self, written: Sequence[int]) -> Sequence[int]:
        """For an axis of a new array: an argument's chunks, if the tasks nearly kept to them, or else the tasks'."""
        longest = max(np.diff(written), default=0)
        given = itertools.chain(*self.edges.values())
        for edges in sorted(given, key=lambda edges: len(set(edges) ^ set(written))):
            if edges[-1] == written[-1] and longest / 2 <= max(np.diff(edges)) <= longest + longest // 8:
                return list(edges)
        return written


def call(kernel: Kernel, given: dict[str, Any]) -> Any:
    if wrapped.has_wrapped(Arguments(kernel, given)):
        return wrapped.call(kernel, given)
    return LazyCall(kernel, given).results()


def explain(kernel: Kernel, given: dict[str, Any]) -> str:
    return "\non Dask\n" + "".join(step.explanation for step in steps_of(LazyCall(kernel, given).split))
