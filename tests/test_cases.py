"""Runs tests/cases/*.ricci, whose format is in tests/support/cases.py."""

import builtins
import contextlib
import itertools
import re

import dask
import dask.array as da
import numpy as np
import pytest
from backends import CPU, REFERENCE
from cases import NAMES, bindings, read_cases
from chunked import as_tuple
from compare import assert_same

import ricci

RUN = [case for case in read_cases() if case.values[1].keys() & {"expect", "error", "after"}]


@contextlib.contextmanager
def raising(description):
    kind, parts = description.split(": ", 1)
    with pytest.raises(ricci.Error) as caught:
        yield
    assert isinstance(caught.value, getattr(builtins, kind)), repr(caught.value)
    for part in parts.split(" | "):
        assert part in str(caught.value)


@pytest.mark.parametrize(("source", "fields"), RUN)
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


@pytest.mark.parametrize(("source", "fields"), [case for case in read_cases() if "plan" in case.values[1]])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_plan(source, fields, device):
    kernel = ricci.kernel(source, **bindings(fields.get("options", "")))
    plan = kernel.explain(device, **bindings(fields["given"]))
    assert eval(fields["plan"], NAMES | vars(plan)), plan


def fits_dask(source, fields):
    """It has an array to cut, and no memory that it shares or is given for results."""
    arrays = [value for value in bindings(fields.get("given", "")).values() if isinstance(value, np.ndarray)]
    shared = any(np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2))
    about_memory = re.search("read-only|overlap|share memory|out=|out =|deferred", str(fields))
    return bool(arrays) and not shared and not about_memory


IN_CHUNKS = [case for case in RUN if fits_dask(*case.values) and not case.id.startswith("lengths")]


@pytest.mark.parametrize(("source", "fields"), [case for case in IN_CHUNKS if case.id.startswith("control")])
def test_control_runs_in_chunks_or_is_refused(source, fields):
    try:
        test_case_in_chunks(source, fields, 2)
    except ricci.Error as error:
        if "Dask cannot cut this into tasks" not in str(error):
            raise


@pytest.mark.parametrize(("source", "fields"), [case for case in IN_CHUNKS if not case.id.startswith("control")])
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
