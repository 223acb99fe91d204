"""Workloads that each isolate one form of loop. Those with the prefix `more/` vary its types, layouts and operators."""

from tasks.workloads import (
    maps,
    more_maps,
    more_recurrences,
    more_scatters,
    recurrences,
    scatters,
    scores,
    sequences,
    training,
)

TOPICS = maps, scatters, recurrences, sequences, scores, more_maps, more_recurrences, more_scatters, training
TASKS = [task for topic in TOPICS for task in topic.TASKS]
