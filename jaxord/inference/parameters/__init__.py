"""Tests and intervals for parameters and terms."""
