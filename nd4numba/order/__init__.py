"""Order statistics above the kernels: their options, and their route in memory."""
