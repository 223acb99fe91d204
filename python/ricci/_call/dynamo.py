"""Where a call leaves its course, because torch.compile is reading the Python instead of running it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

# Gives the module that has what is read instead. That lies in a higher layer, so the package sets this.
substitutes: Callable[[], Any]


def is_tracing() -> bool:
    compiler = getattr(sys.modules.get("torch"), "compiler", None)
    return compiler is not None and hasattr(compiler, "is_dynamo_compiling") and bool(compiler.is_dynamo_compiling())
