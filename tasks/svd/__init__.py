"""The operator, the solvers over it, and the evidence for their results."""
