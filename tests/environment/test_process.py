"""What a fresh process does with its imports, threads, forks and streams."""

import ctypes.util
import os

import device
import numpy as np
import pytest

import ricci


def test_no_other_array_library_is_imported(fresh):
    others = "{'torch', 'cupy', 'jax', 'pandas', 'polars', 'pyarrow', 'xarray', 'dask'}"
    script = f"print(double()); ricci.run('y = t', t=np.ones((), 'm8[s]')); print({others} & set(sys.modules))"
    assert fresh(script) == "[0. 2. 4.]\nset()\n"


def test_with_no_blas_a_product_is_tiled(fresh):
    script = "f, A = ricci.kernel('C[i,j] = A[i,k] * A[k,j]'), np.ones((200, 200))\n"
    script += "print('tile:' in f.explain(A=A), f(A=A).min())"
    assert fresh(script, RICCI_BLAS="libabsent.so") == "True 200.0\n"


def test_mixed_devices():
    host = np.ones(2)
    with pytest.raises(TypeError, match="a is on the CPU, but b is on cuda:0"):
        ricci.run("y[i] = a[i] + b[i]", a=host, b=device.Mirror([host]).of(host))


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


def test_a_forked_child_has_none_of_its_parents_deferred_checks(fresh):
    script = """
import backends
gather = ricci.kernel('y[i] = x[a[i]]', check='deferred')
backends.GPU.call(gather, dict(x=[1], a=[0]))
gather(x=[1], a=[7])
def report():
    try: print(ricci.synchronize(), flush=True)
    except ricci.Error as error: print(str(error).split('\\n')[3].split(',')[0].strip(), flush=True)
if os.fork() == 0: report(); gather(x=[1], a=[8]); report(); os._exit(0)
os.wait()
report()"""
    assert fresh(script, PYTHONWARNINGS="ignore") == "None\na[i] is 8\na[i] is 7\n"


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is only one processor")
@pytest.mark.skipif(not ctypes.util.find_library("gomp"), reason="there is no OpenMP")
@pytest.mark.parametrize("allowed", [1, 2])
def test_threads_are_not_confined_to_where_openmp_has_bound_the_caller(fresh, allowed):
    script = f"""
import ctypes
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{allowed}])
ctypes.CDLL('libgomp.so.1')
before = set(os.listdir('/proc/self/task'))
for _ in range(100): ricci.run('s = sum[i](x[i])', x=np.ones(1 << 20))
workers = set(os.listdir('/proc/self/task')) - before
print(len(os.sched_getaffinity(0)), [len(os.sched_getaffinity(int(worker))) for worker in workers])"""
    assert fresh(script, OMP_PROC_BIND="true", RICCI_THREADS=None) == f"1 {[allowed] * (allowed - 1)}\n"


def test_the_arrays_of_dasks_query_planner_are_refused(fresh):
    pytest.importorskip("dask.array", reason="Dask is not installed")
    script = "import dask.array as da; ricci.run('y[i] = x[i]', x=da.ones(4, chunks=2))"
    assert "BadType: ricci does not take the arrays of Dask" in fresh(script, DASK_ARRAY__QUERY_PLANNING=True)


@pytest.mark.skipif(not device.REAL, reason="the emulator has one context, for good")
def test_a_device_that_has_been_reset(fresh):
    """As Numba's `cuda.close()` does. The old result is freed when a new one may have its address."""
    script = """
import device
class Plain:
    def __init__(self, host):
        self.mirror = device.Mirror([host])
        data = (self.mirror.of(host).address, False)
        self.__cuda_array_interface__ = dict(shape=host.shape, typestr=host.dtype.str, data=data, version=3)
scan, kept = ricci.kernel('y[t] = x[a[t]] + (y[t-1] ?? 0); C[i,j] = sum[k](A[i,k] * A[k,j]); return y, C'), []
for _ in range(3):
    kept += [given := dict(x=Plain(np.ones(2)), a=Plain(np.ones(99_999, int)), A=Plain(np.ones((512, 512))))]
    results, last = scan(**given), np.empty(1)
    for result in results:
        end = result.__cuda_array_interface__['data'][0] + 8 * int(np.prod(result.shape))
        device.copy(last.ctypes.data, end - 8, 8)
        print(*last, end=' ')
    assert device.driver()[0].cuDevicePrimaryCtxReset_v2(0) == 0
    device.driver.cache_clear()"""
    assert fresh(script) == "99999.0 512.0 " * 3
