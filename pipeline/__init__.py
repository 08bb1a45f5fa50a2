"""What users call: the SVD, stores, clusters and the command line."""
