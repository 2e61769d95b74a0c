"""The race against other libraries. Run it from the top of a clone: ``python -m asv_benchmarks.race``."""
