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
from ricci._call.signature import Call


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


def returning_all(source, arguments):
    """The program, with every argument that it updates among its results."""
    signature = Call(ricci.kernel(source), arguments).signature
    names = dict.fromkeys([result.name for result in signature.results] + signature.written)
    return re.sub(r"(?m)^return .*", "", source) + "\nreturn " + ", ".join(names)


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def attempt(function):
    try:
        return function(), None
    except ricci.Error as error:
        assert isinstance(error, ValueError | TypeError | IndexError), error
        return None, error


def check_random_program(program, draw, backend, **compute):
    """Returns whether it gave results, rather than the error that it should."""
    source, error = attempt(lambda: returning_all(program.source, program.arguments(draw)))
    if error is not None:
        return False
    options = program.options | dict(check="now")
    lazy = chunked_at_random(program.arguments(draw), f"{source} {draw}")
    print(source, options, {name: getattr(value, "chunks", value) for name, value in lazy.items()}, sep="\n")
    if not any(isinstance(value, da.Array) for value in lazy.values()):
        return False
    expected, error = attempt(lambda: as_tuple(backends.REFERENCE.run(source, options, **program.arguments(draw))))
    found, raised = attempt(lambda: dask.compute(*as_tuple(backend.run(source, options, **lazy)), **compute))
    if error is not None:
        assert raised is not None, error
        return False
    assert raised is None, raised
    for actual, wanted in zip(found, expected, strict=True):
        sizes = [0] if is_exact(wanted.dtype) else np.abs(widened(wanted))
        assert_same(np.asarray(actual), wanted, scale=np.max(sizes, where=np.isfinite(sizes), initial=0))
    return True
