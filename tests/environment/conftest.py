"""Fresh processes, on machines that have something wrong with them."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ricci

PRELUDE = """import numpy as np, os, sys, ricci
def double(): return ricci.run('y[i] = g * x[i]', x=np.arange(1e5), g=2)[:3]
def mount(words): os.system('mount ' + words) and sys.exit('cannot mount ' + words)
"""


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def start(cache):
    """Runs a command, with a cache of its own. A variable that is None is unset."""

    def run(command, **variables):
        # OpenBLAS's threads would spin for as long as most of these processes live.
        usual = dict(PYTHONPATH=os.pathsep.join(sys.path), RICCI_CACHE_DIR=cache, OPENBLAS_NUM_THREADS=1)
        merged = os.environ | usual | variables
        environment = {name: str(value) for name, value in merged.items() if value is not None}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    return run


@pytest.fixture
def fresh(start):
    """All that a script prints, after PRELUDE, in a new Python."""

    def run(script="print(double())", under=(), **variables):
        done = start([*under, sys.executable, "-c", PRELUDE + script], **variables)
        return done.stdout + done.stderr

    return run


@functools.cache
def unshare():
    for flags in ("-m", "-rm") if shutil.which("unshare") else ():
        command = ["unshare", flags]
        if subprocess.run([*command, "mount", "-t", "tmpfs", "none", "/proc"], capture_output=True).returncode == 0:
            return command
    return None


@pytest.fixture
def isolated(fresh):
    """The same as `fresh`, where the script may `mount` what no other process sees."""
    if unshare() is None:
        pytest.skip("this machine allows no private mount namespace")

    def run(*script, **variables):
        output = fresh(*script, under=unshare(), **variables)
        if "cannot mount " in output:
            pytest.skip(f"this machine {output[output.index('cannot mount ') :].strip()}")
        return output

    return run


@pytest.fixture
def compiler(tmp_path):
    """Makes a compiler from lines of shell, in which $out is the file to write. `compiler.runs()` counts its runs."""
    log = tmp_path / "runs"
    log.touch()

    def make(lines='exec c++ "$@"'):
        path = tmp_path / "compiler"
        find_output = 'for word; do [ "$last" = -o ] && out=$word; last=$word; done'
        path.write_text(f"#!/bin/sh\necho >> '{log}'\n{find_output}\n{lines}\n")
        path.chmod(0o700)
        return path

    make.runs = lambda: len(log.read_text())
    return make


@pytest.fixture(scope="session")
def link(tmp_path_factory):
    """Builds a C++ program of this folder."""

    def build(name, library=Path(ricci.__file__).parents[2] / "libricci.a", flags=()):
        here, program = Path(__file__).parent, tmp_path_factory.mktemp(name) / name
        command = [os.environ.get("CXX", "c++"), "-std=c++20", *flags, f"-I{here.parents[1]}/include"]
        subprocess.run([*command, here / f"{name}.cpp", library, "-pthread", "-ldl", "-o", program], check=True)
        return program

    return build
