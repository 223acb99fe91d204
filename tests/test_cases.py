"""Runs tests/cases/*.ricci. A case starts at `## name`, and is a program with Python in these comments:

# given:   statements that make the arguments
# options: keywords of ricci.kernel
# expect:  the result, with its type; a list is int64, float64 or bool
# after:   statements that give what the arguments must hold after the call, if that is not what they held before
# error:   the exception's class, then after a colon the parts of its text, with | between them
# form:    part of what explain says
"""

import builtins
import contextlib
import itertools
import re
from pathlib import Path

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pytest
from backends import CPU, REFERENCE
from chunked import as_tuple
from compare import assert_same

import ricci

TYPES = dict(i8="i1", i16="i2", i32="i4", i64="i8", u8="u1", u16="u2", u32="u4", u64="u8", f16="f2", f32="f4", f64="f8")
TYPES |= dict(c64="c8", c128="c16", bf16=ml_dtypes.bfloat16)
NAMES = {name: lambda values, dtype=dtype: np.array(values, dtype) for name, dtype in TYPES.items()}
NAMES |= dict(np=np, inf=np.inf, nan=np.nan, arange=np.arange, zeros=np.zeros, ones=np.ones, T=True, F=False)


def read_cases():
    for path in sorted(Path(__file__).with_name("cases").glob("*.ricci")):
        for text in path.read_text().split("## ")[1:]:
            name, source = text.split("\n", 1)
            fields = dict(re.findall(r"^# (\w+): +(.*)$", source, re.MULTILINE))
            assert fields.keys() & {"expect", "error", "after"}, f"{name} asserts nothing"
            yield pytest.param(source, fields, id=f"{path.stem}: {name}")


def bindings(statements):
    values = {}
    exec(statements, dict(NAMES), values)
    return {name: np.array(v) if isinstance(v, list) else v for name, v in values.items() if not name.startswith("_")}


@contextlib.contextmanager
def raising(description):
    kind, parts = description.split(": ", 1)
    with pytest.raises(ricci.Error) as caught:
        yield
    assert isinstance(caught.value, getattr(builtins, kind)), repr(caught.value)
    for part in parts.split(" | "):
        assert part in str(caught.value)


@pytest.mark.parametrize(("source", "fields"), list(read_cases()))
def test_case(backend, source, fields):
    arguments = bindings(fields.get("given", ""))
    options = bindings(fields.get("options", ""))
    if "cpp" in options and backend is REFERENCE:
        pytest.skip("the interpreter cannot run C++")
    final = bindings(fields.get("given", "")) | bindings(fields.get("after", ""))

    with raising(fields["error"]) if "error" in fields else contextlib.nullcontext():
        result = backend.run(source, options, **arguments)
        if "expect" in fields:
            assert_same(result, eval(fields["expect"], NAMES | bindings(fields.get("given", ""))))
        ricci.synchronize()

    for name, value in arguments.items():
        if isinstance(value, np.ndarray | tuple):
            assert_same(value, final[name])
    if "form" in fields:
        assert fields["form"] in backend.explain(source, options, **arguments)


def fits_dask(source, fields):
    """It has an array to cut, and no memory that it shares or is given for results."""
    arrays = [value for value in bindings(fields.get("given", "")).values() if isinstance(value, np.ndarray)]
    shared = any(np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2))
    about_memory = re.search("read-only|overlap|share memory|out=|out =|deferred", str(fields))
    return bool(arrays) and not shared and not about_memory


@pytest.mark.parametrize(("source", "fields"), [case for case in read_cases() if fits_dask(*case.values)])
@pytest.mark.parametrize("size", [1, 2])
def test_case_in_chunks(source, fields, size):
    given, options = bindings(fields.get("given", "")), bindings(fields.get("options", ""))
    lazy = {
        name: da.from_array(value, chunks=[max(size, extent // 5) for extent in value.shape])
        for name, value in given.items()
        if isinstance(value, np.ndarray)
    }
    backend, final = CPU if "cpp" in options else REFERENCE, bindings(fields.get("after", ""))
    if "error" in fields:
        # Of several bad positions, any may be found first.
        with raising(fields["error"].partition(" | ")[0].replace("t = 1, i = 0", "t = 1")):
            dask.compute(backend.run(source, options, **given | lazy), scheduler="sync")
    elif final:
        updated = backend.run(
            re.sub(r"(?m)^return .*", "", source) + f"return {', '.join(final)}", options, **given | lazy
        )
        assert_same(dask.compute(*as_tuple(updated), scheduler="sync"), tuple(final.values()))
    else:
        (result,) = dask.compute(backend.run(source, options, **given | lazy), scheduler="sync")
        assert_same(result, eval(fields["expect"], NAMES | given))
