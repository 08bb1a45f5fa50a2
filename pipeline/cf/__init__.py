"""Collaborative filtering: `ritz.Recommender`."""
