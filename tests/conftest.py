import os
from pathlib import Path

import backends
import device
import pytest

import ricci

os.environ.setdefault("RICCI_CACHE_DIR", str(Path(ricci.__file__).parents[2] / "kernels"))


def pytest_terminal_summary(terminalreporter):
    if device.REAL:
        return
    terminalreporter.write_line(
        "There is no GPU: CUDA kernels ran in the emulator, which shows neither races nor speed."
    )
    if os.environ["RICCI_EMULATOR_NVRTC"]:
        terminalreporter.write_line("NVRTC compiled each of them too.")
    else:
        terminalreporter.write_line("Skipped: compiling them with NVRTC, which was not found.")


def over(group):
    return pytest.fixture(params=group, ids=lambda backend: backend.name)


@over(backends.STANDARD)
def backend(request):
    """The interpreter, and each device as users have it."""
    return request.param


@over(backends.DEVICES)
def on_device(request):
    return request.param


@over([backends.CPU, backends.GPU, backends.CPU_TINY, backends.GPU_TINY])
def tiled(request):
    """Each device as users have it, and with tiny tiles."""
    return request.param
