"""Real NVRTCs compile a spread of kernels for each GPU. The emulated driver loads them, and runs nothing."""

import os
import subprocess
import sys

import backends
import device
import pytest
import spread
from programs import ONLY_ON_A_CPU, SKELETONS

OLDEST = "nvidia-cuda-nvrtc-cu12==12.0.76"
FIRST_FOR_BLACKWELL = "nvidia-cuda-nvrtc-cu12==12.8.61"


def test_the_spread_reaches_every_skeleton():
    plans = "".join(backends.GPU.call(kernel.explain, given) for kernel, given in spread.kernels())
    assert [name for name in SKELETONS if f"\n  {name}: " not in plans] == ONLY_ON_A_CPU


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    def nvrtc(wheel):
        folder = tmp_path_factory.getbasetemp() / wheel.rpartition("=")[2]
        if not folder.exists():
            subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, wheel], check=True)
        return next(folder.glob("**/libnvrtc.so.12"))

    return nvrtc


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.skipif(bool(os.environ.get("OFFLINE")), reason="pip needs a package index")
@pytest.mark.parametrize(
    "wheel, capability",
    [
        *((OLDEST, capability) for capability in (70, 75, 80, 86, 89, 90, 100, 120)),
        (FIRST_FOR_BLACKWELL, 103),
        (FIRST_FOR_BLACKWELL, 120),
    ],
)
def test_old_versions(start, install, wheel, capability):
    emulated = dict(RICCI_CUDA_DRIVER=device.EMULATOR, RICCI_EMULATOR_IDLE=1, RICCI_EMULATOR_CAPABILITY=capability)
    # Importing `device` names the emulator for NVRTC too.
    script = "import device, os, spread, sys; os.environ['RICCI_NVRTC'] = sys.argv[1]; spread.compile_all()"
    done = start([sys.executable, "-c", script, install(wheel)], RICCI_CUBLAS="absent", **emulated)
    assert done.stdout == "compiled\n", done.stderr
