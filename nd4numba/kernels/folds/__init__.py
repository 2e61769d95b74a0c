"""The arithmetic of every reduction."""
