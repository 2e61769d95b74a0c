"""The race against peers. Run it from the top of a clone: ``python -m asv_benchmarks.race``."""
