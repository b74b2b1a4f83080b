"""From frames and files to coded columns, outcome levels, weights and designs. No JAX."""
