"""Latent semantic analysis: from raw text to a searchable model."""
