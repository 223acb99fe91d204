"""Allocations that fail, and leaks."""

import os
import subprocess

import device
import numpy as np
import pytest

import ricci

COUNT_BINS = "c[k] = 0 for k in range(n); c[a[i]] += 1; s = sum[i](c[a[i]])"


def test_in_cpp(link):
    calls_on_gpu = 100_000 if device.REAL else 1000
    done = subprocess.run([link("memory"), "100000", str(calls_on_gpu)], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "the CPU is sound\nthe GPU is sound\n"), done.stderr


@pytest.mark.parametrize("n", [2**45, 2**59, 2**61 + 1, 2**63 - 1])
@pytest.mark.parametrize("source", ["y[k] = a[0] for k in range(n)", COUNT_BINS], ids=["result", "scratch"])
def test_more_than_any_machine_has(source, n):
    kernel, a = ricci.kernel(source), np.array([1, 1, 0])
    with pytest.raises(ricci.Error, match="out of memory|too large|too many"):
        kernel(a=a, n=n)
    assert kernel(a=a, n=5).sum() == 5


def test_memory_that_is_kept_for_reuse_is_given_up_before_a_call_fails(fresh):
    script = """
import resource
fill = ricci.kernel('y[k] = int8(1) for k in range(n)')
fill(n=200 << 20)
used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (100 << 20), resource.RLIM_INFINITY))
print(fill(n=210 << 20)[-1])
try: fill(n=400 << 20)
except ricci.Error as error: print(str(error)[:13])"""
    assert fresh(script) == "1\nout of memory\n"


LEAKS = """
import ctypes, gc
class Heap(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in 'arena a b c mapped d e used f g'.split()]
measure = ctypes.CDLL(None).mallinfo2
measure.restype = Heap

x, a, bad, c, g = np.ones(64), np.zeros(64, int), np.full(64, 9), np.zeros(4), 0.625
scale, add = ricci.kernel('y[i] = g * x[i]'), ricci.kernel('c[a[i]] += x[i]; return c, x')
large = np.ones(1 << 18)
def refused(call, **arguments):
    try: call(**arguments)
    except ricci.Error: return
    raise AssertionError(arguments)
def ten_calls():
    scale(x=x, g=g); scale(x=x, g=g, out=x[::-1].copy()); scale(x=[1.0, 2.0], g=np.float64(g)); add(c=c, a=a, x=x)
    ricci.run('y[i] = g * x[i]', x=x, g=g)
    refused(add, c=c, a=bad, x=x); refused(add, c=c, a=a, x=c); refused(scale, x=x); refused(scale, x=x, g='text')
    refused(scale, x=x, g=g, out=c)
def rarer_calls():
    scale(x=large, g=g); ricci.kernel('y[i] = g * x[i]')(x=x, g=g); scale.explain(x=x, g=g)
    refused(ricci.kernel, source='y[i] = ')
def state_after(rounds):
    for k in range(rounds):
        ten_calls()
        if k % 50 == 0: rarer_calls()
    gc.collect(); sys._clear_type_cache()  # which holds on to some names
    heap = measure()
    exact = [len(os.listdir('/proc/self/' + folder)) for folder in ('fd', 'task')]
    exact += [sys.getrefcount(value) for value in (x, a, bad, c, g, large, scale, add, ricci.Error)]
    return exact, heap.used + heap.mapped, sys.getallocatedblocks()
state_after(1)
before, after = state_after(200), state_after(10_000)
print(before[0] == after[0] or (before[0], after[0]), after[1] - before[1], after[2] - before[2])"""


def test_a_hundred_thousand_calls_from_python_leak_nothing(fresh):
    output = fresh(LEAKS, RICCI_CACHE_DIR=os.environ["RICCI_CACHE_DIR"])
    assert output.startswith("True "), output
    heap_bytes, objects = map(int, output.split()[1:])
    assert heap_bytes < 50_000 and objects < 150  # the rarest kind of call is made 200 times


def test_compiling_and_loading_leak_no_descriptors(fresh):
    script = """
count = lambda: len(os.listdir('/proc/self/fd'))
before = count()
double()
try: ricci.kernel('y = h(x)', cpp='long h(long) { return nothing; }')(x=1)
except ValueError: print(count() - before)"""
    assert fresh(script) == "0\n"
