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
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from backends import REFERENCE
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
