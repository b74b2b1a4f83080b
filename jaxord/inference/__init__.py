"""Functions of an `Estimate`: tests, diagnostics, effects and resampling."""
