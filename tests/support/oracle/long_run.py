"""The long run: python -m oracle.long_run plans|cpu|gpu FIRST END. It ends with status 1 if any program fails."""

import argparse
import collections
import concurrent.futures
import multiprocessing
import os
import sys
import traceback

import backends

from oracle import check, families


def run(place, seed):
    try:
        program = families.program(seed)
        if place == "plans":
            lines = check.check_plans(program, backends.DEVICES)
            return collections.Counter(programs=lines["programs"], refused=lines["refused"])
        return check.check_run(program, [backends.GPU if place == "gpu" else backends.CPU])
    except Exception:
        print(f"FAILED on seed {seed}\n{traceback.format_exc(limit=-2)}", flush=True)
        return collections.Counter(failed=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("place", choices=["plans", "cpu", "gpu"])
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    given = parser.parse_args()
    seeds, counts = range(given.first, given.end), collections.Counter()
    # Loaded kernels stay mapped, and a process has room for about 13,000, so each batch gets new workers.
    size = 10_000 if given.place == "plans" else 250 * given.jobs
    for batch in (seeds[k : k + size] for k in range(0, len(seeds), size)):
        with concurrent.futures.ProcessPoolExecutor(given.jobs, multiprocessing.get_context("spawn")) as pool:
            counts = sum(pool.map(run, [given.place] * len(batch), batch, chunksize=4), counts)
        print(f"{given.place}, seeds {given.first} to {batch.stop}: {dict(counts)}", flush=True)
    return int(counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
