"""A call on arrays that are spread over a mesh. Its batches stay sharded, and all other axes are gathered."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ricci._interop.jax import foreign_call
from ricci._interop.jax.foreign_call import Arrays
from ricci._interop.jax.site import MeshAxes, Site


def meshes_of(arrays: Arrays) -> set[Any]:
    """Those that their types name."""
    shardings = (getattr(array.aval, "sharding", None) for array in arrays.values())
    return {sharding.mesh for sharding in shardings if sharding is not None and not sharding.mesh.empty}


def assign(site: Site, sharded: Mapping[str, Sequence[MeshAxes]], sizes: Mapping[str, int]) -> list[MeshAxes]:
    """For each batch, the mesh's axes that cut it: the first that some array has there, and that can be had."""
    known = dict(site.stand_ins) | dict(site.outputs)
    chosen: list[MeshAxes] = []
    for batch in site.batches:
        taken = set().union(*chosen)
        offers = (
            axes
            for name, its in sharded.items()
            if name in batch and (axes := its[batch[name]]) and taken.isdisjoint(axes)
            if known[name].shape[batch[name]] % math.prod(sizes[axis] for axis in axes) == 0
        )
        chosen.append(next(offers, ()))
    return chosen


def spec_of(site: Site, chosen: Sequence[MeshAxes], name: str, rank: int) -> PartitionSpec:
    cuts = {batch[name]: axes for batch, axes in zip(site.batches, chosen, strict=True) if name in batch}
    return PartitionSpec(*(cuts.get(axis) or None for axis in range(rank)))


# Where the compiler shards.


def mesh_axes_of(array: Any, mesh: Mesh) -> list[MeshAxes]:
    """For each of its axes. The compiler's shardings need not have a PartitionSpec, so this goes by the slices."""
    if array.sharding is None or mesh.empty:
        return [()] * array.ndim
    slices = array.sharding.devices_indices_map((mesh.size,) * array.ndim)
    steps = {}
    for position, name in enumerate(mesh.axis_names):
        line = np.moveaxis(mesh.devices, position, -1).flat[: mesh.shape[name]]
        steps[name] = [part.start or 0 for part in slices[line[min(1, len(line) - 1)]]]
    return [
        tuple(sorted((name for name in steps if steps[name][axis]), key=lambda name: -steps[name][axis]))
        for axis in range(array.ndim)
    ]


def partition(site: Site, mesh: Mesh, operands: tuple[Arrays], results: Arrays) -> tuple[Any, ...]:
    (arrays,) = operands
    sharded = {name: mesh_axes_of(array, mesh) for name, array in (arrays | results).items()}
    chosen = assign(site, sharded, mesh.shape)
    if mesh.empty:  # the shardings name none
        mesh = Mesh(list(next(iter(arrays.values())).sharding.device_set), "devices")
    shard = site.shard(chosen, mesh.shape)

    def run(arrays: Arrays) -> Arrays:
        # The compiler calls this under the user's mesh, which has nothing to say of one shard.
        with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ())):
            made = foreign_call.run(shard, arrays)
            for batch, axes in zip(site.batches, chosen, strict=True):
                made |= jax.lax.psum({name: made[name] for name in made if name not in batch}, axes)
        return made

    def shardings(named: Arrays) -> Arrays:
        return {name: NamedSharding(mesh, spec_of(site, chosen, name, array.ndim)) for name, array in named.items()}

    return mesh, run, shardings(results), (shardings(arrays),)


def partitioned(site: Site, arrays: Arrays) -> Arrays:
    if not site.batches or is_manual() or len(meshes_of(arrays)) > 1:
        return foreign_call.run(site, arrays)
    alone: list[str] = []

    def factors(name: str, rank: int) -> str:
        known = {batch[name]: f"batch{k}" for k, batch in enumerate(site.batches) if name in batch}
        for axis in set(range(rank)) - known.keys():
            alone.append(known.setdefault(axis, f"alone{len(alone)}"))
        return " ".join(known[axis] for axis in range(rank))

    # JAX takes a dictionary's values in the order of its keys.
    sides = [
        ", ".join(factors(name, len(side[name].shape)) for name in sorted(side)) for side in (arrays, site.outputs)
    ]
    call = custom_partitioning(lambda arrays: foreign_call.run(site, arrays))
    call.def_partition(
        functools.partial(partition, site),
        lambda mesh, operands, results: partition(site, mesh, operands, results)[2],
        decode_shardings=False,
        sharding_rule=" -> ".join(sides),
    )
    made: Arrays = call(arrays)
    return made


# Where types say how arrays are sharded.


def with_explicit_axes(site: Site, arrays: Arrays, run: Callable[[Site, Arrays], Arrays]) -> Arrays:
    """Runs it on each shard, if the arrays' types say what those are."""
    mesh = next((mesh for mesh in meshes_of(arrays) if getattr(mesh, "explicit_axes", ())), None)
    if mesh is None:
        return run(site, arrays)
    sharded = {
        name: [axes if isinstance(axes, tuple) else (axes,) if axes else () for axes in array.aval.sharding.spec]
        for name, array in arrays.items()
    }
    chosen = assign(site, sharded, mesh.shape)
    given, results = (
        {name: spec_of(site, chosen, name, len(array.shape)) for name, array in side.items()}
        for side in (arrays, site.outputs)
    )
    each = functools.partial(run, site.shard(chosen, mesh.shape))
    # With no names, it takes all but those that a `vmap` has taken away, which it would refuse.
    axes = set(mesh.explicit_axes) if len(mesh.explicit_axes) < len(mesh.axis_names) else set()
    with jax.sharding.use_abstract_mesh(mesh):
        spread = jax.shard_map(each, in_specs=(given,), out_specs=results, axis_names=axes)
        made: Arrays = spread(jax.sharding.reshard(arrays, given))
    return made


# Inside shard_map.


def is_manual() -> bool:
    return hasattr(jax.sharding, "get_abstract_mesh") and bool(
        getattr(jax.sharding.get_abstract_mesh(), "manual_axes", ())
    )


def varying_axes(array: Any) -> frozenset[str]:
    manual = getattr(array.aval, "manual_axis_type", None)
    return frozenset(getattr(array.aval, "vma", ()) if manual is None else manual.varying)


def varying_as(models: Arrays, arrays: Arrays) -> Arrays:
    """The arrays, typed as differing between devices wherever a model does. The gradient of that is a sum over them."""
    axes = frozenset().union(*map(varying_axes, models.values()))

    def cast(array: Any) -> Any:
        if not (missing := tuple(sorted(axes - varying_axes(array), key=str))):
            return array
        return (
            jax.lax.pcast(array, missing, to="varying") if hasattr(jax.lax, "pcast") else jax.lax.pvary(array, missing)
        )

    return {name: cast(array) for name, array in arrays.items()}
