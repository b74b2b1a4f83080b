"""Labelled columns: their codes, their labels, and which of those are not answers."""
