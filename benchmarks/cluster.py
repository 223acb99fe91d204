#!/usr/bin/env python3
"""Time ricci on Dask arrays that are larger than the workers' memory, beside Dask's own functions.

It starts a cluster on this machine. Chunks are made as they are needed, and results are reduced to a number or a few
bins, so that nothing has to hold an array. Dask spills to disk from 60% of a worker's limit.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import distributed
import numpy as np
from dask.utils import format_bytes, parse_bytes

import ricci

BINS = 4096
DISCOUNT = ricci.kernel("y[t] = x[t] + g * (y[t-1] ?? 0)")
SCATTER = ricci.kernel("c[k] = 0 for k in range(m); c[a[i]] += x[i]")


def made(count: int, chunk: int, dtype: str, below: int | None = None) -> Any:
    """Each chunk repeats a short random run, which is far quicker to make than a whole chunk of random numbers."""

    def make(block_id: tuple[int]) -> Any:
        numbers = np.random.default_rng(block_id)
        run = numbers.random(min(chunk, 1 << 16)) if below is None else numbers.integers(0, below, min(chunk, 1 << 16))
        return np.resize(run.astype(dtype), chunk)

    return da.map_blocks(make, chunks=((chunk,) * count,), meta=np.empty(0, dtype))


def contenders(count: int, chunk: int) -> dict[str, dict[str, Callable[[], Any]]]:
    """Dask has no discounted sum, so its peer is the plain one, which is less work."""
    x, a = made(count, chunk, "float64"), made(count, chunk, "int64", BINS)
    return {
        "discounted sum": {
            "ricci": lambda: DISCOUNT(x=x, g=0.999).sum(),
            "cumsum": lambda: da.cumsum(x, axis=0).sum(),
            "cumsum, blelloch": lambda: da.cumsum(x, axis=0, method="blelloch").sum(),
        },
        "scatter": {
            "ricci": lambda: SCATTER(a=a, x=x, m=BINS),
            "bincount": lambda: da.bincount(a, weights=x, minlength=BINS),
        },
    }


def check_values(chunk: int) -> None:
    x, a = made(8, chunk, "float64"), made(8, chunk, "int64", BINS)
    np.testing.assert_allclose(*dask.compute(DISCOUNT(x=x, g=1.0).sum(), da.cumsum(x, axis=0).sum()), rtol=1e-9)
    np.testing.assert_allclose(DISCOUNT(x=x, g=0.999).compute(), DISCOUNT(x=x.compute(), g=0.999), rtol=1e-9)
    np.testing.assert_allclose(*dask.compute(SCATTER(a=a, x=x, m=BINS), da.bincount(a, x, BINS)), rtol=1e-9)


def forget_peak() -> None:
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")


def peak_bytes() -> int:
    with open("/proc/self/status") as file:
        return 1024 * next(int(line.split()[1]) for line in file if line.startswith("VmHWM"))


def timed(client: Any, build: Callable[[], Any]) -> tuple[float, int]:
    """With the time to build the graph. Gives the seconds, and the most memory that a worker held."""
    client.run(forget_peak)
    start = time.perf_counter()
    build().compute()
    return time.perf_counter() - start, max(client.run(peak_bytes).values())


def show_graphs() -> None:
    for count in (100, 10_000):
        for name, calls in contenders(count, 1 << 20).items():
            start = time.perf_counter()
            lazy = calls["ricci"]()
            own = sum(len(layer) for label, layer in lazy.dask.layers.items() if label.startswith("ricci"))
            print(f"{name}, {count} chunks: {own} tasks, built in {time.perf_counter() - start:.2f} s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", type=parse_bytes, default="1 GiB", help="each worker's limit")
    parser.add_argument("--chunk", type=parse_bytes, default="32 MiB")
    parser.add_argument("--times", type=int, default=4, help="the size of an array over all the workers' memory")
    args = parser.parse_args()
    count, chunk = args.times * args.workers * args.memory // args.chunk, args.chunk // 8
    show_graphs()

    options = dict(n_workers=args.workers, threads_per_worker=1, memory_limit=args.memory, host="127.0.0.1")
    with distributed.Client(**options, dashboard_address="127.0.0.1:0") as client:
        check_values(min(chunk, 1 << 20))
        print(f"{count} chunks of {format_bytes(args.chunk)} on {args.workers} x {format_bytes(args.memory)}")
        for name, calls in contenders(count, chunk).items():
            turns = [{label: timed(client, build) for label, build in calls.items()} for _ in range(3)]
            seconds = {label: statistics.median(turn[label][0] for turn in turns) for label in calls}
            for label in calls:
                peak = format_bytes(max(turn[label][1] for turn in turns))
                print(f"{name}, {label}: {seconds[label]:.2f} s, and at most {peak} on a worker", flush=True)
            print(
                f"{name}: speed-up {min(s for label, s in seconds.items() if label != 'ricci') / seconds['ricci']:.2f}"
            )
    return 0


if __name__ == "__main__":
    sys.exit(main())
