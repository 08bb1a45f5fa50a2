"""Zarr formats, checksums, atomic commits and file readers."""
