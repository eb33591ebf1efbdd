"""rlrun's own micro-benchmarks, written for pytest-benchmark. `rlrun bench` runs them."""
