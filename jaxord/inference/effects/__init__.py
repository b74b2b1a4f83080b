"""Predictions, and their averages and contrasts."""
