"""Latent semantic analysis: search and word lists from raw text."""
