"""Kernels for calls inside a user's compiled code, where no Python can make a plan."""
