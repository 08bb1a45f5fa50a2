"""Training the models of collaborative filtering."""
