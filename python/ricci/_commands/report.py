"""Report the devices, compilers, libraries and cache that ricci finds, and run a small kernel on each device.

The exit status is 0 if kernels compile and run on every device that is there, and otherwise 1.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import os
import platform
from collections.abc import Sequence

from ricci import _core

ARRAY_LIBRARIES = "numpy torch cupy cupy-cuda12x cupy-cuda13x jax numba pycuda pandas polars pyarrow xarray dask"

# Without these, ricci is slower or has fewer devices, but it works.
OPTIONAL = ("BLAS", "CUDA driver", "cuBLAS", "cache")


def version_of(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


def row(status: str, what: str, text: str) -> str:
    head = f"{status:8} {what:13} "
    return head + text.rstrip().replace("\n", "\n" + " " * (len(head) - 2))


def main(words: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m ricci", description=__doc__, epilog="See also: %(prog)s compile -h"
    )
    parser.add_argument("--gpu", action="store_true", help="also fail if there is no GPU")
    needs_gpu = parser.parse_args(words).gpu

    print(f"ricci {_core.VERSION} in {os.path.dirname(_core.__file__)}")
    print(f"Python {platform.python_version()} on {platform.platform()}")
    print(", ".join(f"{name} {version}" for name in ARRAY_LIBRARIES.split() if (version := version_of(name))))
    for name, value in sorted(os.environ.items()):
        if name.startswith("RICCI_") or name == "CUDA_VISIBLE_DEVICES":
            print(f"{name}={value!a}")
    print(flush=True)

    findings = _core.survey()
    if needs_gpu and not any(what.startswith("cuda:") for what, _, _ in findings):
        findings.append(("GPU", False, "there is none, and --gpu asks for one"))
    for what, found, text in findings:
        print(row("ok" if found else "missing" if what in OPTIONAL else "FAILED", what, text))
    return 0 if all(found or what in OPTIONAL for what, found, _ in findings) else 1
