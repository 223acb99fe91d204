"""Dask's arrays, on which a call only adds tasks to a graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ricci._arrays.library import Detour, Library

if TYPE_CHECKING:
    from ricci._kernel import Kernel


class Dask(Library):
    def __init__(self, _module: Any) -> None:
        pass

    def describe(self, name: str, array: Any) -> Detour:
        from ricci import _dask

        return _dask.call

    def explain(self, kernel: Kernel, arguments: dict[str, Any]) -> str:
        from ricci import _dask

        return _dask.explain(kernel, arguments)
