"""Records the plans and generated source of the test cases, the benchmarks and random programs, or compares records.

`make compare BASE=commit` does both, for that commit and the working tree, on both devices.
It needs no GPU, and compiles no kernel.
"""

import argparse
import difflib
import gzip
import json
import re
import sys
from importlib import import_module
from pathlib import Path

import backends
import cases
import random_programs
import random_tensors
import spread
from oracle import check, families

import ricci
from ricci._call.explanation import arguments_to_plan
from ricci._call.kernel import gradient_of

DEVICES = {"cpu": (backends.CPU, backends.CPU_TINY), "cuda": (backends.GPU, backends.GPU_TINY)}


def calls(device, seeds):
    """Each has a name, a source, options, arguments, the names to differentiate for, and whether tiles are tiny."""
    for case in cases.read_cases():
        source, fields = case.values
        options, arguments = (cases.bindings(fields.get(field, "")) for field in ("options", "given"))
        yield f"case {case.id}", source, options, arguments, (), False
    for task in import_module("tasks").all_tasks(device):  # under benchmarks/, and slow to import
        yield task.name, task.program, task.options, task.meta_arguments(device), task.train, False
    for number, (source, options, arguments) in enumerate(spread.calls()):
        yield f"spread {number}", source, options, arguments, (), False
    for seed in range(seeds):
        program = families.program(seed)
        given = program.source, program.options, check.arguments_of(program, with_values=False)
        yield f"oracle {seed}", *given, check.wanted_of(program), False
    for kind in (random_programs, random_tensors):
        for seed in range(seeds // 4):
            program = kind.Program(seed)
            yield f"{kind.__name__} {seed}", program.source, program.options, program.arguments(0), (), True


def plan_of(backend, source, options, arguments, wanted):
    try:
        kernel = backend.kernel(source, **options)
        if callable(source):
            values, (kernel, names, _) = kernel._specialise(kernel._bind(**arguments))
            arguments = {name: values[position] for position, name in names}
        arguments = arguments_to_plan(kernel, arguments, bool(wanted))
        kernel = gradient_of(kernel, tuple(wanted)) if wanted else kernel
        return kernel._explain(arguments, backend.gpu)[0] + kernel._listing(arguments, backend.gpu)
    except ricci.Error as error:
        return f"{error}\n"


def record(path, seeds):
    plans = {}
    for device, tunings in DEVICES.items():
        for name, source, options, arguments, wanted, is_tiny in calls(device, seeds):
            plans[f"{name} on {device}"] = plan_of(tunings[is_tiny], source, options, arguments, ())
            if wanted:
                plans[f"{name}, its gradient on {device}"] = plan_of(
                    tunings[is_tiny], source, options, arguments, wanted
                )
    path.write_bytes(gzip.compress(json.dumps(plans).encode(), 1))
    print(f"{len(plans)} plans are in {path}")


def compare(before, after, renames, shown):
    """Returns how many plans differ."""
    old, new = (json.loads(gzip.decompress(path.read_bytes())) for path in (before, after))
    for pattern, replacement in renames:
        old = {name: re.sub(pattern, replacement, plan) for name, plan in old.items()}
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    for name in changed[:shown]:
        lines = (plans.get(name, "").splitlines(keepends=True) for plans in (old, new))
        sys.stdout.writelines(difflib.unified_diff(*lines, f"{name}, before", "after", n=1))
    print(f"{len(changed)} of {len(old | new)} plans differ", *changed[:200], sep="\n  ")
    return len(changed)


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    recording, comparing = commands.add_parser("record"), commands.add_parser("compare")
    recording.add_argument("file", type=Path)
    recording.add_argument("--seeds", type=int, default=1000, help="how many of the oracle's programs")
    comparing.add_argument("files", type=Path, nargs=2)
    comparing.add_argument(
        "--rename", nargs=2, action="append", default=[], help="a pattern in the first, and its new text"
    )
    comparing.add_argument("--show", type=int, default=5, help="how many plans' differences")
    given = parser.parse_args(words)
    if given.command == "record":
        return record(given.file, given.seeds)
    return int(compare(*given.files, given.rename, given.show) > 0)


if __name__ == "__main__":
    sys.exit(main())
