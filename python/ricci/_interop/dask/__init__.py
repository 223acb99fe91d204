"""Dask's arrays, on which a call only adds tasks to a graph."""
