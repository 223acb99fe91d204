"""Scientific loops, beside a hand-written kernel (CuPy's RawKernel, or Numba), JAX and torch.compile."""

from tasks.science import ensembles, images, matching, particles, solvers, stencils

TASKS = [task for topic in (stencils, solvers, ensembles, particles, matching, images) for task in topic.TASKS]
