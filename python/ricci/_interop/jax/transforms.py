"""A site under JAX's transformations. It is one primitive, each of whose rules binds it again for another site."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir

from ricci._call.backward import needed_by_gradient, read_by
from ricci._call.signature import Call, argument_for, is_inexact
from ricci._interop.jax import sharding
from ricci._interop.jax.foreign_call import Arrays
from ricci._interop.jax.site import Site

Names = tuple[str, ...]  # of the primitive's operands

PRIMITIVE = Primitive("ricci")
PRIMITIVE.multiple_results = True


def bind(site: Site, arrays: Arrays) -> Arrays:
    """The primitive holds what it is lowered to, as JAX looks through that before it lowers anything."""
    names = tuple(arrays)

    def call_xla(*operands: Any) -> list[Any]:
        arrays = dict(zip(names, operands, strict=True))
        made = sharding.varying_as(arrays, sharding.partitioned(site, arrays))
        return [made[name] for name in site.outputs]

    call = jax.make_jaxpr(call_xla)(*arrays.values())
    return dict(zip(site.outputs, PRIMITIVE.bind(*arrays.values(), site=site, names=names, call=call), strict=True))


def run(*operands: Any, site: Site, call: Any, **_: Any) -> Any:
    """A transform is refused only here: `grad` asks for tangents that it never computes."""
    if site.kernel._transforms:
        Call(site.kernel, site.stand_ins).shapes()
    return jaxpr_as_fun(call)(*operands)


def push_forward(primals: Sequence[Any], tangents: Sequence[Any], site: Site, names: Names, **_: Any) -> Any:
    arrays = dict(zip(names, primals, strict=True))
    outputs = bind(site, arrays)
    seeds = {
        name: tangent
        for name, tangent in zip(names, tangents, strict=True)
        if type(tangent) is not ad.Zero and is_inexact(site.stand_ins[name].dtype)
    }
    wanted = tuple(name for name, output in site.outputs.items() if is_inexact(output.dtype))
    found = {}
    if seeds and wanted:
        # `grad` keeps whatever this call takes, so that is only what it or its transpose reads.
        needed = needed_by_gradient(site.kernel, tuple(seeds), site.stand_ins)
        results = {argument_for("result", name, site.kernel): y for name, y in outputs.items()}
        given = {name: y for name, y in results.items() if needed is None or name in needed}
        given |= {argument_for("tangent", name, site.kernel): tangent for name, tangent in seeds.items()}
        linear = site.derivative("tangent", wanted, given)
        read = read_by(linear.kernel, linear.stand_ins)
        kept = {name: x for name, x in arrays.items() if needed is None or read is None or name in needed | read.names}
        found = dict(zip(wanted, bind(linear, kept | given).values(), strict=True))
    return list(outputs.values()), [
        found[name] if name in found else ad.Zero(y.aval.to_tangent_aval()) for name, y in outputs.items()
    ]


def transpose(cotangents: Sequence[Any], *operands: Any, site: Site, names: Names, **_: Any) -> list[Any]:
    """JAX's complex cotangents are the conjugates of PyTorch's gradients, which are ricci's."""
    arrays = dict(zip(names, operands, strict=True))
    linear = tuple(name for name in names if ad.is_undefined_primal(arrays[name]))
    seeds = {name: jnp.conj(c) for name, c in zip(site.outputs, cotangents, strict=True) if type(c) is not ad.Zero}
    if not seeds:
        return [None] * len(names)
    wanted = linear
    if site.primal is not None and site.tangents.keys() >= set(linear):
        # The transpose of a call's tangent is that call's own gradient.
        arrays = {name: array for name, array in arrays.items() if name not in site.tangents}
        wanted, seeds = tuple(site.tangents[name] for name in linear), {site.tangents[y]: c for y, c in seeds.items()}
        site = site.primal
    else:
        arrays |= {name: ad.instantiate_zeros(ad.Zero(arrays[name].aval)) for name in linear}
    arrays |= {argument_for("grad", name, site.kernel): seed for name, seed in seeds.items()}
    found = dict(zip(linear, bind(site.derivative("gradient", wanted, arrays), arrays).values(), strict=True))
    return [jnp.conj(found[name]) if name in found else None for name in names]


def batch(operands: Sequence[Any], axes: Sequence[Any], site: Site, names: Names, **_: Any) -> Any:
    arrays = dict(zip(names, operands, strict=True))
    batched = {
        name: jnp.moveaxis(arrays[name], axis, 0) for name, axis in zip(names, axes, strict=True) if axis is not None
    }
    if Call(site.kernel, site.stand_ins).signature.can_batch():
        whole = site.batch(tuple(batched), len(next(iter(batched.values()))))
        made = sharding.with_explicit_axes(whole, arrays | batched, on_each_device)
    else:
        made = jax.lax.map(lambda example: bind(site, arrays | example), batched)
    return [made[name] for name in site.outputs], [0] * len(made)


PRIMITIVE.def_impl(run)
PRIMITIVE.def_abstract_eval(lambda *_, call, **__: call.out_avals)
mlir.register_lowering(PRIMITIVE, mlir.lower_fun(run))
ad.primitive_jvps[PRIMITIVE] = push_forward
ad.primitive_transposes[PRIMITIVE] = transpose
batching.primitive_batchers[PRIMITIVE] = batch


def in_device_memory(array: Any) -> Any:
    space = getattr(array.aval, "memory_space", None)
    return (
        array if space is None or space == jax.memory.Space.Device else jax.device_put(array, jax.memory.Space.Device)
    )


def on_each_device(site: Site, arrays: Arrays) -> Arrays:
    return bind(site, sharding.varying_as(arrays, arrays))


@functools.partial(jax.jit, static_argnums=0)
def ricci_call(site: Site, arrays: Arrays) -> Arrays:
    arrays = {name: in_device_memory(jnp.asarray(array)) for name, array in arrays.items()}
    return sharding.with_explicit_axes(site, arrays, on_each_device)
