"""Programs in their first spellings, each beside a plain hand-written kernel: a RawKernel, or a Numba loop."""

from tasks.practice import learning, science, series

TASKS = [task for topic in (series, science, learning) for task in topic.TASKS]
