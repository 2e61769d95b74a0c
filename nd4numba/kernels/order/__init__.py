"""Order statistics: kernels whose accumulators hold a slice's elements, or counts of them."""
