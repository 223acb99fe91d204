"""All that XLA's compiled code for a call depends on."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

from ricci._arrays.stand_ins import StandIn
from ricci._call.kernel import Kernel, gradient_of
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

    def gradient(self, wanted: tuple[str, ...], given: Mapping[str, Any]) -> Site:
        """`given` has the gradients of outputs, and the arrays that have been kept."""
        seeds = {name: array for name, array in given.items() if name not in self.stand_ins}
        kernel = gradient_of(self.kernel, wanted)
        call = Call(kernel, dict(self.stand_ins) | seeds)
        roles = {argument_for(role, y, self.kernel): y for role in ("grad", "result") for y in self.outputs}
        roles |= {f"grad {name}": name for name in wanted}

        def holds(batch: Batch) -> bool:
            sums = [argument_for("result", y, self.kernel) for y in self.outputs if y not in batch]
            may_sum = self.kernel._recipe.regroup or all(name in batch for name in wanted)
            return may_sum and not any(name in given for name in sums)  # a shard would need its own part of those

        batches = [
            dict(batch) | {name: batch[of] for name, of in roles.items() if of in batch}
            for batch in filter(holds, self.batches)
        ]
        return Site(kernel, call.stand_ins(), call.outputs(), batches)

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
