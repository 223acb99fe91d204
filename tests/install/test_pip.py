"""pip installs the last commit, in each way, into a fresh environment outside the checkout."""

import email
import os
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


def run(*command, folder):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "RICCI_"))}
    environment["RICCI_CACHE_DIR"] = str(folder / "cache")
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python_with(*requirements, folder):
    run(sys.executable, "-m", "venv", "env", folder=folder)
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
def package(checkout):
    python = python_with("build", folder=checkout.parent)

    def build(kind):
        run(python, "-m", "build", f"--{kind}", "--outdir", kind, checkout, folder=checkout.parent)
        (made,) = (checkout.parent / kind).iterdir()
        return made

    return build


def tracked(checkout, *paths):
    return set(run("git", "ls-files", *paths, folder=checkout).splitlines())


def check_installed(*requirements, checkout, folder):
    python = python_with(*requirements, folder=folder)
    report = run(python, "-m", "ricci", folder=folder)
    assert f" in {folder}/env/" in report and "not installed" not in report and "a kernel ran" in report
    jobs = run(python, checkout / "examples/five_jobs.py", folder=folder)
    assert "2 10 40 160 640 1600" in jobs and "WRONG" not in jobs


def test_a_wheel(package, checkout, tmp_path):
    wheel = package("wheel")
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if not name.endswith("/")}
        metadata = email.message_from_bytes(archive.read(next(name for name in names if name.endswith("/METADATA"))))
    (module,) = (name for name in names if name.startswith("ricci/_core.") and name.endswith(".so"))
    sources = {name.removeprefix("python/") for name in tracked(checkout, "python/ricci")}
    assert {name for name in names if ".dist-info/" not in name} == sources | {module}
    assert {"ricci/py.typed", "ricci/_core.pyi", "ricci/__main__.py"} <= names
    assert metadata.get_all("Provides-Extra") == ["cuda12", "cuda13"]
    assert metadata["Version"] == ricci.__version__
    check_installed(wheel, checkout=checkout, folder=tmp_path)


def test_an_sdist(package, checkout, tmp_path):
    sdist = package("sdist")
    with tarfile.open(sdist) as archive:
        names = {member.name.partition("/")[2] for member in archive if member.isfile()}
    assert names == tracked(checkout) - tracked(checkout, ".ci", ".gitignore") | {"PKG-INFO"}
    check_installed(UNOPTIMISED, sdist, checkout=checkout, folder=tmp_path)


def test_a_git_url(checkout, tmp_path):
    check_installed(UNOPTIMISED, f"git+{checkout.as_uri()}", checkout=checkout, folder=tmp_path)
