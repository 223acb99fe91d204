"""What a fresh process does with and without compilers, drivers, caches and threads."""

import os
import shutil
import subprocess
import sys

import device
import numpy as np
import pytest

import ricci

PRODUCT = "print(ricci.run('y[i] = g * x[i]', x=np.arange(3.0), g=2))"


@pytest.fixture
def fresh(tmp_path):
    def run(script, **variables):
        environment = os.environ | dict(PYTHONPATH=os.pathsep.join(sys.path), RICCI_CACHE_DIR=str(tmp_path / "cache"))
        command = [sys.executable, "-c", f"import numpy as np, os, sys, ricci\n{script}"]
        done = subprocess.run(command, env=environment | variables, capture_output=True, text=True, check=False)
        return done.stdout + done.stderr

    return run


def test_no_other_array_library_is_imported(fresh):
    assert fresh(PRODUCT + "; print({'torch', 'cupy', 'jax'} & set(sys.modules))") == "[0. 2. 4.]\nset()\n"


def test_with_no_compiler_the_interpreter_runs_after_one_warning(fresh):
    output = fresh(f"{PRODUCT}; {PRODUCT}", PATH="", RICCI_CXX="", PYTHONWARNINGS="always")
    assert (output.count("[0. 2. 4.]"), output.count("no C++ compiler")) == (2, 1)


def test_a_failing_compiler_is_named(fresh):
    assert "RICCI_CXX" in fresh(PRODUCT, RICCI_CXX=shutil.which("false"))


def test_an_optimiser_that_fails_is_tried_again_with_less(fresh, tmp_path):
    compiler = tmp_path / "fragile"
    compiler.write_text('#!/bin/sh\ncase "$*" in *-O1) exec c++ "$@";; *) kill -KILL $$;; esac\n')
    compiler.chmod(0o700)
    assert fresh(PRODUCT, RICCI_CXX=str(compiler)) == "[0. 2. 4.]\n"


@pytest.mark.skipif(not shutil.which("clang++"), reason="clang++ is not installed")
def test_clang_compiles_every_form(fresh):
    program = "y[t] = x[t] + 0.5 * (y[t-1] ?? 0); c[k] = 0 for k in range(2); c[a[t]] += y[t]; s = c[k] + sum[t](x[t])"
    script = f"print(ricci.run('{program} for k in range(1)', x=np.ones(4096, 'f4'), a=np.zeros(4096, int)))"
    assert fresh(script, RICCI_CXX="clang++") == "12286.0\n"


def test_with_no_blas_a_product_is_tiled(fresh):
    script = "f, A = ricci.kernel('C[i,j] = A[i,k] * A[k,j]'), np.ones((200, 200))\n"
    script += "print('tile:' in f.explain(A=A), f(A=A).min())"
    assert fresh(script, RICCI_BLAS="libabsent.so") == "True 200.0\n"


ON_GPU = "import backends, device; {}; backends.GPU.run('y[i] = x[i]', x=[1])"


def test_no_driver(fresh):
    script = ON_GPU.format("device.driver(); os.environ['RICCI_CUDA_DRIVER'] = 'libabsent.so'")
    assert "install NVIDIA's driver" in fresh(script)


def test_no_nvrtc(fresh):
    assert "pip install 'nvidia-cuda-nvrtc" in fresh(ON_GPU.format("os.environ['RICCI_NVRTC'] = 'libabsent.so'"))


def test_mixed_devices():
    host = np.ones(2)
    with pytest.raises(TypeError, match="a is on the CPU, but b is on cuda:0"):
        ricci.run("y[i] = a[i] + b[i]", a=host, b=device.Mirror([host]).of(host))


def test_new_sizes_and_scalars_do_not_recompile(fresh, tmp_path):
    fresh("for n in range(2000, 9000, 100): ricci.run('y[t] = x[t] + g * (y[t-1] ?? n)', x=np.ones(n), g=1 / n, n=n)")
    assert len(list((tmp_path / "cache").iterdir())) == 2  # the scan, and its rerun in order


