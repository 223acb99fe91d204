"""One task's contenders, checked and then timed. Both steps use the device, so they need a process of their own."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import torch
from tasks.peers import Function
from tasks.task import Arguments, Task

from harness.checks import as_tensors, check
from harness.contenders import contender, settings
from harness.timing import Call, in_turns, wait

Row = dict[str, Any]  # a task's entry in the JSON


@dataclass
class Trial:
    task: Task
    device: str
    small: bool = False  # check at the small sizes, and time nothing
    alone: bool = False  # run no peer, and so check nothing
    recorded: dict[str, float] = field(default_factory=dict)  # microseconds; with any, the reference is the only peer

    @property
    def runs_all_peers(self) -> bool:
        return not self.alone and not self.recorded

    def steps(self) -> Iterator[Row | None]:
        """The row at each step, so that a contender that hangs loses only itself and those after it.

        None follows the checks, and again the timing.
        """
        row: Row = {"name": self.task.name, "us": dict(self.recorded), "first_call_s": {}, "failed": {}}
        arguments, calls = self.task.arguments(self.device, self.small), {}
        with settings(self.task, arguments):
            yield from self._check(arguments, row, calls)
            yield None
            if not self.small:
                yield from self._time(calls, row)
            yield None

    def _check(self, arguments: Arguments, row: Row, calls: dict[str, Call]) -> Iterator[Row]:
        """Adds the contenders that pass to `calls`."""
        gpu, expected = self.device == "cuda", None
        peers = [] if self.alone else list(self.task.peers_on(self.device).items())
        for label, peer in [*peers[:1], ("ricci", None), *(peers[1:] if self.runs_all_peers else [])]:
            row["failed"][label] = "did not finish"
            yield row
            try:
                wait(None, gpu)
                start = time.perf_counter()
                call = contender(label, peer or self._kernel(arguments, row), self.task, arguments)
                wait(result := call(), gpu)
                row["first_call_s"][label] = round(time.perf_counter() - start, 3)
                results = as_tensors(result)
                if expected is None:
                    expected, row["moved_bytes"] = results, self._moved_bytes(arguments, results)
                if not self.alone:
                    check(self.task, results, expected)
                calls[label] = call
                del row["failed"][label]
            except Exception as error:
                row["failed"][label] = f"{type(error).__name__}: {' '.join(str(error).split())[:240]}"
        yield row

    def _kernel(self, arguments: Arguments, row: Row) -> Function:
        ricci, program = import_module("ricci"), self.task.program
        kernel = (ricci.jit if callable(program) else ricci.kernel)(program, **self.task.options)
        row["plan"] = kernel.explain(**arguments)
        return kernel

    def _moved_bytes(self, arguments: Arguments, results: list[torch.Tensor]) -> int:
        cotangent = results[:1] if self.task.train else []
        return sum(value.nbytes for value in (*arguments.values(), *results, *cotangent) if torch.is_tensor(value))

    def _time(self, calls: dict[str, Call], row: Row) -> Iterator[Row]:
        gpu = self.device == "cuda"
        labels = sorted(calls.keys() - self.recorded.keys(), key=lambda label: (label == "ricci", label))
        for label, seconds in in_turns({label: calls[label] for label in labels}, gpu, self.task.latency):
            row["us"][label] = round(1e6 * seconds, 1)
            yield row
        if gpu and "ricci" in calls:
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            wait(calls["ricci"](), gpu)
            row["peak_mib"] = (torch.cuda.max_memory_allocated() - before) >> 20
            yield row
