"""Random programs give the interpreter's answer, or its error, on each device and under each strategy."""

import os
import re
import subprocess
import sys

import backends
import device
import pytest
import random_tensors
from outcomes import check, outcome
from random_programs import Program, WithRequirements
from seeds import CHOSEN, seeds

import ricci

SEEDS = seeds(60)
DRAWS = 4


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.sweep
def test_random_program(seed):
    program = Program(seed)
    print(program.source, program.options, sep="\n")
    pairs = [backends.COMPILED[k : k + 2] for k in range(0, len(backends.COMPILED), 2)]
    for draw in range(DRAWS):
        expected = outcome(backends.REFERENCE, program, draw)
        for backend in backends.COMPILED if CHOSEN else pairs[(0, 1, 1, 1, 2)[seed % 5]]:
            print(f"draw {draw} on {backend.name}")
            check(backend, program, draw, expected)


@pytest.mark.parametrize("seed", seeds(12))
@pytest.mark.sweep
def test_random_tensor_program(seed):
    program = random_tensors.Program(seed)
    print(program.source, program.options, sep="\n")
    for draw in range(DRAWS if CHOSEN else 1):
        expected = outcome(backends.REFERENCE, program, draw)
        assert expected[0] is None
        for backend in backends.COMPILED[0 if CHOSEN else 2 : 4]:
            print(f"draw {draw} on {backend.name}")
            check(backend, program, draw, expected)


@pytest.mark.parametrize("seed", seeds(8))
@pytest.mark.sweep
def test_random_program_with_requirements(seed):
    program = WithRequirements(seed)
    print(program.source, program.options, sep="\n")
    for draw in range(DRAWS if CHOSEN else 1):
        expected = outcome(backends.REFERENCE, program, draw)
        for backend in backends.COMPILED[0 if CHOSEN else 2 : 4]:
            print(f"draw {draw} on {backend.name}")
            check(backend, program, draw, expected)


def test_some_random_requirements_fail():
    errors = [outcome(backends.REFERENCE, WithRequirements(seed), 0)[0] or "" for seed in range(60)]
    assert 3 < sum("its code is 7" in error for error in errors) < 40


def test_most_random_programs_run():
    errors = [outcome(backends.REFERENCE, Program(seed), draw)[0] for seed in range(150) for draw in range(DRAWS)]
    assert 0 < sum(error is not None for error in errors) < 100


@pytest.mark.skipif(device.REAL, reason="faults are planted by the emulator")
@pytest.mark.parametrize(
    "mutation",
    [
        "sync_block();  // each thread's total=>//",
        "shuffle(through, lane_number() - spacing)=>shuffle(through, lane_number())",
    ],
)
def test_a_broken_skeleton_is_caught(mutation, tmp_path):
    environment = os.environ | dict(RICCI_EMULATOR_MUTATION=mutation, RICCI_CACHE_DIR=str(tmp_path))
    script = (
        "import test_properties as t\n"
        "for seed in range(400):\n"
        "    program = t.Program(seed)\n"
        "    if t.uses(program, t.sys.argv[1]):\n"
        "        t.check(t.backends.GPU_TINY, program, 0, t.outcome(t.backends.REFERENCE, program, 0))"
    )
    environment |= dict(PYTHONPATH=os.pathsep.join([os.path.dirname(__file__), *sys.path]), RICCI_EMULATOR_NVRTC="")
    command = [sys.executable, "-c", script, "scan:" if "through" in mutation else "reduce:"]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert finished.returncode == 1 and re.search(
        "^AssertionError: \n(Not equal|Arrays are not)", finished.stderr, re.M
    )


def uses(program, skeleton):
    try:
        return skeleton in backends.GPU_TINY.explain(program.source, program.options, **program.arguments(0))
    except ricci.Error:
        return False
