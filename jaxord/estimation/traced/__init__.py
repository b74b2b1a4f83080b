"""Likelihoods and fits that are JAX computations from end to end."""
