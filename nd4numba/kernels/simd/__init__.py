"""The vector type, and arithmetic on it. It knows nothing of reductions."""
