"""Conditional, nested and mixed logit."""
