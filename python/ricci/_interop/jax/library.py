"""The adapter for JAX's arrays."""

from __future__ import annotations

from typing import Any

import jax

from ricci._arrays.library import Library, Override
from ricci._interop.jax import call, loans


class Jax(Library):
    def describe(self, name: str, array: Any) -> Override:
        return call.call

    def readable(self, name: str, array: Any) -> Any:
        is_whole = not isinstance(array, jax.core.Tracer) and len(call.devices_of(name, array)) == 1
        return loans.lend(name, array) if is_whole else array


LIBRARY = Jax()
