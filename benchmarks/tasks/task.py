"""A task: a ricci program, its arguments, and the best that its users could run instead."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

Arguments = dict[str, Any]  # tensors and numbers
Size = Callable[[Any, Any, Any], Any]  # picks one of three: for a GPU, for a CPU, and for a quick check
Inputs = Callable[[Size], Arguments]  # makes its tensors on PyTorch's default device
Peers = dict[str, Callable[..., Any]]  # by label; each takes the task's arguments as keywords
Offer = Callable[[str], Peers]  # the peers for a device; it is called only in the process that runs them


@dataclass(frozen=True)
class Task:
    """The first peer is the reference. Every contender allocates its result, and writes only to `updated` arguments.

    A label's first word picks the peer's arrays: `jax`, `cupy`, `numpy` and `scipy` get their own, `numba` gets
    NumPy's, and any other gets tensors.
    """

    name: str
    program: str | Callable[..., Any]  # text, or a function for ricci.jit
    inputs: Inputs
    peers: Sequence[Peers | Offer]
    options: dict[str, Any] = field(default_factory=dict)  # for ricci.kernel
    train: tuple[str, ...] = ()  # each contender also returns the gradients of these, for a random cotangent
    updated: tuple[str, ...] = ()  # in place, so each contender gets a copy
    latency: bool = False  # wait for each call, as the caller of a small kernel does
    devices: tuple[str, ...] = ("cpu", "cuda")
    tolerance: float = 2e-3  # for the norm of the error, relative to that of the reference
    elementwise: bool = False  # the tolerance is instead for every element, relative to the largest
    is_random: bool = False  # each contender draws numbers of its own, so only their statistics are compared
    jax_x64: bool = True  # otherwise JAX has 64-bit types only if an argument has one
    numpy_on_cpu: bool = False  # for ricci, where NumPy has the type and there are no gradients

    @property
    def family(self) -> str:
        return self.name.rpartition("/")[0]

    def peers_on(self, device: str) -> Peers:
        groups = (group(device) if callable(group) else group for group in self.peers)
        return {label: peer for group in groups for label, peer in group.items()}

    def arguments(self, device: str, small: bool = False) -> Arguments:
        """The same values at each call."""
        return self._made_on(device, 2 if small else 0 if device == "cuda" else 1)

    def meta_arguments(self, device: str) -> Arguments:
        """The full-size arguments for a device, which need not be there, as numbers and meta tensors."""
        choice = 0 if device == "cuda" else 1
        try:
            return self._made_on("meta", choice)
        except (NotImplementedError, RuntimeError):  # a sparse matrix, whose shapes depend on its values
            made = self._made_on("cpu", choice)
            return {name: value.to("meta") if torch.is_tensor(value) else value for name, value in made.items()}

    def _made_on(self, device: str, choice: int) -> Arguments:
        torch.manual_seed(0)
        with torch.device(device):
            return self.inputs(lambda *sizes: sizes[choice])


def sized(make: Callable[[int], Arguments], sizes: tuple[int, int, int]) -> Inputs:
    """Inputs that one number scales."""
    return lambda size: make(size(*sizes))
