"""Runs the tests of the C++ interface, and the examples."""

import subprocess
import sys
from pathlib import Path

import device
import pytest

import ricci

BUILD = Path(ricci.__file__).parents[2]
INTERFACE = BUILD / "tests" / "test_interface"


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("place", ["cpu", "gpu"])
@pytest.mark.parametrize("name", output_of(INTERFACE).split())
def test_interface(name, place):
    output_of(INTERFACE, name, place)


def test_five_jobs_in_cpp():
    assert output_of(BUILD / "five_jobs").count("2 10 40 160 640 1600") == 2


def test_five_jobs_in_python():
    output = output_of(sys.executable, Path(__file__).parents[2] / "examples" / "five_jobs.py")
    assert output.count("2 10 40 160 640 1600") == 1 + device.REAL
