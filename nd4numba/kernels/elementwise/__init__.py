"""The arithmetic of every element-wise op."""
