"""NumPy's way to make a call: each function is a signature, a docstring and a spec."""
