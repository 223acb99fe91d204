"""Pickles, processes, threads and signals."""

import concurrent.futures
import copy
import multiprocessing
import pickle
import signal
import threading

import backends
import device
import numpy as np
import pytest

import ricci

STORED = (
    b'ccopyreg\n__newobj__\n(cricci\nKernel\ntRV{"source": "y[i] = h(x[i]) + f(x[i])", "deterministic": true, '
    b'"regroup": false, "tf32": false, "deferred": false, "cpp": "double f(double v) { return -v; }", "functions": '
    b'[["h", 1, [["", [], {"re": 0.0, "im": 2.0}], ["multiply", [0, 1], false]], 2]], "interpret": false, '
    b'"tuning": {}, "format": 1}\nb.'
)


def test_a_stored_kernel_opens():
    assert pickle.loads(STORED)(x=[3.0]) == [-3 + 6j]
    assert pickle.loads(STORED.replace(b'"tuning": {}', b'"tuning": {"chain_rows": 2}'))(x=[3.0]) == [-3 + 6j]
    with pytest.raises(ValueError, match="later release"):
        pickle.loads(STORED.replace(b'"format": 1', b'"format": 99'))


def test_a_copy_keeps_the_options_and_functions():
    kernel = ricci.kernel("y[i] = h(x[a[i]])", check="deferred", functions=dict(h=lambda v: min(v + 1, np.inf)))
    for made in (pickle.loads(pickle.dumps(kernel)), copy.deepcopy(kernel)):
        assert made(x=[5.0], a=[0, 1]).tolist() == [6, 1]
        with pytest.raises(IndexError):
            ricci.synchronize()


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_worker_processes(method):
    total, x = ricci.kernel("s = sum[i](x[a[i]])"), np.ones(1 << 20)
    assert total(x=x, a=np.arange(len(x))) == len(x)
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        assert pool.submit(total, x=x, a=np.arange(len(x))).result() == len(x)
        with pytest.raises(IndexError, match="at i = 0") as raised:
            pool.submit(total, x=x, a=np.array([-1])).result()
    assert isinstance(raised.value, ricci.Error)


def test_threads_share_a_kernel(on_device):
    kernel = ricci.kernel("y[t] = x[t] + (y[t-1] ?? 0)")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        sizes = range(5000, 5016)
        assert list(pool.map(lambda n: on_device.call(kernel, dict(x=np.ones(n)))[-1], sizes)) == list(sizes)


def interrupt_from_a_thread(call, handler=signal.default_int_handler):
    """The thread runs Python, and so gets its turn only if the call has let go of the interpreter's lock."""
    before = signal.signal(signal.SIGINT, handler)
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            call()
    finally:
        timer.join()
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    "program",
    [
        "s = sum[i in range(n)](sin(i))",
        "in_order = sum[i in range(n)](sin(i))",
        "y[k] = sum[i in range(n)](sin(i + k)) for k in range(3)",
        "c[k] = 0 for k in range(8); c[i % 7] += sin(i) for i in range(n)",
        "c[k] = 0 for k in range(8); c[i % 7] = sin(c[i % 7] + i) for i in range(n) in order",
        "s = 0.0\nfor t in range(n): s = sin(s + t)",
        "s = 0.0\nfor t in range(n): s = 0.5 * s + t",
        "u[k] = k for k in range(99)\nfor t in range(n):\n s = sum[k](u[k])\n u[k] = sin(u[k] + s)",
        "y[k] = sum[i in range(k * n // 4)](sin(i)) for k in range(3)",
        "y[k] = argmax[i in range(1 + k * n // 4)](sin(i)) for k in range(3)",
        "y[t] = sin(t + sum[k in range(t)](y[k])) for t in range(min(n, 10**7))",
        "y[t] = sum[k in range(min(t, n // 10**8))](y[k] + sum[j in range(k)](sin(j * t))) for t in range(9999)",
        "y[k] = argmax[i in range(k % 2, min(n, 10**4))](sum[j in range(n // 1000)](sin(i * j))) for k in range(3)",
    ],
)
@pytest.mark.parametrize("backend", [backends.REFERENCE, backends.CPU], ids=lambda backend: backend.name)
def test_ctrl_c_ends_a_run_that_would_take_hours(backend, program):
    kernel = backend.kernel(program, regroup=not program.startswith("in_order"))
    before = kernel(n=1000)
    for _ in ("as it is planned", "once it has been"):
        interrupt_from_a_thread(lambda: kernel(n=10**12))
    np.testing.assert_array_equal(kernel(n=1000), before)


ENDLESS = [
    "s = 0.0\nwhile s < n: s = min(s + 1, 2000)",
    "for i in range(300):\n s = 0.0\n while s < n: s = min(s + 1, 2000 + i)\n y[i] = s",
    "u[k] = 0 for k in range(5000)\nwhile max[k](u[k]) < n: u[k] = min(u[k] + 400, 2000)",
]


@pytest.mark.parametrize("program", ENDLESS)
def test_ctrl_c_ends_a_loop_that_never_would(backend, program):
    if backend.gpu and not device.REAL and program != ENDLESS[-1]:
        pytest.skip("the emulator's launch returns only when its kernel has ended")
    before = backend.call(kernel := backend.kernel(program), dict(n=np.array(1000)))
    interrupt_from_a_thread(lambda: backend.call(kernel, dict(n=np.array(3000))))
    np.testing.assert_array_equal(backend.call(kernel, dict(n=np.array(1000))), before)


def test_ctrl_c_ends_planning():
    """No proof shows that these subscripts differ, so the host tries them all."""
    kernel = ricci.kernel("y[j, (i * i + i) // 2 % 1024] = 1 for j in range(n), i in range(1024)")
    assert kernel(n=2).all()
    interrupt_from_a_thread(lambda: kernel.explain(n=10**9))


def test_a_handler_that_returns_lets_the_run_go_on():
    total, seen = ricci.kernel("s = sum[i in range(n)](i % 3)"), []

    def handler(*_):
        seen.append(int(total(n=3_000_000)))
        if len(seen) == 2:
            raise KeyboardInterrupt
        threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()

    interrupt_from_a_thread(lambda: total(n=10**12), handler)
    assert seen == [3_000_000] * 2
