"""Machine learning: sequence models, transformer layers, structured losses, graphs and optimisers.

The peers on a GPU also need fla-core, liger-kernel, accelerated-scan and einops.
"""

from tasks.learning import attention, inference, losses, recurrent, sparse, state_spaces, transformer

TOPICS = state_spaces, recurrent, attention, transformer, losses, sparse, inference
TASKS = [task for topic in TOPICS for task in topic.TASKS]
