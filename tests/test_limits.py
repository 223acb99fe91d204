"""Programs at and beyond the limits, and text as people paste it."""

import linecache

import numpy as np
import pytest
from backends import RAISED, REFERENCE, Backend
from gradients import check_by_differences, check_tangents, gradient_of

import ricci

ONE = np.ones(1)
DOUBLING = "def f0(u) = u + u\n" + "".join(f"def f{k + 1}(u) = f{k}(u) + f{k}(u + 1)\n" for k in range(40))


@pytest.mark.parametrize(
    ("source", "arguments", "limit"),
    [
        ("y[i] = x[i]" + " " * 2**20, dict(x=ONE), "1 MiB"),
        ("y[i] = " + "(" * 201 + "x[i]" + ")" * 201, dict(x=ONE), "limit of 200"),
        ("y[i] = " + "-" * 100_000 + "x[i]", dict(x=ONE), "limit of 200"),
        ("y[i] = " + "x[" * 100_000 + "i" + "]" * 100_000, dict(x=ONE), "limit of 200"),
        ("y[i] = x[i]" + "+1" * 200_000, dict(x=ONE), "limit of 100000"),
        (DOUBLING + "y[i] = f40(x[i])", dict(x=ONE), "limit of 100000"),
        ("y[" + "0," * 16 + "0] = 1", {}, "limit of 16"),
        ("y = x", dict(x=np.ones((1,) * 17)), "limit of 16"),
        ("".join(f"y{k}[i] = x[i]\n" for k in range(128)), dict(x=ONE), "limit of 128"),
        ("s = sum[i in range(n), j in range(n)](x[0])", dict(x=ONE, n=2**32), "never finish"),
    ],
    ids=["source", "brackets", "signs", "subscripts", "nodes", "functions", "new axes", "axes", "arrays", "iterations"],
)
def test_a_limit_is_refused_by_name(source, arguments, limit):
    with pytest.raises(ricci.Error, match=limit) as caught:
        ricci.run(source, **arguments)
    assert len(str(caught.value)) < 1000


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("y[i] = " + "(" * 190 + "x[i]" + ")" * 190, 1),
        ("y[i] = x[i]" + " + x[i]" * 20_000, 20_001),
        ("y[i] = 0\n" + "y[i] += x[i]\n" * 5000, 5000),
        ("y0[i] = x[i]\n" + "".join(f"y{k + 1}[i] = y{k}[i] + 1\n" for k in range(126)), 127),
    ],
    ids=["brackets", "nodes", "statements", "arrays"],
)
def test_a_program_within_the_limits_runs(source, expected):
    assert REFERENCE.run(source.replace("y[i] = 0", "y[i] = 0 * x[i]"), x=ONE) == expected


def nest(header, depth):
    return "s = 0\n" + "".join(" " * k + header.format(k) + "\n" for k in range(depth)) + " " * depth + "s += x[0]"


def chain(body, depth):
    """Each function calls the one before it as `g`."""
    functions = "".join(f"def f{k + 1}(u): return {body.replace('g', f'f{k}')}\n" for k in range(depth))
    return f"def f0(u): return u\n{functions}s = f{depth}(x[0])"


CALLED = "def f(u): return u\n"
EXITS = "s = 0\nfor i in range(2):\n", " if x[0] < 0: break\n s += 1\n"
CONTROL_BEYOND = {
    "branches": (nest("if x[0] > 0:", 201), "limit of 200"),
    "loops": (nest("for i{} in range(1):", 201), "limit of 200"),
    "nested loops": (nest("while s < 1:", 21), "limit of 20 "),
    "loops in calls": (chain("sum[j](x[j] * g(u))", 22), "limit of 20 "),
    "elifs": ("if x[0] < 0: s = 0\n" + "elif x[0] < 0: s = 0\n" * 5000, "limit of 200"),
    "breaks": (EXITS[0] + EXITS[1] * 5000, "limit of 200"),
    "conditions": ("s = 0\n" + "if x[0] > 0: s += 1\n" * 5000, "limit of 4096"),
    "targets": ("s," * 5000 + "s = " + "x[0]," * 5000 + "1", "limit of 4096"),
    "table": ("w = [" + "x[0]," * 4097 + "]", "limit of 4096"),
    "table's axes": ("w = " + "[" * 17 + "x[0]" + "]" * 17, "limit of 16"),
    "table's brackets": ("w = " + "[" * 100_000 + "x[0]" + "]" * 100_000, "limit of 200"),
    "doubling calls": (chain("g(u) + g(u + 1)", 40), "limit of 100000"),
    "deep calls": (chain("g(u)", 500), "limit of 200"),
    "calls in doubling sums": (
        CALLED
        + "def d(u) = sum[j in range(2)](u + j) * sum[j in range(3)](u - j)\ns = "
        + "d(" * 14
        + "f(x[0])"
        + ")" * 14,
        "limit of",
    ),
}
CONTROL_WITHIN = {
    "branches": (nest("if x[0] > 0:", 60), 1),
    "loops": (nest("for i{} in range(1):", 20), 1),
    "whiles": (nest("while s < 1:", 20), 1),
    "breaks": (EXITS[0] + EXITS[1] * 60, 120),
    "table": ("w = [" + "".join(f"{k}," for k in range(4096)) + "]\ns = w[4094] + x[0]", 4095),
    "deep calls": (chain("g(u) + 1", 60), 61),
    "a shared call": (CALLED + "def d(u) = u * u\ns = " + "d(" * 40 + "f(x[0])" + ")" * 40, 1),
    "a call in a long sum": (CALLED + "s = f(x[0])" + " + x[0]" * 20_000, 20_001),
}


