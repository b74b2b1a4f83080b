"""Sums of log-probabilities and their derivatives, over rows or groups."""
