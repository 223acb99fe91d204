"""python -m ricci."""

import re
import sys

import device
import pytest

NO_GPU = dict(RICCI_CUDA_DRIVER="libabsent.so")


@pytest.fixture
def report(start):
    """The exit status, each finding's status by its name, and the text."""

    def run(*flags, **variables):
        done = start([sys.executable, "-m", "ricci", *flags], **variables)
        assert "Traceback" not in done.stderr
        rows = re.findall(r"(?m)^(ok|missing|FAILED) +(.{13})", done.stdout)
        return done.returncode, {what.strip(): status for status, what in rows}, done.stdout

    return run


def test_a_kernel_runs_on_each_device(report, cache):
    status, rows, text = report("--gpu")
    assert status == 0, text
    assert {rows[what] for what in ("C++ compiler", "CPU", "CUDA driver", "NVRTC", "cuda:0", "cache")} == {"ok"}
    assert text.count("a kernel ran") >= 2 and f"{cache}, with {len(list(cache.iterdir()))} kernels" in text


def test_what_ricci_can_do_without(report, cache):
    cache.mkdir()
    cache.chmod(0o777)
    status, rows, text = report(RICCI_BLAS="libabsent.so", **NO_GPU)
    assert status == 0
    assert [what for what in rows if rows[what] != "ok"] == ["BLAS", "CUDA driver", "cache"]
    for advice in ("install libopenblas", "install NVIDIA's driver", "another user can write", "set RICCI_CACHE_DIR"):
        assert advice in text


def test_no_gpu_is_a_failure_if_one_is_asked_for(report):
    status, rows, _ = report("--gpu", **NO_GPU)
    assert (status, [what for what in rows if rows[what] == "FAILED"]) == (1, ["GPU"])


def test_no_compiler(report):
    status, rows, text = report(RICCI_CXX="absent", **NO_GPU)
    assert (status, rows["C++ compiler"], rows["CPU"]) == (1, "FAILED", "ok")
    assert "apt install g++" in text


def test_a_compiler_that_has_broken_is_not_hidden_by_the_cache(report, compiler):
    path = compiler('[ -z "$BROKEN" ] && exec c++ "$@"')
    assert report(RICCI_CXX=path, **NO_GPU)[0] == 0
    status, rows, _ = report(RICCI_CXX=path, BROKEN=1, **NO_GPU)
    assert (status, rows["C++ compiler"], rows["CPU"]) == (1, "FAILED", "ok")


def test_a_gpu_that_cannot_run_a_kernel(report):
    machine = dict(RICCI_CUDA_DRIVER=device.EMULATOR, RICCI_NVRTC="libabsent.so", RICCI_CUBLAS="libabsent.so")
    status, rows, text = report(**machine)
    assert (status, rows["NVRTC"], rows["cuBLAS"], rows["cuda:0"]) == (1, "FAILED", "missing", "FAILED")
    assert "pip install 'nvidia-cuda-nvrtc==13.*'" in text and "pip install 'nvidia-cublas==13.*'" in text