@pytest.mark.parametrize(("source", "limit"), CONTROL_BEYOND.values(), ids=CONTROL_BEYOND)
def test_a_limit_of_control_is_refused_by_name(source, limit):
    test_a_limit_is_refused_by_name(source, dict(x=ONE), limit)


@pytest.mark.parametrize(("source", "expected"), CONTROL_WITHIN.values(), ids=CONTROL_WITHIN)
def test_control_within_the_limits_runs(source, expected):
    assert REFERENCE.run(source, x=ONE) == expected


def lines(line, count):
    return "".join(line.format(k=k, next=k + 1) + "\n" for k in range(count))


EACH = "for i in range(len(x)):\n v0 = x[i]\n"
LONG = {
    "whiles": (nest("while s < 1:", 20), 1),
    "loops over data": (nest("for i{} in range(int(x[0])):", 20), 1),
    "branches": (nest("if x[0] > 0:", 199), 1),
    "elifs": (EACH + " if v0 < 0: v0 = 0\n" + lines(" elif v0 < -{k}: v0 = {k}", 100) + " y[i] = v0", 1),
    "locals": (EACH + lines(" v{next} = v{k} + 1", 4000) + " y[i] = v4000", 4001),
    "conditions": (EACH + lines(" if v0 > {k}: v0 += 1", 1000) + " y[i] = v0", 1001),
    "table": (f"w = {list(range(1, 4097))}\ny[i] = w[int(x[i]) + 4094]", 4096),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ricci.PerformanceWarning")
@pytest.mark.parametrize(("source", "expected"), LONG.values(), ids=LONG)
def test_a_program_near_the_limits_compiles(on_device, source, expected):
    assert on_device.run(source, x=ONE) == expected


def test_more_steps_than_a_float_counts_are_planned():
    source = nest("for i{} in range(int(x[0])):", 20)
    kernel = Backend("guessing", tuning=dict(ragged_guess=2**62)).kernel(source)
    assert f"about {2**63 - 1} steps" in kernel.explain("cpu", x=ONE)


@pytest.mark.parametrize("check", [check_by_differences, check_tangents])
def test_a_row_of_branches_has_derivatives(check):
    source = EACH + lines(" if v0 > {k} / 50: v0 = 0.9 * v0 + sin(x[i]) / 20", 40) + " y[i] = v0"
    check(RAISED.kernel(source), dict(x=np.linspace(-1.1, 3, 9)), ["x"], np.random.default_rng(0))


def test_a_gradient_that_doubles_at_each_level_is_refused():
    source = "s = " + lines("var[j{k}](x[j{k}] *", 30) + "1" + ")" * 30
    with pytest.raises(ricci.BadValue, match="limit of 256 reductions"):
        gradient_of(ricci.kernel(source), "x").explain(**{"x": np.ones(2), "grad s": np.ones(())})


FIRST, DEEP = "def g0(u): return u\n", "recursion limit"
JIT_BEYOND = {
    "terms": ("def f(x): return x[0]" + " + 1" * 500, DEEP),
    "elifs": ("def f(x):\n if x[0] < 0: return 0\n" + lines(" elif x[0] < {k}: return 1", 500), DEEP),
    "deep calls": (FIRST + lines("def g{next}(u): return g{k}(u)", 400) + "def f(x): return g400(x[0])", DEEP),
    "deep tuple": ("W = 1\nfor _ in range(5000): W = (W,)\ndef f(x): return len(W)", DEEP),
    "doubling calls": (
        FIRST + lines("def g{next}(u): return g{k}(u) + g{k}(-u)", 30) + "def f(x): return g30(x[0])",
        "limit of 4096 calls",
    ),
    "doubling functions": (
        FIRST + "h0 = g0\n" + lines("def g{next}(u): return g{k}(u) + h{k}(u)\nh{next} = g{next}", 30) + "f = g30",
        "limit of 4096 calls",
    ),
    "assignments": ("def f(x):\n v = x[0]\n" + lines(" v = v + {k}", 4200) + " return v", "limit of 4096 names"),
    "returns": ("def f(x):\n" + lines(" if x[0] < -{k}: return 1", 500) + " return 0", "limit of 200"),
    "array": ("W = np.ones(4097)\ndef f(x): return W[int(x[0])]", "pass it as an argument"),
    "tuple": ("W = (1,) * 4097\ndef f(x): return W[int(x[0])]", "limit of 4096 items"),
}
JIT_WITHIN = {
    "terms": "def f(x): return x[0]" + " + 1" * 150,
    "elifs": "def f(x):\n v = 0\n if x[0] < 0: v = 1\n" + lines(" elif x[0] < {k} / 90: v = {k}", 100) + " return v",
    "deep calls": FIRST + lines("def g{next}(u): return g{k}(u) + 1", 50) + "def f(x): return g50(x[0])",
    "assignments": "def f(x):\n v = x[0]\n" + lines(" v = v + {k}", 1000) + " return v",
    "array": "W = np.arange(4096)\ndef f(x): return W[-int(x[0])]",
}


def defined(source, monkeypatch):
    monkeypatch.setitem(linecache.cache, "<long>", (len(source), None, source.splitlines(keepends=True), "<long>"))
    names = dict(np=np, __name__=__name__)
    exec(compile(source, "<long>", "exec"), names)
    return names["f"]


@pytest.mark.slow
@pytest.mark.parametrize(("source", "limit"), JIT_BEYOND.values(), ids=JIT_BEYOND)
def test_a_limit_of_jit_is_refused_by_name(source, limit, monkeypatch):
    function = defined(source, monkeypatch)
    with pytest.raises(ricci.BadValue, match=limit):
        REFERENCE.jit(function)(ONE)


@pytest.mark.parametrize("source", JIT_WITHIN.values(), ids=JIT_WITHIN)
def test_a_function_within_the_limits_runs(source, monkeypatch):
    function = defined(source, monkeypatch)
    assert RAISED.jit(function)(ONE) == function(ONE)


def test_sixteen_axes(backend):
    x = np.arange(2**10).reshape((2,) * 10 + (1,) * 6)
    indices = [f"i{k}" for k in range(16)]
    np.testing.assert_array_equal(backend.run(f"y[{','.join(indices[::-1])}] = x[{','.join(indices)}]", x=x), x.T)


PROGRAM = "s = 0  # start\n\nfor t in range(len(x)):\n    s = s + µ * x[t]\n    y[t] = s\n"


@pytest.mark.parametrize(
    "source",
    [
        PROGRAM.replace("\n", "\r\n"),
        PROGRAM.replace("\n", "\r"),
        PROGRAM.replace("    ", "\t"),
        PROGRAM.replace(" ", "\u00a0"),
        PROGRAM.replace("\n", "  \n      ").join(["\n      ", ""]),
        PROGRAM.replace("µ", "\u03bc"),
        "\ufeff" + PROGRAM,
        PROGRAM.replace("[", "\u200b["),
    ],
    ids=["crlf", "cr", "tabs", "no-break spaces", "indented", "Greek mu", "byte-order mark", "zero-width spaces"],
)
def test_pasted_text_means_the_same(source):
    assert REFERENCE.run(source, x=[1, 2], µ=3).tolist() == [3, 9]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("y[i] = x[i] \u2013 1", "U\\+2013"),
        ("y[i] = x[i]\u00b2", "U\\+00B2"),
        ("y[i] = x[i] \u2264 1", "<="),
        ("y[i] = x[i]\0", "U\\+0000"),
        ("y[i] = \u00e9[i]".encode("latin-1"), "UTF-8"),
        ("y[i] = x[i]".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_stray_character_is_named(source, cause):
    with pytest.raises(ricci.Error, match=cause):
        REFERENCE.run(source, x=ONE)


def test_names_never_reach_generated_code(on_device):
    result = on_device.run("int[Body] = float[Body] * main  # */ #error", **{"float": np.ones(2), "main": 2})
    assert result.tolist() == [2, 2]
