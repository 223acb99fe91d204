"""A site under JAX's transformations."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp

from ricci._call.backward import needed_by_gradient
from ricci._call.signature import argument_for, is_inexact
from ricci._interop.jax import sharding
from ricci._interop.jax.foreign_call import Arrays
from ricci._interop.jax.site import Site


def run(site: Site, arrays: Arrays) -> Arrays:
    @jax.custom_batching.sequential_vmap  # type: ignore[untyped-decorator]
    def one(arrays: Arrays) -> Arrays:
        return sharding.varying_as(arrays, sharding.partitioned(site, arrays))

    made: Arrays = one(arrays)
    return made


differentiable = jax.custom_vjp(run, nondiff_argnums=(0,))


def forward(site: Site, primals: Arrays) -> tuple[Arrays, Any]:
    arrays = {name: jnp.asarray(primal.value) for name, primal in primals.items()}
    outputs = differentiable(site, arrays)
    # Dictionaries' keys are what JAX keeps as they are.
    wanted = {name: p.perturbed and is_inexact(arrays[name].dtype.name) for name, p in primals.items()}
    needed = needed_by_gradient(site.kernel, tuple(filter(wanted.get, wanted)), site.stand_ins)
    kept = arrays | {argument_for("result", name, site.kernel): y for name, y in outputs.items()}
    kept = {name: array for name, array in kept.items() if needed is None or name in needed}
    return outputs, (kept, {name: () if is_wanted else None for name, is_wanted in wanted.items()})


def backward(site: Site, residue: Any, cotangents: Arrays) -> tuple[Arrays]:
    """JAX's complex cotangents are the conjugates of PyTorch's gradients, which are ricci's."""
    kept, names = residue
    wanted = tuple(name for name, mark in names.items() if mark is not None)
    seeds = {
        argument_for("grad", name, site.kernel): jnp.conj(cotangent)
        for name, cotangent in cotangents.items()
        if not isinstance(cotangent, jax.custom_derivatives.SymbolicZero) and is_inexact(site.outputs[name].dtype)
    }
    found = differentiable(site.gradient(wanted, kept | seeds), kept | seeds) if seeds and wanted else {}
    return ({name: jnp.conj(found[f"grad {name}"]) if f"grad {name}" in found else None for name in names},)


differentiable.defvjp(forward, backward, symbolic_zeros=True)


def in_device_memory(array: Any) -> Any:
    space = getattr(array.aval, "memory_space", None)
    return (
        array if space is None or space == jax.memory.Space.Device else jax.device_put(array, jax.memory.Space.Device)
    )


def on_each_device(site: Site, arrays: Arrays) -> Arrays:
    made: Arrays = differentiable(site, sharding.varying_as(arrays, arrays))
    return made


@functools.partial(jax.jit, static_argnums=0)
def ricci_call(site: Site, arrays: Arrays) -> Arrays:
    arrays = {name: in_device_memory(jnp.asarray(array)) for name, array in arrays.items()}
    return sharding.with_explicit_axes(site, arrays, on_each_device)
