"""Time ricci alone under other tuning values: the fields of src/tuning/tuning.hpp.

    tune.py cpu|cuda PATTERN[:FIELD=VALUE,VALUE...]...

Each argument times the tasks that match its pattern at every combination of its values.
"""

import itertools
import sys

from harness.contenders import contender
from harness.timing import seconds_per_call, wait
from tasks import all_tasks, matching
from tasks.task import Task

import ricci
from ricci._call.kernel import Recipe
from ricci._frontends.jit.capture import capture
from ricci._frontends.jit.kernel import JitKernel


def sweep(task: Task, device: str, fields: list[str]) -> None:
    gpu, arguments, times = device == "cuda", task.arguments(device), []
    choices = dict(field.split("=") for field in fields)
    program = task.program
    options = dict(deterministic=task.options.get("deterministic", False))
    options |= dict(deferred=task.options.get("check") == "deferred")
    for values in itertools.product(*(choice.split(",") for choice in choices.values())):
        tuning = dict(zip(choices, map(int, values), strict=True))
        if callable(program):
            kernel = JitKernel.of(program, capture(program, {}, ""), Recipe("", **options, tuning=tuning))
        else:
            kernel = Recipe(program, **options, tuning=tuning).kernel()
        try:
            call = contender("ricci", kernel, task, arguments)
            wait(call(), gpu)
            times.append(f"{','.join(values)}: {1e6 * seconds_per_call(call, gpu, task.latency):.1f}")
        except ricci.Error as error:
            times.append(f"{','.join(values)}: {str(error)[:80]}")
    print(task.name, ",".join(choices), "|", "  ".join(times), flush=True)


def main(device: str, *requests: str) -> None:
    for task in all_tasks(device):
        for pattern, *fields in (request.split(":") for request in requests):
            if matching([task], [pattern]):
                sweep(task, device, fields)


if __name__ == "__main__":
    main(*sys.argv[1:])
