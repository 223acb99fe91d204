"""What `explain` says of a plan, as text and as data, and the warning about a slow one."""

import warnings

import backends
import device
import numpy as np
import plans
import pytest

import ricci

N = 1 << 20
X, A = np.ones(N, "f4"), np.ones((512, 512), "f4")
NONLINEAR = "y[t] = tanh(x[t] + (y[t-1] ?? 0))"
either_device = pytest.mark.parametrize("place", ["cpu", "cuda"])


@either_device
@pytest.mark.parametrize(
    "source, arguments, bytes_moved, operations",
    [
        ("y[i] = x[i] * x[i] + 1", dict(x=X), 8 * N, 2 * N),
        ("y[i] = x[2*i] + x[0] for i in range(n)", dict(x=X, n=N // 2), 4 * N, N // 2),
        ("y[i] = x[i+k] * w[k] for i in range(9000)", dict(x=X, w=X[:500]), 4 * 18999, 9 * 10**6),
        ("y[i] = x[a[0]] + w[i]", dict(x=X, w=X, a=np.zeros(1, int)), 8 * N, None),
        ("y[i] = sum[j in range(i+1)](A[i,j])", dict(A=A), A.nbytes // 2 + 4 * 512, None),
        ("C[i,j] = A[i,k] * A[j,k]", dict(A=A), 2 * A.nbytes, 2 * 512**3),
        ("x[i] += 1", dict(x=X), 8 * N, N),
        ("s = sum[i](x[i])", dict(x=X), 4 * N, N),
        ("y[t] = max(y[t-1] ?? 0, x[t])", dict(x=X), 8 * N, 2 * N),
        ("C[i,j] = min[k](A[i,k] + B[k,j])", dict(A=A, B=A), 3 * A.nbytes, 2 * 512**3),
        ("C[i,j] = sum[k](A[i,k] * B[k,j])", dict(A=A, B=A), 3 * A.nbytes, 2 * 512**3),
    ],
)
def test_bytes_and_operations(place, source, arguments, bytes_moved, operations):
    launches = ricci.kernel(source).explain(place, **arguments).launches
    launch = next(launch for launch in launches if launch.kind != "check")
    slack = launch.scratch_bytes * (launch.kind != "BLAS")
    assert bytes_moved <= launch.bytes_moved <= 1.01 * bytes_moved + slack
    assert launch.operations == pytest.approx(operations or launch.operations, rel=0.02) and not launch.is_serial


@either_device
def test_loops_inside_a_kernel_and_around_it_are_counted(place):
    plan = ricci.kernel("y[i] = sum[j in range(i)](x[j])", regroup=False).explain(place, x=X[:1000], y=X[:1000].copy())
    assert 1000**2 / 2 <= plan.launches[0].operations <= 5 * 1000**2 / 2 and "guess" not in plan
    block = "u[i] = x[i]\nfor t in range(7):\n  s = sum[i](u[i])\n  u[i] = u[i] / s\nreturn u"
    plan = ricci.kernel(block).explain(place, x=X)
    assert [launch.times for launch in plan.launches] == [1, 7, 7, 7]
    assert "7 times, each moves 8.39M bytes" in plan


def test_a_plan_for_the_other_device():
    kernel = ricci.kernel("y[t] = x[t] + (y[t-1] ?? 0)")
    on_gpu = device.unread(X)
    assert kernel.explain("cpu", x=on_gpu) == kernel.explain(x=X) == kernel.explain(None, x=X)
    assert kernel.explain("cuda", x=on_gpu) == kernel.explain(x=on_gpu)
    assert kernel.explain("cuda", x=X).startswith("on the GPU")
    assert ricci.kernel("y[i] = device * gradient[i]").explain("cuda", device=2, gradient=X).launches
    for wrong in (("gpu",), (X,), ("cpu", 3), (None, [X])):
        with pytest.raises(TypeError, match="explain takes"):
            kernel.explain(*wrong, x=X)
    for wrong in (dict(device="cuda"), dict(gradient=["x"])):
        with pytest.raises(TypeError, match="by position"):
            kernel.explain(x=X, **wrong)
    assert kernel.explain("cpu", None, x=X) == kernel.explain(x=X)


@either_device
def test_a_gradients_plan(place):
    kernel = ricci.kernel(NONLINEAR)
    plan = kernel.explain(place, ["x"], x=X)
    assert "grad x" in plan and "scan: in parallel" in plan and not any(launch.is_serial for launch in plan.launches)
    assert kernel.explain(None, "x", x=device.unread(X)).startswith("on the GPU")
    square = ricci.kernel("y[i,j] = x[i,j] ** 2")
    assert square.explain(place, ["x"], x=A) != square.explain(place, ["x"], x=A.T)
    with pytest.raises(ricci.Error, match="z"):
        kernel.explain(place, ["z"], x=X)


@either_device
@pytest.mark.parametrize(
    "source, options, reason, remedy",
    [
        ("y[t] = f(x[t] + (y[t-1] ?? 0))", dict(cpp="float f(float x) { return x; }"), "no algebra", "cpp="),
        ("y[t] = x[t] + (y[t-1] ?? 0)", dict(regroup=False), "regroup=False", "leave that option out"),
        ("s = sum[i](x[i])", dict(regroup=False), "regroup=False", "leave that option out"),
        ("y[t] = x[t] + (y[t // 2] if t > 0 else 0) in order", {}, "it reads y[t // 2]", "at a fixed distance"),
        (
            "s[k] = 0 for k in range(9)\nfor t in range(len(x)):\n  s[int(x[t])] += 1\n  y[t] = s[0]",
            {},
            "reads s",
            "rows",
        ),
    ],
)
def test_a_serial_plan_is_called_serial(place, source, options, reason, remedy):
    plan = ricci.kernel(source, **options).explain(place, x=X)
    assert plan.launches[-1].is_serial
    said = plan[plan.index(": serial, ") :]
    assert "in parallel" not in said and reason in said.splitlines()[1] and remedy in said.splitlines()[2]


KEYS, ENDS = np.zeros(N, int), np.array([0, N])


@pytest.mark.parametrize(
    "source, options, arguments, said",
    [
        ("y[i] = argmax[k in range(p[i], p[i+1])](x[k])", {}, dict(p=ENDS), f"about {N} steps"),
        ("s = sum[i in range(2000), j in range(i)](x[i+j])", {}, {}, "one reduction inside another"),
        ("s = x[max[i](a[i])] if x[0] > 0 else 0", {}, dict(a=KEYS), "under a branch"),
        (
            "y[t] = sum[k in range(a[t])](a[(y[t-1] ?? 0) + int(x[k])])",
            {},
            dict(a=KEYS),
            "decides whether a subscript is in bounds",
        ),
        (
            "s = 0.0; r = 1.0\nfor t in range(40000):\n  s += sum[k in range(20)](r * x[t+k])\n  r = tanh(s)",
            {},
            {},
            "before the block",
        ),
        ("y[b] = sum[i](x[i] * b) for b in range(2)", dict(regroup=False), {}, f"{N} steps in order, and only 2 at a"),
    ],
)
def test_long_work_on_a_few_threads_has_its_own_reason(source, options, arguments, said):
    plan = ricci.kernel(source, **options).explain("cuda", x=X, **arguments)
    assert said in plan[plan.index("serial, ") :]


@either_device
def test_ranges_that_vary_are_counted(place):
    waves = ricci.kernel("y[i] = sum[j in range(i, i+n)](sin(i*j)) for i in range(2)").explain(place, n=N)
    assert 6 * N <= waves.launches[0].operations <= 24 * N and "guess" not in waves
    assert "guess" in ricci.kernel("y[i] = sum[k in range(p[i], p[i+1])](x[k])").explain(place, x=X, p=ENDS)


def test_a_loop_under_a_branch_is_not_taken_to_run_at_each_step():
    rows = ricci.kernel("y[i] = sum[k in range(p[i], p[i+1])](x[k])", deterministic=True)
    assert "serial, about 20000 steps" in rows.explain("cuda", ["x"], x=X, p=np.arange(20001))
    assert f"serial, {N} steps" in ricci.kernel("y[t] = x[t] + (y[0] if t > 0 else 0)").explain("cuda", ["x"], x=X)


def caught(function):
    with warnings.catch_warnings(record=True) as all_of_them:
        warnings.simplefilter("always")
        function()
    return all_of_them


def test_a_million_steps_on_a_few_threads_of_a_gpu_give_one_warning():
    kernel = ricci.kernel("y[b,t] = (y[b,t-1] ?? 0) + x[b,t]", regroup=False)

    def run(rows, steps, backend=backends.GPU):
        return backend.call(kernel, dict(x=np.ones((rows, steps), "f4")))

    assert caught(lambda: (run(1, 999_999), run(1, 10**6, backends.CPU), kernel.explain("cuda", x=X[None]))) == []
    (warning,) = caught(lambda: (run(2, 10**6), run(2, 10**6), run(1, 10**6)))
    assert warning.category is ricci.PerformanceWarning and warning.filename == backends.__file__
    assert "1000000 steps in order to 2 threads" in str(warning.message) and "regroup" in str(warning.message)


def test_many_threads_give_no_warning():
    few = backends.Backend("soon warned", gpu=True, tuning=dict(warned_steps=100))
    source = "y[b,t] = min(abs(y[b,t-1] ?? 0), x[b,t])"
    assert [len(caught(lambda n=n: few.run(source, x=np.ones((n, 100), "i1")))) for n in (32, 33)] == [1, 0]


def test_two_records_of_plans_are_compared(tmp_path, monkeypatch, capsys):
    files = [str(tmp_path / name) for name in ("before", "after")]
    for file, factor in zip(files, "23", strict=True):
        calls = [
            ("same", "s = x[0]", {}, dict(x=X), (), False),
            ("other", f"s = {factor} * x[0]", {}, dict(x=X), ["x"], False),
        ]
        monkeypatch.setattr(plans, "calls", lambda *_, calls=calls: calls)
        plans.main(["record", file])
    assert (plans.main(["compare", files[0], files[0]]), plans.main(["compare", *files])) == (0, 1)
    printed = capsys.readouterr().out
    assert "4 of 6 plans differ" in printed and "+    const f32" in printed
