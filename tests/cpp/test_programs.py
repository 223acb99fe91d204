"""Runs the tests of the C++ and C interfaces, and the examples."""

import re
import shutil
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

import device
import pytest
from programs import BUILD, CXX, INCLUDE, ROOT, WARNINGS, built, output_of

HERE = Path(__file__).parent
INTERFACE = BUILD / "tests" / "test_interface"
LISTED = [line.split() for line in output_of(INTERFACE).splitlines()]
NVCC = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
needs_nvcc = pytest.mark.skipif(not NVCC, reason="nvcc was not found")


@pytest.mark.parametrize(("name", "place"), [(name, place) for name, *places in LISTED for place in places])
def test_interface(name, place):
    output_of(INTERFACE, name, place)


@pytest.mark.parametrize("place", ["cpu", "gpu"])
def test_c_interface(place, tmp_path):
    assert re.fullmatch(r"ricci \d+\.\d+\.\d+\n", output_of(built(HERE / "interface.c", tmp_path), place))


def test_the_c_library_exports_its_header_and_no_more():
    declared = re.findall(r"\b(ricci_\w+)\(", (ROOT / "include/ricci/ricci.h").read_text())
    exported = output_of("nm", "--dynamic", "--defined-only", BUILD / "libricci_c.so").split()[2::3]
    assert sorted(exported) == sorted(declared)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_headers_give_no_warning(compiler):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} was not found")
    # PyTorch ships the real dlpack.h.
    dlpack = [f"-isystem{torch.locate_file('torch/include')}" for torch in distributions(name="torch")]
    output_of(compiler, "-std=c++20", "-fsyntax-only", *WARNINGS, INCLUDE, *dlpack, HERE / "headers.cpp")


@needs_nvcc
def test_headers_give_no_warning_under_nvcc(tmp_path):
    # -Wpedantic objects to the line markers that nvcc itself writes.
    flags = ["-Werror=all-warnings", *(f"-Xcompiler={flag}" for flag in WARNINGS if flag != "-Wpedantic")]
    output_of(NVCC, "-std=c++20", "-x", "cu", "-c", *flags, INCLUDE, HERE / "headers.cpp", cwd=tmp_path)


def test_two_readings_do_not_compile():
    source = HERE / "refused.cpp"
    done = subprocess.run([CXX, "-std=c++20", "-fsyntax-only", INCLUDE, source], capture_output=True, text=True)
    errors = [line for line in done.stderr.splitlines() if "error" in line]
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if message := line.partition(" // ")[2]:
            assert f"refused.cpp:{number}:" in done.stderr and any(message in error for error in errors), line


@needs_nvcc
def test_example_beside_cublas_and_thrust(tmp_path):
    libraries = [f"{Path(NVCC).resolve().parents[1]}/{folder}" for folder in ("lib", "lib64")]
    link = [BUILD / "libricci.a", "-lcublas", *(f"-L{path}" for path in libraries)]
    link += [f"-Xlinker=-rpath={path}" for path in libraries]
    # With no GPU, nothing needs the device's machine code.
    arch = "-arch=native" if device.REAL else "-arch=compute_80"
    source = ROOT / "examples/cublas_thrust.cu"
    output_of(NVCC, "-std=c++20", arch, "-Werror=all-warnings", INCLUDE, source, *link, cwd=tmp_path)
    if device.REAL:
        assert "agree" in output_of(tmp_path / "a.out")


def test_five_jobs_in_cpp():
    assert output_of(BUILD / "five_jobs").count("2 10 40 160 640 1600") == 2


def test_five_jobs_in_python():
    output = output_of(sys.executable, ROOT / "examples" / "five_jobs.py")
    assert output.count("2 10 40 160 640 1600") == 1 + device.REAL