def test_the_disk_cache_is_used_and_repaired(fresh, tmp_path):
    fresh(PRODUCT)
    (entry,) = (tmp_path / "cache").iterdir()
    assert fresh(PRODUCT, TMPDIR=str(tmp_path / "no room to compile")) == "[0. 2. 4.]\n"
    size = entry.stat().st_size
    entry.write_bytes(entry.read_bytes()[:-100])
    assert fresh(PRODUCT) == "[0. 2. 4.]\n"
    assert entry.stat().st_size == size


def test_a_cache_that_cannot_be_made_costs_only_time(fresh):
    assert fresh(PRODUCT, RICCI_CACHE_DIR="/dev/null/cache") == "[0. 2. 4.]\n"


def test_bits_do_not_depend_on_threads_or_addresses(fresh):
    script = """
import hashlib
x = np.random.default_rng(0).standard_normal(1_000_000, 'f4')
x = np.concatenate([x[:int(os.environ['RICCI_THREADS'])], x])[-len(x):]
program = 'y[t] = x[t] + 0.999 * (y[t-1] ?? 0); s = sum[t](y[t]); c[k] = 0 for k in range(9); c[t % 9] += x[t]'
print(hashlib.sha1(b''.join(r.tobytes() for r in ricci.run(program + '; return y, s, c', x=x))).hexdigest())"""
    outputs = {fresh(script, RICCI_THREADS=threads) for threads in "127"}
    assert [len(output) for output in outputs] == [41]


def test_the_sign_of_a_largest_zero_does_not_depend_on_threads(fresh):
    script = """
random = np.random.default_rng(0)
a, b = random.integers(0, 200, 500_000), random.choice([-1, -0.0, 0.0], 500_000)
print(np.signbit(ricci.run('c[a[i]] = max(c[a[i]], b[i])', c=np.full(200, -9.0), a=a, b=b)).sum())"""
    assert {fresh(script, RICCI_THREADS=threads) for threads in "17"} == {"0\n"}


def test_threads_make_the_first_calls_at_once(fresh):
    script = """
import concurrent.futures, faulthandler
faulthandler.dump_traceback_later(60, exit=True)
double = ricci.kernel('y = 2 * x')
print(sum(concurrent.futures.ThreadPoolExecutor(8).map(lambda k: double(x=np.array(k)), range(8))))"""
    assert fresh(script) == "56\n"


def test_a_daemon_thread_may_be_in_a_call_at_exit(fresh):
    script = """
import itertools, threading, time
total, x = ricci.kernel('s = sum[i](x[i])'), np.ones(100_000)
print(total(x=x))
threading.Thread(target=lambda: all(total(x=x) for _ in itertools.count()), daemon=True).start()
time.sleep(0.1)"""
    assert fresh(script) == "100000.0\n"


@pytest.mark.skipif(device.REAL, reason="only the emulator can hold a stream's kernels back")
def test_a_fault_stops_no_call_on_another_stream(monkeypatch):
    hosts = dict(c=np.zeros(4, int), a=np.arange(1000) % 4, bad=np.array([9]))
    mirror = device.Mirror(list(hosts.values()))
    c, a, bad = map(mirror.of, hosts.values())
    monkeypatch.setattr(device.Adapter, "stream", lambda *_: 16)
    ricci.run("c[a[i]] += 1", c=c, a=a)
    monkeypatch.undo()
    with pytest.raises(IndexError):
        ricci.run("y[i] = a[bad[i] + 1000]", a=a, bad=bad)
    device.call("cuStreamSynchronize", 16)
    mirror.copy_back()
    assert hosts["c"].tolist() == [250] * 4


def test_a_forked_child_has_threads_of_its_own(fresh):
    script = """
total = lambda: print(ricci.run('s = sum[i](x[i])', x=np.ones(1 << 20)), flush=True)
total()
if os.fork() == 0: total(); os._exit(0)
os.wait()"""
    assert fresh(script, RICCI_THREADS="3", PYTHONWARNINGS="ignore") == "1048576.0\n" * 2
