from typing import Any

import numpy as np
from numpy.typing import NDArray

DTYPES: tuple[str, ...]
LARGE_BYTES: int

class Kernel:
    def __call__(self, /, **arguments: Any) -> Any: ...
    def explain(self, /, **arguments: Any) -> str: ...

def make_kernel(
    source: bytes,
    deterministic: bool,
    regroup: bool,
    deferred: bool,
    cpp: str,
    interpret: bool,
    tuning: dict[str, int],
    tf32: bool,
    /,
) -> Kernel: ...
def synchronize() -> None: ...
def cuda_device_count() -> int: ...
def add_package_directory(path: str, /) -> None: ...
def set_adapters(module: Any, ndarray: type, /) -> None: ...
def host_bytes(count: int, /) -> NDArray[np.uint8]: ...
