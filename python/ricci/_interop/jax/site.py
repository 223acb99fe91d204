"""All that XLA's compiled code for a call depends on."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

from ricci._arrays.stand_ins import StandIn
from ricci._call.kernel import Kernel, Kind, transformed
from ricci._call.signature import Call, argument_for

MeshAxes = tuple[str, ...]
Batch = Mapping[str, int]  # see Call.batches


@dataclasses.dataclass(frozen=True, eq=False)
class Site:
    """A kernel, with the numbers and the types of its arguments. An array that is not passed to it is never read."""

    kernel: Kernel
    stand_ins: Mapping[str, Any]
    outputs: Mapping[str, StandIn]
    batches: Sequence[Batch]  # an output that has no axis in one is a sum over it
    can_fail: bool = False
    takes_numbers: bool = False  # as an operand, so that those among the stand-ins give only their types
    shards: MeshAxes = ()  # along which other devices make the same call on other data
    primal: Site | None = None  # whose tangent it is
    tangents: Mapping[str, str] = dataclasses.field(default_factory=dict)  # the primal's array for each of those

    @functools.cached_property
    def key(self) -> str:
        """XLA keeps compiled programs, also on disk, so this must mean the same in every process."""
        described = {
            name: (type(value), type(value) is int and value >= 2**63)
            if self.takes_numbers and is_number(value)
            else value
            for name, value in self.stand_ins.items()
        }
        description = self.kernel._text, described, self.outputs, self.batches, self.shards
        return hashlib.sha256(ascii(description).encode()).hexdigest()

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Site) and self.key == other.key

    def derivative(self, kind: Kind, wanted: tuple[str, ...], given: Mapping[str, Any]) -> Site:
        """`given` has the gradients or the tangents that it starts from, and the outputs that have been kept."""
        is_gradient = kind == "gradient"
        seed, seeded, like = (
            ("grad", self.outputs, self.stand_ins) if is_gradient else (kind, self.stand_ins, self.outputs)
        )
        kernel = transformed(self.kernel, kind, wanted)
        call = Call(kernel, dict(self.stand_ins) | {name: x for name, x in given.items() if name not in self.stand_ins})
        made = dict(zip(call.signature.outputs(), wanted, strict=True))
        seeds = {argument_for(seed, name, self.kernel): name for name in seeded}
        kept = {argument_for("result", name, self.kernel): name for name in self.outputs}
        sources = {name: name for name in self.stand_ins} | {n: of for n, of in (seeds | kept).items() if n in given}

        def holds(batch: Batch) -> bool:
            may_sum = not is_gradient or self.kernel._recipe.regroup or all(name in batch for name in wanted)
            # A shard would need its own part of an output that is a sum.
            return may_sum and all(of in batch for name, of in kept.items() if name in given)

        batches = [
            {name: batch[of] for name, of in (sources | made).items() if of in batch}
            for batch in filter(holds, self.batches)
        ]
        outputs = {name: StandIn(like[of].dtype, like[of].shape, 0) for name, of in made.items()}
        site = Site(kernel, call.stand_ins(), outputs, batches)
        return site if is_gradient else dataclasses.replace(site, primal=self, tangents=seeds | made)

    def batch(self, names: tuple[str, ...], count: int) -> Site:
        """For this many examples, along a new first axis of these arguments and of the outputs."""
        grown = dict.fromkeys((*names, *self.outputs), 0)
        stand_ins, outputs = (
            {name: dataclasses.replace(v, shape=(count, *v.shape)) if name in grown else v for name, v in side.items()}
            for side in (self.stand_ins, self.outputs)
        )
        batches = [grown, *({name: axis + (name in grown) for name, axis in batch.items()} for batch in self.batches)]
        kernel = transformed(self.kernel, "batch", names)
        return Site(kernel, stand_ins, outputs, batches, self.can_fail, shards=self.shards)

    def shard(self, cuts: Sequence[MeshAxes], sizes: Mapping[str, int]) -> Site:
        """One device's part, where each batch is cut along some axes of a mesh that has these sizes."""

        def part(name: str, value: Any) -> Any:
            if is_number(value):
                return value
            shape = list(value.shape)
            for batch, axes in zip(self.batches, cuts, strict=True):
                if name in batch:
                    shape[batch[name]] //= math.prod(sizes[axis] for axis in axes)
            return dataclasses.replace(value, shape=tuple(shape))

        stand_ins, outputs = ({name: part(name, v) for name, v in d.items()} for d in (self.stand_ins, self.outputs))
        return dataclasses.replace(self, stand_ins=stand_ins, outputs=outputs, shards=sum(cuts, ()))


def is_number(value: Any) -> bool:
    return not isinstance(value, StandIn)
