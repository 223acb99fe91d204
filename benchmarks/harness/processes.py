"""Runs each trial in a process of its own. The parent forks, so it must never use CUDA, JAX or a pool of threads."""

import multiprocessing
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection

import torch

from harness.timing import copy_bytes_per_second
from harness.trial import Row, Trial

Steps = Iterator[Row | None]  # updates to a row; each None ends a stage


def report(steps: Steps, pipe: Connection, parent_end: Connection) -> None:
    parent_end.close()  # so that the pipe breaks if the parent dies
    for step in steps:
        pipe.send(step)
        if step is None:
            pipe.recv()


class Worker:
    """A process that takes the steps, and waits after each stage until it is resumed."""

    def __init__(self, steps: Steps, row: Row) -> None:
        context = multiprocessing.get_context("fork")
        self.row = row
        self.pipe, child_end = context.Pipe()
        self.process = context.Process(target=report, args=(steps, child_end, self.pipe))
        self.process.start()
        child_end.close()

    def finishes_stage(self, deadline: float) -> bool:
        try:
            while self.pipe.poll(max(0.0, deadline - time.monotonic())):
                if (update := self.pipe.recv()) is None:
                    return True
                self.row.update(update)
        except (EOFError, ConnectionError):
            pass
        return False

    def finishes_next_stage(self, deadline: float) -> bool:
        try:
            self.pipe.send(True)
        except ConnectionError:
            return False
        return self.finishes_stage(deadline)

    def stop(self) -> None:
        self.process.kill()
        self.process.join()


def run_batch(trials: list[Trial], limit_seconds: float) -> Iterator[Row]:
    """They compile and check side by side, within the limit. Each is then timed alone, within a third of it."""
    workers = []
    try:
        for trial in trials:
            row = {"name": trial.task.name, "us": {}, "failed": {"ricci": "did not start"}}
            workers.append(Worker(trial.steps(), row))
        deadline = time.monotonic() + limit_seconds
        ready = [worker for worker in workers if worker.finishes_stage(deadline)]
        for worker in workers:
            if worker not in ready:
                worker.stop()
                worker.row["failed"] = worker.row["failed"] or {"checking": "did not finish"}
        for worker in workers:
            if worker in ready and not worker.finishes_next_stage(time.monotonic() + limit_seconds / 3):
                worker.row["failed"]["timing"] = "did not finish"
            worker.stop()
            yield worker.row
    finally:
        for worker in workers:
            worker.stop()


def describe_machine(device: str) -> Row | None:
    """Its `hardware`, and the `bytes_per_second` of a copy; or None if the device does not work."""

    def steps() -> Steps:
        hardware = torch.cuda.get_device_name() if device == "cuda" else "CPU"
        yield {"hardware": hardware, "bytes_per_second": copy_bytes_per_second(device)}
        yield None

    worker = Worker(steps(), {})
    try:
        return worker.row if worker.finishes_stage(time.monotonic() + 120) else None
    finally:
        worker.stop()
