"""python -m ricci compile."""

import re
import sys

import pytest

MODULE = """import numpy as np, ricci
bins = ricci.kernel("c[a[i]] += b[i]", deterministic=True)
@ricci.jit
def discount(x, g=0.5):
    y = np.empty_like(x)
    s = 0.0
    for t in range(len(x)):
        s = x[t] + g * s
        y[t] = s
    return y
"""
NORM = "y[i,j] = w[j] * x[i,j] / sqrt(sum[k](x[i,k] ** 2))"


@pytest.fixture
def command(start, tmp_path):
    (tmp_path / "own.py").write_text(MODULE)
    return lambda *words, **variables: start(
        ["env", "-C", tmp_path, sys.executable, "-m", "ricci", *words], **variables
    )


def test_a_later_process_compiles_nothing_for_its_cpu(command, fresh, compiler, tmp_path):
    pytest.importorskip("torch")
    path = compiler()
    for words in [
        ("own:bins", "c=float32[10]", "b=float32[50000]", "a=int64[50000]"),
        ("own:discount", "x=float64[900]"),
        (NORM, "w=float32[64]", "--gradient", "w, x", "x=float32[300, 64]"),
    ]:
        assert command("compile", *words, RICCI_CXX=path).stdout.startswith("compiled into ")
    runs = compiler.runs()
    script = f"""sys.path.append('{tmp_path}'); import own, torch
print(own.bins(a=np.ones(60000, int), b=np.ones(60000, 'f4'), c=np.zeros(10, 'f4'))[1], own.discount(np.ones(800))[1])
x, w = torch.ones(300, 64, requires_grad=True), torch.ones(64, requires_grad=True)
ricci.run('{NORM}', x=x, w=w).backward(torch.ones(300, 64))
print(w.grad[0].item())"""
    assert (fresh(script, RICCI_CXX=path), compiler.runs()) == ("60000.0 1.5\n37.5\n", runs)


def test_common_losses_and_times_compile_nothing(command, fresh, compiler):
    pytest.importorskip("torch")
    path, two = compiler(), "a[i] = x[i] * x[i]; b[i] = exp(x[i]); return a, b"
    for words in [(two, "x=float32[100000]", "--gradient", "x"), ("y[i] = t[i] // 2", "t=datetime64[s][100000]")]:
        assert command("compile", *words, RICCI_CXX=path).stdout.startswith("compiled into ")
    runs = compiler.runs()
    script = f"""import torch
ricci.run('y[i] = t[i] // 2', t=np.zeros(100000, 'M8[s]'))
for loss in 'a.sum()', 'b.sum()', 'b.mean()', '(a * a).sum()', '(a * b).sum()', 'a.sum() + b.sum()':
    a, b = ricci.run('{two}', x=(x := torch.zeros(100000, requires_grad=True)))
    eval(loss).backward()
print(x.grad[0].item())"""
    assert (fresh(script, RICCI_CXX=path), compiler.runs()) == ("1.0\n", runs)


def test_the_gpu_need_not_be_there(command, fresh, cache):
    gpu = re.search(r"\((sm_\d+:\d+)\)", command().stdout)[1]
    for words in [("own:discount", "x=float32[100000]", "g=0.9"), ("y[i] = x[i] * s", "x=float16[64]", "s=float32[]")]:
        done = command("compile", "--gpu", gpu, *words, RICCI_CUDA_DRIVER="libabsent.so")
        assert done.returncode == 0, done.stderr
    stored = set(cache.iterdir())
    script = f"""sys.path.append('{cache.parent}'); import backends, own
print(backends.GPU.call(own.discount, dict(x=np.ones(100000, 'f4'), g=0.5))[-1])
print(backends.GPU.run("y[i] = x[i] * s", x=np.ones(64, 'f2'), s=np.array(3, 'f4'))[-1])"""
    assert (fresh(script), set(cache.iterdir())) == ("2.0\n3.0\n", stored)


def test_it_says_what_is_left(command):
    assert (
        "compiles at the first call"
        in command("compile", "y[k] = filter[i](x[i] if x[i] > 0)[k]; s = max[k](y[k])", "x=int8[9]").stdout
    )


@pytest.mark.parametrize(
    "words, expected",
    [
        (["y[i] = x[i]"], "x is missing"),
        (["y[i] = x[i]", "x=float32"], "neither a type with sizes"),
        (["y[i] = x[i]", "x=float32[-1]"], "neither a type with sizes"),
        (["y[i] = x[i]", "x=text[3]"], "x has elements of type text"),
        (["y[i] = x[i]", "x"], "does not give a new name"),
        (["y[i] = x[i]", "x=int8[3]", "--gpu", "H9"], "'H9' is none of V100"),
        (["y[i] = x[i]", "x=int8[3]", "--gpu", "sm_61:20"], "ricci needs 7.0 or later"),
        (["own:absent"], "cannot be imported"),
        (["own:np"], "is not made by ricci.kernel"),
        (["own:discount", "z=1"], "unexpected keyword argument 'z'"),
    ],
)
def test_mistakes(command, words, expected):
    done = command("compile", *words)
    assert done.returncode != 0 and expected in done.stderr and "Traceback" not in done.stderr


def test_a_cache_that_takes_nothing_is_a_failure(command):
    done = command("compile", "y = x", "x=1", RICCI_CACHE_DIR="/proc/absent")
    assert done.returncode == 1 and "cannot be opened" in done.stderr
