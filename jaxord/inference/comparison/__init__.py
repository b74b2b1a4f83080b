"""Fit statistics, and choosing between models."""
