"""The long run: python -m oracle.long_run PLACE FIRST END. It ends with status 1 if any program fails.

The oracle's programs are only planned (`plans`), interpreted after every pass (`passes`), or run (`cpu`, `gpu`).
`others` runs each test that has another generator's programs.
"""

import argparse
import collections
import concurrent.futures
import multiprocessing
import os
import subprocess
import sys
import traceback

import backends
from programs import ROOT

from oracle import check, families

BACKENDS = dict(passes=backends.RAISED_TINY, cpu=backends.CPU, gpu=backends.GPU)


def run(place, seed):
    try:
        program = families.program(seed)
        if place == "plans":
            lines = check.check_plans(program, backends.DEVICES)
            return collections.Counter(programs=lines["programs"], refused=lines["refused"])
        return check.check_run(program, [BACKENDS[place]])
    except Exception:
        print(f"FAILED on seed {seed}\n{traceback.format_exc(limit=-2)}", flush=True)
        return collections.Counter(failed=1)


def run_oracle(place, seeds, jobs):
    with concurrent.futures.ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        return sum(pool.map(run, [place] * len(seeds), seeds, chunksize=4), collections.Counter())


def run_others(_place, seeds, jobs):
    command = [sys.executable, "-m", "pytest", "-q", "-m", "seeded", f"-n{jobs}", "--dist=worksteal"]
    chosen = dict(RICCI_TEST_SEEDS=f"{seeds.start}:{seeds.stop}")
    status = subprocess.run(command, cwd=ROOT, env=os.environ | chosen, check=False).returncode
    return collections.Counter(seeds=len(seeds), failed=int(status != 0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("place", choices=["plans", *BACKENDS, "others"])
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    given = parser.parse_args()
    seeds, counts = range(given.first, given.end), collections.Counter()
    # Loaded kernels stay mapped, and a process has room for about 13,000, so each batch gets new workers.
    size = dict(plans=10_000, others=10 * given.jobs).get(given.place, 250 * given.jobs)
    for batch in (seeds[k : k + size] for k in range(0, len(seeds), size)):
        counts += (run_others if given.place == "others" else run_oracle)(given.place, batch, given.jobs)
        print(f"{given.place}, seeds {given.first} to {batch.stop}: {dict(counts)}", flush=True)
    return int(counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
