"""Benchmarks, each run from the root of the checkout as `python -m benchmarks.NAME`."""
