"""pip installs the last commit, in each way, into a fresh environment outside the checkout."""

import email
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import ricci

ROOT = Path(__file__).parents[2]

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(1800),
    pytest.mark.skipif(bool(os.environ.get("OFFLINE")), reason="pip needs a package index"),
    pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout"),
]

# The wheel is built as users build it. The other two ways differ only in where the source comes from.
UNOPTIMISED = "--config-settings=cmake.define.CMAKE_CXX_FLAGS_RELEASE=-O0"

FUNCTION = """import numpy as np, ricci
@ricci.jit
def last(x, g):
    s = 0.0
    for v in x:
        s = v + g * s
    return s
print(*(last(np.ones(1 << 20), 0.5) for _ in range(2)))
"""


def run(*command, folder, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "RICCI_"))}
    environment |= dict(RICCI_CACHE_DIR=str(folder / "cache"), **variables)
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python_with(*requirements, folder, python=sys.executable):
    run(python, "-m", "venv", "env", folder=folder)
    run(folder / "env/bin/python", "-m", "pip", "install", "--no-cache-dir", *requirements, folder=folder)
    return folder / "env/bin/python"


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A clone with what working in one leaves behind."""
    folder = tmp_path_factory.mktemp("source")
    run("git", "clone", ROOT, "ricci", folder=folder)
    for litter in ("build/libricci.a", ".venv/pyvenv.cfg", "python/ricci/__pycache__/old.pyc", "out/a.o", "notes.txt"):
        (folder / "ricci" / litter).parent.mkdir(exist_ok=True)
        (folder / "ricci" / litter).touch()
    return folder / "ricci"


@pytest.fixture(scope="module")
def dist(checkout):
    if not any(shutil.which(f"python3.{minor}") for minor in range(12, 16)):
        pytest.skip("the stable ABI needs Python 3.12 or later")
    run("make", "dist", folder=checkout)
    return checkout / "dist"


def tracked(checkout, *paths):
    return set(run("git", "ls-files", *paths, folder=checkout).splitlines())


def check_installed(python, checkout, folder, **variables):
    report = run(python, "-m", "ricci", folder=folder, **variables)
    assert f" in {folder}/env/" in report and "not installed" not in report and "a kernel ran" in report
    jobs = run(python, "-W", "error", checkout / "examples/five_jobs.py", folder=folder, **variables)
    assert "2 10 40 160 640 1600" in jobs and "WRONG" not in jobs
    (folder / "own.py").write_text(FUNCTION)
    assert run(python, "-W", "error", "own.py", folder=folder, **variables) == "2.0 2.0\n"
    return report


def test_a_wheel_needs_no_compiler(dist, checkout, tmp_path):
    (wheel,) = dist.glob("ricci-*-cp312-abi3-*manylinux*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if not name.endswith("/")}
        metadata = email.message_from_bytes(archive.read(next(name for name in names if name.endswith("/METADATA"))))
    sources = {name.removeprefix("python/") for name in tracked(checkout, "python/ricci")}
    assert {name for name in names if ".dist-info/" not in name} == sources | {"ricci/_core.abi3.so"}
    assert {"ricci/py.typed", "ricci/_core.pyi", "ricci/__main__.py"} <= names
    assert metadata.get_all("Provides-Extra") == ["compiler", "cuda12", "cuda13"]
    assert metadata["Version"] == ricci.__version__
    python = python_with(f"{wheel}[compiler]", "abi3audit", folder=tmp_path, python=checkout / "build/dist/bin/python")
    run(python, "-m", "abi3audit", "--strict", wheel, folder=tmp_path)
    assert "/ziglang/zig, Clang" in check_installed(python, checkout, tmp_path, PATH="")


def test_an_sdist(dist, checkout, tmp_path):
    (sdist,) = dist.glob("ricci-*.tar.gz")
    with tarfile.open(sdist) as archive:
        names = {member.name.partition("/")[2] for member in archive if member.isfile()}
    assert names == tracked(checkout) - tracked(checkout, ".ci", ".gitignore") | {"PKG-INFO"}
    check_installed(python_with(UNOPTIMISED, sdist, folder=tmp_path), checkout, tmp_path)


def test_a_git_url(checkout, tmp_path):
    check_installed(python_with(UNOPTIMISED, f"git+{checkout.as_uri()}", folder=tmp_path), checkout, tmp_path)
