"""Times as nanoseconds, and NumPy's other arrays that cannot be read in place."""

import datetime as dt
import decimal
import pickle

import numpy as np
import pytest
from backends import GPU, REFERENCE
from tables import COPY, DAY, SECOND, advice, is_not_copied, mended, read, run

import ricci

STEPS = dict(W=7 * DAY, D=DAY, h=3600 * SECOND, m=60 * SECOND, s=SECOND, ms=10**6, us=1000, ns=1) | {
    "15m": 900 * SECOND
}
NEW_YORK = dt.timezone(dt.timedelta(hours=-5))
GAP = np.timedelta64(2, "s")


@pytest.mark.parametrize("kind", ["<M8", ">M8", "<m8"])
@pytest.mark.parametrize("unit", STEPS)
def test_every_unit_is_read_and_written_to_its_limits(kind, unit):
    most = (2**63 - 1) // STEPS[unit]
    x = np.array([-most, -1, 0, 3, most]).astype(f"{kind}[{unit}]")
    y = COPY(x=x)
    assert (y.dtype, y.tolist()) == ("int64", [k * STEPS[unit] for k in (-most, -1, 0, 3, most)])
    out = np.full(5, "NaT", x.dtype)
    assert COPY(x=y, out=out) is out
    np.testing.assert_array_equal(out, x)
    for beyond in (most + 1, -most - 1) if unit != "ns" else ():
        with pytest.raises(ValueError, match="x has .*, which does not fit in 64 bits of nanoseconds, at position 1"):
            COPY(x=np.array([0, beyond]).astype(x.dtype))


@pytest.mark.parametrize("unit, each", [("ps", 10**3), ("fs", 10**6), ("as", 10**9)])
def test_finer_units_hold_whole_nanoseconds(unit, each):
    x = np.array([-2 * each, 5 * each], f"m8[{unit}]")
    assert COPY(x=x).tolist() == [-2, 5]
    assert run("x[i] += 1", x=x).astype(int).tolist() == [-each, 6 * each]
    with pytest.raises(ValueError, match="not a whole number of nanoseconds, at position 0"):
        COPY(x=np.array([each + 1], x.dtype))
    with pytest.raises(ValueError, match="cannot hold the 4611686018427387904 ns"):
        COPY(x=np.array([0, 2**62]), out=x)


def test_months_and_years_are_their_first_days():
    for unit, text in [("M", "2024-03"), ("Y", "1901"), ("3M", "2024-04")]:
        x = np.array([text], f"M8[{unit}]")
        assert COPY(x=x)[0] == x.astype("M8[D]").astype(int)[0] * DAY
        assert COPY(x=COPY(x=x), out=np.zeros_like(x)) == x
        with pytest.raises(ValueError, match="cannot hold"):
            run("x[i] += day", x=x, day=dt.timedelta(1))
    for far in (np.datetime64("2263", "Y"), np.datetime64("1677-09", "M"), np.datetime64(2**62, "Y")):
        with pytest.raises(ValueError, match="does not fit"):
            COPY(x=far)


@pytest.mark.parametrize("x", [np.timedelta64(1, "M"), np.ones(2, "m8[Y]"), np.ones(1, int).view("m8")], ids=repr)
def test_a_duration_needs_a_fixed_length(x):
    with pytest.raises(TypeError, match="x is a timedelta64.*no fixed length"):
        COPY(x=x)


@pytest.mark.parametrize(
    "x, expected",
    [
        (np.datetime64("1970-01-02"), DAY),
        (np.timedelta64(-3, "ms"), -(3 * 10**6)),
        (dt.date(1969, 12, 31), -DAY),
        (dt.datetime(2024, 1, 1, 0, 0, 0, 1), 1704067200 * SECOND + 1000),
        (dt.datetime(1970, 1, 1, tzinfo=NEW_YORK), 5 * 3600 * SECOND),
        (dt.timedelta(days=-1, microseconds=1), 1000 - DAY),
    ],
    ids=repr,
)
def test_scalars(x, expected):
    assert (COPY(x=x).dtype, COPY(x=x)) == ("int64", expected)
    assert COPY(x=[[x], [x]]).tolist() == [[expected]] * 2
    assert run("y[i] = x * w[i]", x=x, w=np.ones(1, "f4")).dtype == "float32"


