"""Designs, and the variance of a total under them."""
