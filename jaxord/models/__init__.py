"""Models as pure JAX log-probabilities, one file each. No data frames and no I/O."""
