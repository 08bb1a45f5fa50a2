"""Workflows: stages that run as the nodes of one Dask graph."""
