"""Runs programs on Dask arrays, beside the same programs on whole arrays."""

import itertools
import random
import re

import backends
import dask
import dask.array as da
import numpy as np
from compare import assert_same, is_exact, widened

import ricci


def random_chunks(extent, chooser):
    """Even or uneven, and now and then empty."""
    count = chooser.choice([1, 2, 2, 3, 4, 7])
    if chooser.random() < 0.4:
        edges = [extent * k // count for k in range(1, count)]
    else:
        edges = sorted(chooser.randint(0, extent) for _ in range(count - 1))
    return tuple(end - begin for begin, end in itertools.pairwise([0, *edges, extent]))


def chunked_at_random(arguments, seed):
    """The first array is always a Dask array; the others may stay as they are."""
    chooser, lazy = random.Random(seed), dict(arguments)
    for position, name in enumerate(name for name, value in arguments.items() if isinstance(value, np.ndarray)):
        if position == 0 or chooser.random() < 0.8:
            chunks = tuple(random_chunks(extent, chooser) for extent in arguments[name].shape)
            lazy[name] = da.from_array(arguments[name], chunks=chunks)
    return lazy


def returning_all(program):
    """A random program's text, with its targets among its results."""
    names = set(re.findall(r"\w+", program.source))
    targets = [
        name for name, argument in program.arrays.items() if getattr(argument, "role", "") == "target" and name in names
    ]
    return program.source + (", " if program.defined else "\nreturn ") * bool(targets) + ", ".join(targets)


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def outcome(function):
    try:
        return [np.asarray(array) for array in function()], None
    except ricci.Error as error:
        assert isinstance(error, ValueError | TypeError | IndexError), error
        return None, error


def check_random_program(program, draw, backend, **compute):
    """Returns whether it ran. A lazy call may miss an error in a value that no result needs."""
    source, options = returning_all(program), program.options | dict(check="now")
    lazy = chunked_at_random(program.arguments(draw), f"{source} {draw}")
    print(source, options, {name: getattr(value, "chunks", value) for name, value in lazy.items()}, sep="\n")
    if not any(isinstance(value, da.Array) for value in lazy.values()):
        return False
    expected, error = outcome(lambda: as_tuple(backends.REFERENCE.run(source, options, **program.arguments(draw))))
    found, raised = outcome(lambda: dask.compute(*as_tuple(backend.run(source, options, **lazy)), **compute))
    if error is not None:
        assert raised is not None or len(re.findall(r"^\S", source, re.MULTILINE)) > 2, error
        return False
    assert raised is None, raised
    for actual, wanted in zip(found, expected, strict=True):
        sizes = [0] if is_exact(wanted.dtype) else np.abs(widened(wanted))
        assert_same(actual, wanted, scale=np.max(sizes, where=np.isfinite(sizes), initial=0))
    return True