@pytest.mark.parametrize("x", [dt.datetime.max, dt.date.min, dt.timedelta.max, np.datetime64("3000-01-01")], ids=repr)
def test_a_scalar_that_does_not_fit(x):
    with pytest.raises(ValueError, match=r"x is .*, which does not fit"):
        COPY(x=x)
    with pytest.raises(ValueError, match=r"x\[1\] is .*, which does not fit"):
        COPY(x=[np.datetime64(1, "ns"), x])


def test_a_list_may_mix_units_but_has_no_floats():
    assert COPY(x=(np.datetime64("1971"), np.datetime64(2000, "ps"))).tolist() == [365 * DAY, 2]
    assert COPY(x=[np.ones(1, "m8[s]"), np.ones(1, "m8[ms]")]).tolist() == [[SECOND], [10**6]]
    with pytest.raises(ValueError, match="mixes floats"):
        COPY(x=[dt.date(2024, 1, 1), np.nan])


@pytest.mark.parametrize("unit", ["ns", "s", "M"])
def test_nat_is_refused_with_its_position(unit):
    x = np.array([["1970-01", "1970-01"], ["NaT", "NaT"]], f"M8[{unit}]")
    assert not mended(x, r"x has a NaT at position \(1, 0\)", value=x[0, 0]).any()
    for nat in (x[1, 1], np.array("NaT", "M8")[()]):
        with pytest.raises(ValueError, match="x is NaT"):
            COPY(x=nat)


def test_nanoseconds_are_not_copied():
    x = np.arange(6).view("M8[ns]")[::-2]
    assert is_not_copied(x, x)
    assert COPY(x=x).tolist() == [5, 3, 1]
    assert COPY(x=x[:0].astype("M8[s]")).shape == (0,)


def test_a_target_is_written_in_its_own_unit():
    t = np.array(["2024-01-01T10:17", "1960-01-01T10:59"], "M8[m]")
    assert run("t[i] = t[i] // hour * hour", t=t, hour=dt.timedelta(hours=1)) is t
    assert t.astype(str).tolist() == ["2024-01-01T10:00", "1960-01-01T10:00"]
    with pytest.raises(ValueError, match=r"t is a datetime64\[m\], which cannot hold the .* ns written at position 1"):
        run("t[i] += i", t=t)
    assert str(t[1]) == "1960-01-01T10:00"
    t.flags.writeable = False
    for call in (lambda: run("t[i] += 0", t=t), lambda: COPY(x=t, out=t)):
        with pytest.raises(ValueError, match="read-only"):
            call()


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_target_that_is_not_read_may_hold_anything(unit):
    t = np.array([-(2**63), 2**62, -(2**63), 7]).view(f"M8[{unit}]")
    run("t[a[i]] = when", t=t, a=[2], when=dt.date(1970, 1, 2))
    assert t.view(int)[[0, 1, 3]].tolist() == [-(2**63), 2**62, 7]
    assert t[2] == np.datetime64("1970-01-02")
    run("t[a[i]] = when", t=t, a=[3], when=-(2**63))
    assert np.isnat(t[3])
    with pytest.raises(ValueError, match="t has a NaT at position 0"):
        run("t[i] += 1", t=t)


def test_several_outs():
    outs = np.empty(1, "m8[ms]"), np.empty(1)
    got = run("a[i] = x[i]; b[i] = x[i] / 1e9; return a, b", x=[GAP], out=outs)
    assert got[0] is outs[0] and got[1] is outs[1]
    assert (outs[0][0], outs[1][0]) == (GAP, 2)


def test_an_argument_that_is_returned_is_itself():
    t = np.ones(1, "m8[s]")
    assert run("y[i] = t[i]; return t, y", t=t)[0] is t


def sessions(t, starts, gap=dt.timedelta(seconds=5)):
    n = 0
    for i in range(len(t)):
        if i == 0 or t[i] - t[i - 1] > gap + GAP:
            starts[n] = t[i]
            n += 1
    return starts[:n]


def test_jit_takes_times_as_arguments_defaults_and_globals():
    t = np.array([0, 7, 15, 16], "M8[s]")
    kernel = pickle.loads(pickle.dumps(REFERENCE.jit(sessions)))
    for _ in range(2):
        np.testing.assert_array_equal(kernel(t, np.full(4, "NaT", "M8[ms]")), t[[0, 2]])
        np.testing.assert_array_equal(kernel(t, np.full(4, "NaT", "M8[us]"), dt.timedelta(0)), t[:3])
    assert "t: int64[4]" in kernel.explain(t=t, starts=t.copy(), gap=dt.timedelta(1))
    with pytest.raises(ValueError, match="gap is .* does not fit"):
        kernel(t, t.copy(), dt.timedelta.max)
    with pytest.raises(ValueError, match="starts is written, and shares memory with t"):
        kernel(t, t[::-1])


