"""What the benchmarks time, and the peers that they compare with."""
