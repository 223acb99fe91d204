"""Time ricci alone under other tuning values: the fields of src/plan/tuning.hpp.

    tune.py cpu|cuda NAME_PREFIX[:FIELD=VALUE,VALUE...]...

Each argument times the workloads with that prefix at every combination of its values.
"""

import itertools
import re
import sys

from measure import all_workloads, handed_to, seconds_per_call

import ricci
from ricci._call.kernel import Recipe


def main(device: str, *requests: str) -> None:
    gpu = device == "cuda"
    for workload in all_workloads(device):
        sweeps = [request.split(":")[1:] for request in requests if re.match(request.split(":")[0], workload.name)]
        arrays = {name: handed_to("ricci", v, gpu) for name, v in workload.inputs().items()} if sweeps else {}
        for sweep in sweeps:
            choices = dict(field.split("=") for field in sweep)
            times = []
            for values in itertools.product(*(choice.split(",") for choice in choices.values())):
                tuning = dict(zip(choices, map(int, values), strict=True))
                deterministic = workload.options.get("deterministic", False)
                kernel = Recipe(workload.program, deterministic, tuning=tuning).kernel()
                try:
                    kernel(**arrays)
                    seconds = seconds_per_call(lambda f=kernel, a=arrays: f(**a), gpu, workload.latency)
                    times.append(f"{','.join(values)}: {1e6 * seconds:.1f}")
                except ricci.Error as error:
                    times.append(f"{','.join(values)}: {str(error)[:80]}")
            print(workload.name, ",".join(choices), "|", "  ".join(times), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
