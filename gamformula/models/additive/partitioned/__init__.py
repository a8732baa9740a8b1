"""Fits to a Dask table: the sums over its rows are taken a partition at a time."""
