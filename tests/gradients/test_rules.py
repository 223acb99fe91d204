"""Each function's derivative, and both modes where finite differences cannot say what it is."""

import re

import numpy as np
import pytest
from backends import REFERENCE
from gradients import check_by_differences, check_tangents, gradient_of, noise_like, transformed
from numpy import inf, nan

from ricci import _core

SYMBOLS = dict(
    negate="-a[i]", add="+", subtract="-", multiply="*", divide="/", floor_divide="//", modulo="%", power="**"
)
EXACT = re.compile("invert|bit_|shift|equal|less|isnan|isinf|isfinite")


@pytest.mark.parametrize("name", [name for name in _core.OPERATIONS if not EXACT.search(name)])
def test_function(name):
    random, arity = np.random.default_rng(0), _core.OPERATIONS[name]
    text = SYMBOLS.get(name, f"{name}({', '.join(['a[i]', 'b[i]'][:arity])})")
    kernel = REFERENCE.kernel(f"y[i] = {text if 'a[i]' in text else f'a[i] {text} b[i]'}")
    checked = 0
    for dtype, scale, shift in [(float, 0.4, 0.5), (float, 0.4, -0.5), (float, 1, 2.2), (float, 9, 0), (complex, 2, 0)]:
        arguments = {key: noise_like(np.empty(8, dtype), random) * scale + shift for key in "ab"[:arity]}
        try:
            if not np.isfinite(kernel(**arguments)).all():
                continue
        except TypeError:
            assert dtype is complex
            continue
        check_by_differences(kernel, arguments, list(arguments), random)
        check_tangents(kernel, arguments, list(arguments), random)
        checked += 1
    assert checked > 0


def case(name, source, expected, **arguments):
    return pytest.param(source, arguments, expected, id=name)


CASES = [
    case("a tie goes to the first operand", "y[i] = max(x[i], z[i])", dict(x=[1], z=[0]), x=[2.0], z=[2.0]),
    case("and to the first item", "y = min[i,j](x[i,j])", dict(x=[[0, 1], [0, 0]]), x=[[3.0, 1], [1, 1]]),
    case("a NaN is the extreme", "y = max[i](x[i])", dict(x=[0, 1, 0]), x=[5, nan, nan]),
    case("clip passes its ends", "y[i] = clip(x[i], 0, 1)", dict(x=[0, 1, 1, 0]), x=[-1.0, 0, 1, 2]),
    case("running extreme", "y[t] = max(y[t-1] ?? -inf, x[t])", dict(x=[2, 0, 1]), x=[1.0, 1, 2]),
    case("a bin's old value wins a tie, and then the earliest", "y[a[i]] = max(x[i], y[a[i]])",
         dict(y=[1, 0], x=[0, 1, 0]), y=[1.0, 0], a=[0, 1, 1], x=[1.0, 2, 2]),
    case("the last write wins", "y[a[i]] = x[i]", dict(y=[1, 0], x=[0, 1]), y=[1.0, 2], a=[1, 1], x=[3.0, 4]),
    case("an untaken branch", "y[i] = sqrt(x[i]) if x[i] > 0 else 0", dict(x=[0, 0, 0.25]), x=[-1.0, 0, 4]),
    case("a filtered item", "y = sum[i](log(x[i]) * z if x[i] > 0)", dict(x=[0, 0, 3], z=0), x=[nan, 0, 1], z=3.0),
    case("a reset stops a NaN", "y[t] = 1.0 if t == 1 else x[t] * (y[t-1] ?? 1)", dict(x=[1, 0, 1]), x=[nan, nan, 2]),
    case("zeros in a product", "y[i] = prod[j](x[i,j])", dict(x=[[0, 6, 0], [0, 0, 0]]), x=[[2.0, 0, 3], [0, 0, 3]]),
    case("zeros in a running product", "y[t] = (y[t-1] ?? 1) * x[t]", dict(x=[1, 8, 0]), x=[2.0, 0, 3]),
    case("masked items", "y[i] = logsumexp[j](x[i,j])", dict(x=[[0, 1], [0, 0]]), x=[[-inf, 1], [-inf, -inf]]),
    case("kinks at zero", "y = abs(x) + hypot(x, x) + x**0 + x**2 + 0**(x + 1)", dict(x=0), x=0.0),
    case("an argument that only steers", "y[i] = x[i] if z[i] > 0 else 0", dict(x=[1], z=[0]), x=[1.0], z=[1.0]),
    case("rows that overlap", "y[i] = sum[k in range(p[i], q[i])](x[k])", dict(x=[2, 3, 2, 0]),
         p=[1, 0, 3, 0, 2, 1], q=[3, 2, 1, 1, 3, 2], x=[1.0] * 4),
    case("a test that wraps", f"y[i] = sum[k in range(i, i+1)](x[k] if k + {2**63 - 2} < k else 0) for i in range(4)",
         dict(x=[0, 0, 1, 1]), x=[1.0] * 4),
    case("a chain through data", "y[i] += y[a[i]] in order", dict(y=[6, 1, 1]), y=[1.0] * 3, a=[0, 0, 0]),
    case("the root of a constant", "y[i] = sqrt(max(x[i], 0)) + sqrt(sum[j](x[j] if j < i - 1))", dict(x=[0, 0.25]),
         x=[-1.0, 4]),
    case("a detached factor", "y[i] = x[i] * detach(x[i] * z[i])", dict(x=[6], z=[0]), x=[2.0], z=[3.0]),
    case("a detached state", "y[t] = x[t] + detach(y[t-1] ?? 0)", dict(x=[1, 1]), x=[2.0, 3]),
    case("a detached total", "for i in range(2):\n  y = detach(y) + x[i]", dict(x=[0, 1], y=0), x=[2.0, 3], y=1.0),
    case("a straight-through step", "y[i] = x[i] + detach(round(x[i]) - x[i])", dict(x=[1]), x=[2.25]),
]  # fmt: skip


