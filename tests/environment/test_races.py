"""The thread sanitizer, on the library and on the CPU's kernels."""

import os
import platform
import subprocess
from pathlib import Path

import device
import pytest

import ricci

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

FLAGS = ["-fsanitize=thread", "-O1", "-g1"]


@pytest.fixture(scope="module")
def program(link):
    build = Path(ricci.__file__).parents[2] / "thread-sanitizer"
    options = ["-DCMAKE_BUILD_TYPE=None", f"-DCMAKE_CXX_FLAGS={' '.join(FLAGS)}", "-DCMAKE_UNITY_BUILD=ON"]
    subprocess.run(["cmake", "-S", Path(__file__).parents[2], "-B", build, *options], check=True)
    subprocess.run(
        ["cmake", "--build", build, "--target", "ricci", "-j", str(len(os.sched_getaffinity(0)))], check=True
    )
    return link("threads", build / "libricci.a", FLAGS)


@pytest.mark.parametrize("place", ["cpu", "gpu"])
def test_many_threads_call_every_form(program, start, compiler, place):
    # NVIDIA's libraries synchronise in ways that the sanitizer cannot see, so the GPU is always the emulator.
    variables = dict.fromkeys(["RICCI_CUDA_DRIVER", "RICCI_NVRTC", "RICCI_CUBLAS"], device.EMULATOR)
    variables |= dict(RICCI_EMULATOR_NVRTC="", RICCI_THREADS=4, TSAN_OPTIONS="exitcode=66")
    variables |= dict(RICCI_CXX=compiler(f'exec {os.environ.get("CXX", "c++")} "$@" {" ".join(FLAGS)}'))
    # Older sanitizers cannot start where addresses are as random as newer kernels make them.
    fixed = ["setarch", platform.machine(), "-R"]
    command = [*(fixed if start([*fixed, "true"]).returncode == 0 else []), program, place]
    for disk_cache in ("empty", "filled"):
        done = start(command, **variables)
        assert (done.returncode, done.stdout, done.stderr) == (0, "0 failures\n", ""), f"{disk_cache}: {done.stderr}"
