"""What a fresh process does with its imports, threads, forks and streams."""

import device
import numpy as np
import pytest

import ricci


def test_no_other_array_library_is_imported(fresh):
    assert fresh("print(double()); print({'torch', 'cupy', 'jax'} & set(sys.modules))") == "[0. 2. 4.]\nset()\n"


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
