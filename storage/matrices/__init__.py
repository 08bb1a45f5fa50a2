"""Sparse matrices: their layout, and building, transposing and extending them."""
