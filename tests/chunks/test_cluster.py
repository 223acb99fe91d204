"""On a cluster of worker processes, which these tests start on the loopback interface."""

import os
import signal
import time

import backends
import chunked
import dask.array as da
import distributed
import numpy as np
import pytest
import random_programs
from compare import assert_same

import ricci

DISCOUNT = "y[t] = x[t] + 0.999 * (y[t-1] ?? 0)"


@pytest.fixture(scope="module")
def client():
    options = dict(
        n_workers=2, threads_per_worker=2, host="127.0.0.1", scheduler_port=0, dashboard_address="127.0.0.1:0"
    )
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as made:
        yield made


def test_random_programs(client):
    ran = [
        chunked.check_random_program(
            random_programs.Program(seed), 1, backends.CPU if seed % 40 == 0 else backends.REFERENCE, scheduler=client
        )
        for seed in range(1000, 1040)
    ]
    assert sum(ran) > 30


def test_an_error_comes_back_whole(client):
    a = da.arange(100, chunks=10) // 99
    with pytest.raises(IndexError, match="a subscript of c is out of bounds at i = 99"):
        ricci.run("c[a[i]] += 1", c=np.zeros(1), a=a).compute(scheduler=client)


def test_persisted_chunks(client):
    x = client.persist(da.random.default_rng(0).random(1 << 16, chunks=1 << 12))
    y = client.persist(ricci.run(DISCOUNT, x=x))
    assert_same(y.compute(scheduler=client), ricci.run(DISCOUNT, x=x.compute(scheduler=client)), ulps=1000)


def test_results_beside_their_frame(client):
    pd = pytest.importorskip("pandas", reason="pandas is not installed")
    dd = pytest.importorskip("dask.dataframe", reason="Dask's frames are not installed")
    frame = dd.from_map(lambda k: pd.DataFrame(dict(a=np.arange(50) + 50 * k, k=np.arange(50) % 3)), range(4))
    for source in (frame, client.persist(frame), frame.shuffle("k", ignore_index=True)):
        y, z = ricci.run("y[t] = x[t] + (y[t-1] ?? 0); z[t] = -x[t]; return y, z", x=source.a)
        got = source.assign(y=y, z=z).compute(scheduler=client)
        assert (len(got), got.y.tolist(), got.z.tolist()) == (200, got.a.cumsum().tolist(), (-got.a).tolist())


def test_a_worker_is_killed_in_mid_run(client, tmp_path):
    def slowly(chunk, block_id):
        time.sleep(0.02)
        if block_id == (25,) and not (tmp_path / "killed").exists():
            (tmp_path / "killed").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    source = "c[a[i]] += a[i]; last[a[i]] = i; y[t] = a[t] + 3 * (y[t-1] ?? 0); return c, last, y"
    a = np.random.default_rng(0).integers(0, 50, 40_000)
    expected = ricci.run(source, a=a, c=np.ones(50, int), last=np.zeros(50, int))
    lazy = da.from_array(a, 1000).map_blocks(slowly, meta=a[:0])
    results = ricci.run(source, a=lazy, c=np.ones(50, int), last=np.zeros(50, int))
    assert_same(tuple(client.compute(results, sync=True)), expected)
    assert int((tmp_path / "killed").read_text()) not in client.run(os.getpid).values()
