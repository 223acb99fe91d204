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
from ricci._arrays.unwrapping import unwrap
from ricci._call.kernel import Recipe, kernel_of
from ricci._errors import BadType, BadValue, Error
from ricci._interop.dask.steps import Box, Role, steps_of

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
        # Chunks that have come over a network are often not aligned.
        return unwrap(self.name, chunk[(*self.where, ...)]).values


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

    def __init__(
        self, text: str, stand_ins: Mapping[str, Any], scalars: Sequence[str], decisions: Any, on_gpu: bool
    ) -> None:
        split = _core.Split(kernel_of(text), dict(stand_ins), decisions, on_gpu)
        self.steps = steps_of(split)
        self.piece = functools.lru_cache(maxsize=16)(split.piece)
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
        windows = self.run(*chunks)
        return windows if len(windows) > 1 else windows[0]

    def run(self, *given: Any) -> tuple[Any, ...]:
        program, chunks = program_of(self.call), iter(given)
        ports = program.steps[self.step].ports
        windows = {port: window.gather(chunks, ports[port].is_target) for port, window in self.windows.items()}
        piece = program.piece(self.step, int(self.role), self.stretches)
        piece(**program.scalars, **{f"window {port}": window for port, window in windows.items()})
        return tuple(windows[port] for port in self.returned)


@dataclasses.dataclass(frozen=True)
class Stretch:
    """Runs a task of a scan. Returns its targets' windows, and last a tuple: the state that leaves it."""

    piece: Piece
    targets: int

    def __call__(self, *chunks: Any) -> tuple[Any, ...]:
        windows = self.piece.run(*chunks)
        return (*windows[: self.targets], windows[self.targets :])

    def attempt(self, *chunks: Any) -> tuple[Any, ...] | None:
        """From a guess, where a fault is no fault."""
        try:
            return self(*chunks)
        except Error:
            return None


@dataclasses.dataclass(frozen=True)
class Settle:
    """Keeps an attempt if its guess meets the state that really enters. If not, it runs the task from that."""

    again: Stretch
    is_exact: bool
    item: int | slice  # of the stretch's results

    def __call__(self, attempt: Any, states: Any, guesses: Any, earlier: Any, *chunks: Any) -> Any:
        counts = attempt is not None and all(map(self.meets, states, guesses, earlier))
        return (attempt if counts else self.again(*chunks))[self.item]

    def meets(self, state: Any, guess: Any, earlier: Any) -> bool:
        """To within the loop's own rounding. A value that is passing through 0 has the errors of earlier ones."""
        if self.is_exact or state.dtype.kind not in "fc":
            return bool(state.tobytes() == guess.tobytes())
        begin, end = self.again.piece.stretches[-1]
        unit = float(np.finfo(state.dtype).eps)
        # A float32 task is steered, so that it does not drift.
        units = max(end - begin, 64) if unit < 1e-10 else 1024
        with np.errstate(all="ignore"):
            gap, size = abs(state - guess), abs(state)
            is_near = (gap < units * unit * size) | (
                (16 * gap < size) & (gap < 64 * unit * abs(earlier)) & np.isfinite(earlier)
            )
            is_same = (state == guess) & (np.signbit(state.real) == np.signbit(guess.real))
            return bool((is_near | is_same | (np.isnan(state) & np.isnan(guess))).all())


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
