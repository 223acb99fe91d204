"""The adapter for Dask's arrays."""

from __future__ import annotations

from typing import Any

from ricci._arrays.library import Library, Override
from ricci._errors import BadType
from ricci._interop.dask import call


class Dask(Library):
    def describe(self, name: str, array: Any) -> Override:
        return call.call

    def explain(self, kernel: Any, arguments: dict[str, Any]) -> str:
        return call.explain(kernel, arguments)

    def check_item(self, name: str, array: Any) -> None:
        raise BadType(f"{name} is a list of Dask arrays\n  pass dask.array.stack({name})")


LIBRARY = Dask()
