"""Index notation, compiled into fast CPU and CUDA kernels.

>>> import numpy as np, ricci
>>> ricci.run("y[t] = x[t] + g * (y[t-1] ?? 0)", x=np.ones(3), g=0.5)
array([1.  , 1.5 , 1.75])
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy

from ricci import _arrays, _core, _errors
from ricci._core import Kernel
from ricci._errors import Error

__all__ = ["Error", "Kernel", "kernel", "run", "synchronize"]

_core.set_adapters(_arrays, numpy.ndarray)
for _folder in sys.path:
    if isinstance(_folder, str) and os.path.isdir(os.path.join(_folder, "nvidia")):
        _core.add_package_directory(_folder)


def kernel(
    source: str,
    *,
    deterministic: bool = False,
    regroup: bool = True,
    tf32: bool = False,
    check: Literal["now", "deferred"] = "now",
    cpp: str = "",
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> Kernel:
    """Parse a program, and return a function that runs it on keyword arguments.

    deterministic: give the same bits on every run, even where data makes float updates collide.
    regroup: if false, keep the loop's own operations, in its own order.
    tf32: let cuBLAS round the factors of a float32 matrix product to 11 bits, so that it can use tensor cores.
    check: "deferred" leaves subscripts that are out of bounds for `synchronize` to report, so that no call waits.
    cpp: C++ source whose functions the program may call, on either device.
    functions: not supported yet.
    """
    if not isinstance(source, str) or not isinstance(cpp, str):
        raise _errors.BadType("the program and cpp must be strings")
    if check not in ("now", "deferred"):
        raise _errors.BadValue(f'check is "now" or "deferred", not {check!r}')
    if functions:
        raise Error("functions= is not supported yet\n  write def h(v) = ... in the program, or pass C++ as cpp=")
    text = source.encode(errors="surrogatepass")
    return _core.make_kernel(text, bool(deterministic), bool(regroup), check == "deferred", cpp, False, {}, bool(tf32))


_recent_kernel = functools.lru_cache(maxsize=256)(kernel)


def run(source: str, /, **arguments: Any) -> Any:
    """Run a program on keyword arguments, with the default options. See `kernel`."""
    return (_recent_kernel(source) if isinstance(source, str) else kernel(source))(**arguments)


def synchronize() -> None:
    """Wait for the devices that have run deferred checks, and raise the first error that those have found."""
    _core.synchronize()
