"""A call that JAX is tracing, as a foreign call of XLA's, with a gradient."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ricci import _arrays, _backward, _core
from ricci._arrays.frameworks import Jax
from ricci._arrays.stand_ins import StandIn
from ricci._errors import BadType, BadValue
from ricci._kernel import Kernel
from ricci._outline import Call

TARGET = "ricci"
jax.ffi.register_ffi_target(TARGET, _core.xla_handler(gpu=False), platform="cpu")
jax.ffi.register_ffi_target(TARGET, _core.xla_handler(gpu=True), platform="CUDA")


@dataclasses.dataclass(frozen=True, eq=False)
class Site:
    """A kernel, with the numbers and the types of its arguments. An array that is not passed to it is never read."""

    kernel: Kernel
    stand_ins: Mapping[str, Any]

    @functools.cached_property
    def outputs(self) -> dict[str, StandIn]:
        return Call(self.kernel, self.stand_ins).outputs()

    def run(self, arrays: dict[str, Any]) -> dict[str, Any]:
        # XLA keeps compiled programs, also on disk, so the key says all that the call depends on.
        description = self.kernel._text, list(self.stand_ins.items()), list(arrays)
        key = hashlib.sha256(ascii(description).encode()).hexdigest()
        _core.add_xla_call(key, self.kernel, dict(self.stand_ins), list(arrays))
        types = [
            jax.ShapeDtypeStruct(output.shape, Jax.element_type(jax, _core.DTYPES.index(output.dtype)))
            for output in self.outputs.values()
        ]
        made = jax.ffi.ffi_call(TARGET, types, vmap_method="sequential")(*arrays.values(), key=key)
        return dict(zip(self.outputs, made, strict=True))


def run(site: Site, arrays: dict[str, Any]) -> dict[str, Any]:
    return site.run(arrays)


differentiable = jax.custom_vjp(run, nondiff_argnums=(0,))


def forward(site: Site, primals: dict[str, Any]) -> tuple[dict[str, Any], Any]:
    arrays = {name: jnp.asarray(primal.value) for name, primal in primals.items()}
    outputs = differentiable(site, arrays)
    # Dictionaries' keys are what JAX keeps as they are.
    wanted = {name: p.perturbed and _backward.is_inexact(arrays[name].dtype.name) for name, p in primals.items()}
    needed = _backward.needed_by_gradient(site.kernel, tuple(filter(wanted.get, wanted)), site.stand_ins)
    kept = arrays | {_backward.name_of("result", name, site.kernel): y for name, y in outputs.items()}
    kept = {name: array for name, array in kept.items() if needed is None or name in needed}
    return outputs, (kept, {name: () if is_wanted else None for name, is_wanted in wanted.items()})


def backward(site: Site, residue: Any, cotangents: dict[str, Any]) -> tuple[dict[str, Any]]:
    """JAX's complex cotangents are the conjugates of PyTorch's gradients, which are ricci's."""
    kept, names = residue
    wanted = tuple(name for name, mark in names.items() if mark is not None)
    seeds = {
        _backward.name_of("grad", name, site.kernel): jnp.conj(cotangent)
        for name, cotangent in cotangents.items()
        if not isinstance(cotangent, jax.custom_derivatives.SymbolicZero)
        and _backward.is_inexact(site.outputs[name].dtype)
    }
    found = {}
    if seeds and wanted:
        kernel = _backward.gradient_of(site.kernel, wanted)
        stand_ins = Call(kernel, dict(site.stand_ins) | kept | seeds).stand_ins()
        found = differentiable(Site(kernel, stand_ins), kept | seeds)
    return ({name: jnp.conj(found[f"grad {name}"]) if f"grad {name}" in found else None for name in names},)


differentiable.defvjp(forward, backward, symbolic_zeros=True)


def operand_of(name: str, value: Any) -> Any:
    """A JAX array, or a number."""
    if isinstance(value, jax.Array):
        return value
    if (number := _arrays.number_in(value)) is not None:
        return number
    if _arrays.library_of(value) and not isinstance(value, np.ndarray):
        raise BadType(f"{name} is not a JAX array, and JAX is tracing this call\n  pass jax.numpy.asarray({name})")
    return jnp.asarray(_arrays.host_array(name, value))


def with_weak_numbers_typed(arrays: dict[str, Any]) -> dict[str, Any]:
    """A Python float that JAX traces takes the narrowest float type beside it, so that it widens nothing."""
    inexact = {name: array for name, array in arrays.items() if _backward.is_inexact(array.dtype.name)}
    weak = {name: array for name, array in inexact.items() if array.weak_type and array.ndim == 0}
    strong = [jnp.finfo(array.dtype).dtype for name, array in inexact.items() if name not in weak]
    if not strong:
        return arrays
    narrowest = min(strong, key=lambda dtype: dtype.itemsize)
    return arrays | {name: array.astype(jnp.result_type(array, narrowest)) for name, array in weak.items()}


def call(kernel: Kernel, given: dict[str, Any]) -> Any:
    request = Call(kernel, given)
    arguments = {name: operand_of(name, value) for name, value in request.arguments.items()}
    arrays = with_weak_numbers_typed({name: v for name, v in arguments.items() if isinstance(v, jax.Array)})
    typed = Call(kernel, arguments | arrays)
    for name in ["out"] if request.outs else typed.outline.written:
        raise BadValue(
            f"{name} is written, but JAX arrays are read-only\n"
            f"  leave out out=, and update a copy that the program makes, as in new[i] = old[i]"
        )
    site = Site(kernel, typed.stand_ins())
    made = arguments | (differentiable(site, arrays) if site.outputs else {})
    return request.pack([made[result.name] for result in typed.outline.results])
