"""origin=1 gives the answers and plans of the same program counted from 0. tests/cases/origin.ricci has its rules."""

import json
import pickle
import re

import backends
import numpy as np
import pytest
from compare import assert_same
from outcomes import check, outcome
from programs import ROOT
from random_programs import FromOne, Program
from seeds import seeds

import ricci
from ricci._call.kernel import gradient_of

SEEDS = seeds(50)


def headline(error, shift=0):
    return error and re.sub(r"(?<== )-?\d+", lambda position: str(int(position[0]) + shift), error.split("\n")[0])


def plan_of(source, options, arguments, device):
    plan = ricci.kernel(source, **options).explain(device, **arguments)
    return [(launch.kind, launch.times, launch.is_serial) for launch in plan.launches], plan.scratch_bytes


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed):
    zero = Program(seed)
    one = FromOne(zero)
    print(one.source, one.options, sep="\n")
    for draw in range(2):
        error, arrays = outcome(backends.REFERENCE, zero, draw)
        own_error, own_arrays = outcome(backends.REFERENCE, one, draw)
        assert headline(own_error) == headline(error, 1)
        # Arguments come last.
        names = [name for name, value in zero.arguments(draw).items() if isinstance(value, np.ndarray)]
        for name, actual, expected in zip(
            [*reversed(names), *[None] * 9], own_arrays[::-1], arrays[::-1], strict=False
        ):
            if not (name and zero.arrays[name].holds_positions):
                assert_same(actual, expected)
        assert len(own_arrays) == len(arrays)
        for device in [] if error else ["cpu", "cuda"]:
            plans = (
                plan_of(program.source, program.options, program.arguments(draw), device) for program in (one, zero)
            )
            assert next(plans) == next(plans)


@pytest.mark.parametrize("seed", seeds(4))
@pytest.mark.sweep
def test_random_program_on_devices(seed):
    program = FromOne(Program(seed))
    expected = outcome(backends.REFERENCE, program, 0)
    for backend in (backends.CPU_TINY, backends.GPU_TINY):
        check(backend, program, 0, expected)


# Each as it is written from 0 and from 1, if that differs. `key`, `ptr` and `lo` hold positions, as does a result `at`.
TWINS = [
    ("y[i] = A[i,j] * x[j]", None),
    ("Y[i,k] = A[i,j] * A[k,j]", None),
    ("c = zeros(m); c[key[i]] += x[i]", None),
    ("y[t] = x[t] + 0.5 * (y[t-1] ?? 0)", None),
    ("y[t] = x[t] + 0.5 * (y[t-m] ?? 0)", None),
    ("y[t] = x[t] if t == 0 else x[t] - y[t-1]", "y[t] = x[t] if t == 1 else x[t] - y[t-1]"),
    ("y[0] = 1; y[t+1] = x[t] - y[t]", "y[1] = 1; y[t+1] = x[t] - y[t]"),
    ("y[i] = x[2*i+1] - x[2*i]", "y[i] = x[2*i] - x[2*i-1]"),
    ("y[i] = x[n-1-i]", "y[i] = x[n+1-i]"),
    ("y[i] = x[(i+1) % n] for i in range(n)", "y[i] = x[i % n + 1] for i in range(1, n+1)"),
    (
        "Y[i,j] = x[i*m+j] for i in range(9), j in range(m)",
        "Y[i,j] = x[(i-1)*m+j] for i in range(1, 10), j in range(1, m+1)",
    ),
    ("Y[...,d] = A[...,d] / max[e](abs(A[...,e]))", None),
    ("y[t] = sum[k in range(m)](x[t+k])", "y[t] = sum[k in range(m)](x[t+k]) for t in range(1, n-m+2)"),
    ("y[t] = max[k in range(m)](x[t+k])", "y[t] = max[k in range(1, m+1)](x[t+k-1]) for t in range(1, n-m+2)"),
    ("y[t] = sum[k in range(m)](x[t-k] ?? 0) + x[t]", None),
    ("y[t] = sum[k](x[k] if t - m < k <= t) + x[t]", None),
    (
        "y[t] = sum[k in range(max(0, t-m+1), t+1)](x[k]) + x[t]",
        "y[t] = sum[k in range(max(1, t-m+1), t+1)](x[k]) + x[t]",
    ),
    ("y[t] = sum[k in range(lo[t], t+1)](x[k])", None),
    ("y[t] = median[k in range(m)](x[t+k])", "y[t] = median[k in range(m)](x[t+k]) for t in range(1, n-m+2)"),
    ("y[s] = sum[k in range(ptr[s], ptr[s+1])](x[k])", None),
    ("y[s] = median[k in range(ptr[s], ptr[s+1])](x[k])", None),
    (
        "y[g] = median[j](x[j] if key[j] == g) for g in range(m)",
        "y[g] = median[j](x[j] if key[j] == g) for g in range(1, m+1)",
    ),
    (
        "y[g] = sum[j](x[j] if key[j] == g) for g in range(m)",
        "y[g] = sum[j](x[j] if key[j] == g) for g in range(1, m+1)",
    ),
    ("at[i] = argmax[j](A[i,j])", None),
    ("at[k] = argsort[j](x[j])[k]", None),
    ("at[k] = argsort[j](x[j])[k] for k in range(5)", "at[k] = argsort[j](x[j])[k] for k in range(1, 6)"),
    ("y[k] = x[argsort[j](key[j])[k]]", None),
    ("at[k] = filter[t](t if x[t] > 0)[k]", None),
    ("at[i] = bisect[j](lo[j] < lo[i])", None),
    ("y[i] = last[j](A[i,j] if A[i,j] > 0)", None),
    ("s = 0.0\nfor t in {n}:\n s = x[t] - s\n y[t] = s", None),
    (
        "at = 0\nfor i in {n}:\n if x[i] > x[at]: at = i\nreturn at",
        "at = 1\nfor i in {n}:\n if x[i] > x[at]: at = i\nreturn at",
    ),
    ("top = -inf; at = -1\nfor i in {n}:\n if x[i] > top: top = x[i]; at = i\nreturn at", None),
    ("at = -1\nfor i in {n}:\n if x[i] > 2: at = i; break\nreturn at", None),
    (
        "y = zeros(n); k = 0\nfor i in {n}:\n if x[i] > 0: y[k] = x[i]; k += 1\nreturn y",
        "y = zeros(n); k = 0\nfor i in {n}:\n if x[i] > 0: k += 1; y[k] = x[i]\nreturn y",
    ),
    ("y = zeros(n)\nfor i in {m}:\n for p in range(ptr[i], ptr[i+1]): y[p] = 2 * x[p]\nreturn y", None),
    ("s = zeros(m)\nfor t in {n}:\n s[key[t]] += x[t]\n y[t] = s[key[t]]", None),
    ("u[i] = x[i]\nfor step in range(3):\n v[i] = (u[i-1] ?? 0) + u[i]\n u[i] = v[i]\nreturn u", None),
    ("H[i,j] = A[i,j] + max(H[i-1,j] ?? 0, H[i,j-1] ?? 0)", None),
]


