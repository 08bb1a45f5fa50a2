"""Matrices in memory and in files. `read_source` chooses among these."""
