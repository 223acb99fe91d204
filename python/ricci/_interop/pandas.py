"""pandas. A program reads a Series by position; its labels only go along to the results."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import pandas

from ricci._arrays.library import Library, Override
from ricci._call.arguments import is_array
from ricci._call.kernel import Kernel
from ricci._call.signature import Call
from ricci._errors import BadValue


class Pandas(Library):
    def describe(self, name: str, array: Any) -> Override:
        return self.call

    def values_of(self, name: str, value: Any) -> Any:
        if isinstance(value, tuple) and name == "out":
            return tuple(self.values_of(name, item) for item in value)
        if not isinstance(value, pandas.Series | pandas.Index):
            return value
        if isinstance(value.dtype, pandas.CategoricalDtype):
            raise BadValue(f"{name} is categorical\n  pass {name}.cat.codes, or {name}.to_numpy() for its values")
        if not isinstance(value.dtype, np.dtype) and value.hasnans:
            raise BadValue(f"{name} has missing values\n  pass {name}.fillna(0), or {name}.astype(float) for NaN")
        # pandas shares memory between objects that it presents as copies.
        values = value.to_numpy(getattr(value.dtype, "numpy_dtype", None)).view()
        values.flags.writeable = False
        return values

    def call(self, kernel: Kernel, arguments: dict[str, Any]) -> Any:
        plain = {name: self.values_of(name, value) for name, value in arguments.items()}
        labels = {name: value.index for name, value in arguments.items() if isinstance(value, pandas.Series)}
        call = Call(kernel, plain)
        groups = [{name for name, _ in axes} & labels.keys() for axes in call.signature.matched_axes()]
        for (first, one), (other, two) in itertools.combinations(sorted(labels.items()), 2):
            if len(one) != len(two) or one.equals(two):
                continue
            if any({first, other} <= group for group in groups) or (one.dtype == two.dtype and one.isin(two).any()):
                raise BadValue(
                    f"{first} and {other} are read by position, but their labels differ\n"
                    f"  pass {other}.reindex({first}.index) to match labels, or {other}.to_numpy() for positions"
                )
        returned = kernel(**plain)
        if call.outs or next(name for name, value in plain.items() if is_array(value)) not in labels:
            return returned

        results = []
        for result, array in zip(call.signature.results, call.unpack(returned), strict=True):
            if not isinstance(array, np.ndarray) or array.ndim > 1 or not result.is_new:
                results.append(arguments.get(result.name, array))
            elif array.ndim == 0:
                results.append(array[()])
            else:
                sources = sorted({name for name, _ in call.signature.axes_behind(result.shape[0])} & labels.keys())
                index = next((labels[name] for name in sources if len(labels[name]) == len(array)), None)
                results.append(pandas.Series(array, index, name=result.name, copy=False))
        return call.pack(results)


LIBRARY = Pandas()