def twin(texts, origin, n):
    source = (texts[1] if origin else None) or texts[0]
    source = re.sub(r"\{(\w)\}", r"range(1, \1 + 1)" if origin else r"range(\1)", source)
    numbers, m = np.random.default_rng(0), 40 if n < 1000 else 400
    positions = dict(key=numbers.integers(0, m, n), ptr=np.linspace(0, n, m + 1).astype(int), lo=np.arange(n) // 2)
    given = dict(x=numbers.integers(-3, 4, n) * 1.0, n=n, m=m) | {k: v + origin for k, v in positions.items()}
    if "A[" in source:
        given["A"] = numbers.integers(-3, 4, (9, n) if "x[" in source else (m, m)) * 1.0
    return (
        source,
        dict(origin=origin),
        {name: value for name, value in given.items() if re.search(rf"\b{name}\b", source)},
    )


@pytest.mark.parametrize("texts", TWINS, ids=lambda texts: texts[0])
def test_twins_have_one_answer(texts):
    zero, one = (backends.RAISED.run(*twin(texts, origin, 400)[:2], **twin(texts, origin, 400)[2]) for origin in (0, 1))
    assert_same(one, np.asarray(zero + 1) if re.search(r"\bat\b", texts[0]) else zero)


@pytest.mark.parametrize("texts", TWINS, ids=lambda texts: texts[0])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_twins_have_one_plan(texts, device):
    assert plan_of(*twin(texts, 1, 100_000), device) == plan_of(*twin(texts, 0, 100_000), device)


def test_a_map_has_the_same_code():
    x = np.ones(1000)
    zero, one = (ricci.kernel("y[i] = x[i] * x[i]", origin=origin)._listing(dict(x=x), False) for origin in (0, 1))
    assert one == zero


def test_gradients_and_batches_count_from_one():
    gather = ricci.kernel("y[i] = i * x[a[i]]", origin=1)
    (gradient,) = gradient_of(gather, ("x",))(x=np.ones(3), a=[3, 1, 3], **{"grad y": np.ones(3)})
    assert gradient.tolist() == [2, 0, 4]
    with pytest.raises(ricci.BadIndex, match="example = 2, i = 1"):
        ricci._call.kernel.transformed(gather, "batch", ("a",))(x=np.ones(3), a=[[1], [0]])


def test_only_a_recipe_with_an_origin_needs_its_format():
    plain, shifted = (ricci.kernel("at = argmin[i](x[i])", origin=origin) for origin in (0, 1))
    assert json.loads(plain._text)["format"] == 1 and "origin" not in plain._text
    assert json.loads(shifted._text)["format"] == 4
    for pickled in (pickle.dumps(shifted), (ROOT / "tests/python/stored/format4.pickle").read_bytes()):
        assert pickle.loads(pickled)(x=[3, 1, 2]) == 2


def test_other_origins_and_jit_are_refused():
    with pytest.raises(ricci.BadValue, match="origin is 0 or 1, not 2"):
        ricci.kernel("y = 1", origin=2)
    with pytest.raises(ricci.BadValue, match="jit takes no origin"):
        ricci.jit(origin=1)
