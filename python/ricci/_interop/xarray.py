"""xarray's DataArray, around an array of any library."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import pandas
import xarray

from ricci._arrays.unwrapping import wrapper_of
from ricci._arrays.wrapper import Categories, Contents, Labels, Wrapper
from ricci._errors import BadType


def labels_of(array: Any, axis: int) -> Labels:
    dim = array.dims[axis]
    coordinate = array.coords.variables.get(dim)
    keys = coordinate.to_index() if coordinate is not None and coordinate.ndim == 1 else None
    quoted = repr(dim).replace("{", "{{").replace("}", "}}")
    texts = f"{{0}}.get_index({quoted})", f"{{0}}.sel({{{{{quoted}: list({{1}})}}}})", "{0}.data"
    return Labels(keys, dim, array, axis, *texts)


def dims_for(labels: Sequence[Labels]) -> list[Hashable]:
    """Distinct ones: a second x is x_2."""
    dims: list[Hashable] = []
    for axis, own in enumerate(labels):
        is_spare = not own.is_named and (own.dim in dims or getattr(own.keys, "name", None) not in (None, own.dim))
        names = (None if is_spare else own.dim, getattr(own.keys, "name", None), f"dim_{axis}")
        dim = next(name for name in names if name is not None)
        numbered = (f"{dim}_{k}" for k in itertools.count(2))
        dims.append(next(name for name in itertools.chain([dim], numbered) if name not in dims))
    return dims


def with_coordinates(result: Any, labels: Sequence[Labels]) -> Any:
    """All that a DataArray has along the axes that it has given, and the keys of any other axis."""
    kept: dict[int, tuple[Any, list[Hashable]]] = {}
    for dim, own in zip(result.dims, labels, strict=True):
        if isinstance(own.owner, xarray.DataArray) and own.owner.dims[own.axis] == dim:
            kept.setdefault(id(own.owner), (own.owner, []))[1].append(dim)
    for source, dims in kept.values():
        others = [
            name
            for name, variable in source.coords.variables.items()
            if not set(variable.dims) <= set(dims)
            or name in result.coords
            or (name in result.dims and name not in dims)
        ]
        result = result.assign_coords(source.coords.to_dataset().drop_vars(others).coords)
    for dim, own in zip(result.dims, labels, strict=True):
        if dim in result.coords or not isinstance(own.keys, list | pandas.Index):
            continue
        keys = pandas.Index(own.keys) if isinstance(own.keys, list) else own.keys
        if not isinstance(keys, pandas.MultiIndex):
            result = result.assign_coords({dim: (dim, keys.rename(dim))})
        else:
            taken = {None, *result.coords, *result.dims}
            names = [f"{dim}_level_{k}" if name in taken else name for k, name in enumerate(keys.names)]
            result = result.assign_coords(xarray.Coordinates.from_pandas_multiindex(keys.set_names(names), dim))
    return result.transpose(*result.dims)  # which puts the coordinates' axes in that order too


class Xarray(Wrapper):
    is_writable = True
    remedies = {
        "null": "replace it with {0}.fillna(value)",
        "objects": "pass {0}.values.tolist(), which is taken if they are numbers or times",
        "text": "replace it with numpy.unique({0}, return_inverse=True)[1], which numbers the distinct texts",
    }

    def unwrap(self, name: str, value: Any) -> Contents:
        if isinstance(value, xarray.Dataset):
            example = "".join(f", as in {name}[{key!r}]" for key in list(value.data_vars)[:1])
            raise BadType(f"{name} is a Dataset\n  pass each variable{example}")
        if isinstance(value, xarray.Variable):
            raise BadType(f"{name} is a Variable\n  pass xarray.DataArray({name})")
        # An index must not be written.
        index = value.to_index() if isinstance(value.variable, xarray.IndexVariable) else None
        values = value.data if index is None or index.nlevels > 1 else index
        return Contents(values, [labels_of(value, axis) for axis in range(value.ndim)])

    def categories(self, value: Any) -> Categories | None:
        inner = wrapper_of(value.data)
        if inner is None or (found := inner.categories(value.data)) is None:
            return None
        return Categories(found.keys, *(text.replace("{0}", "{0}.data") for text in (found.spelled, found.recoded)))

    def update(self, name: str, value: Any, values: Any) -> Any:
        if hasattr(values, "dask"):
            return value.copy(deep=False, data=values)
        value.data = values  # which it has already, unless it reads them from a file on demand
        return value

    def wrap(self, like: Any, name: str, array: Any, labels: Sequence[Labels], has_frame: bool) -> Any:
        if not hasattr(array, "__array_function__") and not hasattr(array, "__array_namespace__"):
            return array  # a tensor, which xarray would take out of autograd
        return with_coordinates(xarray.DataArray(array, dims=dims_for(labels), name=name), labels)

    def head(self, value: Any, length: int) -> Any:
        along = [name for name, coordinate in value.coords.items() if value.dims[0] in coordinate.dims]
        return value.drop_vars(along)[:length]


WRAPPER = Xarray()
