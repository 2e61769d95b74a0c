"""The microkernels: the innermost vector loops, one for each access pattern."""
