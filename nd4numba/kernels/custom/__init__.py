"""Users' own reductions: Python that Numba compiles, run across the lanes of our loops."""
