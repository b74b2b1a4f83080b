"""P-values and limits that hold where the large-sample ones would not. Nothing here resamples."""
