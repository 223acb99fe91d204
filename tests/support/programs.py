"""Builds and runs C and C++ programs against the build that Python has imported."""

import os
import re
import subprocess
from pathlib import Path

import ricci

ROOT = Path(__file__).parents[2]
BUILD = Path(ricci.__file__).parents[2]
CONTRACTS = re.findall(r'facts\{"(\w+)"(.*?)RICCI_CONSTANTS', (ROOT / "src/plan/skeleton.hpp").read_text(), re.DOTALL)
SKELETONS = [name for name, _ in CONTRACTS]
ONLY_ON_A_CPU = [name for name, members in CONTRACTS if "OnGpu" not in members]
ONLY_ON_A_GPU = [name for name in SKELETONS if not (ROOT / f"kernels/cpu/{name}.hpp").exists()]
CXX = os.environ.get("CXX", "c++")
CC = os.environ.get("CC", "cc")
INCLUDE = f"-I{ROOT}/include"
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def built(source, folder):
    """The executable of one .c or .cpp file."""
    program = folder / source.stem
    if source.suffix == ".c":
        flags = ["-std=c99", *WARNINGS, "-Wno-missing-field-initializers"]
        output_of(CC, *flags, INCLUDE, source, f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lricci_c", "-o", program)
    else:
        output_of(CXX, "-std=c++20", INCLUDE, source, BUILD / "libricci.a", "-pthread", "-ldl", "-o", program)
    return program
