"""Reads tests/cases/*.ricci. A case starts at `## name`, and is a program with Python in these comments:

# given:   statements that make the arguments
# options: keywords of ricci.kernel
# expect:  the result, with its type; a list is int64, float64 or bool
# after:   statements that give what the arguments must hold after the call, if that is not what they held before
# error:   the exception's class, then after a colon the parts of its text, with | between them
# form:    part of what explain says
# plan:    a condition on `launches` and `scratch_bytes`, which holds on both devices
"""

import re

import ml_dtypes
import numpy as np
import pytest
from programs import ROOT

TYPES = dict(i8="i1", i16="i2", i32="i4", i64="i8", u8="u1", u16="u2", u32="u4", u64="u8", f16="f2", f32="f4", f64="f8")
TYPES |= dict(c64="c8", c128="c16", bf16=ml_dtypes.bfloat16)
NAMES = {name: lambda values, dtype=dtype: np.array(values, dtype) for name, dtype in TYPES.items()}
NAMES |= dict(np=np, inf=np.inf, nan=np.nan, arange=np.arange, zeros=np.zeros, ones=np.ones, T=True, F=False)


def read_cases():
    for path in sorted(ROOT.glob("tests/cases/*.ricci")):
        for text in path.read_text().split("## ")[1:]:
            name, source = text.split("\n", 1)
            fields = dict(re.findall(r"^# (\w+): +(.*)$", source, re.MULTILINE))
            assert fields.keys() & {"expect", "error", "after", "plan"}, f"{name} asserts nothing"
            yield pytest.param(source, fields, id=f"{path.stem}: {name}")


def bindings(statements):
    values = {}
    exec(statements, dict(NAMES), values)
    return {name: np.array(v) if isinstance(v, list) else v for name, v in values.items() if not name.startswith("_")}
