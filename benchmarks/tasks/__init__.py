"""Every task of the benchmark. Importing them loads no GPU library, and starts neither CUDA nor JAX.

The *field* is work that people really run, written the natural way, beside the kernels that specialists use.
The *workloads* each isolate one form of loop. *Practice* is first spellings, beside plain hand-written kernels.
"""

import os
import re
from collections.abc import Iterable, Sequence

# Before the libraries load. Many processes share a GPU, and each compiles for itself.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")

from tasks import learning, practice, science, series, workloads
from tasks.task import Task

FIELD = [*series.TASKS, *science.TASKS, *learning.TASKS]
WORKLOADS = workloads.TASKS
PRACTICE = practice.TASKS
SUITES = {"field": FIELD, "workloads": WORKLOADS, "practice": PRACTICE}


def all_tasks(device: str) -> list[Task]:
    return [task for task in (*WORKLOADS, *FIELD, *PRACTICE) if device in task.devices]


def matching(tasks: Iterable[Task], patterns: Sequence[str]) -> list[Task]:
    """A pattern is the name of a suite, or a regular expression for the start of a task's name."""
    named = {task.name for pattern in patterns for task in SUITES.get(pattern, ())}
    return [task for task in tasks if task.name in named or any(re.match(pattern, task.name) for pattern in patterns)]
