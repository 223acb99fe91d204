"""What a random program returns, raises and leaves in its arguments."""

import numpy as np
from compare import assert_same, is_exact, widened

import ricci


def outcome(backend, program, draw):
    arguments, result, error = program.arguments(draw), None, None
    try:
        result = backend.run(program.source, program.options, **arguments)
        ricci.synchronize()
    except ricci.Error as raised:
        assert isinstance(raised, ValueError | TypeError | IndexError), raised
        error = str(raised)
    results = () if result is None else result if isinstance(result, tuple) else (result,)
    # A block that fails may have done any part of its work.
    kept = [] if error and result is None and "\nfor " in program.source else arguments.values()
    return error, [*results, *(value for value in kept if isinstance(value, np.ndarray))]


def check(backend, program, draw, expected):
    error, arrays = outcome(backend, program, draw)
    assert error == expected[0]
    for actual, wanted in zip(arrays, expected[1], strict=True):
        sizes = [0] if is_exact(wanted.dtype) else np.abs(widened(wanted))
        assert_same(actual, wanted, scale=np.max(sizes, where=np.isfinite(sizes), initial=0))
