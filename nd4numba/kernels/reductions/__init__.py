"""The arithmetic of every reduction, one reducer for each."""
