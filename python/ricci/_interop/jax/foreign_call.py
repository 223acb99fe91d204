"""A call as an operation of XLA's, which `python/src/xla.cpp` runs without Python."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp

from ricci import _core
from ricci._arrays.library import numpy_dtype
from ricci._errors import BadType
from ricci._interop.jax.site import MeshAxes, Site

Arrays = dict[str, Any]

NUMBERS = "the numbers"  # the operand of a site that takes them; no argument has such a name
REPORT_BYTES = 2048

for _target, _handlers in (("ricci", _core.XLA_CALL), ("ricci_raise", _core.XLA_RAISE)):
    for _platform, _handler in _handlers.items():
        jax.ffi.register_ffi_target(_target, _handler, platform=_platform)


def element_type(dtype: str) -> Any:
    element = numpy_dtype(_core.DTYPES.index(dtype))
    if (narrowed := jax.dtypes.canonicalize_dtype(element)) != element:
        raise BadType(
            f"a result is {element}, which JAX would narrow\n"
            f'  cast it, as in {narrowed}(...), or call jax.config.update("jax_enable_x64", True)'
        )
    return element


def run(site: Site, arrays: Arrays) -> Arrays:
    passed = [name for name in site.stand_ins if name in arrays]
    reports = site.can_fail and bool(site.shards)
    key = ascii((site.key, passed, reports))
    _core.add_xla_call(key, site.kernel, dict(site.stand_ins), passed, site.takes_numbers, reports)
    types = [jax.ShapeDtypeStruct(output.shape, element_type(output.dtype)) for output in site.outputs.values()]
    types += [jax.ShapeDtypeStruct((REPORT_BYTES,), jnp.uint32)] * reports
    made = jax.ffi.ffi_call("ricci", types)(
        *(arrays[name] for name in passed + [NUMBERS] * site.takes_numbers), key=key
    )
    if reports:
        made = fail_together(made[:-1], made[-1], site.shards)
    return dict(zip(site.outputs, made, strict=True))


def fail_together(outputs: list[Any], report: Any, shards: MeshAxes) -> Any:
    """If one device failed alone, the others would wait for it until XLA ended the process."""
    rank = ~jax.lax.axis_index(shards).astype(jnp.uint32) << 8
    first = jax.lax.pmax(jnp.where(report[0] == 0, report, rank | report), shards)
    unchanged = {position: position for position in range(len(outputs))}
    return jax.ffi.ffi_call("ricci_raise", outputs, input_output_aliases=unchanged)(*outputs, first)
