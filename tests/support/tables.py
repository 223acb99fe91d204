"""What the tests of tables and times share. Their kernels are interpreted: only reading and wrapping is tested."""

import re
import sys

import numpy as np
import pytest
from backends import REFERENCE

import ricci

COPY = REFERENCE.kernel("y[...] = x[...]")
ADD = REFERENCE.kernel("y[...] = a[...] + b[...]")
MATVEC = REFERENCE.kernel("y[i] = sum[j](X[i,j] * w[j])")
SECOND = 10**9
DAY = 86_400 * SECOND


def run(source, **arguments):
    return REFERENCE.run(source, **arguments)


def read(x):
    """What a program sees of it, as a NumPy array."""
    return np.asarray(REFERENCE.run("y[...] = x[...]; s = first[0]; return y, s", first=np.zeros(1), x=x)[0])


def advice(call, pattern, **names):
    """Checks the error of the call, and gives the value of each piece of code that it advises."""
    with pytest.raises(ricci.Error, match=pattern) as caught:
        call()
    remedy = str(caught.value).splitlines()[-1].strip()
    starts = "(?:pass|or|replace it with|as in)"
    pieces = re.findall(rf"(?:^|, ){starts} (\w+[.(\[].*?)(?=, which|, or | to match| for [a-z]+\b(?! in)|$)", remedy)
    assert pieces, remedy
    return [eval(piece, sys.modules | names) for piece in pieces]


def mended(x, pattern, **names):
    """What a program sees, once the advice for x is taken."""
    (value,) = advice(lambda: read(x), pattern, x=x, **names)
    return read(value)


def is_not_copied(x, memory):
    """A call gives back an argument as it was passed, so this asks what the call would read."""
    return np.shares_memory(ricci._arrays.unwrap("x", x).values, memory)
