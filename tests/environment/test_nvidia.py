"""The search for NVIDIA's libraries, with the emulator as the driver and copies of it as the libraries.

Most layouts are those of a CUDA 99, which no machine has.
"""

import ast
import platform
import shutil
import sys
from pathlib import Path

import device
import pytest

TARGET = f"targets/{'x86_64' if platform.machine() == 'x86_64' else 'sbsa'}-linux/lib"
EMULATED = dict(RICCI_CUDA_DRIVER=device.EMULATOR, RICCI_NVRTC=None, RICCI_CUBLAS=None, RICCI_EMULATOR_NVRTC="")
UNSET = dict(CONDA_PREFIX=None, CUDA_HOME=None, CUDA_PATH=None, RICCI_CXX="absent")

# Of all that takes long, this does only the search: the emulated device has no memory for the survey's kernel.
SEARCH = """
import numpy, os, sys
sys.path = [folder for folder in sys.path if not os.path.isdir(os.path.join(folder, 'nvidia'))]
sys.path += filter(None, [os.environ.get('WHEELS')])
from ricci import _core
{}
print({{what: text for what, _, text in _core.survey()}})"""


def place(folder, major=99):
    folder.mkdir(parents=True, exist_ok=True)
    return [shutil.copy(device.EMULATOR, folder / f"lib{name}.so.{major}") for name in ("nvrtc", "cublas")]


@pytest.fixture
def search(start):
    """What the survey says of NVRTC and cuBLAS."""
    if list(Path(sys.base_prefix).glob("lib/libnvrtc.so.*")):
        pytest.skip("this Python's own NVRTC would be found first")

    def run(first="", python=sys.executable, major=99, **variables):
        machine = dict(RICCI_EMULATOR_VERSION=1000 * major, RICCI_EMULATOR_BYTES=0)
        done = start([python, "-c", SEARCH.format(first)], **EMULATED | UNSET | machine | variables)
        assert done.returncode == 0, done.stderr
        found = ast.literal_eval(done.stdout)
        run.architecture = found["NVRTC"].rpartition(", for ")[2]
        return [Path(found["NVRTC"].partition(", version 12.0")[0]), Path(found["cuBLAS"])]

    return run


def test_wheels_are_no_newer_than_the_driver(search, tmp_path):
    old = [place(tmp_path / "nvidia/cuda_nvrtc/lib", 12)[0], place(tmp_path / "nvidia/cublas/lib", 12)[1]]
    new = place(tmp_path / "nvidia/cu13/lib", 13)
    assert search(WHEELS=tmp_path, major=13) == new
    assert search(WHEELS=tmp_path, major=12) == old


@pytest.mark.parametrize(
    "variable, folder",
    [
        ("CONDA_PREFIX", "lib"),
        ("CONDA_PREFIX", TARGET),
        ("CUDA_HOME", "lib64"),
        ("CUDA_PATH", TARGET),
        ("LD_LIBRARY_PATH", ""),
    ],
)
def test_a_place_that_the_environment_names(search, tmp_path, variable, folder):
    libraries = place(tmp_path / folder)
    assert search(**{variable: tmp_path}) == libraries


def test_the_toolkit_of_the_nvcc_on_the_path(search, tmp_path):
    libraries = place(tmp_path / "toolkit/lib64")
    for folder in ("toolkit/bin", "links"):
        (tmp_path / folder).mkdir()
    (tmp_path / "toolkit/bin/nvcc").touch(0o700)
    (tmp_path / "links/nvcc").symlink_to(tmp_path / "toolkit/bin/nvcc")
    assert search(PATH=tmp_path / "links") == libraries


def test_a_conda_environment_that_is_not_activated(search, tmp_path):
    libraries = place(tmp_path / TARGET)
    assert search(f"_core.add_package_directory('{tmp_path}/lib/python3.11/site-packages')") == libraries
    (tmp_path / "bin").mkdir()
    python = shutil.copy(Path(sys.executable).resolve(), tmp_path / "bin")
    assert search(python=python, PYTHONHOME=sys.base_prefix, LD_LIBRARY_PATH=f"{sys.base_prefix}/lib") == libraries


def test_wheels_come_before_conda_and_conda_before_a_toolkit(search, tmp_path):
    wheels, conda = place(tmp_path / "wheels/nvidia/cu98/lib", 98), place(tmp_path / "conda/lib", 98)
    place(tmp_path / "toolkit/lib64")
    wheels[0].write_text("damaged")
    places = dict(WHEELS=tmp_path / "wheels", CONDA_PREFIX=tmp_path / "conda", CUDA_HOME=tmp_path / "toolkit")
    assert search(**places) == [conda[0], wheels[1]]


def test_what_is_wrong_with_a_named_library_and_what_to_install(search):
    nvrtc, cublas = map(str, search(major=12, RICCI_NVRTC="libabsent.so", RICCI_CUBLAS="libm.so.6"))
    assert "libabsent.so: cannot open" in nvrtc and "pip install nvidia-cuda-nvrtc-cu12" in nvrtc
    assert "it has no cublasCreate" in cublas and "pip install nvidia-cublas-cu12" in cublas


@pytest.mark.parametrize("capability, chosen", [(86, "sm_86"), (88, "sm_80"), (103, "sm_100"), (110, "compute_100")])
def test_a_gpu_that_nvrtc_does_not_know_gets_no_tegra_code(search, capability, chosen):
    search(RICCI_NVRTC=device.EMULATOR, RICCI_CUBLAS="absent", RICCI_EMULATOR_CAPABILITY=capability)
    assert search.architecture == chosen


def test_a_gpu_that_cuda_13_has_dropped(search, tmp_path):
    volta = dict(major=13, RICCI_EMULATOR_CAPABILITY=70)
    nvrtc, cublas = place(tmp_path / "nvidia/cu13/lib", 13)
    refusals = search(RICCI_NVRTC=nvrtc, RICCI_CUBLAS=cublas, RICCI_EMULATOR_LIBRARIES=13, **volta)
    for refusal, wheel in zip(map(str, refusals), ("nvidia-cuda-nvrtc-cu12", "nvidia-cublas-cu12"), strict=True):
        assert "it is from CUDA 13" in refusal and f"pip install {wheel}" in refusal
    old = [place(tmp_path / "nvidia/cuda_nvrtc/lib", 12)[0], place(tmp_path / "nvidia/cublas/lib", 12)[1]]
    assert search(WHEELS=tmp_path, **volta) == old


def test_a_gpu_that_is_too_old(search):
    assert "needs 7.0 or later" in str(search(RICCI_CUBLAS="absent", RICCI_EMULATOR_CAPABILITY=61)[0])


ON_GPU = "import backends, device; {}; backends.GPU.run('y[i] = x[i]', x=[1])"


def test_a_call_with_no_driver(fresh):
    script = ON_GPU.format("device.driver(); os.environ['RICCI_CUDA_DRIVER'] = 'libabsent.so'")
    assert "install NVIDIA's driver" in fresh(script)


def test_a_call_with_no_nvrtc(fresh):
    assert "pip install 'nvidia-cuda-nvrtc" in fresh(ON_GPU.format("os.environ['RICCI_NVRTC'] = 'libabsent.so'"))