def test_a_jit_function_may_spell_times():
    def late(t):
        return t[0] - np.datetime64("1970-01-02") >= np.timedelta64(1, "D") + dt.timedelta(seconds=-1)

    def scaled(t):
        return np.timedelta64(t[0], "D")

    def recent(t):
        return t[0] > np.datetime64("now")

    kernel = pickle.loads(pickle.dumps(REFERENCE.jit(late)))
    assert [kernel(np.array([2 * 86_400 - k], "M8[s]")) for k in (1, 2)] == [True, False]
    for function in (scaled, recent):
        with pytest.raises(ValueError, match="as an argument, a global or a default"):
            REFERENCE.jit(function)(np.arange(2))


def test_an_out_of_times_takes_no_floats():
    x, out = np.array([2, 4], "M8[s]"), np.zeros(2, "M8[s]")
    with pytest.raises(TypeError, match=r"y is float64, but out is datetime64\[s\]"):
        run("y[t] = x[t] / 2", x=x, out=out)
    for mend in ("x[t] // 2", "int64(x[t] / 2)"):
        assert run(f"y[t] = {mend}", x=x, out=out).astype(int).tolist() == [1, 2]


def test_a_traced_function_may_use_times():
    kernel = ricci.kernel("y[i] = f(x[i])", functions=dict(f=lambda v: (GAP < v) & (v < dt.timedelta(seconds=4))))  # noqa: SIM300
    assert kernel(x=np.array([2, 3, 4], "m8[s]")).tolist() == [False, True, False]


def test_einsum():
    out = np.full((), "NaT", "m8[ms]")
    assert ricci.einsum("i,->", np.array([1, 2], "m8[s]"), 2, out=out) is out
    assert out == np.timedelta64(6, "s")
    assert ricci.einsum("i,->", np.array([1, 2]), dt.timedelta(seconds=2)) == 6 * SECOND


def test_a_time_is_a_number_beside_gpu_arrays():
    assert GPU.run("y[i] = x[i] + g", x=np.arange(2), g=GAP).tolist() == [2 * SECOND, 2 * SECOND + 1]


@pytest.mark.parametrize("align", [False, True])
def test_fields_of_records_are_read_and_written(align):
    fields = [("flag", "u1"), ("price", "f8"), ("size", ">i4"), ("at", "M8[s]"), ("exact", "m8[ns]"), ("z", "c8", 2)]
    records = np.zeros(3, np.dtype(fields, align=align)).view(np.recarray)
    records.flag = 9
    for name in records.dtype.names[1:]:
        field = records[name]
        assert run("x[...] += step", x=field, step=SECOND) is field
        assert (read(records[name]) == SECOND).all()
    run("a[i] = b[i] + i; b[i] = i; return a, b", a=records.price, b=records["size"])
    assert (records.price - SECOND).tolist() == records["size"].tolist() == [0, 1, 2]
    assert COPY(x=records.flag, out=records["size"]).tolist() == records.flag.tolist() == [9] * 3
    assert mended(records, "x is an array of records").tolist() == [9] * 3


def test_copied_targets_may_not_overlap():
    x = np.zeros(4, "u1,f8")["f1"]
    with pytest.raises(ValueError, match="a is written, and shares memory with b"):
        run("a[i] = 1; b[i] = 2; return a, b", a=x[1:], b=x[:-1])
    assert run("x[i] += i", x=x, out=x).tolist() == [0, 1, 2, 3]
    assert COPY(x=x[::-1], out=x).tolist() == [3, 2, 1, 0]


def test_what_else_is_refused():
    assert mended(np.array(["b", "a", "b"]), "x holds text").tolist() == [1, 0, 1]
    assert mended(decimal.Decimal("1.5"), "x is a decimal.Decimal") == 1.5
    assert mended(np.array([dt.timedelta(1)]), "x has elements of type object").tolist() == [DAY]
    with pytest.raises(TypeError, match="no None"):
        COPY(x=[1.0, None])
    assert mended(type("Lazy", (), dict(__array__=lambda *_, **__: np.ones(1)))(), "does not take") == 1
    masked = np.ma.masked_array(np.ones(2, "m8[s]"), [False, True])
    assert mended(masked, "masked array", value=GAP).tolist() == [SECOND, 2 * SECOND]
    assert advice(lambda: COPY(x=[1, 2], out=masked), "masked array", out=masked, value=GAP)[0][1] == GAP
