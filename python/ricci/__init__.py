"""Index notation, compiled into fast CPU and CUDA kernels.

>>> import numpy as np, ricci
>>> ricci.run("y[t] = x[t] + g * (y[t-1] ?? 0)", x=np.ones(3), g=0.5)
array([1.  , 1.5 , 1.75])
"""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any, Literal, cast, overload

import numpy

from ricci import _arrays, _core
from ricci._call import dynamo as _dynamo
from ricci._call.kernel import Kernel
from ricci._call.kernel import Recipe as _Recipe
from ricci._errors import BadIndex, BadType, BadValue, Error, PerformanceWarning
from ricci._frontends import tracing as _tracing
from ricci._frontends.einsum import einsum
from ricci._frontends.jit import capture as _capture
from ricci._frontends.jit.kernel import JitKernel as _JitKernel

__all__ = [
    "BadIndex",
    "BadType",
    "BadValue",
    "Error",
    "Kernel",
    "PerformanceWarning",
    "einsum",
    "jit",
    "kernel",
    "run",
    "synchronize",
]
__version__ = _core.VERSION


def _substitutes() -> Any:
    from ricci._interop.torch import dynamo

    return dynamo


_dynamo.substitutes = _substitutes
_core.set_adapters(_arrays, numpy.ndarray)
for _folder in sys.path:
    if isinstance(_folder, str):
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
    origin: Literal[0, 1] = 0,
) -> Kernel:
    """Parse a program, and return a function that runs it on keyword arguments.

    deterministic: give the same bits on every run, even where data makes float updates collide.
    regroup: if false, keep the loop's own operations, in its own order.
    tf32: let a GPU round the factors of a float32 matrix product to 11 bits, so that it can use tensor cores.
    check: "deferred" leaves subscripts that are out of bounds for `synchronize` to report, so that no call waits.
    cpp: C++ source whose functions the program may call, on either device.
    functions: Python functions of scalars that the program may call, by name. They are traced now, with symbols for
        their arguments, so they may use arithmetic, branches and NumPy's ufuncs.
    origin: 1 makes every axis count from 1, as in Julia and Fortran.
    """
    if not isinstance(source, str) or not isinstance(cpp, str):
        raise BadType("the program and cpp must be strings")
    if check not in ("now", "deferred"):
        raise BadValue(f'check is "now" or "deferred", not {check!r}')
    if origin not in (0, 1):
        raise BadValue(f"origin is 0 or 1, not {origin!r}")
    options = bool(deterministic), bool(regroup), bool(tf32), check == "deferred", cpp
    if _dynamo.is_tracing():
        if functions:
            raise Error("a kernel with functions= must be made outside the function that torch.compile compiles")
        return cast(Kernel, _substitutes().Unmade(_substitutes().text_of(source, *options, origin=int(origin))))
    plain = _Recipe(source, *options, origin=int(origin)).kernel()
    if functions is None:
        return plain
    if not isinstance(functions, Mapping) or not all(isinstance(k, str) and callable(f) for k, f in functions.items()):
        raise BadType('functions maps names to functions, as in functions={"h": np.tanh}')
    named = {_core.canonical_name(name): function for name, function in functions.items()}
    traced = [_tracing.trace(name, named[name], arity) for name, arity in sorted(plain._calls()) if name in named]
    return dataclasses.replace(plain._recipe, functions=traced).kernel()


@overload
def jit(function: Callable[..., Any], /, **options: Any) -> _JitKernel: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], _JitKernel]: ...
def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile a Python function of plain loops. The kernel is called as the function is, with any library's arrays.

    It gives what the function gives on NumPy arrays, or is refused. It takes the options of `kernel`.
    """
    if unknown := options.keys() - (kernel.__kwdefaults__ or {}):
        raise BadType(f"jit has no option {min(unknown)}\n  it finds what is parallel by itself, and always caches")
    functions = options.pop("functions", None) or {}
    template = kernel("y = 0", **options)._recipe
    if template.origin:
        raise BadValue("jit takes no origin, as a Python function counts from 0")
    if function is None:
        return functools.partial(jit, functions=functions, **options)
    return _JitKernel.of(function, _capture.capture(function, functions, template.cpp), template)


_recent_kernel = functools.lru_cache(maxsize=256)(kernel)


def run(source: str, /, **arguments: Any) -> Any:
    """Run a program on keyword arguments, with the default options. See `kernel`."""
    cached = isinstance(source, str) and not _dynamo.is_tracing()
    try:
        return (_recent_kernel(source) if cached else kernel(source))(**arguments)
    except Error as error:
        for option in arguments.keys() & (kernel.__kwdefaults__ or {}):
            if option not in str(source):
                raise BadType(f"run takes no options\n  write ricci.kernel(source, {option}=...)(...)") from error
        raise


def synchronize() -> None:
    """Wait for the devices that have run deferred checks, and raise the first error that those have found."""
    _core.synchronize()
