"""Timings of jaxord beside its peers. Run `python -m benchmarks`."""
