"""Compiling and caching machine code. It knows nothing of reductions."""
