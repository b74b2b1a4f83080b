"""Which rows a fit uses, and their outcomes and weights."""
