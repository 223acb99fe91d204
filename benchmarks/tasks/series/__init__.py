"""Time series, tables and signals: what users of pandas, bottleneck, Numba, scipy.signal and CuPy run."""

from tasks.series import audio, filters, markov, selection, smoothing, tables, windows

TASKS = [task for topic in (windows, smoothing, tables, selection, filters, markov, audio) for task in topic.TASKS]
