"""How time and scratch memory grow with ten times the work.

growth.py cpu|cuda
"""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable

import torch
from harness.timing import seconds_per_call
from tasks.workloads.more_maps import LAYER_NORM, PADDED

import ricci

# Each program, and the shapes of its arrays, where 0 stands for the extent that grows.
PROGRAMS = {
    "transposed": ("C[i,j] = A[i,j] + B[j,i]", 1000, dict(A=(0, 4096), B=(4096, 0))),
    "stencil": (PADDED, 1000, dict(U=(0, 4096))),
    "columns": ("s[j] = sum[i](X[i,j]**2)", 200_000, dict(X=(0, 64))),
    "layer norm": (LAYER_NORM.format("float32"), 4000, dict(X=(0, 1024), g=(1024,), b=(1024,))),
    "nearest": ("r[i] = min[j](sum[d]((X[i,d] - Y[j,d])**2))", 1000, dict(X=(0, 32), Y=(2048, 32))),
    "min-plus": ("C[i,j] = min[k](A[i,k] + B[k,j])", 500, dict(A=(0, 512), B=(512, 512))),
}


def starts(n: int, device: torch.device) -> torch.Tensor:
    return torch.randint(n - 3, (n,), device=device)


def backward(program: str, **arrays: torch.Tensor) -> Callable[[], object]:
    """The gradient for x."""
    y = ricci.run(program, **arrays | dict(x=arrays["x"].requires_grad_()))
    return functools.partial(torch.autograd.grad, y, arrays["x"], torch.ones_like(y), retain_graph=True)


def planning(program: str, x: torch.Tensor) -> Callable[[], object]:
    return lambda: ricci.kernel(program).explain(x=x)


# Each makes a call for an array x. Their plain plans would take quadratic time; planning should take a constant one.
CALLS: dict[str, Callable[[torch.Tensor], Callable[[], object]]] = {
    "gradient of unsorted ranges": lambda x: backward(
        "y[i] = sum[k in range(s[i], s[i]+3)](x[k])", x=x, s=starts(len(x), x.device)
    ),
    "gradient of a first element": lambda x: backward("y[t] = x[t] + (y[0] if t > 0 else 0)", x=x),
    "guarded sum": lambda x: functools.partial(
        ricci.kernel("y[i] = x[a[i]] / sum[k](x[k]) if a[i] >= 0 else 0"), x=x, a=torch.arange(len(x)).to(x.device) - 1
    ),
    "planning a rotation": lambda x: planning("y[(i+3) % len(x)] = x[i]", x),
    "planning a reshape": lambda x: planning("y[i//10, i%10] = x[i]", x),
}


def main(device: str) -> None:
    gpu = device == "cuda"
    for name, (program, extent, shapes) in PROGRAMS.items():
        kernel, results = ricci.kernel(program), []
        for size in (extent * (16 if gpu else 2) * factor for factor in (1, 10)):
            arrays = {key: torch.rand([n or size for n in shape], device=device) for key, shape in shapes.items()}
            arrays["out"] = kernel(**arrays)
            scratch = re.findall(r"(\d+) bytes of scratch", kernel.explain(**arrays))[0]
            results.append((seconds_per_call(functools.partial(kernel, **arrays), gpu), scratch))
        (small, before), (large, after) = results
        print(f"{name:28} time x {large / small:4.1f}; scratch {before} and {after} bytes", flush=True)
    for name, make in CALLS.items():
        small, large = (seconds_per_call(make(torch.rand(n, device=device)), gpu) for n in (10**6, 10**7))
        print(f"{name:28} time x {large / small:4.1f}; {1e3 * small:.3g} and {1e3 * large:.3g} ms", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
