"""What runs on the workers. No task changes an array that it is given, so any may be run again."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ricci import _core
from ricci._arrays.library import NUMPY, Shape, numpy_dtype
from ricci._call.kernel import Recipe, kernel_of
from ricci._errors import BadType, BadValue
from ricci._interop.dask.steps import Box, Role, Step, steps_of

Slices = tuple[slice, ...]


def library_named(name: str) -> Any:
    return np if name == "numpy" else __import__("cupy")


def library_name(chunk: Any) -> str | None:
    """Of the two kinds of chunk that ricci takes."""
    if type(chunk) in (np.ndarray, np.memmap) or isinstance(chunk, np.generic | int | float | complex):
        return "numpy"
    return "cupy" if type(chunk).__module__.partition(".")[0] == "cupy" else None


@dataclasses.dataclass(frozen=True)
class First:
    """The first task on some arguments' chunks, which takes them, as one value, `count` times."""

    run: Callable[..., Any] | None = None  # None passes them on
    count: int = 0


def run_first(first: First, *chunks: Any) -> Any:
    value = chunks if len(chunks) > 1 else chunks[0]
    return value if first.run is None else first.run(*[value] * first.count)


class Part(NamedTuple):
    """Some of another task's array."""

    name: str  # of the array, for errors
    dtype: str
    shape: Shape  # of all that the task gives
    where: Slices
    item: int | None  # if the task gives a tuple of arrays

    def __call__(self, chunk: Any) -> Any:
        """A copy, so that only the part moves, and the rest can be freed."""
        return self.of(chunk).copy()

    def of(self, chunk: Any) -> Any:
        chunk = chunk if self.item is None else chunk[self.item]
        library = library_name(chunk)
        if library is None:
            raise BadType(f"a chunk of {self.name} is a {type(chunk).__name__}\n  chunks must be NumPy or CuPy arrays")
        chunk = np.asarray(chunk) if library == "numpy" else chunk
        if (chunk.dtype.name, chunk.shape) != (self.dtype, self.shape):
            raise BadValue(
                f"a chunk of {self.name} is {chunk.dtype.name}{list(chunk.shape)}, but its Dask array says"
                f" {self.dtype}{list(self.shape)}\n  give the right dtype and chunks where that array is made"
            )
        return chunk[(*self.where, ...)]


class Window(NamedTuple):
    """An array that is put together from parts. What they leave out holds `start`, or anything if that is None."""

    library: str
    dtype: str
    shape: Shape
    parts: Sequence[tuple[Part, Slices]] = ()
    start: complex | None = None

    def __call__(self, *chunks: Any) -> Any:
        return self.gather(iter(chunks))

    def gather(self, chunks: Iterator[Any], own: bool = False) -> Any:
        """With `own`, it shares no memory with the chunks."""
        library, code = library_named(self.library), _core.DTYPES.index(self.dtype)
        parts = [(part.of(next(chunks)), place) for part, place in self.parts]
        if library is np and any(library_name(part) != "numpy" for part, _ in parts):
            raise BadType("a chunk is a CuPy array, but its Dask array says NumPy\n  pass meta= where that is made")
        parts = [(library.asarray(part), place) for part, place in parts]
        if len(parts) == 1 and not own and (parts[0][0].shape, parts[0][0].dtype) == (self.shape, numpy_dtype(code)):
            return parts[0][0]
        window = NUMPY.empty(None, self.shape, code) if library is np else library.empty(self.shape, numpy_dtype(code))
        if self.start is not None:
            window[...] = self.start
        with np.errstate(over="ignore", invalid="ignore"):  # a half type is rounded here
            for part, place in parts:
                window[(*place, ...)] = part
        return window


class Program:
    """A worker's own split of a call, from which it makes pieces."""

    def __init__(self, text: str, stand_ins: Mapping[str, Any], scalars: Sequence[str], decisions: Any) -> None:
        self.split = _core.Split(kernel_of(text), dict(stand_ins), decisions)
        self.steps = steps_of(self.split)
        self.scalars = {name: stand_ins[name] for name in scalars}
        interpret = kernel_of(text)._recipe.interpret
        self.joiners = {
            k: kernel_of(Recipe(step.joiner, interpret=interpret).text())
            for k, step in enumerate(self.steps)
            if step.joiner
        }


@functools.lru_cache(maxsize=64)
def program_of(call: bytes) -> Program:
    return Program(*pickle.loads(call))


@dataclasses.dataclass(frozen=True)
class Piece:
    """Runs one task of a step on its windows' chunks, and returns some of the windows: one, or a tuple."""

    call: bytes  # the arguments of a Program
    step: int
    role: Role
    stretches: Box
    windows: Mapping[int, Window]  # by port
    returned: Sequence[int]

    def __call__(self, *chunks: Any) -> Any:
        windows = self.run(iter(chunks))
        return tuple(windows[port] for port in self.returned) if len(self.returned) > 1 else windows[self.returned[0]]

    def run(self, chunks: Iterator[Any]) -> dict[int, Any]:
        program = program_of(self.call)
        ports = program.steps[self.step].ports
        windows = {port: window.gather(chunks, ports[port].is_target) for port, window in self.windows.items()}
        piece = program.split.piece(self.step, int(self.role), self.stretches)
        piece(**program.scalars, **{f"window {port}": window for port, window in windows.items()})
        return windows


@dataclasses.dataclass(frozen=True)
class Carry:
    """The state after a stretch. It is given the stretch's chunks, and so runs where they are."""

    resume: Piece

    def __call__(self, state: Any, summary: Any, *chunks: Any) -> Any:
        program = program_of(self.resume.call)
        step: Step = program.steps[self.resume.step]
        given = (state, *summary) if isinstance(summary, tuple | list) else (state, summary)
        after, doubt = program.joiners[self.resume.step](**dict(zip(step.carried, given, strict=True)))
        return self.resume.run(iter(chunks))[step.carried["state"]] if doubt else after


@dataclasses.dataclass(frozen=True)
class Join:
    """The total of some partial results, each of which is a window of each target: one, or a tuple."""

    call: bytes
    step: int
    partials: Sequence[Sequence[Window]]

    def __call__(self, *given: Any) -> Any:
        program, chunks = program_of(self.call), iter(given)
        joiner = program.joiners[self.step]
        flattened = ([window.gather(chunks).ravel() for window in partial] for partial in self.partials)
        total: Any = next(flattened)
        for later in flattened:
            names = (f"{side}{k}" for side, k in itertools.product("ab", range(len(later))))
            total = joiner(**dict(zip(names, (*total, *later), strict=True)))
            total = total if len(later) > 1 else [total]
        shaped = tuple(array.reshape(self.partials[0][0].shape) for array in total)
        return shaped if len(shaped) > 1 else shaped[0]