@pytest.mark.parametrize(("source", "arguments", "expected"), CASES)
def test_rule(backend, source, arguments, expected):
    arguments = {name: np.array(value) for name, value in arguments.items()}
    y = REFERENCE.run(source, **{name: value.copy() for name, value in arguments.items()})
    gradients = backend.call(gradient_of(backend.kernel(source), expected), arguments | {"grad y": np.ones_like(y)})
    assert [gradient.tolist() for gradient in gradients] == list(expected.values())


# A factor that is NaN makes NaN of a tangent of 0.
@pytest.mark.parametrize(("source", "arguments", "expected"), [one for one in CASES if one.id != "a reset stops a NaN"])
@pytest.mark.sweep
def test_forward_mode_has_the_same_rule(backend, source, arguments, expected):
    """Each element's tangent is a power of 16, so that the sum of the result's tangents shows each one's share."""
    arguments, scale, total = {name: np.array(value) for name, value in arguments.items()}, 1.0, 0
    for name, gradient in expected.items():
        direction = scale * 16.0 ** np.arange(np.size(gradient)).reshape(np.shape(gradient))
        arguments[f"tangent {name}"], scale = np.asarray(direction), 16 * direction.max()
        total += np.sum(direction * gradient)
    (tangent,) = backend.call(transformed(backend.kernel(source), "tangent", ["y"]), arguments)
    assert tangent.sum() == total


def plan_of(backend, source, wanted, **arguments):
    y = REFERENCE.kernel(source)._shapes(arguments)[0]
    backward = gradient_of(backend.kernel(source), wanted, trusted=True)
    return backend.call(backward.explain, arguments | {"grad y": np.ones(y), "result y": np.ones(y)})


def test_the_adjoint_of_a_nonlinear_recurrence_is_a_scan(on_device):
    plan = plan_of(on_device, "y[t] = tanh(x[t] + g * (y[t-1] ?? 0))", "xg", x=np.ones(10**6), g=np.ones(()))
    assert "the step is affine" in plan and "scan: in parallel" in plan and "tanh" not in plan


@pytest.mark.parametrize("reducer", ["sum", "logsumexp", "min", "prod"])
def test_all_pairs_are_never_stored(on_device, reducer):
    source, points = f"y[i] = {reducer}[j](exp(-sum[d]((p[i,d] - q[j,d])**2)))", np.ones((20_000, 3))
    plan = plan_of(on_device, source, "pq", p=points, q=points.copy())
    assert int(re.search(r"with (\d+) bytes of scratch", plan)[1]) < 40 * points.nbytes
